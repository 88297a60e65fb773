//! What an earlier bundle says of its own files, so that replacing it loses nothing that someone has added or edited.

use std::collections::HashMap;
use std::io::{self, Read};

use proofrun_model::{Artifact, Digest, Digesting};
use serde::Deserialize;

use crate::seal::is_as_sealed;

pub struct Sealed(HashMap<String, Artifact>);

impl Sealed {
    /// `None` unless this is a manifest, exactly as proofrun wrote it.
    pub fn from_manifest(bytes: &[u8]) -> Option<Sealed> {
        #[derive(Deserialize)]
        struct Listed {
            artifacts: Vec<Artifact>,
            manifest_digest: Digest,
        }
        let listed: Listed = serde_json::from_slice(bytes).ok()?;
        let files = listed.artifacts.into_iter().map(|file| (file.path.clone(), file));
        is_as_sealed(bytes, listed.manifest_digest).then(|| Sealed(files.collect()))
    }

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
