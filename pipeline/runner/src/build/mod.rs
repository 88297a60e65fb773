//! The build: `fetch` with a network, `build` without, and the receipt from what was installed.

mod caches;
mod fetch;
mod source;
mod stash;

use std::fs;
use std::path::{Path, PathBuf};

use proofrun_check::{check_exit, check_receipt};
use proofrun_image::{Image, Key, Unpacker};
use proofrun_model::{
    BuildRecord, Command, Digest, Digester, Environment, Event, ExpectedExit, Reason, Receipt, ReceiptFields,
    RunRecord, Status, Subject, inside,
};
use proofrun_sandbox::{Engine, Prepared, Process, Sandbox, Spec};
use proofrun_source::{Stamp, Tree};
use serde::{Deserialize, Serialize};

use self::caches::Caches;
use self::source::Sources;
use crate::execute::{Captured, Ran, execute};
use crate::export::each_entry;
use crate::journal::{Ending, Journal};
use crate::{Context, Halt, Result, environment};

pub(crate) struct Built {
    folder: PathBuf,
    digest: Digest,
}

impl Built {
    pub fn for_engine(&self) -> proofrun_sandbox::Subject<'_> {
        proofrun_sandbox::Subject { folder: &self.folder, digest: self.digest }
    }
}

/// A finished build in the cache.
#[derive(Serialize, Deserialize)]
struct Remembered {
    subject: Digest,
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
    image: &'a Image,
    journal: Journal<'a>,
    steps: Vec<RememberedStep>,
    cached: bool,
    fetch_cached: bool,
    receipt: Option<ReceiptFields>,
}

/// The inner `Err` is the cause that blocks the pairs.
pub(crate) fn run(
    context: &Context,
    engine: &dyn Engine,
    subject: &Subject,
    image: &Image,
    record: &mut RunRecord,
) -> Result<Result<Built, String>> {
    let journal = Journal::new(context, "build".into());
    let mut build = Build {
        context,
        engine,
        subject,
        image,
        journal,
        steps: Vec::new(),
        cached: false,
        fetch_cached: false,
        receipt: None,
    };
    let (built, blocked) = match build.subject_with_receipt() {
        Ok(built) => (built, None),
        Err(halt) => (None, Some(context.cause_of(halt)?)),
    };

    let Build { mut journal, cached, fetch_cached, receipt, .. } = build;
    journal.store_transcript()?;
    let Ending { status, reason, cause } = journal.ending(blocked.as_ref());
    let steps = std::mem::take(&mut journal.steps);
    let outcome = BuildRecord { status, reason, cause, cached, fetch_cached, steps, receipt };
    let outcome = journal.shelf.clear_record("transcript.txt", outcome)?;
    (context.emit)(&Event::Build(&outcome));
    record.build = Some(outcome);
    record.scan.absorb(journal.shelf.scan);
    record.subject.iter_mut().for_each(|subject| subject.digest = built.as_ref().map(|built| built.digest));
    Ok(built.filter(|_| status == Status::Pass).ok_or(blocked.unwrap_or("the build failed".into())))
}

