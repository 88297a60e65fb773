//! The build: `fetch` with a network, `build` without, and the receipt from what was installed.

mod caches;
mod fetch;
pub(crate) mod handed;
mod nix;
mod source;
mod stored;
mod subjects;
mod twice;

use std::sync::Arc;

use proofrun_check::{check_exit, check_receipt};
use proofrun_config::{Origin, Source};
use proofrun_image::Image;
use proofrun_model::{
    BuildRecord, CheckRecord, Command, Environment, Event, ExpectedExit, KnownCause, Problem, Reason, Receipt,
    RunRecord, Status, Subject, inside,
};
use proofrun_sandbox::{Engine, Prepared, Process, Sandbox, Spec};

use self::caches::Caches;

use self::source::Sources;
use self::stored::{Start, StoredStep};
pub(crate) use self::subjects::Built;

use crate::examples::OwnExamples;
use crate::execute::{Ran, execute, judge_exit};

use crate::journal::{Ending, Journal};
use crate::{Context, Halt, Result, environment};

/// Gives the declared image of this name.
pub(crate) type Images<'a> = &'a mut dyn FnMut(&str) -> Result<Image, Halt>;

struct Build<'a> {
    context: &'a Context<'a>,
    engine: &'a dyn Engine,
    subject: &'a Subject,
    source: &'a Source,
    image: Image,
    /// Whether it may start on the `cache` folders of an earlier build.
    may_use_cache: bool,
    /// What `fetch` left is from a source that differs in files which `fetch_inputs` does not name.
    has_older_fetch: bool,
    /// It began as a quick build, whose receipt failed.
    has_turned_fresh: bool,
    journal: Journal<'a>,
    steps: Vec<StoredStep>,
    record: BuildRecord,
    /// `SOURCE_DATE_EPOCH`: the commit's time.
    epoch: u64,
}

/// The image that a build needs, if there is one to do.
pub(crate) fn image_name<'a>(context: &Context<'a>) -> Option<&'a str> {
    context
        .plan
        .subject
        .as_ref()
        .filter(|_| !matches!(context.origin, Origin::Candidate(_)) && context.plan.built.is_none())
        .map(|subject| subject.image.as_str())
}

/// Builds the subject, or takes the candidate. A failed build is recorded, and blocks the pairs.
pub(crate) fn subject(
    context: &Context,
    engine: Option<&dyn Engine>,
    images: Images,
    source: &Source,
    record: &mut RunRecord,
) -> Result<Option<Built>, Halt> {
    let (built, commit) = match (context.origin, context.plan.subject.as_ref().zip(engine)) {
        _ if let Some(file) = &context.plan.built => {
            (handed::read(context, file, source, record)?, source.commit.clone())
        }
        (Origin::Candidate(folder), _) => {
            let copy = Built::copy_of(&context.cache, folder)?;
            (
                copy.map_err(|problem| {
                    refuse(context, format!("the candidate is no usable subject: {problem}"), record)
                })?,
                None,
            )
        }
        (_, Some((subject, engine))) => {
            let image = images(&subject.image)?;
            let mut journal = Journal::new(context, "build".into());
            journal.writer.examples = Some(Arc::new(OwnExamples::of_build(context, &image)));
            let commit = source.repository.as_ref().zip(source.commit.as_ref());
            let epoch = commit
                .map(|(repository, commit)| repository.time_of(commit))
                .transpose()?
                .flatten()
                .unwrap_or(inside::EPOCH);
            // The base of a comparison cannot have the working tree's folders, and both sides must be built alike.
            let may_use_cache = !context.plan.overrides.is_fresh() && context.plan.base.is_none();
            let build = Build {
                epoch,
                context,
                engine,
                subject,
                source,
                image,
                may_use_cache,
                has_older_fetch: false,
                has_turned_fresh: false,
                journal,
                steps: Vec::new(),
                record: passed(),
            };
            (build.run(images, record)?, source.commit.clone())
        }
        (_, None) => return Ok(None),
    };
    if let Some(subject) = &mut record.subject {
        (subject.digest, subject.commit, subject.files) = (Some(built.digest), commit, built.files.clone());
        subject.files_digest = Some(built.files_digest);
    }
    context.plan.save_subject.iter().try_for_each(|folder| built.save_to(folder))?;
    Ok(Some(built))
}

/// Records a build that fails before it starts.
pub(crate) fn refuse(context: &Context, cause: String, record: &mut RunRecord) -> Halt {
    let cause = Some(context.gate.mask_message(&cause).into_owned());
    let build =
        record.build.insert(BuildRecord { status: Status::Fail, reason: Some(Reason::Check), cause, ..passed() });
    (context.emit)(&Event::Build { build, findings: &[] });
    Halt::Blocked(Problem::new(KnownCause::BuildFailed.as_str()))
}

