//! One step of a scenario, and its checks.

use std::collections::BTreeMap;

use std::time::Duration;

use regex::bytes::Regex;
use serde_json::Value;

use crate::{Command, Environment, Input, LinePattern, Selector, Signal, Terminal, TextCheck, Visual};

pub const UNNAMED_STEP: &str = "step";

#[derive(Clone, Debug)]
pub struct Step {
    pub name: String,
    pub action: Action,
    pub wait: Option<Wait>,
    pub stdin: String,
    /// As written: relative to `/work`, or absolute.
    pub cwd: String,
    pub env: Environment,
    /// Beside the scenario's.
    pub secrets: Vec<String>,
    pub timeout: Duration,
    pub exit: ExpectedExit,
    pub stdout: Vec<TextCheck>,
    pub stderr: Vec<TextCheck>,
    pub files: Vec<FileChecks>,
    /// By stub, on the calls that were made during this step.
    pub calls: BTreeMap<String, Vec<TextCheck>>,
    pub sqlite: Vec<Query>,
    pub capture: BTreeMap<String, Capture>,
    pub receipt: Option<LinePattern>,
    pub snapshot: Option<SnapshotKind>,
    pub terminal: Option<Terminal>,
    /// Of the screen, or of the output where there is no terminal.
    pub visuals: Vec<Visual>,
    /// The paths of pictures that the step itself must write.
    pub screenshots: Vec<String>,
}

impl Step {
    pub fn input(&self) -> &[Input] {
        self.terminal.as_ref().map_or(&[], |terminal| &terminal.input)
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot.is_some() || self.input().iter().any(|input| matches!(input, Input::Snapshot))
    }
}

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

    /// What reports show.
    pub fn command(&self) -> Command {
        match self {
            Action::Run(command) | Action::Start { command, .. } => command.clone(),
            Action::Signal { service, signal } => Command::sh(format!("kill -{} %{service}", signal.name)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Wait {
    Port(u16),
    File(String),
    Line(Regex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SnapshotKind {
    Text,
    Json,
    Tree,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub db: String,
    pub sql: String,
    pub rows: Value,
}

#[derive(Clone, Debug)]
pub enum Capture {
    Json(Selector),
    /// Its first group, or else its whole match.
    Regex(Regex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedExit {
    Code(u8),
    /// Any failure but a crash, or a program that never started.
    Nonzero,
}

#[derive(Clone, Debug)]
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
    /// A link that leads nowhere.
    BrokenLink,
    Folder,
    /// A FIFO, socket or device, which is never opened.
    Special,
    /// `content` is `None` for a file past the size that was asked for.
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