impl Build<'_> {
    /// `None` where the journal holds a failure.
    fn subject_with_receipt(&mut self) -> Result<Option<Built>, Halt> {
        let source = &self.context.plan.source;
        let mut key = self.key("build", Some(&self.subject.build));
        key.field(source.record.digest).field(source.record.commit.as_deref().unwrap_or_default());
        key.field(self.key("fetch", self.subject.fetch.as_ref()).finish());
        let key = Key::new("builds", key.finish());

        // Held throughout, so that runs which start together build once.
        let _turn = self.context.store.lock(&key)?;
        let built = match self.recall(&key)? {
            Some(built) => Some(built),
            None => self.build(&key)?,
        };
        if let Some((built, receipt)) =
            built.as_ref().zip(self.subject.receipt.as_ref()).filter(|_| !self.journal.has_failed())
        {
            self.take_receipt(built, receipt)?;
        }
        Ok(built)
    }

    /// Starts a cache key with all that a command's result depends on, apart from files.
    fn key(&self, kind: &str, command: Option<&Command>) -> Digester {
        let mut key = Digester::new(kind);
        key.field(env!("CARGO_PKG_VERSION")).field(self.image.digest).field(self.cwd());
        key.field(command.map(|command| command.argv().join("\0")).unwrap_or_default());
        for (name, value) in &self.subject.env {
            key.field(name).field(value);
        }
        key
    }

    fn cwd(&self) -> String {
        inside::join(inside::SOURCE, &self.context.plan.source.start.to_string_lossy())
    }

    fn recall(&mut self, key: &Key) -> Result<Option<Built>, Halt> {
        let store = &self.context.store;
        let Some(remembered) = store.record::<Remembered>(key) else { return Ok(None) };
        let read = |digest: Digest| {
            fs::read(store.blob(digest)).ok().filter(|bytes| Digest::of(bytes) == digest).map(Captured::whole)
        };
        let outputs: Option<Vec<_>> =
            remembered.steps.iter().map(|step| read(step.output[0]).zip(read(step.output[1]))).collect();
        let (Some(built), Some(outputs)) = (self.intact_subject(remembered.subject), outputs) else { return Ok(None) };

        self.cached = true;
        for (RememberedStep { name, duration_ms, peak_memory, .. }, (stdout, stderr)) in
            remembered.steps.into_iter().zip(outputs)
        {
            let command = self.subject.fetch.as_ref().filter(|_| name == "fetch").unwrap_or(&self.subject.build);
            let ran = Ran { exit: Some(0), duration_ms, peak_memory, stdout, stderr, breach: None, interrupted: false };
            self.journal.step(&name, command, &ran, vec![check_exit(ExpectedExit::Code(0), 0)])?;
        }
        Ok(Some(built))
    }

    fn intact_subject(&self, digest: Digest) -> Option<Built> {
        let (store, key) = (&self.context.store, Key::new("subjects", digest));
        store.record::<Stamp>(&key).filter(Stamp::is_current).map(|_| Built { folder: store.path(&key), digest })
    }

    fn build(&mut self, key: &Key) -> Result<Option<Built>, Halt> {
        let prepared = self.engine.prepare(self.image, None)?;
        let sources = Sources::new(self.context)?;
        let fetched =
            self.subject.fetch.as_ref().map(|command| self.fetch(&*prepared, &sources, command)).transpose()?.flatten();
        if self.journal.has_failed() {
            return Ok(None);
        }

        self.context.working("building the subject");
        let mut caches = Caches::open(self)?;
        let mut sandbox = self.sandbox(&*prepared, false)?;
        caches.put(&mut *sandbox, &sources, fetched.as_ref())?;
        let finished = self.command(&mut *sandbox, "build", &self.subject.build, &Environment::new())?;
        // A failed build has still compiled much that the next one needs, but a killed one may leave half a file.
        if finished && self.journal.shelf.scan.findings.is_empty() {
            caches.save(&mut *sandbox, &sources)?;
        }
        let built = if self.journal.has_failed() { None } else { self.install(&mut *sandbox)? };
        sandbox.destroy()?;
        if let Some(built) = &built {
            self.context
                .store
                .keep_record(key, &Remembered { subject: built.digest, steps: std::mem::take(&mut self.steps) })?;
        }
        Ok(built)
    }

    fn sandbox<'p>(&self, prepared: &'p dyn Prepared, network: bool) -> Result<Box<dyn Sandbox + 'p>, Halt> {
        let writable: &[&str] =
            if network { &[inside::SOURCE, inside::DEPS] } else { &[inside::SOURCE, inside::DEPS, inside::SUBJECT] };
        Ok(prepared.create(&Spec { limits: self.subject.limits, writable, network })?)
    }

    fn process(&self, command: &Command, cwd: String, extra: &Environment) -> Process {
        let prefix = Environment::from([("PREFIX".into(), inside::SUBJECT.into())]);
        Process {
            argv: command.argv(),
            env: environment::compose(self.image, [&prefix, extra, &self.subject.env]),
            cwd,
            stdin: String::new(),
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
        self.journal.step(
            name,
            command,
            &ran,
            exit.map(|exit| check_exit(ExpectedExit::Code(0), exit)).into_iter().collect(),
        )?;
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

    /// Copies `$PREFIX` into the cache, under its digest.
    fn install(&mut self, sandbox: &mut dyn Sandbox) -> Result<Option<Built>, Halt> {
        let store = &self.context.store;
        let scratch = store.scratch()?;
        let mut unpacker = Unpacker::new(&scratch.path().join("root"))?;
        let mut special = None;
        let exported = each_entry(sandbox, inside::SUBJECT, self.subject.limits.disk, |path, entry| {
            let kind = entry.header().entry_type();
            if kind.is_fifo() || kind.is_block_special() || kind.is_character_special() {
                special = Some(format!("{} is not a file, folder or link", path.display()));
            }
            // Hard links name their targets as the export does: from `subject` down.
            Ok(unpacker.entry(path.strip_prefix("/opt").unwrap_or(path), entry)?)
        })?;
        let folder = unpacker.finish()?.join("subject");
        let tree = exported
            .and(special.map_or(Ok(()), Err))
            .and_then(|()| Tree::of_folder(&folder).map_err(|error| error.to_string()));
        let tree = match tree {
            Ok(tree) if !tree.entries().is_empty() => tree,
            // Otherwise the scenarios would test whatever the image happens to hold.
            other => {
                let problem = other.err().unwrap_or("it installed nothing; put the program in $PREFIX/bin".into());
                self.journal.fail(Reason::Artifact, format!("the build left no usable subject: {problem}"));
                return Ok(None);
            }
        };

        let (digest, key) = (tree.digest(), Key::new("subjects", tree.digest()));
        let built = store.once(
            &key,
            || self.intact_subject(digest),
            || {
                store.keep_folder(&key, &folder)?;
                let place = store.path(&key);
                let paths =
                    tree.entries().iter().flat_map(|entry| entry.path.ancestors()).map(|path: &Path| place.join(path));
                store.keep_record(&key, &Stamp::of(paths.collect::<std::collections::BTreeSet<_>>()))?;
                Ok::<_, Halt>(Built { folder: place.clone(), digest })
            },
        )?;
        Ok(Some(built))
    }

    /// Asked of the installed subject in a sandbox with no source, so that only what was built in can answer.
    fn take_receipt(&mut self, built: &Built, receipt: &Receipt) -> Result<(), Halt> {
        let prepared = self.engine.prepare(self.image, Some(built.for_engine()))?;
        let mut sandbox = prepared.create(&Spec { limits: self.subject.limits, writable: &[], network: false })?;
        let process = self.process(&receipt.run, inside::WORK.into(), &Environment::new());
        let ran = execute(self.context, &mut *sandbox, process, self.subject.limits)?;
        sandbox.stop(&mut |_, _| {})?;
        sandbox.destroy()?;

        let mut checks = Vec::new();
        if let Some(exit) = ran.exit.filter(|_| ran.breach.is_none()) {
            let (streams, commit) =
                ([&*ran.stdout.bytes, &ran.stderr.bytes], self.context.plan.source.record.commit.as_deref());
            let (check, fields) = check_receipt(&receipt.pattern, streams, commit, &|bytes| self.context.mask(bytes));
            checks = vec![check_exit(ExpectedExit::Code(0), exit), check];
            self.receipt = fields;
        }
        self.journal.step("receipt", &receipt.run, &ran, checks)
    }
}
