//! The cache folder. An entry is made aside and renamed into place, so it is there whole or not at all.
//!
//! ```text
//! blobs/sha256/HEX    as in an OCI layout
//! KIND/HEX            a folder or file, by the digest of what it was made from
//! KIND/HEX.json       a record
//! used/HEX            its time says when an entry was last asked for
//! tmp/                work in progress
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofrun_model::{Digest, Digesting, Doing, IoFailure};
use proofrun_source::Tee;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::usage::Lease;
use crate::{Error, Result};

const SCRATCH_PREFIX: &str = "proofrun-";
pub(crate) const SCRATCHES: &str = "tmp";
/// The folders of entries. `programs` holds copies of proofrun that other machines have sent.
pub(crate) const KINDS: [&str; 17] = [
    "blobs/sha256",
    "builds",
    "caches",
    "closures",
    "homes",
    "fetches",
    "fittings",
    "fixtures",
    "images",
    "loads",
    "moved",
    "programs",
    "pulls",
    "replaced",
    "results",
    "rootfs",
    "subjects",
];
const BUFFER: usize = 256 << 10;

#[derive(Clone)]
pub struct Store {
    pub(crate) root: PathBuf,
    lease: Option<Arc<Lease>>,
}

#[derive(Serialize, serde::Deserialize)]
pub struct Key(PathBuf);

impl Key {
    pub fn new(kind: &str, digest: Digest) -> Key {
        debug_assert!(KINDS.contains(&kind), "`gc` would never remove {kind}");
        Key(Path::new(kind).join(digest.hex()))
    }

    pub(crate) fn blob(digest: Digest) -> Key {
        Key::new("blobs/sha256", digest)
    }
}

/// A folder for work in progress. It is locked while in use, so a later run can tell what a killed one left.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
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

impl Store {
    /// Touches nothing until something is stored.
    pub fn at(root: &Path) -> Store {
        Store { root: root.into(), lease: None }
    }

    /// For as long as it lives, `gc` spares what it is asked for.
    pub fn leased(root: &Path) -> Store {
        // A cache that cannot be written to says so when something is to be stored.
        Store { lease: Lease::take(&Store::at(root)).ok().map(Arc::new), ..Store::at(root) }
    }

    pub fn path(&self, key: &Key) -> PathBuf {
        self.lease.iter().for_each(|lease| lease.mark(&key.0));
        self.root.join(&key.0)
    }

    /// Gives what is `known`, or else makes it while no other run does.
    pub fn once<T, E: From<IoFailure>>(
        &self,
        key: &Key,
        known: impl Fn() -> Option<T>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(value) = known() {
            return Ok(value);
        }
        let _turn = self.lock(key)?;
        known().map_or_else(make, Ok)
    }

    /// Waits for other holders. The lock ends when the file is dropped.
    pub fn lock(&self, key: &Key) -> Result<File, IoFailure> {
        let path = self.prepared(self.path(key).with_extension("lock"))?;
        File::create(&path).and_then(|file| file.lock().map(|()| file)).doing("lock", &path)
    }

    /// A damaged record is as good as none.
    pub fn record<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(key).with_extension("json")).ok()?).ok()
    }

    pub fn keep_record(&self, key: &Key, record: &impl Serialize) -> Result<(), IoFailure> {
        self.keep(|out| Ok(serde_json::to_writer(out, record)?), |()| self.path(key).with_extension("json"))
    }

    /// Removes an entry's record, without which the entry counts for nothing.
    pub fn forget(&self, key: &Key) -> Result<(), IoFailure> {
        let record = self.path(key).with_extension("json");
        remove_all(&record).doing("remove", &record)
    }

    pub fn keep_file<T>(&self, key: &Key, write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T, IoFailure> {
        self.keep(write, |_| self.path(key))
    }

    /// Moves a folder out of a [`Scratch`], in place of any that is there.
    pub fn keep_folder(&self, key: &Key, folder: &Path) -> Result<(), IoFailure> {
        let place = self.prepared(self.path(key))?;
        // Later runs trust what they find here, so it must be on disk before it has its name.
        proofrun_source::sync_file_system(folder)?;
        let _ = fs::rename(&place, folder.with_extension("replaced"));
        fs::rename(folder, &place).doing("create", &place)
    }

    pub fn blob(&self, digest: Digest) -> PathBuf {
        self.path(&Key::blob(digest))
    }

    pub fn keep_blob(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(Digest, u64), IoFailure> {
        let hash = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(BUFFER, Digesting::new(out));
            write(&mut out)?;
            Ok(out.into_inner().map_err(|error| error.into_error())?.finish())
        };
        self.keep(hash, |(digest, _)| self.blob(*digest))
    }

    /// Fails if the blob is not what its name says, and removes it so that it is made again.
    pub fn read_blob<T>(&self, digest: Digest, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
        let path = self.blob(digest);
        let mut blob =
            BufReader::with_capacity(BUFFER, Tee(File::open(&path).doing("read", &path)?, Digesting::new(io::sink())));
        let value = read(&mut blob);
        io::copy(&mut blob, &mut io::sink()).doing("read", &path)?;
        if blob.into_inner().1.finish().0 != digest {
            fs::remove_file(&path).doing("remove", &path)?;
            return Err(Error::Unusable(format!(
                "the cached blob {digest} was damaged, and has been removed; run again"
            )));
        }
        value
    }

    pub fn scratch(&self) -> Result<Scratch, IoFailure> {
        let parent = self.root.join(SCRATCHES);
        self.prepared(parent.join("any"))?;
        let locked =
            |folder: &Path| File::open(folder).and_then(|lock| lock.lock().map(|()| lock)).doing("lock", folder);
        // Held until ours is locked, so that no other run takes it for a leftover in between.
        let _turn = locked(&parent)?;
        for leftover in fs::read_dir(&parent).doing("list", &parent)?.flatten().map(|entry| entry.path()) {
            let is_ours =
                leftover.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes()));
            if is_ours && File::open(&leftover).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = remove_all(&leftover);
            }
        }
        let path = tempfile::TempDir::with_prefix_in(SCRATCH_PREFIX, &parent).doing("write to", &parent)?.keep();
        Ok(Scratch { _lock: locked(&path)?, path })
    }

    fn keep<T>(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
        place: impl FnOnce(&T) -> PathBuf,
    ) -> Result<T, IoFailure> {
        let scratch = self.scratch()?;
        let staged = scratch.path().join("file");
        let written = File::create(&staged).and_then(|file| {
            let mut out = BufWriter::with_capacity(BUFFER, &file);
            let value = write(&mut out)?;
            out.flush().map(|()| value)
        });
        let value = written.doing("fill the cache at", &self.root)?;
        let place = self.prepared(place(&value))?;
        fs::rename(&staged, &place).doing("create", &place)?;
        Ok(value)
    }

    /// Makes the folders that lead to `path`. They are private: a build cache holds the user's source.
    pub(crate) fn prepared(&self, path: PathBuf) -> Result<PathBuf, IoFailure> {
        let parent = path.parent().unwrap_or(&self.root);
        DirBuilder::new().recursive(true).mode(0o700).create(parent).doing("create the cache folder", parent)?;
        Ok(path)
    }
}

/// Also removes folders whose modes keep their owner out.
pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove_all(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        _ => fs::remove_file(path),
    }
}
