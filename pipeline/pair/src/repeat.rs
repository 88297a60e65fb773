//! `--repeat`: each pair runs several times, and the bundle gets its worst run.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use proofrun_check::short_diff;
use proofrun_evidence::{BundlePart, BundleWriter, Staging};
use proofrun_model::{Event, Events, Pair, PairSummary, Reason, Repeats, Status};
use proofrun_step::BundleError;

use crate::outcome::Outcome;
use crate::runner::PairRunner;
use crate::schedule::{Capacity, Turn, run_side_by_side};

/// How much of each stream is compared between a run that passed and one that failed.
const COMPARED: u64 = 1 << 20;

/// One run of a pair, with its evidence in a draft of its own.
struct Attempt {
    draft: Staging,
    outcome: Outcome,
}

/// One pair's runs so far. Only the evidence of two of them is held.
#[derive(Default)]
struct Tally {
    /// This also counts those that never started.
    attempts: u32,
    repeats: Repeats,
    rests_on_source: bool,
    passing: Option<Attempt>,
    worst: Option<Attempt>,
}

/// Calls `run` for each pair `times` times, each time with a runner that writes to a draft.
pub fn run_repeatedly(
    runner: &PairRunner,
    pairs: &[&Pair],
    times: u32,
    capacity: Capacity,
    run: impl Fn(&PairRunner, &Pair, &mut Turn) -> Result<Outcome, BundleError> + Sync,
) -> Result<Vec<Outcome>, BundleError> {
    let all: Vec<&Pair> = pairs.iter().flat_map(|pair| std::iter::repeat_n(*pair, times as usize)).collect();
    let tallies = Mutex::new(HashMap::<String, Tally>::new());
    let drafts = AtomicUsize::new(0);
    // A pair is reported once, after its last run.
    let all_but_pairs = |event: &Event| {
        if !matches!(event, Event::Pair { .. }) {
            runner.events.emit(event);
        }
    };
    let outcomes = run_side_by_side(&all, capacity, |pair, turn| {
        let draft = runner.bundle.staging.draft(drafts.fetch_add(1, Ordering::Relaxed));
        let bundle = BundlePart { staging: &draft, ..runner.bundle };
        let outcome = run(&PairRunner { bundle, events: Events(&all_but_pairs), ..*runner }, pair, turn)?;
        let mut tallies = tallies.lock().expect("counting does not panic");
        let tally = tallies.entry(pair.id.clone()).or_default();
        tally.add(Attempt { draft, outcome });
        if tally.attempts < times {
            return Ok(None);
        }
        std::mem::take(tally).conclude(runner.bundle, runner.events).map(Some)
    })?;
    Ok(outcomes.into_iter().flatten().collect())
}

impl Attempt {
    /// Orders runs that did not pass, the worst first: failures in the order of their [`Reason`], then blocks, then skips.
    fn rank(&self) -> (bool, Option<Reason>, bool) {
        let entry = &self.outcome.entry;
        (entry.status != Status::Fail, entry.reason, entry.status != Status::Blocked)
    }

    fn read(&self, file: &str, limit: u64) -> Option<Vec<u8>> {
        self.draft.read(&format!("{}/{file}", self.outcome.entry.path.as_ref()?), limit)
    }

    fn summary(&self) -> Option<PairSummary> {
        serde_json::from_slice(&self.read("summary.json", u64::MAX)?).ok()
    }
}

impl Tally {
    fn add(&mut self, attempt: Attempt) {
        let status = attempt.outcome.entry.status;
        self.attempts += 1;
        self.rests_on_source |= attempt.outcome.rests_on_source;
        self.repeats.runs += u32::from(attempt.outcome.entry.path.is_some());
        self.repeats.passed += u32::from(status == Status::Pass);
        self.repeats.failed += u32::from(status == Status::Fail);
        let slot = if status == Status::Pass { &mut self.passing } else { &mut self.worst };
        if slot.as_ref().is_none_or(|kept| attempt.rank() < kept.rank()) {
            *slot = Some(attempt);
        }
    }

    /// Moves the evidence of the worst run into the bundle, and reports the pair.
    fn conclude(self, bundle: BundlePart, events: Events) -> Result<Outcome, BundleError> {
        let difference = match (&self.passing, &self.worst) {
            (Some(passing), Some(worst)) if worst.outcome.entry.status == Status::Fail => difference(passing, worst),
            _ => None,
        };
        let attempt = self.worst.or(self.passing).expect("it has run");
        let summary = attempt.summary();
        let Attempt { draft, mut outcome } = attempt;
        outcome.entry.repeats = Some(self.repeats);
        outcome.rests_on_source = self.rests_on_source;
        if let Some(folder) = &outcome.entry.path {
            bundle.staging.take_in(&draft, folder)?;
        }
        events.emit(&Event::Pair { entry: &outcome.entry, summary: summary.as_ref() });
        if let (Some(difference), Some(folder)) = (difference, &outcome.entry.path) {
            BundleWriter::new(bundle.staging, bundle.gate, folder.clone()).store_report("flaky.txt", &difference)?;
            events.emit(&Event::Flaky { id: &outcome.entry.id, repeats: self.repeats, difference: &difference });
        }
        Ok(outcome)
    }
}

/// Compares two runs step by step, in what the gate has cleared.
fn difference(passing: &Attempt, failing: &Attempt) -> Option<String> {
    let mut text = String::new();
    let good = passing.summary()?;
    let bad = failing.summary()?;
    for ((good, bad), number) in good.steps.iter().zip(&bad.steps).zip(1..) {
        let ending = |exit: Option<i32>| exit.map_or("was stopped".into(), |code| format!("exited with {code}"));
        if good.exit != bad.exit {
            text += &format!(
                "{} {} when it passed, and {} when it failed\n",
                bad.title(number),
                ending(good.exit),
                ending(bad.exit)
            );
        }
        for (name, good_stream, bad_stream) in
            [("stdout", &good.stdout, &bad.stdout), ("stderr", &good.stderr, &bad.stderr)]
        {
            let read = |attempt: &Attempt, file: &Option<String>| attempt.read(file.as_ref()?, COMPARED);
            if let Some((was, is)) =
                read(passing, &good_stream.file).zip(read(failing, &bad_stream.file)).filter(|(was, is)| was != is)
            {
                let diff = short_diff(&was, &is).replacen(
                    "--- expected\n+++ seen",
                    "--- when it passed\n+++ when it failed",
                    1,
                );
                text += &format!("{name} of {}:\n{diff}", bad.title(number));
            }
        }
    }
    Some(if text.is_empty() {
        "their steps' exit codes and output are the same; see what failed above\n".into()
    } else {
        text
    })
}
