//! One pair: a fresh sandbox, its fixture, its steps and checks, and its evidence.

mod artifacts;
mod fixtures;
mod leftovers;
mod snapshots;

use std::time::{Duration, Instant};

use proofrun_check::{check_exit, check_file, check_receipt, check_text};
use proofrun_evidence::report;
use proofrun_model::{
    CheckRecord, Cleanup, Environment, Event, Limits, Pair, PairEntry, PairSummary, Reason, ReceiptFields, ScanRecord,
    Status, Step, inside, milliseconds,
};
use proofrun_sandbox::{Process, Sandbox, Spec};

pub(crate) use self::fixtures::Fixtures;
use self::snapshots::Snapshots;
pub(crate) use self::snapshots::prune_snapshots;
use crate::execute::{Ran, execute};
use crate::journal::{Ending, Journal};
use crate::schedule::Turn;
use crate::stages::Ready;
use crate::{Context, Halt, Result, environment};

pub(crate) struct Outcome {
    pub entry: PairEntry,
    /// Kept for the reports, where it did not pass.
    pub failure: Option<PairSummary>,
    pub scan: ScanRecord,
    pub snapshot_written: Option<String>,
}

struct PairRun<'a> {
    context: &'a Context<'a>,
    pair: &'a Pair,
    journal: Journal<'a>,
    snapshots: Snapshots<'a>,
    artifacts: Vec<String>,
    notes: Vec<String>,
    cleanup: Option<Cleanup>,
    receipt: ReceiptFields,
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
    let mut run = PairRun {
        context,
        pair,
        journal: Journal::new(context, format!("pairs/{}", pair.folder())),
        snapshots: Snapshots::new(context, pair),
        artifacts: Vec::new(),
        notes: Vec::new(),
        cleanup: None,
        receipt: ReceiptFields::new(),
        duration: Duration::ZERO,
    };
    let blocked = run.in_sandbox(ready, fixtures, turn).err().map(|halt| context.cause_of(halt)).transpose()?;
    turn.end();
    run.finish(blocked)
}

impl PairRun<'_> {
    fn in_sandbox(&mut self, ready: &Ready, fixtures: &Fixtures, turn: &mut Turn) -> Result<(), Halt> {
        let scenario = &self.pair.scenario;
        let mut sandbox = ready.prepared.create(&Spec {
            limits: scenario.limits,
            writable: &[],
            network: false,
            userns: scenario.userns,
        })?;
        turn.begin();
        let started = Instant::now();
        let ran = fixtures.put(&mut *sandbox, self.pair).and_then(|()| self.steps(&mut *sandbox, ready));

        let stopped = sandbox.stop(&mut |_, _| {});
        let collected = match (&ran, &stopped) {
            (Ok(()), Ok(_)) => self.collect(&mut *sandbox),
            _ => Ok(()),
        };
        self.duration = started.elapsed();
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
        artifacts::collect(sandbox, scenario, &mut self.journal, &mut self.artifacts, &mut self.notes)?;
        if !scenario.canaries.is_empty() {
            self.journal.shelf.scan.findings.extend(leftovers::search(
                sandbox,
                self.context.gate,
                scenario.limits.disk,
            )?);
        }
        Ok(())
    }

    fn steps(&mut self, sandbox: &mut dyn Sandbox, ready: &Ready) -> Result<(), Halt> {
        let scenario = &self.pair.scenario;
        let canaries: Environment =
            scenario.canaries.iter().map(|name| (name.clone(), self.context.canaries[name].clone())).collect();
        for step in &scenario.steps {
            let env = environment::compose(&ready.image, [&scenario.env, &canaries, &step.env]);
            let process = Process { argv: step.run.argv(), env, cwd: step.cwd.clone(), stdin: step.stdin.clone() };
            let ran = execute(self.context, sandbox, process, Limits { timeout: step.timeout, ..scenario.limits })?;
            // Output that was cut or stopped is not what the program meant to say, so nothing is checked on it.
            let checks =
                ran.exit.filter(|_| ran.breach.is_none()).map(|exit| self.checks(sandbox, ready, step, exit, &ran));
            self.journal.step(&step.name, &step.run, &ran, checks.transpose()?.unwrap_or_default())?;
            if self.journal.has_failed() {
                break;
            }
        }
        Ok(())
    }

    fn checks(
        &mut self,
        sandbox: &mut dyn Sandbox,
        ready: &Ready,
        step: &Step,
        exit: i32,
        ran: &Ran,
    ) -> Result<Vec<CheckRecord>, Halt> {
        let mask = |bytes: &[u8]| self.context.mask(bytes);
        let mut checks = vec![check_exit(step.exit, exit)];
        checks.extend(step.stdout.iter().map(|check| check_text("stdout", check, &ran.stdout.bytes, &mask)));
        checks.extend(step.stderr.iter().map(|check| check_text("stderr", check, &ran.stderr.bytes, &mask)));
        for file in &step.files {
            let limit = if file.text.is_empty() { 0 } else { self.pair.scenario.limits.output };
            checks.extend(check_file(file, &sandbox.read(&inside::join(&step.cwd, &file.path), limit)?, &mask));
        }
        if let Some(pattern) = &step.receipt {
            let (check, fields) =
                check_receipt(pattern, [&ran.stdout.bytes, &ran.stderr.bytes], ready.commit.as_deref(), &mask);
            self.receipt.extend(fields.into_iter().flatten());
            checks.push(check);
        }
        if step.snapshot {
            checks.extend(self.snapshots.check(self.journal.steps.len(), exit, ran)?);
        }
        Ok(checks)
    }

    fn finish(self, mut blocked: Option<String>) -> Result<Outcome> {
        let PairRun { context, pair, mut journal, snapshots, artifacts, notes, cleanup, receipt, duration } = self;
        journal.store_transcript()?;
        let Ending { status, reason, cause } = journal.ending(blocked.as_ref());
        let summary = PairSummary {
            id: pair.id.clone(),
            description: pair.scenario.description.clone(),
            status,
            reason,
            cause,
            image: pair.scenario.image.clone(),
            limits: pair.scenario.limits.into(),
            duration_ms: milliseconds(duration),
            receipt,
            steps: std::mem::take(&mut journal.steps),
            artifacts,
            findings: Vec::new(),
            notes,
            cleanup,
        };
        let mut summary = journal.shelf.clear_record("summary.json", summary)?;

        // Only now is it known that nothing else is wrong with the pair.
        let mut snapshot_written = None;
        if status == Status::Pass && !journal.has_failed() {
            match snapshots.update(&summary.steps) {
                Ok(written) => snapshot_written = written,
                Err(halt) => blocked = Some(context.cause_of(halt)?),
            }
        }
        let ending = journal.ending(blocked.as_ref());
        if (ending.status, ending.reason) != (status, reason) {
            Ending { status: summary.status, reason: summary.reason, cause: summary.cause } = ending;
        }
        summary.findings.clone_from(&journal.shelf.scan.findings);
        journal.shelf.store_record("summary.json", &summary)?;
        if summary.status != Status::Pass {
            journal.shelf.store_report("failures.md", &report::failures(&summary))?;
        }

        let entry = PairEntry::of(&summary, journal.shelf.folder().into());
        (context.emit)(&Event::Pair { entry: &entry, summary: Some(&summary) });
        snapshot_written.iter().for_each(|path| context.note(&format!("wrote {path}")));
        Ok(Outcome {
            entry,
            failure: (summary.status != Status::Pass).then_some(summary),
            scan: journal.shelf.scan,
            snapshot_written,
        })
    }
}
