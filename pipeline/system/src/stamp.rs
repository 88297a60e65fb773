//! A cheap sign that files are untouched, so that a warm run need not read them again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use proofrun_model::{Digest, Digester};
use serde::{Deserialize, Serialize};

use crate::parallel::in_parallel;

/// A list of paths, with a digest of the inode, size and times that each one had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    paths: Vec<StoredPath>,
    digest: Digest,
}

/// A path as JSON can hold it: as text where it is UTF-8, and otherwise as bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(String),
    Bytes(std::ffi::OsString),
}

impl Stamp {
    /// Stamps `paths` as they are now. Call it before reading the files, so that a change in between makes the stamp
    /// stale.
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Stamp {
        let to_stored =
            |path: PathBuf| path.into_os_string().into_string().map_or_else(StoredPath::Bytes, StoredPath::Text);
        let paths: Vec<StoredPath> = paths.into_iter().map(to_stored).collect();
        Stamp { digest: measure(&paths), paths }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether every path is still as it was when it was stamped.
    pub fn is_current(&self) -> bool {
        measure(&self.paths) == self.digest
    }
}

fn measure(paths: &[StoredPath]) -> Digest {
    let mut digester = Digester::new("proofrun stamp");
    let chunks: Vec<&[StoredPath]> = paths.chunks(128).collect();
    let facts = in_parallel(&chunks, |chunk| chunk.iter().map(facts_of).collect::<Vec<_>>());
    for facts in facts.iter().flatten() {
        digester.field(facts.as_flattened());
    }
    digester.finish()
}

/// Returns the numbers that change when a file does. They are all zero for a path that cannot be read.
fn facts_of(path: &StoredPath) -> [[u8; 8]; 5] {
    let metadata = match path {
        StoredPath::Text(path) => fs::symlink_metadata(path),
        StoredPath::Bytes(path) => fs::symlink_metadata(path),
    };
    // The change time cannot be set back, so it catches an edit that restores the size and the modification time.
    let facts = metadata.map(|m| [m.ino() as i64, m.size() as i64, m.mtime(), m.ctime(), m.ctime_nsec()]);
    facts.unwrap_or_default().map(i64::to_le_bytes)
}
