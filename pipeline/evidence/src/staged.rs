//! The files of a bundle that is being staged. Each is listed with its hash as it arrives.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::sync::MutexGuard;

use proofrun_model::{Artifact, Digest, Digesting, Doing, IoFailure};
use proofrun_scan::{Cleared, ClearedBytes};
use proofrun_system::pour;

use crate::files::{BUFFER, create_parent};
use crate::{Publishable, Result, Staging};

impl Staging {
    /// Stores cleared bytes at a path within the bundle.
    pub(crate) fn write(&self, path: String, bytes: &ClearedBytes) -> Result<(), IoFailure> {
        self.write_with(path, |out| out.write_all(bytes))
    }

    /// Stores a cleared file of any size at a path within the bundle.
    pub(crate) fn copy(&self, path: String, file: Cleared<impl Read>) -> Result<(), IoFailure> {
        self.write_with(path, |out| io::copy(&mut BufReader::with_capacity(BUFFER, file.into_inner()), out).map(drop))
    }

    /// Copies the evidence of `bundle` that lies in these top folders, and puts `prefix` before each path. A file that is
    /// here already stays.
    pub fn adopt(&self, bundle: &Publishable, folders: &[&str], prefix: &str) -> Result<()> {
        let is_wanted = |path: &str| path.split_once('/').is_some_and(|(folder, _)| folders.contains(&folder));
        let files: Vec<_> = bundle.files().filter(|file| is_wanted(&file.path)).collect();
        let copy = |file: &Artifact, content: &mut dyn BufRead| {
            let Err(failure) = self.write_with(format!("{prefix}{}", file.path), |out| pour(content, out)) else {
                return Ok(());
            };
            let is_shared = failure.cause.kind() == io::ErrorKind::AlreadyExists && !file.path.starts_with("pairs/");
            if is_shared { Ok(()) } else { Err(failure.into()) }
        };
        let copied = proofrun_system::in_parallel(&files, |file| bundle.stream(file, |content| copy(file, content)));
        copied.into_iter().collect()
    }

    /// Creates a file, lets `write` fill it, and lists it with its hash. It is private because only what the gate has
    /// cleared or scanned may come here.
    fn write_with(&self, path: String, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), IoFailure> {
        let place = self.folder.join(&path);
        let file = match File::create_new(&place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_parent(&place).and_then(|()| File::create_new(&place))
            }
            other => other,
        };
        let mut out = Digesting::new(file.doing("write", &path)?);
        write(&mut out).doing("write", &path)?;
        let (digest, size) = out.finish();
        let artifact = Artifact { path, sha256: digest.hex(), size };
        self.list(artifact);
        Ok(())
    }

    /// Moves in a draft that holds only `folder`.
    pub fn take_in(&self, draft: &Staging, folder: &str) -> Result<(), IoFailure> {
        let place = self.folder.join(folder);
        create_parent(&place).and_then(|()| fs::rename(draft.folder.join(folder), &place)).doing("write", folder)?;
        let taken = draft.take_artifacts();
        self.listed().extend(taken);
        Ok(())
    }

    /// Reads back the first `limit` bytes of a file that has been stored.
    pub fn read(&self, path: &str, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.folder.join(path)).ok()?.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// Moves `folder` over from the bundle that is being discarded, if it holds exactly these files there.
    /// That costs a fraction of writing one copy and removing the other.
    pub(crate) fn recycle(&self, folder: &str, files: &[(&str, ClearedBytes)]) -> bool {
        let (from, to) = (self.discarded.join(folder), self.folder.join(folder));
        if !holds_exactly(&from, files) {
            return false;
        }
        let (Some(from_parent), Some(to_parent)) = (from.parent(), to.parent()) else { return false };
        // Most scenarios have one pair, so their folder can go too.
        let is_alone = fs::read_dir(from_parent).is_ok_and(|all| all.count() == 1);
        let is_moved = is_alone && try_to_move(from_parent, to_parent) || try_to_move(&from, &to);
        if !is_moved {
            return false;
        }
        for (name, bytes) in files {
            let sha256 = Digest::of(&***bytes).hex();
            self.list(Artifact { path: format!("{folder}/{name}"), sha256, size: bytes.len() as u64 });
        }
        true
    }

    /// Adds a file to the list of stored files.
    pub(crate) fn list(&self, file: Artifact) {
        self.listed().push(file);
    }

    /// Takes a file off the list of stored files.
    pub(crate) fn unlist(&self, path: &str) {
        let mut listed = self.listed();
        if let Some(index) = listed.iter().position(|file| file.path == path) {
            listed.swap_remove(index);
        }
    }

    /// Empties the list of stored files, and returns what it held.
    pub(crate) fn take_artifacts(&self) -> Vec<Artifact> {
        std::mem::take(&mut self.listed())
    }

    fn listed(&self) -> MutexGuard<'_, Vec<Artifact>> {
        self.artifacts.lock().expect("pushing does not panic")
    }
}

/// Whether `folder` holds these regular files with this content, and nothing else but folders.
fn holds_exactly(folder: &Path, files: &[(&str, ClearedBytes)]) -> bool {
    let mut count = 0;
    for entry in walkdir::WalkDir::new(folder).follow_root_links(false) {
        match entry.map(|entry| entry.file_type()) {
            Ok(kind) if kind.is_dir() => {}
            Ok(kind) if kind.is_file() => count += 1,
            _ => return false,
        }
    }
    count == files.len()
        && files.iter().all(|(name, bytes)| fs::read(folder.join(name)).is_ok_and(|there| there == ***bytes))
}

/// Renames a folder, and creates the folder above its new place if that is needed. Returns whether it moved.
fn try_to_move(from: &Path, to: &Path) -> bool {
    fs::rename(from, to).is_ok() || create_parent(to).and_then(|()| fs::rename(from, to)).is_ok()
}
