//! The build: `fetch` with a network, `build` without, and the receipt from what was installed.

use std::sync::Arc;

use proofrun_check::{check_exit, check_receipt};
use proofrun_config::{Places, Source};
use proofrun_evidence::BundlePart;
use proofrun_model::{
    BuildRecord, Events, ExpectedExit, IoFailure, KnownCause, Reason, ScanRecord, Status, Subject, inside,
};
use proofrun_sandbox::Engine;
use proofrun_scan::Gate;
use proofrun_step::{
    Ending, Executor, OrBlocked, OwnExamples, ProjectNames, StageError, StepRecorder, in_sandbox, mask_with, or_blocked,
};
use tracing::debug;

use crate::built::Built;
use crate::cache_folders::CacheFolders;
use crate::commands::BuildCommands;
use crate::fetch::fetch;
use crate::images::ImageResolver;
use crate::job::{BuildJob, BuildReuse};
use crate::nix::build_with_nix;
use crate::reproducible::{compare_builds, wait_for_another_second};
use crate::sources::Sources;
use crate::stored::{Start, build_key, note_quick_build, recall_build, store_build};

/// Builds a subject from a source.
pub struct Builder<'a> {
    pub engine: &'a dyn Engine,
    pub executor: Executor<'a>,
    pub events: Events<'a>,
    pub bundle: BundlePart<'a>,
    pub names: &'a ProjectNames<'a>,
    pub places: &'a Places,
    pub reuse: BuildReuse,
    /// Whether a build that may not start on `cache` folders still leaves its own for the next one.
    pub leaves_cache_folders: bool,
    /// Whether to build a second time, and fail if the two builds differ.
    pub builds_twice: bool,
}

/// What came of a build that was tried.
pub struct BuildOutcome {
    pub record: BuildRecord,
    /// What the gate found in its output.
    pub scan: ScanRecord,
    pub subject: OrBlocked<Built>,
}

impl Builder<'_> {
    pub fn build(
        &self,
        subject: &Subject,
        source: &Source,
        images: &mut ImageResolver,
    ) -> Result<BuildOutcome, StageError> {
        let image = images.image(&subject.image)?;
        let mut writer = self.bundle.writer("build");
        let examples = OwnExamples::new(vec![self.places.project_file()], &image, self.names, self.executor.cache);
        writer.examples = Some(Arc::new(examples));
        let mut build = Build {
            builder: self,
            job: BuildJob {
                subject,
                image,
                source,
                project: &self.places.project,
                epoch: time_of_commit(source)?,
                reuse: self.reuse,
            },
            commands: BuildCommands {
                engine: self.engine,
                executor: self.executor,
                events: self.events,
                recorder: StepRecorder::new(writer),
                succeeded: Vec::new(),
            },
            start: Start::FromNothing,
            record: passed(),
        };
        let built = build.subject_with_receipt(images);
        build.finish(built)
    }
}

/// The outcome of a build that fails before it starts.
pub fn refused_build(cause: &str, gate: &Gate) -> BuildOutcome {
    let cause = Some(gate.mask_message(cause).into_owned());
    BuildOutcome {
        record: BuildRecord { status: Status::Fail, reason: Some(Reason::Check), cause, ..passed() },
        scan: ScanRecord::default(),
        subject: Err(KnownCause::BuildFailed.as_str().into()),
    }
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

fn time_of_commit(source: &Source) -> Result<u64, StageError> {
    let (Some(repository), Some(commit)) = (&source.repository, &source.commit) else { return Ok(inside::EPOCH) };
    Ok(repository.time_of(commit)?.unwrap_or(inside::EPOCH))
}

/// A build in progress. Its methods return `None` in place of a subject where they have recorded a failure.
struct Build<'a> {
    builder: &'a Builder<'a>,
    job: BuildJob<'a>,
    commands: BuildCommands<'a>,
    start: Start,
    record: BuildRecord,
}

