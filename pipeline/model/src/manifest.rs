//! `proof-manifest.json`, format 1.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Digester, EngineRecord, Finding, HostRecord, Overrides, Reason, ReceiptFields, Status, StepRecord,
    SuiteEdits,
};

pub const MANIFEST_FILE: &str = "proof-manifest.json";
pub const MANIFEST_FORMAT: u32 = 1;

/// The record of a run, which also lists every file of its bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub verdict: Verdict,
    pub evidence_digest: Digest,
    pub counts: Counts,
    #[serde(flatten)]
    pub run: RunRecord,
    /// Every other file of the bundle.
    pub artifacts: Vec<Artifact>,
    /// The digest of this very file with these digits set to zero.
    pub manifest_digest: Digest,
}

/// What a run shows. It is `Unproven` where nothing failed, but something is missing from the proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Proven,
    Failed,
    Unproven,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The number of pairs with each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub pass: usize,
    pub fail: usize,
    pub skip: usize,
    pub blocked: usize,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped, {} blocked", self.pass, self.fail, self.skip, self.blocked)
    }
}

/// All that a run measured. The verdict, the counts and the evidence digest are derived from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunRecord {
    /// The version of proofrun that wrote the record.
    pub proofrun: String,
    pub started_at: jiff::Timestamp,
    pub duration_ms: f64,
    /// Where the source's repository is served, such as `git+https://example.com/tool.git`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The folder of `proofrun.toml` within its repository.
    #[serde(default)]
    pub project: Option<String>,
    pub source: InputRecord,
    /// The state of `proofrun.toml`, the scenarios, the fixtures and the snapshots.
    pub suite: InputRecord,
    pub subject: Option<SubjectRecord>,
    pub build: Option<BuildRecord>,
    pub images: BTreeMap<String, ImageRecord>,
    pub engine: Option<EngineRecord>,
    pub overrides: Overrides,
    pub interrupted: bool,
    /// Snapshots that `--update` wrote or removed.
    pub snapshots_changed: Vec<String>,
    /// Every pair of the suite, selected or not, in order of id.
    pub pairs: Vec<PairEntry>,
    pub scan: ScanRecord,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// Why `--changed-since` ran nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_required: Option<NotRequired>,
    /// What the change that `compare` or `--changed-since` is about did to the suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite_edits: Option<SuiteEdits>,
    /// The other commit that `compare` ran the suite on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
    /// The other machines that pairs were given to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hosts: BTreeMap<String, HostRecord>,
    /// The number of shards that `merge` joined into this record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<usize>,
}

/// The pull request that a run was made for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    /// The commit that was checked out or, where that is a merge made for the test, its parent.
    pub head: String,
}

/// The record that nothing which changed since a commit requires a proof.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotRequired {
    pub since: String,
    /// How many files differ from that commit.
    pub changed: usize,
}

/// The results on the base, the commit that `compare` compares with. None of them counts towards the verdict, which is
/// about the other subject.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    pub source: InputRecord,
    pub subject: Option<SubjectRecord>,
    pub build: Option<BuildRecord>,
    /// The base's pairs, which have the same ids as the run's own.
    pub pairs: Vec<PairEntry>,
    pub scan: ScanRecord,
}

impl RunRecord {
    /// Whether the subject comes from a quick build, so that a fresh one could differ.
    pub fn has_quick_build(&self) -> bool {
        self.build.as_ref().is_some_and(BuildRecord::is_quick)
    }

    /// Hashes the run's inputs and results. Equal inputs and results give equal digests, whatever the time, host or
    /// engine.
    pub fn evidence_digest(&self) -> Digest {
        let mut digester = Digester::new("proofrun evidence 1");
        for input in [self.source.digest, self.suite.digest, self.subject.as_ref().and_then(|subject| subject.digest)] {
            digester.field(input.unwrap_or(Digest::ZERO));
        }
        digester.field((self.images.len() as u64).to_le_bytes());
        for (name, image) in &self.images {
            digester.field(name).field(image.digest);
        }
        for pair in &self.pairs {
            digester.field(&pair.id).field(pair.status.to_string()).field(pair.checks.unwrap_or(Digest::ZERO));
        }
        digester.finish()
    }
}

/// The state of the source or of the suite when the run began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputRecord {
    pub commit: Option<String>,
    /// Whether the bytes differ from the commit. It is null where there is no commit.
    pub dirty: Option<bool>,
    /// The digest of the files. It is null where they could not be had.
    pub digest: Option<Digest>,
}

/// The subject, which is the program under test as it is installed in `$PREFIX`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubjectRecord {
    /// The digest of the subject. It is null where no build finished.
    pub digest: Option<Digest>,
    /// The digest without the subject's empty folders. A bundle that lacks this field has left them out of `digest`
    /// too.
    #[serde(default)]
    pub files_digest: Option<Digest>,
    pub mode: SubjectMode,
    /// The commit that the subject was built from. It is null for a candidate.
    pub commit: Option<String>,
    /// Its regular files, by their paths in `$PREFIX`: at most 1,000, and those of `bin` first.
    #[serde(default)]
    pub files: Vec<Artifact>,
}

/// Where the subject came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SubjectMode {
    Built,
    /// The subject was given with `--candidate`, and so is bound to no commit.
    Candidate,
}