fn passed() -> BuildRecord {
    BuildRecord {
        status: Status::Pass,
        reason: None,
        cause: None,
        cached: false,
        fetch_cached: false,
        image: None,
        incremental: false,
        quick: false,
        reproducible: None,
        steps: Vec::new(),
        receipt: None,
    }
}

impl<'a> Build<'a> {
    fn run(mut self, images: Images, run: &mut RunRecord) -> Result<Built, Halt> {
        let (context, built) = (self.context, self.subject_with_receipt(images));
        self.record.quick = self.is_quick();
        self.record.image = self.subject.nix.is_none().then(|| self.subject.image.clone());
        let (built, mut journal) = (context.needed(built)?, self.journal);
        journal.store_transcript()?;
        let Ending { status, reason, cause } = journal.ending(built.as_ref().err());
        let record = BuildRecord { status, reason, cause, steps: std::mem::take(&mut journal.steps), ..self.record };
        let build = run.build.insert(journal.writer.clear_record("transcript.txt", record)?);
        (context.emit)(&Event::Build { build, findings: &journal.writer.scan.findings });
        run.scan.absorb(journal.writer.scan);
        match built.map_err(|message| Halt::Blocked(Problem::new(message)))? {
            Some(built) if status == Status::Pass => Ok(built),
            _ => Err(Halt::Blocked(Problem::new(KnownCause::BuildFailed.as_str()))),
        }
    }

    fn may_reuse(&self) -> bool {
        !self.context.plan.overrides.starts_from_nothing()
    }

    fn is_quick(&self) -> bool {
        self.start() != Start::FromNothing || self.subject.stands_in_for.is_some()
    }

    fn start(&self) -> Start {
        if self.record.incremental {
            Start::OnCache
        } else if self.has_older_fetch {
            Start::OnOlderFetch
        } else {
            Start::FromNothing
        }
    }

    /// Whether all of it must be what this very source gives, the files that `fetch` leaves included.
    fn must_be_fresh(&self) -> bool {
        self.context.plan.overrides.is_fresh() || self.has_turned_fresh
    }

    /// `None` where the journal holds a failure.
    fn subject_with_receipt(&mut self, images: Images) -> Result<Option<Built>, Halt> {
        let subject = self.subject;
        let built = match &subject.nix {
            Some(output) => self.with_nix(output)?,
            None => self.in_sandbox()?,
        };
        let Some((installed, receipt)) = built.as_ref().zip(subject.receipt.as_ref()) else { return Ok(built) };
        if self.journal.has_failed() {
            return Ok(built);
        }
        let (ran, checks) = self.take_receipt(installed, receipt)?;
        if self.is_quick() && checks.iter().any(|check| !check.passed) {
            self.context.note("the receipt fails after a quick build, so it is tried again on a fresh one");
            self.turn_fresh(images)?;
            return self.subject_with_receipt(images);
        }
        self.journal.step("receipt", &receipt.run, &ran, checks)?;
        Ok(built)
    }

    /// Forgets what the quick build left, which may be stale, and makes this a fresh build.
    fn turn_fresh(&mut self, images: Images) -> Result<(), Halt> {
        self.context.cache.forget(&self.stored_key(Start::OnCache))?;
        self.context.cache.forget(&caches::key_of(self))?;
        if let Some(fresh) = &self.subject.stands_in_for {
            (self.subject, self.image) = (fresh, images(&fresh.image)?);
        }
        (self.may_use_cache, self.has_older_fetch, self.has_turned_fresh) = (false, false, true);
        self.record = passed();
        Ok(())
    }

    fn in_sandbox(&mut self) -> Result<Option<Built>, Halt> {
        // Held throughout, so that runs which start together build once.
        let _turn = self.context.cache.lock(&self.stored_key(Start::FromNothing))?;
        self.track_quick_leftovers()?;
        let built = match self.recall()? {
            Some(built) => Some(built),
            None => self.build()?,
        };
        if let Some(first) = built.as_ref().filter(|_| self.context.plan.overrides.reproducible) {
            self.build_again(first)?;
        }
        Ok(built)
    }

    fn cwd(&self) -> String {
        inside::join(inside::SOURCE, &self.source.start.to_string_lossy())
    }

    fn build(&mut self) -> Result<Option<Built>, Halt> {
        let prepared = self.prepare(None)?;
        let sources = Sources::new(self.context, self.source)?;
        let fetched =
            self.subject.fetch.as_ref().map(|command| self.fetch(&*prepared, &sources, command)).transpose()?.flatten();
        if self.journal.has_failed() {
            return Ok(None);
        }

        self.context.working("building the subject");
        let mut caches = Caches::open(self)?;
        let mut sandbox = self.sandbox(&*prepared, false)?;
        self.record.incremental = caches.put(&mut *sandbox, &sources, fetched.as_ref())?;
        let finished = self.command(&mut *sandbox, "build", &self.subject.build, &Environment::new())?;
        // A failed build has still compiled much that the next one needs, but a killed one may leave half a file.
        if finished && self.journal.writer.scan.findings.is_empty() {
            caches.save(&mut *sandbox, &sources, self.journal.has_failed())?;
        }
        let built = if self.journal.has_failed() { None } else { self.install(&mut *sandbox)? };
        sandbox.destroy()?;
        // What a build from nothing gave, if only a failure, outranks what an incremental one did.
        if finished && !self.record.incremental {
            self.context.cache.forget(&self.stored_key(Start::OnCache))?;
        }
        if finished && self.start() == Start::FromNothing {
            self.context.cache.forget(&self.stored_key(Start::OnOlderFetch))?;
        }
        match &built {
            Some(built) => self.store(built)?,
            None if finished => self.context.cache.forget(&self.stored_key(Start::FromNothing))?,
            None => {}
        }
        Ok(built)
    }

