//! Other machines: a share of the plan, where it runs, and what became of that place.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{EngineChoice, EngineRecord};

/// The name of this machine among `[targets]`.
pub const LOCAL: &str = "local";

/// One of `count` shares of the selected pairs. `index` is counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const MAX: usize = 10_000;

    /// Whether this shard has the selected pair at position `place`. Pairs are dealt out one by one, so that
    /// neighbours, which tend to cost the same, land in different shards.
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

/// A machine that is reached over SSH, as `[host.NAME]` declares it.
#[derive(Clone, Debug)]
pub struct SshHost {
    pub destination: String,
    pub port: Option<u16>,
    pub worker: Worker,
}

/// How proofrun runs on another machine.
#[derive(Clone, Debug, Default)]
pub struct Worker {
    /// The path of a proofrun that is installed there. Without one, this very program is sent.
    pub proofrun: Option<String>,
    pub engine: Option<EngineChoice>,
    pub jobs: Option<usize>,
}

/// A Kubernetes cluster, as `[kubernetes]` declares it.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub image: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The CPUs of each pod. `memory` and `disk` are for each pod too.
    pub cpus: f64,
    pub memory: u64,
    pub disk: u64,
    /// The time that the whole Job may take.
    pub timeout: std::time::Duration,
    /// Fields that are laid over the pod's spec.
    pub pod: serde_json::Value,
    /// Fields that are laid over the pod's one container.
    pub container: serde_json::Value,
    pub worker: Worker,
}

/// What a host or pod reported about itself. The optional facts are null where it could not be reached.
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

/// The software and hardware of a host or pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostFacts {
    pub proofrun: String,
    pub platform: String,
    pub kernel: String,
    pub cpus: usize,
    pub engine: EngineRecord,
}
