//! One pair from start to end: a fresh sandbox, its fixture, its body, and its evidence.

use std::sync::Arc;
use std::time::{Duration, Instant};

use proofrun_config::Places;
use proofrun_evidence::{BundlePart, report};
use proofrun_model::{
    Body, Cleanup, Event, Events, IoFailure, Layout, Pair, PairEntry, PairSummary, Reason, ReceiptFields, Status,
    milliseconds,
};
use proofrun_sandbox::{Process, Sandbox, Spec};
use proofrun_step::{BundleError, Ending, Executor, OwnExamples, ProjectNames, StageError, StepRecorder, or_blocked};
use proofrun_system::MachineLock;

use crate::ending::Demand;
use crate::fixtures::Fixtures;
use crate::outcome::Outcome;
use crate::ready::ReadyImage;
use crate::schedule::Turn;
use crate::services::{Services, log_of};
use crate::session::{self, SessionRun};
use crate::shell::{self, ShellHandler};
use crate::snapshot_folder::SnapshotFolder;
use crate::snapshots::Snapshots;
use crate::steps::Steps;
use crate::stubs::Calls;
use crate::variables::{GivenValues, Variables};
use crate::{artifacts, kept_files, leftovers};

/// Runs pairs on this machine.
#[derive(Clone, Copy)]
pub struct PairRunner<'a> {
    pub layout: &'static Layout,
    pub executor: Executor<'a>,
    pub events: Events<'a>,
    pub bundle: BundlePart<'a>,
    pub names: &'a ProjectNames<'a>,
    pub fixtures: &'a Fixtures,
    pub snapshots: SnapshotFolder<'a>,
    pub given: GivenValues<'a>,
    pub demand: Demand<'a>,
    /// Under `--keep`, the project beside whose bundle the files of a failed pair are saved.
    pub keeps_files_in: Option<&'a Places>,
}

impl PairRunner<'_> {
    pub fn run(&self, pair: &Pair, image: &ReadyImage, turn: &mut Turn) -> Result<Outcome, BundleError> {
        self.run_with(pair, image, turn, |run, sandbox| run.run_body(sandbox))
    }

    /// Runs the steps before the one with this `number`, and then opens a shell in its place.
    pub fn open_shell(
        &self,
        pair: &Pair,
        image: &ReadyImage,
        turn: &mut Turn,
        number: usize,
        handler: &dyn ShellHandler,
    ) -> Result<Outcome, BundleError> {
        self.run_with(pair, image, turn, |run, sandbox| {
            if let Some(next) = run.run_until(sandbox, number)? {
                shell::open(handler, sandbox, next, &pair.scenario.shell)?;
                run.skipped = Some("a shell was opened".into());
            }
            Ok(())
        })
    }

    fn run_with(
        &self,
        pair: &Pair,
        image: &ReadyImage,
        turn: &mut Turn,
        body: impl FnOnce(&mut PairRun, &mut dyn Sandbox) -> Result<(), StageError>,
    ) -> Result<Outcome, BundleError> {
        let _span = tracing::debug_span!("pair", id = pair.id).entered();
        let mut run = PairRun::new(self, pair, image, &format!("pairs/{}", pair.folder()));
        let ran = run.in_own_sandbox(turn, body);
        let blocked = or_blocked(ran, self.bundle.gate, self.executor.interrupt)?.err();
        turn.end();
        run.finish(blocked)
    }
}

/// A pair, or a fixture's recipe, in progress.
pub(crate) struct PairRun<'a> {
    runner: &'a PairRunner<'a>,
    pair: &'a Pair,
    image: &'a ReadyImage<'a>,
    pub recorder: StepRecorder<'a>,
    examples: Arc<OwnExamples<'a>>,
    steps: Steps<'a>,
    artifacts: Vec<String>,
    cleanup: Option<Cleanup>,
    /// Why it does not apply here, if it has said so.
    skipped: Option<String>,
    /// How long its turn took. Creating and destroying the sandbox happen outside of that.
    duration: Duration,
}

