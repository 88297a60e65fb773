//! The one stream that feeds every reporter. `run --json` prints it, one event a line.

use std::path::PathBuf;

use serde::Serialize;

use crate::{
    Base, BuildRecord, Compared, Conclusion, Counts, Digest, EngineRecord, Finding, ImageRecord, Manifest, PairEntry,
    PairSummary, Repeats, ScanRecord, SuiteEdits, Verdict,
};

/// Something that has happened in a run.
#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    Planned {
        pairs: usize,
        selected: usize,
    },
    Note {
        message: &'a str,
    },
    /// Something slow has begun, such as making an image.
    Working {
        message: &'a str,
    },
    /// A download has advanced. Both numbers are in bytes.
    Progress {
        done: u64,
        total: u64,
    },
    Engine(&'a EngineRecord),
    Image {
        name: &'a str,
        #[serde(flatten)]
        image: &'a ImageRecord,
    },
    Build {
        #[serde(flatten)]
        build: &'a BuildRecord,
        findings: &'a [Finding],
    },
    Pair {
        #[serde(flatten)]
        entry: &'a PairEntry,
        /// The pair's details. It is null for a pair that never started.
        summary: Option<&'a PairSummary>,
    },
    /// A pair both passed and failed under `--repeat`.
    Flaky {
        id: &'a str,
        #[serde(flatten)]
        repeats: Repeats,
        /// The difference between a run that passed and one that failed.
        difference: &'a str,
    },
    Compared {
        #[serde(serialize_with = "without_pairs")]
        base: &'a Base,
        pairs: &'a [Compared<'a>],
        /// The reason why the comparison says nothing about the change, if there is one.
        gap: Option<&'a str>,
    },
    SuiteEdited(&'a SuiteEdits),
    Finished {
        verdict: Verdict,
        /// Whether `--changed-since` found no reason to run anything.
        not_required: bool,
        exit: u8,
        counts: Counts,
        open: &'a [String],
        scan: &'a ScanRecord,
        evidence_digest: Digest,
        duration_ms: f64,
        bundle: PathBuf,
    },
}

/// Where a stage sends its events.
#[derive(Clone, Copy)]
pub struct Events<'a>(pub &'a (dyn Fn(&Event) + Sync));

impl Events<'_> {
    pub fn emit(self, event: &Event) {
        (self.0)(event);
    }

    /// Tells the user something, though nothing is wrong.
    pub fn note(self, message: &str) {
        self.emit(&Event::Note { message });
    }

    /// Says that something slow has begun.
    pub fn working(self, message: &str) {
        self.emit(&Event::Working { message });
    }
}

impl<'a> Event<'a> {
    /// Whether this event comes only after every pair has run.
    pub fn follows_the_pairs(&self) -> bool {
        matches!(self, Event::Compared { .. } | Event::SuiteEdited(_) | Event::Finished { .. })
    }

    /// Makes the last event of a run, whose bundle is sealed in the folder `bundle`.
    pub fn finished(
        manifest: &'a Manifest,
        conclusion: &'a Conclusion,
        duration_ms: f64,
        bundle: PathBuf,
    ) -> Event<'a> {
        Event::Finished {
            verdict: conclusion.verdict,
            not_required: manifest.run.not_required.is_some(),
            exit: conclusion.exit as u8,
            counts: conclusion.counts,
            open: &conclusion.open,
            scan: &manifest.run.scan,
            evidence_digest: manifest.evidence_digest,
            duration_ms,
            bundle,
        }
    }
}

/// Serialises the base without its pairs, which the event lists separately.
fn without_pairs<S: serde::Serializer>(base: &Base, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::json!({ "source": base.source, "subject": base.subject, "build": base.build }).serialize(serializer)
}
