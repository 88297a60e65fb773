//! What a plan is made from, beside the project's files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use proofrun_model::{Digest, Environment, Overrides};
use serde::{Deserialize, Serialize};

/// What the command line asked for.
#[derive(Clone, Default)]
pub struct Request {
    /// Where the search for `proofrun.toml` starts. By default it is the current folder.
    pub start: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub candidate: Option<PathBuf>,
    pub save_subject: Option<PathBuf>,
    /// The file that `proofrun build` wrote.
    pub built: Option<PathBuf>,
    pub overrides: Overrides,
}

/// What another proofrun has settled for this one, which runs a share of its plan on a copy of the suite.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemotePlan {
    /// The ids of the pairs to run.
    pub pairs: BTreeSet<String>,
    /// The images by name. They have been sent to this machine's cache.
    pub images: BTreeMap<String, Digest>,
    /// Where the copy of the source is. It is empty unless a pair sees the source.
    pub source: PathBuf,
    pub commit: Option<String>,
    /// The other machine's variables that the pairs are given.
    pub variables: Environment,
    /// The private addresses and home paths that stand in the source, so that the gate takes them for examples here too.
    pub names: BTreeSet<String>,
}
