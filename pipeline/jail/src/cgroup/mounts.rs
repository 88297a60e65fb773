//! Finds this process's own cgroup in the file system.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Operation, Result};

/// In the v1 hierarchy that has `controller`, or with `None` in the v2 one.
pub(super) fn own_group(controller: Option<&str>) -> Result<Option<PathBuf>> {
    let read =
        |file| fs::read(file).to(format_args!("read {file}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(locate(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?, controller))
}

fn locate(groups: &str, mounts: &str, controller: Option<&str>) -> Option<PathBuf> {
    let names = |list: &str| list.split(',').any(|name| name == controller.unwrap_or(""));
    // ID:CONTROLLERS:PATH
    let group = groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        names(controllers).then_some(Path::new(path))
    })?;
    // ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS. A container may mount only its own part.
    mounts.lines().rev().find_map(|line| {
        let (mount, file_system) = line.split_once(" - ")?;
        let wanted = match file_system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => controller.is_some() && names(options),
            ["cgroup2", ..] => controller.is_none(),
            _ => false,
        };
        let [_, _, _, root, place, ..] = mount.split(' ').collect::<Vec<_>>()[..] else { return None };
        let below = group.strip_prefix(root).ok().filter(|_| wanted)?;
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
