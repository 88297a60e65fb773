//! What an earlier bundle says of its own files, so that replacing it loses nothing that someone has added or edited.

use std::collections::HashMap;
use std::io::{self, Read};

use proofrun_model::{Artifact, Digest, Digesting};
use serde::Deserialize;

/// The files that an intact manifest lists, by their paths.
pub struct Sealed(HashMap<String, Artifact>);

impl Sealed {
    /// Reads the list from a manifest's bytes. Returns `None` unless they are exactly as proofrun wrote them.
    pub fn from_manifest(bytes: &[u8]) -> Option<Sealed> {
        #[derive(Deserialize)]
        struct Listed {
            artifacts: Vec<Artifact>,
            manifest_digest: Digest,
        }
        let listed: Listed = serde_json::from_slice(bytes).ok()?;
        if !is_as_sealed(bytes, listed.manifest_digest) {
            return None;
        }
        Some(Sealed(listed.artifacts.into_iter().map(|file| (file.path.clone(), file)).collect()))
    }

    /// Returns the size that the file had when it was sealed, or `None` if it is not listed.
    pub fn size_of(&self, path: &str) -> Option<u64> {
        self.0.get(path).map(|file| file.size)
    }

    /// Whether `content` is what was sealed at `path`.
    pub fn holds(&self, path: &str, mut content: impl Read) -> io::Result<bool> {
        let mut digesting = Digesting::new(io::sink());
        io::copy(&mut content, &mut digesting)?;
        Ok(self.0.get(path).is_some_and(|file| file.sha256 == digesting.finish().0.hex()))
    }
}

/// Whether the bytes of a manifest are those that were sealed with this digest.
pub(crate) fn is_as_sealed(manifest: &[u8], digest: Digest) -> bool {
    Digest::of(with_last_replaced(manifest, digest, Digest::ZERO)) == digest
}

/// Replaces the last occurrence of a digest. The manifest's own digest is its last field, and is defined on the file's
/// bytes, so that no change of any kind goes unseen.
fn with_last_replaced(bytes: &[u8], old: Digest, new: Digest) -> Vec<u8> {
    let old = old.to_string();
    let mut bytes = bytes.to_vec();
    if let Some(at) = bytes.windows(old.len()).rposition(|window| window == old.as_bytes()) {
        bytes[at..at + old.len()].copy_from_slice(new.to_string().as_bytes());
    }
    bytes
}