impl Build<'_> {
    fn subject_with_receipt(&mut self, images: &mut ImageResolver) -> Result<Option<Built>, StageError> {
        let gate = self.builder.bundle.gate;
        let subject = self.job.subject;
        let built = match &subject.nix {
            Some(output) => build_with_nix(
                &mut self.commands,
                &self.job,
                output,
                self.builder.builds_twice,
                &mut self.record,
                gate,
            )?,
            None => self.recall_or_build()?,
        };
        let (Some(installed), Some(receipt)) = (&built, &subject.receipt) else { return Ok(built) };
        if self.commands.recorder.has_failed() {
            return Ok(built);
        }

        let ran = self.commands.ask_for_receipt(&self.job, installed, &receipt.run)?;
        let mut checks = Vec::new();
        if let Some(exit) = ran.own_exit() {
            let streams = [&*ran.stdout.bytes, &ran.stderr.bytes];
            let (check, fields) =
                check_receipt(&receipt.pattern, streams, self.job.source.commit.as_deref(), &mask_with(gate));
            checks = vec![check_exit(ExpectedExit::Code(0), exit), check];
            self.record.receipt = fields;
        }
        if self.is_quick() && checks.iter().any(|check| !check.passed) {
            self.builder.events.note("the receipt fails after a quick build, so it is tried again on a fresh one");
            self.become_fresh(images)?;
            return self.subject_with_receipt(images);
        }
        self.commands.recorder.step("receipt", &receipt.run, &ran, checks)?;
        Ok(built)
    }

    /// Whether a fresh build could give another subject.
    fn is_quick(&self) -> bool {
        self.start != Start::FromNothing || self.job.subject.stands_in_for.is_some()
    }

    /// Forgets what the quick build left, which may be stale, and makes this a fresh build.
    fn become_fresh(&mut self, images: &mut ImageResolver) -> Result<(), StageError> {
        let cache = self.builder.executor.cache;
        cache.forget(&build_key(&self.job, Start::OnCache))?;
        cache.forget(&self.job.cache_folders_key())?;
        if let Some(fresh) = &self.job.subject.stands_in_for {
            self.job.image = images.image(&fresh.image)?;
            self.job.subject = fresh;
        }
        self.job.reuse = BuildReuse::FreshBuilds;
        self.start = Start::FromNothing;
        self.record = passed();
        self.commands.succeeded.clear();
        Ok(())
    }

    fn recall_or_build(&mut self) -> Result<Option<Built>, StageError> {
        let Executor { cache, interrupt } = self.builder.executor;
        // Held throughout, so that runs which start together build once.
        let _lock = cache.lock(&build_key(&self.job, Start::FromNothing))?;
        let subject = self.job.subject;
        if subject.stands_in_for.is_some() && self.job.reuse == BuildReuse::CacheFolders {
            note_quick_build(cache, &self.job)?;
        }
        if let Some(recalled) = recall_build(cache, &self.job) {
            debug!("cache: the subject is not built again, because its source, image and commands are unchanged");
            self.record.cached = true;
            self.start = recalled.start;
            for ((step, ran), command) in recalled.steps.into_iter().zip(subject.fetch.iter().chain([&subject.build])) {
                self.commands.record_again(step, command, &ran)?;
            }
            return Ok(Some(recalled.built));
        }
        if self.job.reuse == BuildReuse::Nothing {
            debug!("cache: the subject is built, because this run may use nothing of an earlier one");
        } else {
            debug!(
                "cache: the subject is built, because no build that this run may use had this source, image and commands"
            );
        }

        let Some(first) = self.build_once()? else { return Ok(None) };
        if self.builder.builds_twice {
            wait_for_another_second(interrupt)?;
            self.builder.events.working("building the subject a second time");
            if let Some(second) = self.build_once()? {
                let recorder = &mut self.commands.recorder;
                self.record.reproducible =
                    Some(compare_builds(&first.tree()?, &second.tree()?, recorder, self.builder.bundle.gate)?);
            }
        }
        Ok(Some(first))
    }

    fn build_once(&mut self) -> Result<Option<Built>, StageError> {
        let Build { builder, job, commands, start, record } = self;
        let Executor { cache, interrupt } = builder.executor;
        let layout = builder.engine.layout();
        let prepared = commands.prepare(job, None)?;
        let sources = Sources::new(cache, job.source, layout)?;
        let mut fetched = None;
        if let Some(command) = &job.subject.fetch {
            fetched = fetch(commands, job, &*prepared, &sources, command)?;
        }
        if let Some(fetched) = &fetched {
            record.fetch_cached = fetched.is_cached;
            if fetched.is_older {
                *start = Start::OnOlderFetch;
            }
        }
        if commands.recorder.has_failed() {
            return Ok(None);
        }

        builder.events.working("building the subject");
        let has_folders =
            job.reuse == BuildReuse::CacheFolders || job.reuse > BuildReuse::Nothing && builder.leaves_cache_folders;
        let mut folders = CacheFolders::open(cache, job, layout, if has_folders { &job.subject.cache } else { &[] })?;
        let spec = job.spec(vec![layout.source, layout.dependencies, layout.subject], false);
        let (has_finished, built) = in_sandbox(&*prepared, &spec, |sandbox| {
            if folders.put(sandbox, &sources, fetched.as_ref(), interrupt)? {
                *start = Start::OnCache;
            }
            let has_finished = commands.run(job, sandbox, "build", &job.subject.build, None)?;
            let has_failed = commands.recorder.has_failed();
            // A failed build has still compiled much that the next one needs, but a killed one may leave half a file.
            if has_finished && commands.recorder.writer.scan.findings.is_empty() {
                folders.save(sandbox, &sources, has_failed, builder.events)?;
            }
            if has_failed {
                return Ok((has_finished, None));
            }
            Ok((has_finished, commands.accept(Built::installed_in(cache, sandbox, job.subject.limits.disk)?)))
        })?;
        if has_finished {
            self.remember(built.as_ref())?;
        }
        Ok(built)
    }

    /// Stores the result of a build that has finished. Even a failure outranks what a less fresh build gave.
    fn remember(&mut self, built: Option<&Built>) -> Result<(), IoFailure> {
        let cache = self.builder.executor.cache;
        if self.start != Start::OnCache {
            cache.forget(&build_key(&self.job, Start::OnCache))?;
        }
        if self.start == Start::FromNothing {
            cache.forget(&build_key(&self.job, Start::OnOlderFetch))?;
        }
        match built {
            Some(built) => {
                store_build(cache, &self.job, self.start, built, std::mem::take(&mut self.commands.succeeded))
            }
            None => cache.forget(&build_key(&self.job, Start::FromNothing)),
        }
    }

    fn finish(self, built: Result<Option<Built>, StageError>) -> Result<BuildOutcome, StageError> {
        let built = or_blocked(built, self.builder.bundle.gate, self.builder.executor.interrupt)?;
        let quick = self.is_quick();
        let mut recorder = self.commands.recorder;
        recorder.store_transcript()?;
        let Ending { status, reason, cause } = recorder.ending(built.as_ref().err());
        let subject = self.job.subject;
        let record = BuildRecord {
            status,
            reason,
            cause,
            quick,
            incremental: self.start == Start::OnCache,
            image: if subject.nix.is_some() { None } else { Some(subject.image.clone()) },
            steps: std::mem::take(&mut recorder.steps),
            ..self.record
        };
        let record = recorder.writer.clear_record("transcript.txt", record)?;
        let subject = match built {
            Ok(Some(built)) if status == Status::Pass => Ok(built),
            Ok(_) => Err(KnownCause::BuildFailed.as_str().into()),
            Err(cause) => Err(cause),
        };
        Ok(BuildOutcome { record, scan: recorder.writer.scan, subject })
    }
}
