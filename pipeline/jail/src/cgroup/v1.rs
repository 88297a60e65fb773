//! cgroup v1: a hierarchy for each controller.

use std::io;
use std::path::{Path, PathBuf};

use proofrun_system::confinement::cpu_quota;

use super::group::{Cgroup, CgroupLimits};
use super::mounts;
use super::run_group::RunGroup;
use crate::kernel_file::set;
use crate::wire::Join;
use crate::{Error, Result};

/// The run's group in the hierarchy of each controller.
pub(super) struct Hierarchies {
    memory: PathBuf,
    pids: PathBuf,
    cpu: Option<PathBuf>,
    accounts_swap: bool,
    _groups: Vec<RunGroup>,
}

impl Hierarchies {
    pub fn new(own_memory: &Path) -> Result<Hierarchies> {
        let mut groups: Vec<RunGroup> = Vec::new();
        let mut run_group = |own: &Path| -> Result<PathBuf> {
            if let Some(shared) = groups.iter().find(|group| group.path.parent() == Some(own)) {
                return Ok(shared.path.clone());
            }
            Ok(groups.push_mut(RunGroup::new(own)?).path.clone())
        };
        let memory = run_group(own_memory)?;
        let no_pids = || Error::Reported("the kernel has no pids controller mounted".into());
        let pids = run_group(&mounts::own_group(Some("pids"))?.ok_or_else(no_pids)?)?;
        let cpu = mounts::own_group(Some("cpu"))?.and_then(|own| run_group(&own).ok());
        let cpu = cpu.filter(|group| group.join("cpu.cfs_quota_us").exists());

        // Both are inherited. A swappiness of 0 keeps a group from swapping at its limit where swap is not accounted.
        set(memory.join("memory.swappiness"), 0)?;
        set(memory.join("memory.oom_control"), 0)?;
        let accounts_swap = memory.join("memory.memsw.limit_in_bytes").exists();
        Ok(Hierarchies { memory, pids, cpu, accounts_swap, _groups: groups })
    }

    pub fn caps_cpu(&self) -> bool {
        self.cpu.is_some()
    }

    pub fn create(&self, name: &str, limits: CgroupLimits) -> Result<Cgroup> {
        let memory = self.memory.join(name);
        let pids = self.pids.join(name);
        let mut group = Cgroup::new(Join::WriteTasks, memory.join("memory.oom_control"), pids.join("pids.events"));
        group.make(&memory)?;
        set(memory.join("memory.limit_in_bytes"), limits.memory)?;
        if self.accounts_swap {
            set(memory.join("memory.memsw.limit_in_bytes"), limits.memory)?;
        }
        group.watch_peak(&memory.join("memory.max_usage_in_bytes"));
        group.make(&pids)?;
        set(pids.join("pids.max"), limits.pids)?;
        if let Some(hierarchy) = &self.cpu
            && let Some(cpus) = limits.cpus
        {
            let cpu = hierarchy.join(name);
            group.make(&cpu)?;
            match set(cpu.join("cpu.cfs_quota_us"), cpu_quota(cpus)) {
                // v1 refuses a quota above an outer one, which then holds already.
                Err(Error::System { cause, .. }) if cause.kind() == io::ErrorKind::InvalidInput => {}
                other => other?,
            }
        }
        Ok(group)
    }
}
