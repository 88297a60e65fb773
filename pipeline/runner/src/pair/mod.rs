//! One pair: a fresh sandbox, its fixture, its steps and checks, and its evidence.

mod artifacts;
mod database;
mod dialogue;
mod ending;
mod files;
mod fixtures;
mod inspect;
mod leftovers;
pub(crate) mod prerequisites;
pub(crate) mod recipes;
mod services;
mod session;
mod snapshots;
mod steps;
pub(crate) mod stubs;
mod terminal;
mod tree;
mod visuals;

use std::sync::Arc;
use std::time::{Duration, Instant};

use proofrun_evidence::report;
use proofrun_model::{
    Cleanup, Environment, Event, Pair, PairEntry, PairSummary, Reason, ReceiptFields, ScanRecord, Scenario, Status,
    StepRecord, inside, milliseconds,
};
use proofrun_sandbox::{Sandbox, Spec};
use proofrun_system::MachineLock;

use self::services::Services;
use self::snapshots::{Recording, Snapshots};
use self::stubs::Calls;
use crate::context::Context;
use crate::examples::OwnExamples;
use crate::halt::Halt;
use crate::journal::{Ending, Journal};
use crate::ready::Ready;
use crate::schedule::Turn;
use crate::{Error, Result};

pub(crate) use self::fixtures::Fixtures;
pub use self::inspect::Visitor;
pub(crate) use self::snapshots::{note_outdated_snapshots, prune_snapshots};

pub(crate) struct Outcome {
    pub entry: PairEntry,

    pub scan: ScanRecord,
    pub recording: Option<Recording>,
}

impl Outcome {
    pub fn of(entry: PairEntry) -> Outcome {
        Outcome { entry, scan: ScanRecord::default(), recording: None }
    }

    pub fn not_run(context: &Context, entry: PairEntry) -> Outcome {
        (context.emit)(&Event::Pair { entry: &entry, summary: None });
        Outcome::of(entry)
    }
}

struct PairRun<'a> {
    context: &'a Context<'a>,
    pair: &'a Pair,
    journal: Journal<'a>,
    examples: Arc<OwnExamples<'a>>,
    snapshots: Snapshots<'a>,
    artifacts: Vec<String>,
    notes: Vec<String>,
    cleanup: Option<Cleanup>,
    receipt: ReceiptFields,
    /// Canaries, and what steps have captured.
    variables: Environment,

    calls: Calls,
    services: Services,
    /// What it is lent of the host, if it has a network.
    network: Environment,
    /// Why it does not apply here.
    skipped: Option<String>,
    /// Of its turn: what the sandbox took to create and destroy meanwhile is not the pair's.
    duration: Duration,
}

pub(crate) fn run(
    context: &Context,
    pair: &Pair,
    ready: &Ready,
    fixtures: &Fixtures,
    turn: &mut Turn,
) -> Result<Outcome> {
    let mut run = PairRun::new(context, pair, ready, format!("pairs/{}", pair.folder()));
    let blocked = run.in_sandbox(ready, fixtures, turn).err().map(|halt| context.cause_of(halt)).transpose()?;
    turn.end();
    run.finish(blocked)
}

fn spec(scenario: &Scenario) -> Spec {
    let writable: &[&str] = if scenario.cram.is_some() { &[inside::SOURCE] } else { &[] };
    Spec { limits: scenario.limits, writable: writable.into(), network: scenario.network, userns: scenario.userns }
}

