//! Reading, writing and locking the cache's entries.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofrun_model::{Digest, Digesting, Doing, IoFailure};
use proofrun_system::{Access, Interrupt, Tee, lock, sync_file_system};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::key::Key;
use crate::lease::Lease;
use crate::scratch::{Scratch, create_private_folder, remove_all};

const BUFFER: usize = 256 << 10;

/// A handle on the cache folder, which several runs may use at once. Its clones share one lease.
#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    /// The claim that protects this run's entries from `gc`.
    lease: Option<Arc<Lease>>,
    /// The token that ends any wait for another run's lock.
    interrupt: Interrupt,
}

impl Cache {
    /// Opens the cache at `root`. Nothing is created there until something is written.
    pub fn at(root: &Path) -> Cache {
        Cache { root: root.into(), lease: None, interrupt: Interrupt::default() }
    }

    /// Opens the cache for a run. For as long as the handle lives, `gc` removes no entry that it was asked for.
    pub fn leased(root: &Path, interrupt: &Interrupt) -> Cache {
        // A cache that cannot be written to says so when something is to be written.
        let lease = Lease::take(root, interrupt).ok().map(Arc::new);
        Cache { root: root.into(), lease, interrupt: interrupt.clone() }
    }

    /// Returns the interrupt of the run that opened the cache. Slow work on an entry should give up when it is raised.
    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Returns where an entry is, or would be. Asking counts as a use of the entry.
    pub fn path(&self, key: &Key) -> PathBuf {
        if let Some(lease) = &self.lease {
            // An entry without a mark only risks being made again.
            let _ = lease.mark(&key.0, &self.interrupt);
        }
        self.root.join(&key.0)
    }

    /// Returns what `find` finds, or else calls `make` while no other run is making the same entry.
    pub fn find_or_make<T, E: From<IoFailure>>(
        &self,
        key: &Key,
        find: impl Fn() -> Option<T>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(value) = find() {
            tracing::debug!("cache: using {key}");
            return Ok(value);
        }
        let _lock = self.lock(key)?;
        if let Some(value) = find() {
            tracing::debug!("cache: using {key}, which another run has just made");
            return Ok(value);
        }
        tracing::debug!("cache: making {key}, because it is missing or out of date");
        make()
    }

    /// Locks an entry against other runs, until the file is dropped.
    pub fn lock(&self, key: &Key) -> Result<File, IoFailure> {
        let path = self.with_parent(self.path(key).with_extension("lock"))?;
        let file = File::create(&path).doing("lock", &path)?;
        lock(&file, Access::Exclusive, &self.interrupt, &format!("the cache entry {key}")).doing("lock", &path)?;
        Ok(file)
    }

    /// Reads an entry's record. A damaged record counts as a missing one.
    pub fn record<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        serde_json::from_slice(&fs::read(self.record_path(key)).ok()?).ok()
    }

    /// Writes an entry's record, which is a JSON file beside the entry.
    pub fn write_record(&self, key: &Key, record: &impl Serialize) -> Result<(), IoFailure> {
        self.write_aside(|out| Ok(serde_json::to_writer(out, record)?), |()| self.record_path(key))
    }

    /// Removes an entry's record, without which the entry is never used.
    pub fn forget(&self, key: &Key) -> Result<(), IoFailure> {
        let record = self.record_path(key);
        remove_all(&record).doing("remove", &record)
    }

    /// Makes an entry that is one file, from what `write` writes.
    pub fn write_file<T>(
        &self,
        key: &Key,
        write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> Result<T, IoFailure> {
        self.write_aside(write, |_| self.path(key))
    }

    /// Moves a folder out of a [`Scratch`] and makes it the entry, in place of any that is there.
    pub fn move_folder_in(&self, key: &Key, folder: &Path) -> Result<(), IoFailure> {
        let place = self.with_parent(self.path(key))?;
        // Later runs trust what they find here, so it must be on disk before it has its name.
        sync_file_system(folder)?;
        let _ = fs::rename(&place, folder.with_extension("replaced"));
        fs::rename(folder, &place).doing("create", &place)
    }

    /// Returns where a blob is, or would be.
    pub fn blob(&self, digest: Digest) -> PathBuf {
        self.path(&Key::blob(digest))
    }

    /// Writes a blob, and returns its digest and size.
    pub fn write_blob(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(Digest, u64), IoFailure> {
        let write_and_hash = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(BUFFER, Digesting::new(out));
            write(&mut out)?;
            Ok(out.into_inner().map_err(|error| error.into_error())?.finish())
        };
        self.write_aside(write_and_hash, |(digest, _)| self.blob(*digest))
    }

    /// Lets `read` read a blob. If the blob is not what its name says, this fails, and removes it so that it is made
    /// again.
    pub fn read_blob<T, E: From<IoFailure>>(
        &self,
        digest: Digest,
        read: impl FnOnce(&mut dyn Read) -> Result<T, E>,
    ) -> Result<T, E> {
        let path = self.blob(digest);
        let file = File::open(&path).doing("read", &path)?;
        let mut blob = BufReader::with_capacity(BUFFER, Tee(file, Digesting::new(io::sink())));
        let value = read(&mut blob);
        io::copy(&mut blob, &mut io::sink()).doing("read", &path)?;
        if blob.into_inner().1.finish().0 != digest {
            fs::remove_file(&path).doing("remove", &path)?;
            let damage = io::Error::other("it was damaged, and has been removed; run again");
            return Ok(Err(damage).doing("use the cached blob", digest.to_string())?);
        }
        value
    }

    /// Makes a temporary folder on the cache's file system.
    pub fn scratch(&self) -> Result<Scratch, IoFailure> {
        Scratch::new(&self.root, &self.interrupt)
    }

    fn record_path(&self, key: &Key) -> PathBuf {
        self.path(key).with_extension("json")
    }

    /// Writes a file in a scratch folder, and then renames it to where `place` says.
    fn write_aside<T>(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
        place: impl FnOnce(&T) -> PathBuf,
    ) -> Result<T, IoFailure> {
        let scratch = self.scratch()?;
        let staged = scratch.path().join("file");
        let written = File::create(&staged).and_then(|file| {
            let mut out = BufWriter::with_capacity(BUFFER, &file);
            let value = write(&mut out)?;
            out.flush()?;
            Ok(value)
        });
        let value = written.doing("fill the cache at", &self.root)?;
        let place = self.with_parent(place(&value))?;
        fs::rename(&staged, &place).doing("create", &place)?;
        Ok(value)
    }

    /// Makes the folder that holds `path`, and returns `path`.
    fn with_parent(&self, path: PathBuf) -> Result<PathBuf, IoFailure> {
        create_private_folder(path.parent().unwrap_or(&self.root))?;
        Ok(path)
    }
}
