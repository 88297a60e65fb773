//! Scenarios and pairs, resolved: every default is applied and every pattern compiled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use regex::bytes::Regex;

use crate::{Command, Digest, Environment, Limits, PathPattern, Session, Shell, Step};

/// The folder of a pair that has no fixture.
pub const NO_FIXTURE: &str = "_";

/// One scenario on one fixture. It is the unit that runs in a sandbox and gets a result.
#[derive(Clone, Debug)]
pub struct Pair {
    /// The pair's id: `SCENARIO@FIXTURE`, or `SCENARIO` where there is no fixture.
    pub id: String,
    pub scenario: Arc<Scenario>,
    pub fixture: Option<String>,
    /// The steps that make the fixture, if it is more than a folder of files.
    pub recipe: Option<Arc<Scenario>>,
    /// Why it is not to run.
    pub left_out: Option<LeftOut>,
    /// What `[targets]` adds to its id, such as `#alpine`.
    pub target: String,
    /// The host that it must run on.
    pub host: Option<String>,
}

/// Why a pair of the suite does not run.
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
    /// The programs that its sandbox must have, with the least version of each. An empty version accepts any.
    pub tools: BTreeMap<String, Vec<u64>>,
    /// The variables that the host must have. The steps get them, and they are not treated as secrets.
    pub variables: Vec<String>,
    /// A command that must succeed.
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

    /// Returns its scenario, and its fixture's recipe if there is one.
    pub fn definitions(&self) -> impl Iterator<Item = &Arc<Scenario>> {
        std::iter::once(&self.scenario).chain(&self.recipe)
    }

    pub fn is_selected(&self) -> bool {
        self.left_out.is_none()
    }

    /// Leaves the pair out for the reason `otherwise`, unless it is `wanted`. An earlier reason stands.
    pub fn select_if(&mut self, wanted: bool, otherwise: LeftOut) {
        if !wanted && self.left_out.is_none() {
            self.left_out = Some(otherwise);
        }
    }

    /// Returns its folder among a bundle's pairs.
    pub fn folder(&self) -> String {
        self.stem() + &self.target
    }

    /// Returns its file within the snapshot folder. All targets share that file.
    pub fn snapshot_file(&self) -> PathBuf {
        format!("{}.snap", self.stem()).into()
    }

    fn stem(&self) -> String {
        format!("{}/{}", self.scenario.name, self.fixture.as_deref().unwrap_or(NO_FIXTURE))
    }
}

/// One test: what to run, in which sandbox, and what to expect. A fixture's recipe has the same form.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub name: String,
    /// Its file, relative to the root of its repository, or else to the project.
    pub file: String,
    /// Where it was read from.
    pub origin: ScenarioFiles,
    pub description: Option<String>,
    pub image: String,
    pub limits: Limits,
    pub userns: bool,
    /// What runs a string `run`, unless the step names another.
    pub shell: Shell,
    /// The label by which `--live` selects it. Only a scenario with one may have a network, or variables of the host.
    pub live: Option<String>,
    pub network: bool,
    pub secrets: Vec<String>,
    pub requires: Prerequisites,
    /// Whether a missing prerequisite skips it. Otherwise that blocks it.
    pub optional: bool,
    pub env: Environment,
    /// The files that are written on top of the fixture, by path within it.
    pub files: BTreeMap<String, String>,
    pub canaries: Vec<String>,
    pub artifacts: Vec<PathPattern>,
    pub tags: Vec<String>,
    /// The rules of the gate that do not count in its evidence, each with the reason.
    pub allow: Vec<(String, String)>,
    /// The simulator of each stubbed tool, by the tool's name. A tool with `None` must never be called.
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
    /// Returns its steps. A session has none.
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

    /// Returns the names of all variables that it takes from the host, secret or not.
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
    /// The text to replace. If the pattern has a group named `value`, only that group is replaced.
    pub pattern: Regex,
    /// Whether each distinct value gets a number, as in `<UUID-1>`.
    pub numbered: bool,
}
