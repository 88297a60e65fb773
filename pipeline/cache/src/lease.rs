//! Which entries of the cache are in use.
//!
//! Asking for an entry sets the time of its mark. Whatever was marked since the oldest living lease began is in use.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use proofrun_model::{Doing, IoFailure};
use proofrun_system::{Access, Interrupt, lock};

use crate::scratch::{Scratch, create_private_folder};

/// The folder of the cache that holds the marks.
pub(crate) const MARKS: &str = "used";
/// The file in a lease's folder. Its time is when the lease began.
pub(crate) const LEASE: &str = "lease";

/// One run's claim on the entries that it asks for.
pub(crate) struct Lease {
    marks: PathBuf,
    marked: Mutex<HashSet<PathBuf>>,
    _held: Scratch,
}

/// Sets a file's time by writing to it, so that every time here comes from the file system's own clock.
fn touch(path: &Path) -> io::Result<()> {
    File::options().write(true).create(true).truncate(false).open(path)?.write_all(b"\n")
}

impl Lease {
    /// Begins a lease on the cache at `root`. It ends when it is dropped, or when the process dies.
    pub fn take(root: &Path, interrupt: &Interrupt) -> Result<Lease, IoFailure> {
        let held = Scratch::new(root, interrupt)?;
        let marks = root.join(MARKS);
        create_private_folder(&marks)?;
        touch(&held.path().join(LEASE)).doing("write to", held.path())?;
        Ok(Lease { marks, marked: Mutex::default(), _held: held })
    }

    /// Marks an entry as in use. It waits while `gc` is choosing, so that the entry is either protected or already
    /// gone.
    pub fn mark(&self, entry: &Path, interrupt: &Interrupt) -> io::Result<()> {
        let mut marked = self.marked.lock().expect("marking does not panic");
        if marked.insert(entry.into())
            && let Some(name) = entry.file_name()
        {
            let marks = File::open(&self.marks)?;
            lock(&marks, Access::Shared, interrupt, "`gc`")?;
            touch(&self.marks.join(name))?;
        }
        Ok(())
    }
}
