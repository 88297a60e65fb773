//! `--repeat`: each pair runs several times, and the bundle gets its worst run.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use proofrun_check::short_diff;
use proofrun_evidence::{BundleWriter, Staging};
use proofrun_model::{Event, Pair, PairSummary, Reason, Repeats, Status};

use crate::pair::Outcome;
use crate::schedule::{self, Room, Turn};
use crate::{Context, Result};

/// Of each stream, for the difference.
const COMPARED: u64 = 1 << 20;

struct Attempt {
    draft: Staging,
    outcome: Outcome,
}

/// At most two runs of a pair are kept at a time.
#[derive(Default)]
struct Tally {
    /// Also those that never started.
    attempts: u32,
    repeats: Repeats,
    passing: Option<Attempt>,
    worst: Option<Attempt>,
}

pub(crate) fn run_all(
    context: &Context,
    pairs: &[&Pair],
    (times, room): (u32, Room),
    run: impl Fn(&Context, &Pair, &mut Turn) -> Result<Outcome> + Sync,
) -> Result<Vec<Outcome>> {
    let all: Vec<&Pair> = pairs.iter().flat_map(|pair| std::iter::repeat_n(*pair, times as usize)).collect();
    let (tallies, drafts, outcomes) =
        (Mutex::new(HashMap::<String, Tally>::new()), AtomicUsize::new(0), Mutex::new(Vec::new()));
    let quiet = |event: &Event| {
        if !matches!(event, Event::Pair { .. }) {
            (context.emit)(event)
        }
    };
    schedule::run_all(&all, room, |pair, turn| {
        let draft = context.staging.draft(drafts.fetch_add(1, Ordering::Relaxed));
        let outcome = run(&Context { staging: &draft, emit: &quiet, ..context.clone() }, pair, turn)?;
        let mut tallies = tallies.lock().expect("counting does not panic");
        let tally = tallies.entry(pair.id.clone()).or_default();
        tally.add(Attempt { draft, outcome });
        if tally.attempts == times {
            let outcome = std::mem::take(tally).conclude(context)?;
            outcomes.lock().expect("pushing does not panic").push(outcome);
        }
        Ok(())
    })?;
    Ok(outcomes.into_inner().expect("pushing does not panic"))
}

impl Attempt {
    /// The least is the worst.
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
        self.repeats.runs += u32::from(attempt.outcome.entry.path.is_some());
        self.repeats.passed += u32::from(status == Status::Pass);
        self.repeats.failed += u32::from(status == Status::Fail);
        let slot = if status == Status::Pass { &mut self.passing } else { &mut self.worst };
        if slot.as_ref().is_none_or(|kept| attempt.rank() < kept.rank()) {
            *slot = Some(attempt);
        }
    }

    fn conclude(self, context: &Context) -> Result<Outcome> {
        let failing = self.worst.as_ref().filter(|worst| worst.outcome.entry.status == Status::Fail);
        let difference = self.passing.as_ref().zip(failing).and_then(|(passing, failing)| difference(passing, failing));
        let attempt = self.worst.or(self.passing).expect("it has run");
        let (summary, Attempt { draft, mut outcome }) = (attempt.summary(), attempt);
        outcome.entry.repeats = Some(self.repeats);
        outcome.entry.path.iter().try_for_each(|folder| context.staging.take_in(&draft, folder))?;
        (context.emit)(&Event::Pair { entry: &outcome.entry, summary: summary.as_ref() });
        if let Some((difference, folder)) = difference.zip(outcome.entry.path.clone()) {
            BundleWriter::new(context.staging, context.gate, folder).store_report("flaky.txt", &difference)?;
            (context.emit)(&Event::Flaky { id: &outcome.entry.id, repeats: self.repeats, difference: &difference });
        }
        Ok(outcome)
    }
}

/// Step by step, in what the gate has cleared.
fn difference(passing: &Attempt, failing: &Attempt) -> Option<String> {
    let mut text = String::new();
    let (good, bad) = (passing.summary()?, failing.summary()?);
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