    fn prepare(&self, subject: Option<&Built>) -> Result<Box<dyn Prepared + 'a>, Halt> {
        let announce = || self.context.working(&format!("preparing the image `{}`", self.subject.image));
        let image = subject
            .map_or_else(|| Ok(self.image.clone()), |subject| subject.image(&self.context.cache, &self.image))?;
        Ok(self.engine.prepare(&image, subject.map(Built::for_engine), &announce)?)
    }

    fn sandbox<'p>(&self, prepared: &'p dyn Prepared, network: bool) -> Result<Box<dyn Sandbox + 'p>, Halt> {
        let writable: &[&str] =
            if network { &[inside::SOURCE, inside::DEPS] } else { &[inside::SOURCE, inside::DEPS, inside::SUBJECT] };
        Ok(prepared.create(&Spec {
            limits: self.subject.limits,
            writable: writable.into(),
            network,
            userns: self.subject.userns,
        })?)
    }

    fn process(&self, command: &Command, cwd: String, extra: &Environment) -> Process {
        let prefix = Environment::from([
            ("PREFIX".into(), inside::SUBJECT.into()),
            ("SOURCE_DATE_EPOCH".into(), self.epoch.to_string()),
        ]);
        Process {
            argv: command.argv(inside::SHELL_NOTES),
            secrets: crate::network::with_logins(extra).collect(),
            env: environment::compose(&self.image, [&prefix, extra, &self.subject.env]),
            cwd,
            ..Process::default()
        }
    }

    /// Runs a command and stops the sandbox. Says whether the command ended by itself, within its caps.
    fn command(
        &mut self,
        sandbox: &mut dyn Sandbox,
        name: &str,
        command: &Command,
        extra: &Environment,
    ) -> Result<bool, Halt> {
        let ran = execute(self.context, sandbox, self.process(command, self.cwd(), extra), self.subject.limits)?;
        sandbox.stop(&mut |_, _| {})?;
        let exit = ran.exit.filter(|_| ran.breach.is_none());
        let check = exit
            .map(|code| judge_exit(sandbox, command, inside::SHELL_NOTES, ExpectedExit::Code(0), code))
            .transpose()?;
        // Only `fetch` is lent anything of the host.
        self.journal.writer.sees_host = name == "fetch";
        self.journal.step(name, command, &ran, Vec::from_iter(check))?;
        self.journal.writer.sees_host = false;
        if !self.journal.has_failed() {
            self.steps.push(StoredStep::keep(&self.context.cache, name, &ran)?);
        }
        Ok(exit.is_some())
    }

    fn install(&mut self, sandbox: &mut dyn Sandbox) -> Result<Option<Built>, Halt> {
        let installed = Built::installed_in(&self.context.cache, sandbox, self.subject.limits.disk)?;
        Ok(installed
            .map_err(|problem| {
                self.journal.fail(Reason::Artifact, format!("the build left no usable subject: {problem}"))
            })
            .ok())
    }

    /// Asked of the installed subject in a sandbox with no source, so that only what was built in can answer.
    fn take_receipt(&mut self, built: &Built, receipt: &Receipt) -> Result<(Ran, Vec<CheckRecord>), Halt> {
        let prepared = self.prepare(Some(built))?;
        let mut sandbox = prepared.create(&Spec {
            limits: self.subject.limits,
            writable: Vec::new(),
            network: false,
            userns: self.subject.userns,
        })?;
        let process = self.process(&receipt.run, inside::WORK.into(), &Environment::new());
        let ran = execute(self.context, &mut *sandbox, process, self.subject.limits)?;
        sandbox.stop(&mut |_, _| {})?;
        sandbox.destroy()?;

        let mut checks = Vec::new();
        if let Some(exit) = ran.exit.filter(|_| ran.breach.is_none()) {
            let (streams, commit) = ([&*ran.stdout.bytes, &ran.stderr.bytes], self.source.commit.as_deref());
            let (check, fields) = check_receipt(&receipt.pattern, streams, commit, &|bytes| self.context.mask(bytes));
            checks = vec![check_exit(ExpectedExit::Code(0), exit), check];
            self.record.receipt = fields;
        }
        Ok((ran, checks))
    }
}
