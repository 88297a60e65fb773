//! Scenarios and pairs, resolved: every default is applied and every pattern compiled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use regex::bytes::Regex;

use crate::{Command, Digest, Limits, PathPattern, Session, Shell, Step};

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
    /// Why it is not to run.
    pub left_out: Option<LeftOut>,
    /// What `[targets]` adds to its id, such as `#alpine`, and the host that it must run on.
    pub target: String,
    pub host: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeftOut {
    NotSelected,
    NotLive,
    OtherShard,
}

/// The files that a scenario or a recipe was read from. The paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct ScenarioFiles {
    pub path: PathBuf,
    pub digest: Digest,
    /// The included steps and the simulators.
    pub named: BTreeMap<PathBuf, Digest>,
}

/// What must be there for a scenario to mean anything.
#[derive(Clone, Debug, Default)]
pub struct Prerequisites {
    /// In its sandbox, with the least version of each. An empty version accepts any.
    pub tools: BTreeMap<String, Vec<u64>>,
    /// Of the host. Its steps get them, and they are no secrets.
    pub variables: Vec<String>,
    pub probe: Option<Command>,
}

impl Pair {
    pub fn new(scenario: Arc<Scenario>, fixture: Option<String>) -> Pair {
        let id = match &fixture {
            Some(fixture) => format!("{}@{fixture}", scenario.name),
            None => scenario.name.clone(),
        };
        Pair { id, scenario, fixture, recipe: None, left_out: None, target: String::new(), host: None }
    }

    /// Its scenario, and its fixture's recipe if there is one.
    pub fn definitions(&self) -> impl Iterator<Item = &Arc<Scenario>> {
        std::iter::once(&self.scenario).chain(&self.recipe)
    }

    pub fn is_selected(&self) -> bool {
        self.left_out.is_none()
    }

    /// Leaves it out unless `wanted`. An earlier reason stands.
    pub fn select_if(&mut self, wanted: bool, otherwise: LeftOut) {
        self.left_out = self.left_out.or((!wanted).then_some(otherwise));
    }

    /// Its place among a bundle's pairs.
    pub fn folder(&self) -> String {
        self.stem() + &self.target
    }

    /// Within the snapshot folder. All targets share it.
    pub fn snapshot_file(&self) -> PathBuf {
        format!("{}.snap", self.stem()).into()
    }

    fn stem(&self) -> String {
        format!("{}/{}", self.scenario.name, self.fixture.as_deref().unwrap_or(NO_FIXTURE))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub name: String,
    /// From the root of its repository, or else from the project.
    pub file: String,
    /// Where it was read from.
    pub origin: ScenarioFiles,
    pub description: Option<String>,
    pub image: String,
    pub limits: Limits,
    pub userns: bool,
    /// What runs a string `run`, unless the step names another.
    pub shell: Shell,
    /// The label of its lane. Only with one may it have a network, or variables of the host.
    pub live: Option<String>,
    pub network: bool,
    pub secrets: Vec<String>,
    pub requires: Prerequisites,
    /// A missing prerequisite skips it, where it would otherwise be blocked.
    pub optional: bool,
    pub env: Environment,
    /// Written on top of the fixture, by path within it.
    pub files: BTreeMap<String, String>,
    pub canaries: Vec<String>,
    pub artifacts: Vec<PathPattern>,
    pub tags: Vec<String>,
    /// The rules of the gate that do not count in its evidence, each with the reason.
    pub allow: Vec<(String, String)>,
    /// By the tool's name, its simulator. `None`: it must never be called.
    pub stubs: BTreeMap<String, Option<String>>,
    pub normalize: Vec<Normalizer>,
    pub body: Body,
}

/// What a scenario runs.
#[derive(Clone, Debug)]
pub enum Body {
    /// Steps, each of which is a process with checks of its own.
    Steps(Vec<Step>),
    /// A file in another tool's format, which runs as one process and judges its own output.
    Session(Arc<dyn Session>),
}

impl Default for Body {
    fn default() -> Body {
        Body::Steps(Vec::new())
    }
}

impl Scenario {
    /// Its steps. A session has none.
    pub fn steps(&self) -> &[Step] {
        match &self.body {
            Body::Steps(steps) => steps,
            Body::Session(_) => &[],
        }
    }

    /// The names by which `--expect` and `shell` refer to its parts, in order. A session is one part.
    pub fn step_names(&self) -> Vec<&str> {
        match &self.body {
            Body::Steps(steps) => steps.iter().map(|step| step.name.as_str()).collect(),
            Body::Session(session) => vec![session.format_name()],
        }
    }

    /// Whether its sandbox gets a copy of the whole source, so that any source file may change its result.
    pub fn sees_source(&self) -> bool {
        match self.body {
            Body::Steps(_) => false,
            Body::Session(_) => true,
        }
    }

    /// The files and folders outside the suite that it is known to read, such as an expected output.
    pub fn mentioned_paths(&self) -> &[PathBuf] {
        match &self.body {
            Body::Steps(_) => &[],
            Body::Session(session) => session.mentioned_paths(),
        }
    }

    /// The names of the secrets that it, or any of its steps, is given.
    pub fn all_secrets(&self) -> impl Iterator<Item = &String> {
        self.secrets.iter().chain(self.steps().iter().flat_map(|step| &step.secrets))
    }

    pub fn host_variables(&self) -> impl Iterator<Item = &String> {
        self.all_secrets().chain(&self.requires.variables)
    }

    pub fn has_snapshot(&self) -> bool {
        self.steps().iter().any(Step::has_snapshot)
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
