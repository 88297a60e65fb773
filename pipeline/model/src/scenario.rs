//! Scenarios and pairs, resolved: every default is applied and every pattern compiled.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use regex::bytes::Regex;

use crate::{Limits, LinePattern, PathPattern};

pub type Environment = BTreeMap<String, String>;

/// The folder of a pair that has no fixture.
pub const NO_FIXTURE: &str = "_";
pub const UNNAMED_STEP: &str = "step";

#[derive(Clone, Debug)]
pub struct Pair {
    /// `SCENARIO@FIXTURE`, or `SCENARIO`.
    pub id: String,
    pub scenario: Arc<Scenario>,
    pub fixture: Option<String>,
    pub selected: bool,
}

impl Pair {
    pub fn new(scenario: Arc<Scenario>, fixture: Option<String>) -> Pair {
        let id = match &fixture {
            Some(fixture) => format!("{}@{fixture}", scenario.name),
            None => scenario.name.clone(),
        };
        Pair { id, scenario, fixture, selected: true }
    }

    /// `SCENARIO/FIXTURE`: its place among a bundle's pairs and among the snapshots.
    pub fn folder(&self) -> String {
        format!("{}/{}", self.scenario.name, self.fixture.as_deref().unwrap_or(NO_FIXTURE))
    }
}

#[derive(Debug, Default)]
pub struct Scenario {
    pub name: String,
    pub description: Option<String>,
    pub image: String,
    pub limits: Limits,
    pub userns: bool,
    pub env: Environment,
    /// Written on top of the fixture, by path within it.
    pub files: BTreeMap<String, String>,
    pub canaries: Vec<String>,
    pub artifacts: Vec<PathPattern>,
    pub steps: Vec<Step>,
}

impl Scenario {
    pub fn has_snapshot(&self) -> bool {
        self.steps.iter().any(|step| step.snapshot)
    }
}

#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub run: Command,
    pub stdin: String,
    /// Absolute.
    pub cwd: String,
    pub env: Environment,
    pub timeout: Duration,
    pub exit: ExpectedExit,
    pub stdout: Vec<TextCheck>,
    pub stderr: Vec<TextCheck>,
    pub files: Vec<FileChecks>,
    pub receipt: Option<LinePattern>,
    pub snapshot: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

impl Command {
    pub fn argv(&self) -> Vec<String> {
        match self {
            Command::Shell(script) => vec!["sh".into(), "-ec".into(), script.clone()],
            Command::Argv(argv) => argv.clone(),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Command::Shell(script) => f.write_str(script.trim_end()),
            Command::Argv(argv) => f.write_str(&shell_words(argv)),
        }
    }
}

/// Words as a POSIX shell would need them typed.
pub fn shell_words(words: &[impl AsRef<str>]) -> String {
    // Only a NUL cannot be quoted, and no command line holds one.
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedExit {
    Code(u8),
    /// Any failure but 126 and 127, which mean that the program never started.
    Nonzero,
}

#[derive(Clone, Debug)]
pub enum TextCheck {
    Equals(String),
    Contains(String),
    Excludes(String),
    Matches(Regex),
}

#[derive(Debug)]
pub struct FileChecks {
    /// As written: relative to the step's folder, or absolute.
    pub path: String,
    pub exists: bool,
    pub min_size: Option<u64>,
    pub text: Vec<TextCheck>,
}

/// What a sandbox holds at a checked path, links followed.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Nothing,
    Folder,
    /// A FIFO, socket or device, which is never opened.
    Special,
    /// `content` is `None` for a file past the size that was asked for.
    File {
        size: u64,
        content: Option<Vec<u8>>,
    },
}
