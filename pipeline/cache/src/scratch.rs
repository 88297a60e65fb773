//! Folders for work in progress.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use proofrun_model::{Doing, IoFailure};
use proofrun_system::{Access, Interrupt, lock};

const PREFIX: &str = "proofrun-";
/// The folder of the cache that holds the scratch folders.
pub(crate) const SCRATCHES: &str = "tmp";

/// A folder that is removed when this is dropped. It is locked while in use, so a later run can tell what a killed one
/// left.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes a scratch folder in the cache at `root`, and removes those that killed runs have left there.
    pub(crate) fn new(root: &Path, interrupt: &Interrupt) -> Result<Scratch, IoFailure> {
        let parent = root.join(SCRATCHES);
        create_private_folder(&parent)?;

        // Held until ours is locked, so that no other run takes it for a leftover in between.
        let _parent_lock = lock_folder(&parent, interrupt).doing("lock", &parent)?;
        for leftover in fs::read_dir(&parent).doing("list", &parent)?.flatten() {
            let is_ours = leftover.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            if is_ours && File::open(leftover.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = remove_all(&leftover.path());
            }
        }
        let path = tempfile::TempDir::with_prefix_in(PREFIX, &parent).doing("write to", &parent)?.keep();
        Ok(Scratch { _lock: lock_folder(&path, interrupt).doing("lock", &path)?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is tried again by the next run.
        let _ = remove_all(&self.path);
    }
}

/// Locks a folder until the returned file is dropped.
fn lock_folder(folder: &Path, interrupt: &Interrupt) -> io::Result<File> {
    let file = File::open(folder)?;
    // An interrupted run still needs scratch folders to wind down, and this lock is held only briefly.
    let never = Interrupt::default();
    let interrupt = if interrupt.is_raised() { &never } else { interrupt };
    lock(&file, Access::Exclusive, interrupt, "the cache's temporary folder")?;
    Ok(file)
}

/// Makes a folder and those above it. Only the user can enter them, because a build cache holds the user's source.
pub(crate) fn create_private_folder(folder: &Path) -> Result<(), IoFailure> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).doing("create the cache folder", folder)
}

/// Removes a file or a folder, even one whose mode denies its owner access.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
            for entry in fs::read_dir(path)? {
                remove_all(&entry?.path())?;
            }
            fs::remove_dir(path)
        }),
        _ => fs::remove_file(path),
    }
}
