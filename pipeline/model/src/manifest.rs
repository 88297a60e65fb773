//! `proof-manifest.json`, format 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Base, Counts, Digest, Digester, Finding, HostRecord, Overrides, Reason, ReceiptFields, Status, StepRecord,
    SuiteEdits, Verdict,
};

pub const MANIFEST_FILE: &str = "proof-manifest.json";
pub const MANIFEST_FORMAT: u32 = 1;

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

/// All that a run measured. The verdict, the counts and the evidence digest are derived from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunRecord {
    /// The version that wrote it.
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
    /// `proofrun.toml`, scenarios, fixtures and snapshots.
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
    /// What `compare` ran beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
    /// The other machines that pairs were given to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hosts: BTreeMap<String, HostRecord>,
    /// How many shards `merge` made it of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    /// The commit that was checked out or, where that is a merge made for the test, its parent.
    pub head: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotRequired {
    pub since: String,
    /// How many files differ from that commit.
    pub changed: usize,
}

impl RunRecord {
    /// Whether the subject comes from a quick build, so that a fresh one could differ.
    pub fn has_quick_build(&self) -> bool {
        self.build.as_ref().is_some_and(BuildRecord::is_quick)
    }

    /// Equal inputs and results give equal digests, whatever the time, host or engine.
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputRecord {
    pub commit: Option<String>,
    /// Whether the bytes differ from the commit. Null where there is none.
    pub dirty: Option<bool>,
    /// Null where it could not be had.
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubjectRecord {
    /// Null where no build finished.
    pub digest: Option<Digest>,
    /// The same, were there no empty folders in it. A bundle without this field has left them out of `digest` too.
    #[serde(default)]
    pub files_digest: Option<Digest>,
    pub mode: SubjectMode,
    /// What it was built from. Null for a candidate.
    pub commit: Option<String>,
    /// Its regular files, by their paths in `$PREFIX`: at most 1,000, and those of `bin` first.
    #[serde(default)]
    pub files: Vec<Artifact>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SubjectMode {
    Built,
    /// Handed over ready, and so bound to no commit.
    Candidate,
}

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
    /// Not every bundle has the field `quick`, but each has `incremental`.
    pub fn is_quick(&self) -> bool {
        self.quick || self.incremental
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageRecord {
    pub digest: Digest,
    pub platform: String,
    pub pinned: bool,
    /// The multi-platform index that it was picked from.
    pub index: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineRecord {
    pub name: String,
    pub caps: Caps,
    /// Such as `Podman 4.3.1`.
    pub daemon: Option<String>,
}

impl std::fmt::Display for EngineRecord {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let daemon = self.daemon.as_ref().map(|daemon| format!(" ({daemon})")).unwrap_or_default();
        write!(f, "{}{daemon}, with {} caps", self.name, self.caps)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineChoice {
    /// Native where its probe succeeds, and otherwise docker.
    #[default]
    Auto,
    Native,
    Docker,
    Nested,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Caps {
    Cgroup,
    Watchdog,
}

impl std::fmt::Display for EngineChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Caps {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairEntry {
    pub id: String,
    pub status: Status,
    pub reason: Option<Reason>,
    pub cause: Option<String>,
    /// Of its last step.
    pub exit: Option<i32>,
    pub duration_ms: Option<f64>,
    /// Its folder in the bundle. Null where it never started.
    pub path: Option<String>,
    /// The digest of its checks' results.
    pub checks: Option<Digest>,
    /// The named groups of its `receipt` checks.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub receipt: ReceiptFields,
    /// It was skipped as a live lane that nobody asked for, or as optional. That does not stand in the way of `proven`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
    /// Where it ran, if not here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// It did not run again: its evidence is that of an earlier run on the same inputs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
    /// Under `compare`: what it expects is not what it expected on the base.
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

    /// How a manifest stores it in `cause`. These words are part of the format, and cannot change.
    pub fn as_str(self) -> &'static str {
        match self {
            KnownCause::NotSelected => "not selected",
            KnownCause::OtherShard => "in another shard",
            KnownCause::BuildFailed => "the build failed",
        }
    }
}

/// What came of `--repeat`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Repeats {
    pub runs: u32,
    pub passed: u32,
    pub failed: u32,
}

impl PairEntry {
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

    pub fn known_cause(&self) -> Option<KnownCause> {
        let cause = self.cause.as_deref()?;
        KnownCause::ALL.into_iter().find(|known| known.as_str() == cause)
    }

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub path: String,
    /// Bare hex digits, as `sha256sum` prints them.
    pub sha256: String,
    pub size: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScanRecord {
    pub findings: Vec<Finding>,
    pub redactions: u64,
    /// Files left out of the bundle because they could not be read or redacted.
    pub withheld: Vec<String>,
    #[serde(default)]
    pub allowed: Vec<Allowed>,
}

/// An allow entry, and how many findings it swallowed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allowed {
    pub rule: String,
    pub path: String,
    pub reason: String,
    pub count: u64,
}

impl ScanRecord {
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
