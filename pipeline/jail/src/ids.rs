//! The user and group ids of a template's user namespace.

use std::fs;

use rustix::process::{self, Pid};

use crate::Result;
use crate::kernel_file::set;

/// The id of `nobody`. Host uid 0 may write to `/proc/sys` even without capabilities, so no sandbox runs as it.
const UNPRIVILEGED: u32 = 65534;

/// Returns the host id that root's sandboxes run as, or `None` where sandboxes run as the caller.
pub(crate) fn id_for_root() -> Option<u32> {
    let exists =
        |map: &str| id_ranges(map).iter().any(|(first, count)| (*first..first + count).contains(&UNPRIVILEGED.into()));
    if process::geteuid().is_root() && exists("uid_map") && exists("gid_map") { Some(UNPRIVILEGED) } else { None }
}

/// Writes the template's id maps, in which ids have the same numbers as outside. Root maps them all, so that it can
/// still reach the cache until the mounts are made.
pub(crate) fn map_ids(template: Pid, as_root: bool) -> Result<()> {
    let file = |name: &str| format!("/proc/{}/{name}", template.as_raw_nonzero());
    if !as_root {
        set(file("setgroups"), "deny")?;
    }
    for (map, own) in [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())] {
        let ranges = if as_root { id_ranges(map) } else { vec![(own.into(), 1)] };
        set(file(map), ranges.iter().map(|(first, count)| format!("{first} {first} {count}\n")).collect::<String>())?;
    }
    Ok(())
}

/// Returns the ids that exist in this process's own user namespace, as the first id and the length of each range.
fn id_ranges(map: &str) -> Vec<(u64, u64)> {
    let range = |line: &str| {
        let mut numbers = line.split_whitespace().map(str::parse);
        Some((numbers.next()?.ok()?, numbers.nth(1)?.ok()?))
    };
    fs::read_to_string(format!("/proc/self/{map}")).unwrap_or_default().lines().filter_map(range).collect()
}
