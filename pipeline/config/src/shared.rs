//! Files that scenarios name: included steps and simulators. They are part of the suite.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofrun_model::Digest;
use proofrun_source::{Frozen, Kind};

use crate::document::Document;
use crate::{Places, Result};

/// The usual folders of such files, beside the project file. They are inputs even where they lie outside the source.
pub(crate) const FOLDERS: [&str; 2] = ["steps", "stubs"];

/// Opens the files that one scenario or recipe names, and remembers them.
pub(crate) struct Shared<'a> {
    frozen: &'a Frozen,
    places: &'a Places,
    opened: RefCell<BTreeMap<PathBuf, Digest>>,
}

impl<'a> Shared<'a> {
    pub fn new(frozen: &'a Frozen, places: &'a Places) -> Shared<'a> {
        Shared { frozen, places, opened: RefCell::default() }
    }

    /// Opens the file at `path`, which is relative to the project. The inner `Err` says why there is no such file.
    pub fn open(&self, path: &str) -> Result<Result<Document, String>> {
        let place = self.places.project.join(path);
        let tree = self.frozen.tree(&place);
        let Some(entry) = tree.get(Path::new("")).filter(|entry| entry.kind != Kind::Link) else {
            return Ok(Err(format!(
                "there is no file `{path}` beside proofrun.toml; it must be no link, and not ignored by git"
            )));
        };
        self.opened.borrow_mut().insert(place.clone(), entry.digest);
        Document::new(self.places.shown(&place), entry.size, || Ok(tree.read(entry)?)).map(Ok)
    }

    pub fn into_opened(self) -> BTreeMap<PathBuf, Digest> {
        self.opened.into_inner()
    }
}
