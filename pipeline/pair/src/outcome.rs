//! What one pair adds to a run.

use proofrun_model::{Event, Events, Pair, PairEntry, ScanRecord, Status};

use crate::snapshot_folder::NewSnapshot;

pub struct Outcome {
    pub entry: PairEntry,
    /// What the gate found in its evidence.
    pub scan: ScanRecord,
    /// What `--update` is to write at the end of the run.
    pub new_snapshot: Option<NewSnapshot>,
    /// Whether the gate looked for an example in the project's other files, which the pair's fingerprint does not cover.
    pub rests_on_source: bool,
}

impl Outcome {
    /// The outcome of a pair that has left nothing here but its entry.
    pub fn of(entry: PairEntry) -> Outcome {
        Outcome { entry, scan: ScanRecord::default(), new_snapshot: None, rests_on_source: false }
    }

    /// Tells the user of a pair that does not start.
    pub fn not_run(entry: PairEntry, events: Events) -> Outcome {
        events.emit(&Event::Pair { entry: &entry, summary: None });
        Outcome::of(entry)
    }

    /// The same for a pair that should have started.
    pub fn blocked(pair: &Pair, cause: &str, events: Events) -> Outcome {
        Outcome::not_run(PairEntry::not_run(&pair.id, Status::Blocked, cause), events)
    }
}
