//! The names of the cache's entries.

use std::path::{Path, PathBuf};

use proofrun_model::Digest;
use serde::{Deserialize, Serialize};

/// Declares each kind with its folder, so that `gc` cannot miss one.
macro_rules! entry_kinds {
    ($($(#[$comment:meta])* $kind:ident = $folder:literal,)*) => {
        /// What an entry of the cache holds. Each kind has a folder of its own.
        #[derive(Clone, Copy)]
        pub enum EntryKind {
            $($(#[$comment])* $kind,)*
        }

        /// The folder of each kind, in the order of the enum.
        pub(crate) const FOLDERS: &[&str] = &[$($folder),*];
    };
}

entry_kinds! {
    /// Content that is named by its own digest, such as a layer.
    Blob = "blobs/sha256",
    /// Which subject a build gave, and what it printed.
    Build = "builds",
    /// The `cache` folders that a build left.
    BuildFolders = "caches",
    /// A Nix closure as a layer.
    Closure = "closures",
    /// The home folders that an image has.
    Homes = "homes",
    /// What `fetch` left.
    Fetch = "fetches",
    /// The overlay layer, which every sandbox gets on top of its image. Existing caches know its folder by this name.
    Overlay = "fittings",
    /// What a fixture's recipe left.
    Fixture = "fixtures",
    /// Which image a source gave.
    Image = "images",
    /// An image that was loaded into a daemon.
    Load = "loads",
    /// A layer whose files are moved into another folder.
    Moved = "moved",
    /// A copy of proofrun that another machine has sent.
    Program = "programs",
    /// The lock that is held while an image is pulled.
    Pull = "pulls",
    /// An image in which stubs replace some programs.
    Replaced = "replaced",
    /// The evidence of a project's passed pairs, for `--reuse`.
    Results = "results",
    /// An unpacked image.
    RootFileSystem = "rootfs",
    /// An installed subject.
    Subject = "subjects",
}

/// The place of an entry within the cache.
#[derive(Serialize, Deserialize)]
pub struct Key(pub(crate) PathBuf);

impl Key {
    /// Returns the key of an entry. `digest` covers all that the entry is made from.
    pub fn new(kind: EntryKind, digest: Digest) -> Key {
        Key(Path::new(FOLDERS[kind as usize]).join(digest.hex()))
    }

    pub fn blob(digest: Digest) -> Key {
        Key::new(EntryKind::Blob, digest)
    }
}

impl std::fmt::Display for Key {
    /// Writes the key in a shortened form, for a log.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:.24}", self.0.to_string_lossy())
    }
}
