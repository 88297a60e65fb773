//! Scenarios and pairs, resolved: every default is applied and every pattern compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex::bytes::Regex;

use crate::{Limits, PathPattern, Step};

pub type Environment = BTreeMap<String, String>;

/// The folder of a pair that has no fixture.
pub const NO_FIXTURE: &str = "_";

#[derive(Clone, Debug)]
pub struct Pair {
    /// `SCENARIO@FIXTURE`, or `SCENARIO`.
    pub id: String,
    pub scenario: Arc<Scenario>,
    pub fixture: Option<String>,
    /// What makes the fixture, if it is more than a tree.
    pub recipe: Option<Arc<Scenario>>,
    pub selected: bool,
}

impl Pair {
    pub fn new(scenario: Arc<Scenario>, fixture: Option<String>) -> Pair {
        let id = match &fixture {
            Some(fixture) => format!("{}@{fixture}", scenario.name),
            None => scenario.name.clone(),
        };
        Pair { id, scenario, fixture, recipe: None, selected: true }
    }

    /// `SCENARIO/FIXTURE`: its place among a bundle's pairs and among the snapshots.
    pub fn folder(&self) -> String {
        format!("{}/{}", self.scenario.name, self.fixture.as_deref().unwrap_or(NO_FIXTURE))
    }
}

#[derive(Debug, Default)]
pub struct Scenario {
    pub name: String,
    /// From the root of its repository, or else from the project.
    pub file: String,
    pub description: Option<String>,
    pub image: String,
    pub limits: Limits,
    pub userns: bool,
    pub env: Environment,
    /// Written on top of the fixture, by path within it.
    pub files: BTreeMap<String, String>,
    pub canaries: Vec<String>,
    pub artifacts: Vec<PathPattern>,
    pub tags: Vec<String>,
    /// By the tool's name, its simulator. `None`: it must never be called.
    pub stubs: BTreeMap<String, Option<String>>,
    pub normalize: Vec<Normalizer>,
    pub steps: Vec<Step>,
    /// It stands in place of steps.
    pub cram: Option<Cram>,
}

impl Scenario {
    pub fn has_snapshot(&self) -> bool {
        self.steps.iter().any(Step::has_snapshot)
    }
}

/// Text that changes from run to run, and what stands for it in a snapshot.
#[derive(Clone, Debug)]
pub struct Normalizer {
    pub name: String,
    /// Its group `value` is replaced, if it has one.
    pub pattern: Regex,
    pub numbered: bool,
}

/// A cram file: one shell session.
#[derive(Debug)]
pub struct Cram {
    /// Within the project, for a patch.
    pub path: String,
    /// Where it lies in the sandbox.
    pub place: String,
    pub lines: Vec<String>,
    pub commands: Vec<CramCommand>,
}

#[derive(Debug)]
pub struct CramCommand {
    pub script: String,
    /// Indices into the file's lines: of the command's own, and of those that it should print.
    pub lines: std::ops::Range<usize>,
    pub expected: Vec<usize>,
}
