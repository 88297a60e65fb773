//! A cheap sign that files are untouched, so that a warm run need not read them again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use proofrun_model::{Digest, Digester};
use serde::{Deserialize, Serialize};

use crate::parallel::in_parallel;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    paths: Vec<StoredPath>,
    digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(String),
    Bytes(std::ffi::OsString),
}

impl Stamp {
    /// Take it before reading the files: a change in between then shows as a stale stamp.
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Stamp {
        let store =
            |path: PathBuf| path.into_os_string().into_string().map_or_else(StoredPath::Bytes, StoredPath::Text);
        let paths: Vec<StoredPath> = paths.into_iter().map(store).collect();
        Stamp { digest: measure(&paths), paths }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn is_current(&self) -> bool {
        measure(&self.paths) == self.digest
    }
}

fn measure(paths: &[StoredPath]) -> Digest {
    let facts_of = |path: &StoredPath| {
        let metadata = match path {
            StoredPath::Text(path) => fs::symlink_metadata(path),
            StoredPath::Bytes(path) => fs::symlink_metadata(path),
        };
        // The change time cannot be set back, so it catches an edit that restores the other two.
        let facts = metadata.map(|m| [m.ino() as i64, m.size() as i64, m.mtime(), m.ctime(), m.ctime_nsec()]);
        facts.unwrap_or_default().map(i64::to_le_bytes)
    };
    let mut digester = Digester::new("proofrun stamp");
    let chunks: Vec<&[StoredPath]> = paths.chunks(128).collect();
    let facts = in_parallel(&chunks, |chunk| chunk.iter().map(facts_of).collect::<Vec<_>>());
    facts.iter().flatten().for_each(|facts| _ = digester.field(facts.as_flattened()));
    digester.finish()
}
