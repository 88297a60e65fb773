//! One step of a scenario, and its checks.

use std::collections::BTreeMap;

use std::time::Duration;

use regex::bytes::Regex;
use serde_json::Value;

use crate::{Command, Environment, Input, LinePattern, Selector, Signal, Terminal, TextCheck, Visual};

/// The name of a step that has no `name`.
pub const UNNAMED_STEP: &str = "step";

/// One action of a scenario, with the checks on its result.
#[derive(Clone, Debug)]
pub struct Step {
    pub name: String,
    pub action: Action,
    pub wait: Option<Wait>,
    pub stdin: String,
    /// The working folder as it was written: relative to `/work`, or absolute.
    pub cwd: String,
    pub env: Environment,
    /// The secrets that this step gets in addition to the scenario's.
    pub secrets: Vec<String>,
    pub timeout: Duration,
    pub exit: ExpectedExit,
    pub stdout: Vec<TextCheck>,
    pub stderr: Vec<TextCheck>,
    pub files: Vec<FileChecks>,
    /// The checks on the calls that were made during this step, by stub.
    pub calls: BTreeMap<String, Vec<TextCheck>>,
    pub sqlite: Vec<Query>,
    pub capture: BTreeMap<String, Capture>,
    pub receipt: Option<LinePattern>,
    pub snapshot: Option<SnapshotKind>,
    pub terminal: Option<Terminal>,
    /// The pictures to draw of the screen, or of the output where there is no terminal.
    pub visuals: Vec<Visual>,
    /// The paths of pictures that the step itself must write.
    pub screenshots: Vec<String>,
}

impl Step {
    /// Returns what happens on the step's terminal. It is empty for a step with no terminal.
    pub fn input(&self) -> &[Input] {
        self.terminal.as_ref().map_or(&[], |terminal| &terminal.input)
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot.is_some() || self.input().iter().any(|input| matches!(input, Input::Snapshot))
    }
}

/// What a step does: it runs a command, starts a service or signals one.
#[derive(Clone, Debug)]
pub enum Action {
    Run(Command),
    Start { service: String, command: Command },
    Signal { service: String, signal: Signal },
}

impl Action {
    /// The service that it starts or signals.
    pub fn service(&self) -> Option<&String> {
        match self {
            Action::Run(_) => None,
            Action::Start { service, .. } | Action::Signal { service, .. } => Some(service),
        }
    }

    /// Returns the command that reports show for this action.
    pub fn command(&self) -> Command {
        match self {
            Action::Run(command) | Action::Start { command, .. } => command.clone(),
            Action::Signal { service, signal } => Command::sh(format!("kill -{} %{service}", signal.name)),
        }
    }
}

/// What shows that a service is ready.
#[derive(Clone, Debug)]
pub enum Wait {
    Port(u16),
    File(String),
    Line(Regex),
}

/// What a step's snapshot records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SnapshotKind {
    Text,
    Json,
    Tree,
}

/// An SQLite query, and the rows that it must give.
#[derive(Clone, Debug)]
pub struct Query {
    pub db: String,
    pub sql: String,
    pub rows: Value,
}

/// How a variable's value is taken from a step's standard output.
#[derive(Clone, Debug)]
pub enum Capture {
    Json(Selector),
    /// The regex's first group, or else its whole match.
    Regex(Regex),
}

/// The exit code that a step must end with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedExit {
    Code(u8),
    /// Any failure, except a crash or a program that never started.
    Nonzero,
}

/// The checks on one path in the sandbox.
#[derive(Clone, Debug)]
pub struct FileChecks {
    /// The path as it was written: relative to the step's folder, or absolute.
    pub path: String,
    pub exists: bool,
    pub min_size: Option<u64>,
    pub text: Vec<TextCheck>,
}

/// What a sandbox holds at a checked path, links followed.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Nothing,
    /// A link that leads nowhere.
    BrokenLink,
    Folder,
    /// A FIFO, socket or device, which is never opened.
    Special,
    /// A regular file. `content` is `None` if it is larger than the size that was asked for.
    File {
        size: u64,
        content: Option<Vec<u8>>,
    },
}

impl Found {
    /// Whether the path leads to something.
    pub fn exists(&self) -> bool {
        !matches!(self, Found::Nothing | Found::BrokenLink)
    }
}
