//! Other machines: a share of the plan, where it runs, and what became of that place.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{EngineChoice, EngineRecord};

/// The name of this machine among `[targets]`.
pub const LOCAL: &str = "local";

/// Counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const MAX: usize = 10_000;

    /// Whether it has the selected pair at this place. Pairs are dealt out in turn, so that neighbours, which cost alike, part.
    pub fn holds(self, place: usize) -> bool {
        place % self.count + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, &'static str> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
        let is_valid = |shard: &Shard| (1..=shard.count).contains(&shard.index) && shard.count <= Shard::MAX;
        shard.filter(is_valid).ok_or("expected I/N with I from 1 to N, such as 2/4, and N at most 10000")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[derive(Clone, Debug)]
pub struct SshHost {
    pub destination: String,
    pub port: Option<u16>,
    pub worker: Worker,
}

/// How proofrun runs on another machine.
#[derive(Clone, Debug, Default)]
pub struct Worker {
    /// One that is installed there. Otherwise this very program is sent.
    pub proofrun: Option<String>,
    pub engine: Option<EngineChoice>,
    pub jobs: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub image: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// For each pod.
    pub cpus: f64,
    pub memory: u64,
    pub disk: u64,
    /// For the whole Job.
    pub timeout: std::time::Duration,
    /// Laid over the pod's spec, and over its one container.
    pub pod: serde_json::Value,
    pub container: serde_json::Value,
    pub worker: Worker,
}

/// What a host or pod said of itself. All is null where it could not be reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostRecord {
    pub facts: Option<HostFacts>,
    pub sent_bytes: u64,
    /// How long it waited for the lock that keeps other runs off it.
    pub lock_wait_ms: Option<f64>,
    pub cleaned_up: Option<bool>,
    /// Why its pairs are blocked.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostFacts {
    pub proofrun: String,
    pub platform: String,
    pub kernel: String,
    pub cpus: usize,
    pub engine: EngineRecord,
}
