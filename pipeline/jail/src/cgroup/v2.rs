//! cgroup v2: one hierarchy, in which a group that hands controllers down may hold no process itself.
//!
//! proofrun therefore needs a group to itself, and steps aside into a leaf:
//!
//! ```text
//! OWN/proofrun-run-ID/main    proofrun, its helpers, and each pid 1
//! OWN/proofrun-run-ID/N       the steps of one sandbox
//! ```

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};

use proofrun_system::confinement::{CPU_PERIOD, cpu_quota};

use super::group::{Cgroup, CgroupLimits};
use super::run_group::RunGroup;
use super::{mounts, systemd};
use crate::kernel_file::set;
use crate::wire::Join;
use crate::{Error, Operation, Result, ids};

/// The run's group, with its controllers switched on for the groups in it.
pub(super) struct Subtree {
    pub caps_cpu: bool,
    accounts_swap: bool,
    /// The host id of root's sandboxes, whose pid 1 needs the right to put a step in its group.
    delegate: Option<u32>,
    /// The group to go back to, and the controllers to switch off there first. systemd removes a scope itself.
    restore: Option<(PathBuf, Vec<&'static str>)>,
    controllers: Vec<&'static str>,
    run: RunGroup,
}

impl Subtree {
    /// Makes the run's group beneath this process's own or, failing that, in a new systemd scope.
    pub fn new() -> Result<Subtree> {
        Subtree::beneath(own_group()?, true).or_else(|direct| {
            let scoped = systemd::enter_scope().and_then(|()| Subtree::beneath(own_group()?, false));
            scoped.map_err(|scoped| Error::Reported(format!("{direct}; {scoped}")))
        })
    }

    /// Makes the run's group beneath `own`, and moves this process into its leaf. With `restore`, dropping it undoes
    /// that.
    fn beneath(own: PathBuf, restore: bool) -> Result<Subtree> {
        let available = words(&own.join("cgroup.controllers"))?;
        let controllers: Vec<&str> =
            ["memory", "pids", "cpu"].into_iter().filter(|c| available.iter().any(|a| a == c)).collect();
        if !controllers.starts_with(&["memory", "pids"]) {
            return Err(Error::Reported(format!("{} lacks the memory or pids controller", own.display())));
        }
        // Only the real root, which has no type, is exempt from the rule about processes.
        let is_real_root = !own.join("cgroup.type").exists();
        if !is_real_root && words(&own.join("cgroup.procs"))?.len() > 1 {
            return Err(Error::Reported(format!("{} holds other processes", own.display())));
        }
        let enabled = words(&own.join("cgroup.subtree_control"))?;
        let missing: Vec<&str> = controllers.iter().copied().filter(|c| !enabled.iter().any(|e| e == c)).collect();

        // The real root's controllers stay on, because another run may have come to rely on them.
        let to_switch_off = if is_real_root { Vec::new() } else { missing.clone() };
        let mut subtree = Subtree {
            caps_cpu: controllers.contains(&"cpu"),
            accounts_swap: false,
            delegate: ids::id_for_root(),
            run: RunGroup::new(&own)?,
            restore: if restore { Some((own.clone(), to_switch_off)) } else { None },
            controllers,
        };
        let run = &subtree.run.path;
        let main = run.join("main");
        fs::create_dir(&main).to(format_args!("create {}", main.display()))?;
        set(main.join("cgroup.procs"), 0)?;
        switch(&own, '+', &missing)?;
        switch(run, '+', &subtree.controllers)?;
        subtree.let_sandbox_enter(run)?;

        subtree.accounts_swap = main.join("memory.swap.max").exists();
        let host_swaps = fs::read_to_string("/proc/swaps").is_ok_and(|table| table.lines().count() > 1);
        if host_swaps && !subtree.accounts_swap {
            return Err(Error::Reported("the host has swap, and the kernel does not account for it".into()));
        }
        Ok(subtree)
    }

    pub fn create(&self, name: &str, limits: CgroupLimits) -> Result<Cgroup> {
        let folder = self.run.path.join(name);
        let mut group = Cgroup::new(Join::CloneInto, folder.join("memory.events"), folder.join("pids.events"));
        group.make(&folder)?;
        set(folder.join("memory.max"), limits.memory)?;
        if self.accounts_swap {
            set(folder.join("memory.swap.max"), 0)?;
        }
        group.watch_peak(&folder.join("memory.peak"));
        set(folder.join("pids.max"), limits.pids)?;
        if let Some(cpus) = limits.cpus
            && self.caps_cpu
        {
            set(folder.join("cpu.max"), format_args!("{} {CPU_PERIOD}", cpu_quota(cpus)))?;
        }
        self.let_sandbox_enter(&folder)?;
        Ok(group)
    }

    /// Lets the pid 1 of root's sandboxes move a step into `group`. The kernel checks `cgroup.procs` of the target, and
    /// of the ancestor that it shares with the source.
    fn let_sandbox_enter(&self, group: &Path) -> Result<()> {
        let Some(id) = self.delegate else { return Ok(()) };
        let procs = group.join("cgroup.procs");
        chown(&procs, Some(id), None).to(format_args!("hand over {}", procs.display()))
    }
}

impl Drop for Subtree {
    fn drop(&mut self) {
        if let Some((own, enabled)) = &self.restore {
            let _ = switch(&self.run.path, '-', &self.controllers);
            let _ = switch(own, '-', enabled);
            let _ = set(own.join("cgroup.procs"), 0);
        }
    }
}

fn own_group() -> Result<PathBuf> {
    mounts::own_group(None)?.ok_or_else(|| Error::Reported("no cgroup file system is mounted".into()))
}

fn words(file: &Path) -> Result<Vec<String>> {
    Ok(fs::read_to_string(file)
        .to(format_args!("read {}", file.display()))?
        .split_whitespace()
        .map(str::to_owned)
        .collect())
}

/// Switches controllers on (`+`) or off (`-`) for the groups in `group`.
fn switch(group: &Path, sign: char, controllers: &[&str]) -> Result<()> {
    let changes: Vec<String> = controllers.iter().map(|controller| format!("{sign}{controller}")).collect();
    if changes.is_empty() { Ok(()) } else { set(group.join("cgroup.subtree_control"), changes.join(" ")) }
}
