//! Files that scenarios name: included steps and simulators. They are part of the suite.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use proofrun_model::Digest;
use proofrun_source::{Frozen, Kind};

use crate::document::Document;
use crate::{Places, Result};

/// Beside the project file. They are inputs even where they lie outside the source.
pub(crate) const FOLDERS: [&str; 2] = ["steps", "stubs"];

pub(crate) struct Shared<'a> {
    frozen: &'a Frozen,
    places: &'a Places,
    used: Mutex<BTreeMap<PathBuf, Digest>>,
}

impl<'a> Shared<'a> {
    pub fn new(frozen: &'a Frozen, places: &'a Places) -> Shared<'a> {
        Shared { frozen, places, used: Mutex::default() }
    }

    /// `path` is relative to the project. The inner `Err` says why there is no such file.
    pub fn open(&self, path: &str) -> Result<Result<Document, String>> {
        let place = self.places.project.join(path);
        let tree = self.frozen.tree(&place);
        let Some(entry) = tree.get("").filter(|entry| entry.kind != Kind::Link) else {
            return Ok(Err(format!(
                "there is no file `{path}` beside proofrun.toml; it must be no link, and not ignored by git"
            )));
        };
        self.used.lock().expect("inserting does not panic").insert(place.clone(), entry.digest);
        Document::new(self.places.shown(&place), entry.size, || Ok(tree.read(entry)?)).map(Ok)
    }

    pub fn has_opened(&self, place: &Path) -> bool {
        self.used.lock().expect("inserting does not panic").contains_key(place)
    }

    pub fn into_used(self) -> BTreeMap<PathBuf, Digest> {
        self.used.into_inner().expect("inserting does not panic")
    }
}