impl<'a> PairRun<'a> {
    fn new(context: &'a Context<'a>, pair: &'a Pair, ready: &Ready, folder: String) -> PairRun<'a> {
        let examples = Arc::new(OwnExamples::of_scenario(context, &pair.scenario, &ready.image));
        let mut journal = Journal::new(context, folder);
        journal.writer.examples = Some(examples.clone());
        journal.writer.sees_host = pair.scenario.live.is_some();
        PairRun {
            context,
            pair,
            journal,
            snapshots: Snapshots::new(context, pair, examples.clone()),
            examples,
            artifacts: Vec::new(),
            notes: Vec::new(),
            cleanup: None,
            receipt: ReceiptFields::new(),
            variables: Environment::new(),

            calls: Calls::default(),
            services: Services::default(),
            network: Environment::new(),
            skipped: None,
            duration: Duration::ZERO,
        }
    }

    fn in_sandbox(&mut self, ready: &Ready, fixtures: &Fixtures, turn: &mut Turn) -> Result<(), Halt> {
        let scenario = &self.pair.scenario;
        let mut sandbox = ready.prepared.create(&spec(scenario))?;
        turn.begin();
        let waiting = |holder: &str| {
            self.context.note(&format!("{} waits for its live lane, which is held by {holder}", self.pair.id))
        };
        let lock = |label| MachineLock::take(&format!("live {label}"), &self.pair.id, self.context.interrupt, &waiting);
        let lane = scenario.live.as_ref().map(lock).transpose()?;
        let started = Instant::now();
        let ran = fixtures.put(&mut *sandbox, self.pair).and_then(|()| match &scenario.cram {
            Some(file) => self.session(&mut *sandbox, ready, file),
            None => self.steps(&mut *sandbox, ready),
        });

        let stopped = sandbox.stop(&mut |_, _| {});
        let collected = match (&ran, &stopped) {
            (Ok(()), Ok(_)) if self.skipped.is_none() => self.collect(&mut *sandbox),
            _ => Ok(()),
        };
        self.duration = started.elapsed();
        if self.context.plan.overrides.keep
            && stopped.is_ok()
            && self.journal.has_failed()
            && let Err(halt) = self.keep_workspace(&mut *sandbox)
        {
            self.context.note(&format!(
                "the files of {} are not kept: {}",
                self.pair.id,
                halt.cause(self.context.gate)
            ));
        }
        drop(lane);
        turn.end();
        let (killed, error) = match (stopped, sandbox.destroy()) {
            (Ok(killed), Ok(())) => (killed, None),
            (Err(error), _) | (_, Err(error)) => (None, Some(self.context.cause_of(error.into())?)),
        };
        error
            .iter()
            .for_each(|error| self.journal.fail(Reason::Cleanup, format!("the sandbox was not cleaned up: {error}")));
        self.cleanup = Some(Cleanup { complete: error.is_none(), killed, error });
        ran.and(collected)
    }

    fn collect(&mut self, sandbox: &mut dyn Sandbox) -> Result<(), Halt> {
        let scenario = &self.pair.scenario;
        if let Some(late) = self.calls.look(sandbox, scenario, "afterwards")? {
            if !late.passed {
                self.journal.fail(Reason::Stub, "a background process made a call that no stub allows".into());
            }
            self.journal
                .writer
                .store("calls.txt", self.calls.transcript.as_bytes(), usize::MAX)
                .map_err(Error::from)?;
        }
        for name in self.services.names() {
            match services::log_of(sandbox, name, scenario.limits)? {
                Some(log) => {
                    _ = self
                        .journal
                        .writer
                        .store(&format!("services/{name}.log"), &log, usize::MAX)
                        .map_err(Error::from)?
                }
                None => self
                    .journal
                    .fail(Reason::Output, format!("the log of the service `{name}` is gone, or past the `output` cap")),
            }
        }
        artifacts::collect(
            &self.context.cache,
            sandbox,
            scenario,
            &mut self.journal,
            &mut self.artifacts,
            &mut self.notes,
        )?;
        if !scenario.canaries.is_empty() {
            self.journal.writer.scan.findings.extend(leftovers::search(
                sandbox,
                self.context.gate,
                scenario.limits.disk,
            )?);
        }
        Ok(())
    }

    fn finish(self, mut blocked: Option<String>) -> Result<Outcome> {
        let PairRun {
            context,
            pair,
            mut journal,
            examples,
            snapshots,
            artifacts,
            notes,
            cleanup,
            receipt,
            skipped,
            duration,
            ..
        } = self;
        journal.store_transcript()?;
        let steps = std::mem::take(&mut journal.steps);
        let ending = |journal: &Journal, blocked: Option<&String>, steps: &[StepRecord]| {
            ending::as_asked(context.plan, journal.ending(blocked), skipped.as_deref(), steps)
        };
        let Ending { status, reason, cause } = ending(&journal, blocked.as_ref(), &steps);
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
            receipt,
            steps,
            normalized: snapshots.replacements(),
            artifacts,
            findings: Vec::new(),
            notes,
            cleanup,
        };
        let mut summary = journal.writer.clear_record("summary.json", summary)?;

        // Only now is it known that nothing else is wrong with the pair.
        let mut recording = None;
        if status == Status::Pass && !journal.has_failed() {
            match snapshots.update(&summary.steps) {
                Ok(new) => recording = new,
                Err(halt) => blocked = Some(context.cause_of(halt)?),
            }
        }
        let ending = ending(&journal, blocked.as_ref(), &summary.steps);
        if (ending.status, ending.reason) != (status, reason) {
            Ending { status: summary.status, reason: summary.reason, cause: summary.cause } = ending;
        }
        summary.findings.clone_from(&journal.writer.scan.findings);
        let summary = journal.writer.store_record("summary.json", summary)?;
        if matches!(summary.status, Status::Fail | Status::Blocked) {
            journal.writer.store_report("failures.md", &report::failures(&summary))?;
        }

        let entry = PairEntry::of(&summary, journal.writer.folder().into());
        (context.emit)(&Event::Pair { entry: &entry, summary: Some(&summary) });
        if examples.has_asked_the_source() {
            context.reusable.exclude(&pair.id);
        }
        Ok(Outcome { entry, scan: journal.writer.scan, recording })
    }
}