impl<'a> PairRun<'a> {
    /// `folder` is where its evidence goes.
    pub fn new(runner: &'a PairRunner<'a>, pair: &'a Pair, image: &'a ReadyImage<'a>, folder: &str) -> PairRun<'a> {
        let scenario = &pair.scenario;
        // The steps that a scenario includes are its own too.
        let included = scenario.origin.named.keys().filter(|file| file.extension() == Some("toml".as_ref()));
        let files = included.chain([&scenario.origin.path]).cloned().collect();
        let examples = Arc::new(OwnExamples::new(files, &image.image, runner.names, runner.executor.cache));
        let mut writer = runner.bundle.writer(folder);
        writer.examples = Some(examples.clone());
        writer.sees_host = scenario.live.is_some();
        let steps = Steps {
            pair,
            executor: runner.executor,
            events: runner.events,
            gate: runner.bundle.gate,
            commit: runner.given.commit,
            variables: Variables::new(scenario, &image.image, runner.given),
            snapshots: Snapshots::new(runner.snapshots, runner.bundle.gate, pair, examples.clone()),
            calls: Calls::default(),
            services: Services::default(),
            receipt: ReceiptFields::new(),
            notes: Vec::new(),
        };
        PairRun {
            runner,
            pair,
            image,
            recorder: StepRecorder::new(writer),
            examples,
            steps,
            artifacts: Vec::new(),
            cleanup: None,
            skipped: None,
            duration: Duration::ZERO,
        }
    }

    pub fn spec(&self) -> Spec {
        let scenario = &self.pair.scenario;
        let writable = if scenario.sees_source() { vec![self.runner.layout.source] } else { Vec::new() };
        Spec { limits: scenario.limits, writable, network: scenario.network, userns: scenario.userns }
    }

    /// Runs `body` in a new sandbox. Unlike a build, a pair holds its turn only while it runs, and it records how its
    /// sandbox was cleaned up even after an error.
    fn in_own_sandbox(
        &mut self,
        turn: &mut Turn,
        body: impl FnOnce(&mut PairRun, &mut dyn Sandbox) -> Result<(), StageError>,
    ) -> Result<(), StageError> {
        let mut sandbox = self.image.prepared.create(&self.spec())?;
        turn.begin();
        let live_lock = self.lock_live_lane()?;
        let started = Instant::now();
        let mut ran = self.runner.fixtures.put(&mut *sandbox, self.pair).and_then(|()| body(self, &mut *sandbox));
        let stopped = sandbox.stop(&mut |_, _| {});
        if ran.is_ok() && stopped.is_ok() && self.skipped.is_none() {
            ran = self.collect(&mut *sandbox);
        }
        self.duration = started.elapsed();
        if let Some(places) = self.runner.keeps_files_in
            && stopped.is_ok()
            && self.recorder.has_failed()
        {
            self.keep_files(&mut *sandbox, places);
        }
        drop(live_lock);
        turn.end();

        self.cleanup = Some(match (stopped, sandbox.destroy()) {
            (Ok(killed), Ok(())) => Cleanup { complete: true, killed, error: None },
            (Err(error), _) | (_, Err(error)) => {
                let cause =
                    StageError::from(error).into_cause(self.runner.bundle.gate, self.runner.executor.interrupt)?;
                self.recorder.fail(Reason::Cleanup, format!("the sandbox was not cleaned up: {cause}"));
                Cleanup { complete: false, killed: None, error: Some(cause) }
            }
        });
        ran
    }

    /// Only one pair of a live lane runs on a machine at a time, because they share an account.
    fn lock_live_lane(&self) -> Result<Option<MachineLock>, IoFailure> {
        let Some(label) = &self.pair.scenario.live else { return Ok(None) };
        let id = &self.pair.id;
        let announce =
            |holder: &str| self.runner.events.note(&format!("{id} waits for its live lane, which is held by {holder}"));
        MachineLock::take(&format!("live {label}"), id, self.runner.executor.interrupt, &announce).map(Some)
    }

    /// Runs all of the scenario.
    pub fn run_body(&mut self, sandbox: &mut dyn Sandbox) -> Result<(), StageError> {
        let scenario = &self.pair.scenario;
        match &scenario.body {
            Body::Steps(steps) => self.run_steps(sandbox, steps.len()),
            Body::Session(session) => {
                let run = SessionRun::prepare(&**session, scenario, &self.image.image, sandbox)?;
                let Some(result) =
                    run.run(sandbox, self.runner.executor, &mut self.recorder, self.runner.bundle.gate)?
                else {
                    return Ok(());
                };
                self.skipped = result.skipped.map(String::from);
                if self.runner.snapshots.is_updating {
                    session::store_patch(&**session, &result.updated, &mut self.recorder, self.runner.events)?;
                }
                Ok(())
            }
        }
    }

    /// Runs what comes before the step with this number. Returns that step's process, if the pair gets so far.
    fn run_until(&mut self, sandbox: &mut dyn Sandbox, number: usize) -> Result<Option<Process>, StageError> {
        let scenario = &self.pair.scenario;
        match &scenario.body {
            Body::Steps(steps) => {
                self.run_steps(sandbox, number - 1)?;
                if self.skipped.is_some() || self.recorder.has_failed() {
                    return Ok(None);
                }
                let command = steps[number - 1].action.command();
                self.runner.events.note(&format!("before step {number}, which runs: {command}"));
                Ok(Some(self.steps.next_step(sandbox.layout(), number).process))
            }
            Body::Session(session) => {
                Ok(Some(SessionRun::prepare(&**session, scenario, &self.image.image, sandbox)?.process))
            }
        }
    }

    fn run_steps(&mut self, sandbox: &mut dyn Sandbox, count: usize) -> Result<(), StageError> {
        self.skipped = self.steps.set_up(sandbox)?;
        if self.skipped.is_some() {
            return Ok(());
        }
        self.steps.run(sandbox, &mut self.recorder, count)
    }

    /// Takes what is left to see once every process has been stopped: late calls, logs, artifacts and canaries.
    pub fn collect(&mut self, sandbox: &mut dyn Sandbox) -> Result<(), StageError> {
        let scenario = &self.pair.scenario;
        let Steps { calls, services, notes, .. } = &mut self.steps;
        let recorder = &mut self.recorder;
        if let Some(late) = calls.look(sandbox, scenario, "afterwards")? {
            if !late.passed {
                recorder.fail(Reason::Stub, "a background process made a call that no stub allows".into());
            }
            recorder.writer.store("calls.txt", calls.transcript.as_bytes(), usize::MAX).map_err(BundleError::from)?;
        }
        for name in services.names() {
            if let Some(log) = log_of(sandbox, name, scenario.limits)? {
                recorder.writer.store(&format!("services/{name}.log"), &log, usize::MAX).map_err(BundleError::from)?;
            } else {
                recorder
                    .fail(Reason::Output, format!("the log of the service `{name}` is gone, or past the `output` cap"));
            }
        }
        artifacts::collect(self.runner.executor.cache, sandbox, scenario, recorder, &mut self.artifacts, notes)?;
        if !scenario.canaries.is_empty() {
            let findings = leftovers::search(sandbox, self.runner.bundle.gate, scenario.limits.disk)?;
            recorder.writer.scan.findings.extend(findings);
        }
        Ok(())
    }

    fn keep_files(&self, sandbox: &mut dyn Sandbox, places: &Places) {
        let id = &self.pair.id;
        if self.steps.variables.has_secrets() {
            return self.runner.events.note(&format!("the files of {id} are not kept, because it had secrets"));
        }
        self.runner.events.note(&match kept_files::save(sandbox, self.pair, places) {
            Ok(folder) => format!("kept the files of {id} in {}", places.shown(&folder)),
            Err(error) => format!("the files of {id} are not kept: {}", error.into_problem(self.runner.bundle.gate)),
        });
    }

    /// Writes the pair's summary, and reports it. `blocked` says why it could not go on, if it could not.
    fn finish(self, mut blocked: Option<String>) -> Result<Outcome, BundleError> {
        let PairRun { runner, pair, mut recorder, examples, steps, artifacts, cleanup, skipped, duration, .. } = self;
        recorder.store_transcript()?;
        let Ending { status, reason, cause } =
            runner.demand.apply(recorder.ending(blocked.as_ref()), skipped.as_deref(), &recorder.steps);
        let summary = PairSummary {
            id: pair.id.clone(),
            description: pair.scenario.description.clone(),
            file: Some(pair.scenario.file.clone()),
            status,
            reason,
            cause,
            image: pair.scenario.image.clone(),
            limits: pair.scenario.limits.into(),
            duration_ms: milliseconds(duration),
            receipt: steps.receipt,
            steps: std::mem::take(&mut recorder.steps),
            normalized: steps.snapshots.replacements(),
            artifacts,
            findings: Vec::new(),
            notes: steps.notes,
            cleanup,
        };
        let mut summary = recorder.writer.clear_record("summary.json", summary)?;

        // Only now that the gate has seen the summary too is it known that nothing else is wrong with the pair.
        let mut new_snapshot = None;
        if status == Status::Pass && !recorder.has_failed() {
            match steps.snapshots.update(&summary.steps, runner.events) {
                Ok(snapshot) => new_snapshot = snapshot,
                Err(error) => blocked = Some(error.into_cause(runner.bundle.gate, runner.executor.interrupt)?),
            }
        }
        let ending = runner.demand.apply(recorder.ending(blocked.as_ref()), skipped.as_deref(), &summary.steps);
        if ending.status != status || ending.reason != reason {
            summary.status = ending.status;
            summary.reason = ending.reason;
            summary.cause = ending.cause;
        }
        summary.findings.clone_from(&recorder.writer.scan.findings);
        let summary = recorder.writer.store_record("summary.json", summary)?;
        if matches!(summary.status, Status::Fail | Status::Blocked) {
            recorder.writer.store_report("failures.md", &report::failures(&summary))?;
        }

        let entry = PairEntry::of(&summary, recorder.writer.folder().into());
        runner.events.emit(&Event::Pair { entry: &entry, summary: Some(&summary) });
        Ok(Outcome {
            entry,
            scan: recorder.writer.scan,
            new_snapshot,
            rests_on_source: examples.has_asked_the_source(),
        })
    }
}
