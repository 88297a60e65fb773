//! `gc`: removes the entries that were used longest ago.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use proofrun_model::{Doing, IoFailure};
use proofrun_system::{Access, Interrupt, lock};

use crate::key::FOLDERS;
use crate::lease::{LEASE, MARKS};
use crate::scratch::{SCRATCHES, Scratch, create_private_folder};

/// What `gc` did. All sizes are bytes on disk.
#[derive(Default)]
pub struct Collected {
    /// The size of what was removed, or would be in a dry run.
    pub freed: u64,
    /// The size of what remains.
    pub left: u64,
    /// The part of `left` that a running proofrun may still need.
    pub in_use: u64,
}

/// The files and folders of the cache that are named by one digest.
#[derive(Default)]
struct Entry {
    paths: Vec<PathBuf>,
    size: u64,
}

/// Removes entries until the cache is no larger than `target`. Only what is named by a digest is ever touched.
pub fn collect_garbage(root: &Path, target: u64, dry_run: bool) -> Result<Collected, IoFailure> {
    // Any run makes this, so without it the folder is not proofrun's cache.
    if !root.join(SCRATCHES).exists() {
        return Ok(Collected::default());
    }
    // Nothing here needs winding down, so a signal may simply end the process.
    let interrupt = Interrupt::default();
    let marks = root.join(MARKS);
    // This also removes what killed runs left, their leases included.
    let bin = Scratch::new(root, &interrupt)?;
    create_private_folder(&marks)?;
    let mut entries = list_entries(root);

    let marks_lock = File::open(&marks).doing("open", &marks)?;
    lock(&marks_lock, Access::Exclusive, &interrupt, "the cache").doing("lock", &marks)?;
    let busy_since = paths_in(&root.join(SCRATCHES)).filter_map(|folder| time_of(&folder.join(LEASE))).min();
    let last_use = |name: &str, entry: &Entry| time_of(&marks.join(name)).or_else(|| time_of(&entry.paths[0]));
    entries.sort_by_cached_key(|(name, entry)| last_use(name, entry));
    let mut collected = Collected { left: entries.iter().map(|(_, entry)| entry.size).sum(), ..Collected::default() };
    for (name, entry) in entries {
        if busy_since.is_some() && last_use(&name, &entry) >= busy_since {
            collected.in_use += entry.size;
        } else if collected.left > target {
            if !dry_run {
                move_into(&bin, &name, &entry.paths)?;
            }
            collected.freed += entry.size;
            collected.left -= entry.size;
        }
    }
    drop(marks_lock);
    Ok(collected)
}

/// Lists the cache's entries, each with the digest that names it.
fn list_entries(root: &Path) -> Vec<(String, Entry)> {
    let mut entries: BTreeMap<String, Entry> = BTreeMap::new();
    for folder in FOLDERS.iter().chain([&MARKS]) {
        for path in paths_in(&root.join(folder)) {
            if let Some(name) = digest_in_name(&path) {
                let entry = entries.entry(name.into()).or_default();
                entry.size += size_of(&path);
                entry.paths.push(path);
            }
        }
    }
    entries.into_iter().collect()
}

/// Takes each of an entry's paths away by one rename, so that a killed `gc` leaves no half entry.
fn move_into(bin: &Scratch, name: &str, paths: &[PathBuf]) -> Result<(), IoFailure> {
    for (number, path) in paths.iter().enumerate() {
        match fs::rename(path, bin.path().join(format!("{name}-{number}"))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            moved => moved.doing("remove", path)?,
        }
    }
    Ok(())
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Returns the digest by which a file or folder is named, or `None` if it has another kind of name.
fn digest_in_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let stem = [".json", ".lock", ".sqlite", ".sqlite-journal"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(name);
    let is_digest = stem.len() == 64 && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_digest { Some(stem) } else { None }
}

fn time_of(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

/// Returns the bytes that a file, or a folder with all in it, takes on disk.
fn size_of(path: &Path) -> u64 {
    let all = walkdir::WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    all.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}
