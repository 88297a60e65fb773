//! Which entries of the cache are in use, and the removal of those that were used longest ago.
//!
//! Asking for an entry sets the time of its mark. Whatever was marked since the oldest living lease began is in use.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use proofrun_model::{Doing, IoFailure};

use crate::store::{KINDS, SCRATCHES};
use crate::{Scratch, Store};

const MARKS: &str = "used";
/// The file in a lease's folder. Its time is when the lease began.
const LEASE: &str = "lease";

pub(crate) struct Lease {
    marks: PathBuf,
    marked: Mutex<HashSet<PathBuf>>,
    _held: Scratch,
}

/// By a write, so that every time here comes from the file system's own clock.
fn touch(path: &Path) -> io::Result<()> {
    File::options().write(true).create(true).truncate(false).open(path)?.write_all(b"\n")
}

impl Lease {
    pub fn take(store: &Store) -> Result<Lease, IoFailure> {
        let (held, marks) = (store.scratch()?, store.root.join(MARKS));
        store.prepared(marks.join("any"))?;
        touch(&held.path().join(LEASE)).doing("write to", held.path())?;
        Ok(Lease { marks, marked: Mutex::default(), _held: held })
    }

    /// Waits while `gc` is choosing, so that an entry is either spared or already gone.
    pub fn mark(&self, entry: &Path) {
        let mut marked = self.marked.lock().expect("marking does not panic");
        if let Some(name) = entry.file_name().filter(|_| marked.insert(entry.into())) {
            let _ = File::open(&self.marks)
                .and_then(|turn| turn.lock_shared().and_then(|()| touch(&self.marks.join(name))));
        }
    }
}

/// In bytes on disk.
#[derive(Default)]
pub struct Collected {
    pub freed: u64,
    pub left: u64,
    pub in_use: u64,
}

/// Removes entries until the cache is no larger than `target`. Only what is named by a digest is ever touched.
pub fn collect_garbage(root: &Path, target: u64, dry_run: bool) -> Result<Collected, IoFailure> {
    // Any run makes this, so without it the folder is not proofrun's cache.
    if !root.join(SCRATCHES).exists() {
        return Ok(Collected::default());
    }
    let (store, marks) = (Store::at(root), root.join(MARKS));
    // This also removes what killed runs left, their leases included.
    let bin = store.scratch()?;
    store.prepared(marks.join("any"))?;
    let mut entries: BTreeMap<String, (Vec<PathBuf>, u64)> = BTreeMap::new();
    let kinds = KINDS.iter().chain([&MARKS]).map(|kind| root.join(kind));
    for path in kinds.flat_map(|kind| inside(&kind)) {
        if let Some(name) = digest_in_name(&path) {
            let (paths, size) = entries.entry(name.into()).or_default();
            *size += size_of(&path);
            paths.push(path);
        }
    }

    let turn = File::open(&marks).and_then(|turn| turn.lock().map(|()| turn)).doing("lock", &marks)?;
    let busy_since = inside(&root.join(SCRATCHES)).filter_map(|folder| time_of(&folder.join(LEASE))).min();
    let mut entries: Vec<_> = entries.into_iter().collect();
    let last_use = |name: &str, paths: &[PathBuf]| time_of(&marks.join(name)).or_else(|| time_of(&paths[0]));
    entries.sort_by_cached_key(|(name, (paths, _))| last_use(name, paths));
    let mut collected = Collected { left: entries.iter().map(|(_, (_, size))| size).sum(), ..Collected::default() };
    for (name, (paths, size)) in entries {
        if busy_since.is_some() && last_use(&name, &paths) >= busy_since {
            collected.in_use += size;
        } else if collected.left > target {
            for (number, path) in paths.iter().enumerate().filter(|_| !dry_run) {
                // A rename takes it whole, so that a killed `gc` leaves no half entry.
                match fs::rename(path, bin.path().join(format!("{name}-{number}"))) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    moved => moved.doing("remove", path)?,
                }
            }
            (collected.freed, collected.left) = (collected.freed + size, collected.left - size);
        }
    }
    drop(turn);
    Ok(collected)
}

fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn digest_in_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let stem = [".json", ".lock", ".sqlite", ".sqlite-journal"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(name);
    (stem.len() == 64 && stem.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(stem)
}

fn time_of(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

fn size_of(path: &Path) -> u64 {
    let all = walkdir::WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    all.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}
