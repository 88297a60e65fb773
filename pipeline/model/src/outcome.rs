//! What became of one pair: its `summary.json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, Digester, Limits, ScreenSize, milliseconds};

/// How a pair or a build ended. `Blocked` means that proofrun could not find out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    Skip,
    Blocked,
}

/// Why a pair failed. Where several apply, the first in this order is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Leak,
    Memory,
    Pids,
    Disk,
    Output,
    Timeout,
    Stub,
    Exit,
    Check,
    Snapshot,
    Artifact,
    Cleanup,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// All that is recorded about one pair that started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairSummary {
    pub id: String,
    pub description: Option<String>,
    /// The scenario's file, relative to the root of its repository.
    #[serde(default)]
    pub file: Option<String>,
    pub status: Status,
    pub reason: Option<Reason>,
    /// One sentence on why it did not pass.
    pub cause: Option<String>,
    pub image: String,
    pub limits: LimitsRecord,
    pub duration_ms: f64,
    pub steps: Vec<StepRecord>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub receipt: ReceiptFields,
    /// How many times each `normalize` rule replaced something.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub normalized: BTreeMap<String, u64>,
    /// The paths of its artifacts, relative to the pair's folder.
    pub artifacts: Vec<String>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub cleanup: Option<Cleanup>,
}

impl PairSummary {
    /// Hashes each check's result, and nothing that was observed.
    pub fn checks_digest(&self) -> Digest {
        let mut digester = Digester::new("proofrun checks 1");
        for (index, step) in self.steps.iter().enumerate() {
            for check in &step.checks {
                digester.field((index as u64).to_le_bytes()).field(&check.check).field([u8::from(check.passed)]);
            }
        }
        digester.finish()
    }
}

/// A sandbox's caps in their stored form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LimitsRecord {
    pub memory: u64,
    pub cpus: Option<f64>,
    pub pids: u32,
    pub disk: u64,
    pub output: u64,
    pub timeout_ms: f64,
}

impl From<Limits> for LimitsRecord {
    fn from(Limits { memory, cpus, pids, disk, output, timeout }: Limits) -> LimitsRecord {
        LimitsRecord { memory, cpus, pids, disk, output, timeout_ms: milliseconds(timeout) }
    }
}

/// What one step ran, printed and checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
    pub command: String,
    /// The exit code. It is null where proofrun ended the step.
    pub exit: Option<i32>,
    pub duration_ms: f64,
    pub peak_memory: Option<u64>,
    pub stdout: StreamRecord,
    pub stderr: StreamRecord,
    pub checks: Vec<CheckRecord>,
    /// The size of its terminal. `stdout` then holds all that was written to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tty: Option<ScreenSize>,
    /// The name of its asciicast recording, which is beside the summary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cast: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub visuals: Vec<VisualRecord>,
    /// The last lines of each service's log, by the service's name. Only a step that failed has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub service_logs: BTreeMap<String, String>,
}

/// A picture of a step, and its text version. Both paths are relative to the pair's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VisualRecord {
    pub file: String,
    /// The command that made it, and what it shows.
    pub text: String,
}

impl StepRecord {
    /// Returns the name by which messages refer to the step: `step 2`, or `step 2 (status)`.
    pub fn title(&self, number: usize) -> String {
        if self.name == crate::UNNAMED_STEP {
            format!("step {number}")
        } else {
            format!("step {number} ({})", self.name)
        }
    }
}

/// A step's standard output or standard error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamRecord {
    /// The name of its file, which is beside the summary. It is null where the gate withheld the file.
    pub file: Option<String>,
    /// Whether the output cap cut it short.
    pub cut: bool,
    /// Its last lines, for a step that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<String>,
}

/// The result of one check, with what it expected and what it saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRecord {
    /// The key that asked for it, such as `stdout.contains`.
    pub check: String,
    pub passed: bool,
    pub expected: String,
    pub seen: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The kind of check, which decides the reason of a failure. It is not stored, so a record that was read back has
    /// the default.
    #[serde(skip)]
    pub kind: CheckKind,
}

impl CheckRecord {
    pub fn of_kind(self, kind: CheckKind) -> CheckRecord {
        CheckRecord { kind, ..self }
    }
}

/// What a check is about, as far as that changes how its failure is told.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum CheckKind {
    /// Any check on output, files or values.
    #[default]
    Assertion,
    /// The check of the exit code. It holds the code that was seen.
    Exit(i32),
    Snapshot,
    /// The check that each call of a stub was allowed.
    StubCalls,
    /// The check that the service of this name has not failed.
    Service(String),
    Picture,
}

/// The named groups of a receipt's pattern.
pub type ReceiptFields = BTreeMap<String, String>;

/// How the removal of a pair's sandbox went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cleanup {
    pub complete: bool,
    /// Processes that were still alive when the pair ended.
    pub killed: Option<u32>,
    pub error: Option<String>,
}

pub const CANARY: &str = "canary";
pub const PASSED_SECRET: &str = "passed-secret";
/// The rules for values that proofrun itself hands to a sandbox.
pub const KNOWN_RULES: [&str; 2] = [CANARY, PASSED_SECRET];
/// The detail of a finding in a file's name.
pub const IN_NAME: &str = "its name";

/// Where the gate found something. It never holds what was found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub path: String,
    pub rule: String,
    pub line: Option<u64>,
    /// The member of an archive that it is in, or why the file is unreadable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {}", self.rule, self.path)?;
        if let Some(detail) = &self.detail {
            write!(f, " ({detail})")?;
        }
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        Ok(())
    }
}
