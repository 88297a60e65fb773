//! Finds this process's own cgroup in the file system.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Operation, Result};

/// Returns the folder of this process's group in the v1 hierarchy that has `controller`, or with `None` in the v2 one.
pub(super) fn own_group(controller: Option<&str>) -> Result<Option<PathBuf>> {
    let read =
        |file| fs::read(file).to(format_args!("read {file}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(locate(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?, controller))
}

/// Returns the folder of this process's group for `controller`: the v1 one if there is one, and otherwise the v2 one.
pub(super) fn own_group_in_either(controller: &str) -> Option<PathBuf> {
    own_group(Some(controller)).ok()?.or_else(|| own_group(None).ok()?)
}

/// Does the work of [`own_group`], on the texts of `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn locate(groups: &str, mounts: &str, controller: Option<&str>) -> Option<PathBuf> {
    let names = |list: &str| list.split(',').any(|name| name == controller.unwrap_or(""));
    // ID:CONTROLLERS:PATH
    let group = groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        if names(controllers) { Some(Path::new(path)) } else { None }
    })?;
    // ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS. A container may mount only its own part.
    mounts.lines().rev().find_map(|line| {
        let (mount, file_system) = line.split_once(" - ")?;
        let wanted = match file_system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => controller.is_some() && names(options),
            ["cgroup2", ..] => controller.is_none(),
            _ => false,
        };
        if !wanted {
            return None;
        }
        let [_, _, _, root, place, ..] = mount.split(' ').collect::<Vec<_>>()[..] else { return None };
        let below = group.strip_prefix(root).ok()?;
        Some(Path::new(place).join(below).components().collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_group_under_a_partial_mount_and_under_shared_controllers() {
        let groups = "4:memory:/docker/abc/job\n2:cpu,cpuacct:/\n0::/user.slice/x.scope\n";
        let mounts = "30 25 0:26 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
            31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n\
            32 25 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw,nsdelegate\n";
        assert_eq!(locate(groups, mounts, Some("memory")), Some("/sys/fs/cgroup/memory/job".into()));
        assert_eq!(locate(groups, mounts, Some("cpu")), Some("/sys/fs/cgroup/cpu,cpuacct".into()));
        assert_eq!(locate(groups, mounts, None), Some("/sys/fs/cgroup/unified/user.slice/x.scope".into()));
        assert_eq!(locate(groups, mounts, Some("pids")), None);
    }
}
