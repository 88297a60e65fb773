//! One file, link or empty folder of a frozen tree.

use std::path::PathBuf;

use proofrun_model::{Digest, Digester};

/// What an entry is. As in git, a file's mode says only whether it is executable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Link,
    /// An empty folder. Any other folder is implied by its entries.
    Folder,
}

impl Kind {
    pub(crate) fn git_mode(self) -> &'static str {
        match self {
            Kind::File => "100644",
            Kind::Executable => "100755",
            Kind::Link => "120000",
            Kind::Folder => "040000",
        }
    }
}

/// A file, link or empty folder, as it was when it was hashed.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub size: u64,
    /// The digest of the content, or of a link's target.
    pub digest: Digest,
}

impl Entry {
    /// Returns a digest of the entry's path, its mode and a link's target, but not of what a file holds.
    pub fn shape(&self) -> Digest {
        let digest = if self.kind == Kind::Link { self.digest } else { Digest::ZERO };
        digest_of([&Entry { digest, path: self.path.clone(), ..*self }])
    }
}

/// Hashes the path, mode and digest of each entry, in order.
pub(crate) fn digest_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Digest {
    let mut digester = Digester::new("proofrun tree 1");
    for entry in entries {
        digester.field(entry.path.as_os_str().as_encoded_bytes()).field(entry.kind.git_mode()).field(entry.digest);
    }
    digester.finish()
}
