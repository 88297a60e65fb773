//! What the command line changed, as the manifest records it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{EngineChoice, Shard};

/// The flags of a run that can change its result. Most fields are named after their flag.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub filters: Vec<String>,
    pub fixtures: Vec<String>,
    pub tags: Vec<String>,
    /// The `STEP:REGEX` of `--expect`. A pair then counts as passed only if it fails in that way.
    pub expect: Option<String>,
    pub engine: Option<EngineChoice>,
    pub jobs: Option<usize>,
    pub update: bool,
    pub strict: bool,
    pub fresh: bool,
    /// The references that ran instead of the declared sources, by image name.
    pub images: BTreeMap<String, String>,
    pub rev: Option<String>,
    pub from: Option<String>,
    pub candidate: bool,
    pub reproducible: bool,
    pub replay: bool,
    /// The labels that were asked for. An empty list is all of them.
    pub live: Option<Vec<String>>,
    pub shard: Option<Shard>,
    /// The subject comes from `proofrun build`.
    pub built: bool,
    pub hosts: Vec<String>,
    /// The number of pods.
    pub kubernetes: Option<usize>,
    pub changed_since: Option<String>,
    /// Whether only the pairs that did not pass when they last ran are selected.
    pub failed: bool,
    pub reuse: bool,
    /// How often each pair runs.
    pub repeat: Option<u32>,
    pub keep: bool,
    /// The base of `compare`.
    pub base: Option<String>,
}

impl Overrides {
    /// Whether the subject must come from `[subject] build`, run on no `cache` folder.
    pub fn is_fresh(&self) -> bool {
        self.fresh || self.starts_from_nothing()
    }

    /// Whether the run must use nothing that an earlier run built, fetched or found out.
    pub fn starts_from_nothing(&self) -> bool {
        self.strict || self.reproducible || self.replay
    }
}