/// How the build of the subject went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildRecord {
    /// The image that the build ran in. Null where it ran in none, as under Nix.
    #[serde(default)]
    pub image: Option<String>,
    pub status: Status,
    pub reason: Option<Reason>,
    pub cause: Option<String>,
    /// The subject and these steps come from an earlier build of the same inputs.
    pub cached: bool,
    pub fetch_cached: bool,
    /// The subject was built on `cache` folders that an earlier build left.
    #[serde(default)]
    pub incremental: bool,
    /// It is a quick build: incremental, or made with `[subject.quick]`.
    #[serde(default)]
    pub quick: bool,
    /// Whether a second build from nothing gave the same subject. Null where none was tried.
    #[serde(default)]
    pub reproducible: Option<bool>,
    pub steps: Vec<StepRecord>,
    pub receipt: Option<ReceiptFields>,
}

impl BuildRecord {
    /// Whether this was a quick build. Older bundles lack the field `quick`, but every bundle has `incremental`.
    pub fn is_quick(&self) -> bool {
        self.quick || self.incremental
    }
}

/// An image that the run used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageRecord {
    pub digest: Digest,
    pub platform: String,
    pub pinned: bool,
    /// The multi-platform index that it was picked from.
    pub index: Option<Digest>,
}

/// One pair's result, as the manifest lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairEntry {
    pub id: String,
    pub status: Status,
    pub reason: Option<Reason>,
    pub cause: Option<String>,
    /// The exit code of its last step.
    pub exit: Option<i32>,
    pub duration_ms: Option<f64>,
    /// Its folder in the bundle. It is null where the pair never started.
    pub path: Option<String>,
    /// The digest of its checks' results.
    pub checks: Option<Digest>,
    /// The named groups of its `receipt` checks.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub receipt: ReceiptFields,
    /// Whether it was skipped as a live scenario that nobody asked for, or as an optional one. That does not stand in
    /// the way of `proven`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
    /// The machine that it ran on, unless that is this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// It did not run again: its evidence is that of an earlier run on the same inputs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
    /// Whether `compare` found that it expects something else than it did on the base.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
}

/// The causes of a pair not running that `merge` or a report treats specially.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KnownCause {
    NotSelected,
    OtherShard,
    BuildFailed,
}

impl KnownCause {
    const ALL: [KnownCause; 3] = [KnownCause::NotSelected, KnownCause::OtherShard, KnownCause::BuildFailed];

    /// Returns the words that a manifest stores in `cause`. They are part of the format, and cannot change.
    pub fn as_str(self) -> &'static str {
        match self {
            KnownCause::NotSelected => "not selected",
            KnownCause::OtherShard => "in another shard",
            KnownCause::BuildFailed => "the build failed",
        }
    }
}

/// The results of running one pair several times with `--repeat`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Repeats {
    pub runs: u32,
    pub passed: u32,
    pub failed: u32,
}

impl PairEntry {
    /// Makes the entry of a pair that never started.
    pub fn not_run(id: &str, status: Status, cause: &str) -> PairEntry {
        let cause = Some(cause.to_owned());
        PairEntry {
            id: id.into(),
            status,
            reason: None,
            cause,
            exit: None,
            duration_ms: None,
            path: None,
            checks: None,
            receipt: ReceiptFields::new(),
            excused: false,
            host: None,
            reused: false,
            edited: false,
            repeats: None,
        }
    }

    pub fn is_in_another_shard(&self) -> bool {
        self.status == Status::Skip && self.path.is_none() && self.known_cause() == Some(KnownCause::OtherShard)
    }

    /// Reads the stored `cause` back, if it is one of the known ones.
    pub fn known_cause(&self) -> Option<KnownCause> {
        let cause = self.cause.as_deref()?;
        KnownCause::ALL.into_iter().find(|known| known.as_str() == cause)
    }

    /// Makes the entry of a pair that started, and whose evidence is in the folder `path`.
    pub fn of(summary: &crate::PairSummary, path: String) -> PairEntry {
        PairEntry {
            id: summary.id.clone(),
            status: summary.status,
            reason: summary.reason,
            cause: summary.cause.clone(),
            exit: summary.steps.last().and_then(|step| step.exit),
            duration_ms: Some(summary.duration_ms),
            path: Some(path),
            checks: Some(summary.checks_digest()),
            receipt: summary.receipt.clone(),
            excused: summary.status == Status::Skip,
            host: None,
            reused: false,
            edited: false,
            repeats: None,
        }
    }
}

/// A file of a bundle or of a subject, with its hash and size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub path: String,
    /// The hash in bare hex digits, as `sha256sum` prints it.
    pub sha256: String,
    pub size: u64,
}

/// What the gate, which searches all evidence for secrets, found and did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScanRecord {
    pub findings: Vec<Finding>,
    pub redactions: u64,
    /// Files left out of the bundle because they could not be read or redacted.
    pub withheld: Vec<String>,
    #[serde(default)]
    pub allowed: Vec<Allowed>,
}

/// An allow entry, and how many findings it suppressed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allowed {
    pub rule: String,
    pub path: String,
    pub reason: String,
    pub count: u64,
}

impl ScanRecord {
    /// Adds another record to this one, and sums the counts of equal allow entries.
    pub fn absorb(&mut self, other: ScanRecord) {
        self.findings.extend(other.findings);
        self.redactions += other.redactions;
        self.withheld.extend(other.withheld);
        for entry in other.allowed {
            match self.allowed.iter_mut().find(|own| (&own.rule, &own.path) == (&entry.rule, &entry.path)) {
                Some(own) => own.count += entry.count,
                None => self.allowed.push(entry),
            }
        }
    }
}
