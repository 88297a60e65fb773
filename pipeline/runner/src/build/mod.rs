//! The build: `fetch` with a network, `build` without, and the receipt from what was installed.

mod caches;
mod fetch;
pub(crate) mod handed;
mod nix;
mod source;
mod subjects;
mod twice;

use std::fs;

use proofrun_check::{check_exit, check_receipt};
use proofrun_config::{Origin, Source};
use proofrun_image::{Image, Key};
use proofrun_model::{
    BuildRecord, Command, Digest, Digester, Environment, Event, ExpectedExit, Reason, Receipt, RunRecord, Status,
    Subject, inside,
};
use proofrun_sandbox::{Engine, Prepared, Process, Sandbox, Spec};

use serde::{Deserialize, Serialize};

use self::caches::Caches;

use self::source::Sources;
pub(crate) use self::subjects::Built;
use crate::captured::Captured;
use crate::execute::{Ran, execute, judge_exit};

use crate::journal::{Ending, Journal};
use crate::{Context, Halt, Result, environment};

/// A finished build in the cache.
#[derive(Serialize, Deserialize)]
struct Remembered {
    subject: Digest,
    incremental: bool,
    steps: Vec<RememberedStep>,
}

/// Its output is kept as the gate cleared it.
#[derive(Serialize, Deserialize)]
struct RememberedStep {
    name: String,
    duration_ms: f64,
    peak_memory: Option<u64>,
    output: [Digest; 2],
}

struct Build<'a> {
    context: &'a Context<'a>,
    engine: &'a dyn Engine,
    subject: &'a Subject,
    source: &'a Source,
    image: &'a Image,
    journal: Journal<'a>,
    steps: Vec<RememberedStep>,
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
    builder: Option<(&dyn Engine, &Image)>,
    source: &Source,
    record: &mut RunRecord,
) -> Result<Option<Built>, Halt> {
    let (built, commit) = match (context.origin, context.plan.subject.as_ref().zip(builder)) {
        _ if let Some(file) = &context.plan.built => {
            (handed::read(context, file, source, record)?, source.commit.clone())
        }
        (Origin::Candidate(folder), _) => {
            let copy = Built::copy_of(&context.store, folder)?;
            (
                copy.map_err(|problem| {
                    refuse(context, format!("the candidate is no usable subject: {problem}"), record)
                })?,
                None,
            )
        }
        (_, Some((subject, (engine, image)))) => {
            let journal = Journal::new(context, "build".into());
            let commit = source.repository.as_ref().zip(source.commit.as_ref());
            let epoch = commit
                .map(|(repository, commit)| repository.time_of(commit))
                .transpose()?
                .flatten()
                .unwrap_or(inside::EPOCH);
            let build =
                Build { epoch, context, engine, subject, source, image, journal, steps: Vec::new(), record: passed() };
            (build.run(record)?, source.commit.clone())
        }
        (_, None) => return Ok(None),
    };
    if let Some(subject) = &mut record.subject {
        (subject.digest, subject.commit, subject.files) = (Some(built.digest), commit, built.files.clone());
    }
    context.plan.save_subject.iter().try_for_each(|folder| built.save_to(folder))?;
    Ok(Some(built))
}

/// Records a build that fails before it starts.
pub(crate) fn refuse(context: &Context, cause: String, record: &mut RunRecord) -> Halt {
    let cause = Some(context.gate.mask_text(&cause).into_owned());
    let build =
        record.build.insert(BuildRecord { status: Status::Fail, reason: Some(Reason::Check), cause, ..passed() });
    (context.emit)(&Event::Build { build, findings: &[] });
    Halt::Blocked(FAILED.into())
}

const FAILED: &str = "the build failed";

fn passed() -> BuildRecord {
    BuildRecord {
        status: Status::Pass,
        reason: None,
        cause: None,
        cached: false,
        fetch_cached: false,
        incremental: false,
        reproducible: None,
        steps: Vec::new(),
        receipt: None,
    }
}

impl<'a> Build<'a> {
    fn run(mut self, run: &mut RunRecord) -> Result<Built, Halt> {
        let (context, built) = (self.context, self.subject_with_receipt());
        let (built, mut journal) = (context.needed(built)?, self.journal);
        journal.store_transcript()?;
        let Ending { status, reason, cause } = journal.ending(built.as_ref().err());
        let record = BuildRecord { status, reason, cause, steps: std::mem::take(&mut journal.steps), ..self.record };
        let build = run.build.insert(journal.shelf.clear_record("transcript.txt", record)?);
        (context.emit)(&Event::Build { build, findings: &journal.shelf.scan.findings });
        run.scan.absorb(journal.shelf.scan);
        built.and_then(|built| built.filter(|_| status == Status::Pass).ok_or(FAILED.into())).map_err(Halt::Blocked)
    }

    fn may_reuse(&self) -> bool {
        !self.context.plan.overrides.starts_from_nothing()
    }

    /// `None` where the journal holds a failure.
    fn subject_with_receipt(&mut self) -> Result<Option<Built>, Halt> {
        let built = match &self.subject.nix {
            Some(output) => self.with_nix(output)?,
            None => self.in_sandbox()?,
        };
        if let Some((built, receipt)) =
            built.as_ref().zip(self.subject.receipt.as_ref()).filter(|_| !self.journal.has_failed())
        {
            self.take_receipt(built, receipt)?;
        }
        Ok(built)
    }

