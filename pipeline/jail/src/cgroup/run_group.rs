//! The cgroup of a whole run, and the removal of those that killed runs have left.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Operation, Result};

const RUN_PREFIX: &str = "proofrun-run-";

fn subgroups(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// A run's group in one hierarchy. It is locked while the run lives, so a later run can tell what a killed one left.
pub(super) struct RunGroup {
    pub path: PathBuf,
    _lock: File,
}

impl RunGroup {
    pub fn new(parent: &Path) -> Result<RunGroup> {
        // Held until ours is locked, so that no other run takes it for a leftover in between.
        let _parent_lock = lock_folder(parent).to(format_args!("open {}", parent.display()))?;
        let is_run = |group: &PathBuf| {
            group.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(RUN_PREFIX.as_bytes()))
        };
        for group in subgroups(parent).filter(is_run) {
            if File::open(&group).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = remove_with_subgroups(&group);
            }
        }
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let path = parent.join(format!("{RUN_PREFIX}{}-{nanoseconds}", std::process::id()));
        let lock = fs::create_dir(&path).and_then(|()| lock_folder(&path));
        Ok(RunGroup { _lock: lock.to(format_args!("create a cgroup in {}", parent.display()))?, path })
    }
}

impl Drop for RunGroup {
    fn drop(&mut self) {
        let _ = remove_with_subgroups(&self.path);
    }
}

/// Opens a folder and locks it, until the returned file is dropped.
fn lock_folder(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}

/// Removes a run's group with the groups in it. It stops at the first one that still holds a process.
fn remove_with_subgroups(group: &Path) -> io::Result<()> {
    for subgroup in subgroups(group) {
        fs::remove_dir(subgroup)?;
    }
    fs::remove_dir(group)
}
