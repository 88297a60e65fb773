//! Cgroups: one for a run, beneath proofrun's own so that outer limits still hold, and one in it for each sandbox.

mod group;
mod mounts;
mod run_group;
mod systemd;
mod v1;
mod v2;

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

pub use self::group::{Cgroup, CgroupCounters, CgroupLimits};
use crate::{Operation, Result};

/// A run's cgroup, in which it makes one for each sandbox.
pub struct Cgroups {
    layout: Layout,
    /// How many groups have been made. Each is named by its number.
    made: AtomicU64,
}

/// The version of cgroups that controls memory on this host.
enum Layout {
    V1(v1::Hierarchies),
    V2(v2::Subtree),
}

impl Cgroups {
    /// Makes the run's cgroup, or says why this process can have none. It may move this process, so call it before
    /// starting a template.
    pub fn acquire() -> Result<Cgroups> {
        let layout = match mounts::own_group(Some("memory"))? {
            Some(memory) => Layout::V1(v1::Hierarchies::new(&memory)?),
            None => Layout::V2(v2::Subtree::new()?),
        };
        Ok(Cgroups { layout, made: AtomicU64::new(0) })
    }

    /// Returns the lowest memory limit on the way from this process's group to the root.
    pub fn outer_memory_limit() -> Option<u64> {
        let own = mounts::own_group_in_either("memory")?;
        let files =
            own.ancestors().flat_map(|group| ["memory.max", "memory.limit_in_bytes"].map(|name| group.join(name)));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    }

    /// Whether the groups can cap CPU time.
    pub fn caps_cpu(&self) -> bool {
        match &self.layout {
            Layout::V1(hierarchies) => hierarchies.caps_cpu(),
            Layout::V2(subtree) => subtree.caps_cpu,
        }
    }

    /// Makes the group of one sandbox.
    pub fn create(&self, limits: CgroupLimits) -> Result<Cgroup> {
        let name = self.made.fetch_add(1, Ordering::Relaxed).to_string();
        match &self.layout {
            Layout::V1(hierarchies) => hierarchies.create(&name, limits),
            Layout::V2(subtree) => subtree.create(&name, limits),
        }
    }
}

/// The group that this process is in already, as a relay sees its container's.
pub(crate) struct OwnGroup {
    /// The file that counts the processes which were killed for lack of memory.
    pub memory_kills: File,
    /// The cap on memory, in bytes.
    pub memory: Option<u64>,
    /// The cap on processes.
    pub pids: Option<u64>,
}

impl OwnGroup {
    pub fn find() -> Result<OwnGroup> {
        let number = |file: Option<PathBuf>| fs::read_to_string(file?).ok()?.trim().parse().ok();
        let memory = number(own_file("memory", &["memory.max", "memory.limit_in_bytes"]));
        let pids = number(own_file("pids", &["pids.max"]));
        let counters =
            own_file("memory", &["memory.events", "memory.oom_control"]).ok_or(io::ErrorKind::NotFound.into());
        let memory_kills = counters.and_then(File::open).to("read the container's memory counters")?;
        Ok(OwnGroup { memory_kills, memory, pids })
    }
}

/// Returns the first of `names` that exists in this process's group for `controller`.
fn own_file(controller: &str, names: &[&str]) -> Option<PathBuf> {
    let group = mounts::own_group_in_either(controller)?;
    names.iter().map(|name| group.join(name)).find(|file| file.exists())
}