    fn in_sandbox(&mut self) -> Result<Option<Built>, Halt> {
        let mut key = self.key("build", Some(&self.subject.build));
        key.field(self.epoch.to_le_bytes())
            .field(self.source.tree.digest())
            .field(self.source.commit.as_deref().unwrap_or_default());
        key.field(self.key("fetch", self.subject.fetch.as_ref()).finish());
        let key = Key::new("builds", key.finish());

        // Held throughout, so that runs which start together build once.
        let _turn = self.context.store.lock(&key)?;
        let built = match self.recall(&key)? {
            Some(built) => Some(built),
            None => self.build(&key)?,
        };
        if let Some(first) = built.as_ref().filter(|_| self.context.plan.overrides.reproducible) {
            self.build_again(&key, first)?;
        }
        Ok(built)
    }

    /// Starts a cache key with all that a command's result depends on, apart from files.
    fn key(&self, kind: &str, command: Option<&Command>) -> Digester {
        let mut key = Digester::new(kind);
        key.field(env!("CARGO_PKG_VERSION")).field(self.image.digest).field(self.cwd());
        key.field(command.map(|command| command.words().join("\0")).unwrap_or_default());
        for (name, value) in &self.subject.env {
            key.field(name).field(value);
        }
        key
    }

    fn cwd(&self) -> String {
        inside::join(inside::SOURCE, &self.source.start.to_string_lossy())
    }

    fn recall(&mut self, key: &Key) -> Result<Option<Built>, Halt> {
        let store = &self.context.store;
        let Some(remembered) = store.record::<Remembered>(key).filter(|_| self.may_reuse()) else { return Ok(None) };
        let read = |digest: Digest| {
            fs::read(store.blob(digest)).ok().filter(|bytes| Digest::of(bytes) == digest).map(Captured::whole)
        };
        let outputs: Option<Vec<_>> =
            remembered.steps.iter().map(|step| read(step.output[0]).zip(read(step.output[1]))).collect();
        let (Some(built), Some(outputs)) = (Built::find(store, remembered.subject), outputs) else { return Ok(None) };

        (self.record.cached, self.record.incremental) = (true, remembered.incremental);
        for (RememberedStep { name, duration_ms, peak_memory, .. }, (stdout, stderr)) in
            remembered.steps.into_iter().zip(outputs)
        {
            let command = self.subject.fetch.as_ref().filter(|_| name == "fetch").unwrap_or(&self.subject.build);
            let ran = Ran { exit: Some(0), duration_ms, peak_memory, stdout, stderr, ..Ran::default() };
            self.journal.step(&name, command, &ran, vec![check_exit(ExpectedExit::Code(0), 0)])?;
        }
        Ok(Some(built))
    }

    fn build(&mut self, key: &Key) -> Result<Option<Built>, Halt> {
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
        if finished && self.journal.shelf.scan.findings.is_empty() {
            caches.save(&mut *sandbox, &sources)?;
        }
        let built = if self.journal.has_failed() { None } else { self.install(&mut *sandbox)? };
        sandbox.destroy()?;
        if let Some(built) = &built {
            self.context.store.keep_record(
                key,
                &Remembered {
                    subject: built.digest,
                    incremental: self.record.incremental,
                    steps: std::mem::take(&mut self.steps),
                },
            )?;
        }
        Ok(built)
    }

    fn prepare(&self, subject: Option<&Built>) -> Result<Box<dyn Prepared + 'a>, Halt> {
        let announce = || self.context.working(&format!("preparing the image `{}`", self.subject.image));
        let image =
            subject.map_or_else(|| Ok(self.image.clone()), |subject| subject.image(&self.context.store, self.image))?;
        Ok(self.engine.prepare(&image, subject.map(Built::for_engine), &announce)?)
    }

    fn sandbox<'p>(&self, prepared: &'p dyn Prepared, network: bool) -> Result<Box<dyn Sandbox + 'p>, Halt> {
        let writable: &[&str] =
            if network { &[inside::SOURCE, inside::DEPS] } else { &[inside::SOURCE, inside::DEPS, inside::SUBJECT] };
        Ok(prepared.create(&Spec { limits: self.subject.limits, writable, network, userns: self.subject.userns })?)
    }

    fn process(&self, command: &Command, cwd: String, extra: &Environment) -> Process {
        let prefix = Environment::from([
            ("PREFIX".into(), inside::SUBJECT.into()),
            ("SOURCE_DATE_EPOCH".into(), self.epoch.to_string()),
        ]);
        Process {
            argv: command.argv(inside::SHELL_NOTES),
            secrets: crate::network::with_logins(extra).collect(),
            env: environment::compose(self.image, [&prefix, extra, &self.subject.env]),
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
        self.journal.step(name, command, &ran, Vec::from_iter(check))?;
        if !self.journal.has_failed() {
            // The gate found nothing, so the raw output is the cleared output.
            let keep = |stream: &Captured| {
                self.context.store.keep_blob(|out| out.write_all(&stream.bytes)).map(|(digest, _)| digest)
            };
            let output = [keep(&ran.stdout)?, keep(&ran.stderr)?];
            self.steps.push(RememberedStep {
                name: name.into(),
                duration_ms: ran.duration_ms,
                peak_memory: ran.peak_memory,
                output,
            });
        }
        Ok(exit.is_some())
    }

    fn install(&mut self, sandbox: &mut dyn Sandbox) -> Result<Option<Built>, Halt> {
        let installed = Built::installed_in(&self.context.store, sandbox, self.subject.limits.disk)?;
        Ok(installed
            .map_err(|problem| {
                self.journal.fail(Reason::Artifact, format!("the build left no usable subject: {problem}"))
            })
            .ok())
    }

    /// Asked of the installed subject in a sandbox with no source, so that only what was built in can answer.
    fn take_receipt(&mut self, built: &Built, receipt: &Receipt) -> Result<(), Halt> {
        let prepared = self.prepare(Some(built))?;
        let mut sandbox = prepared.create(&Spec {
            limits: self.subject.limits,
            writable: &[],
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
        self.journal.step("receipt", &receipt.run, &ran, checks)
    }
}
