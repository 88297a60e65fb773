//! A project's own two files, without its suite: all that `proofrun lock` needs, and the start of a plan.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use proofrun_model::ImageSource;
use proofrun_source::{Frozen, Repository};

use crate::document::Document;
use crate::flakes::own_flake;
use crate::places::find_project_file;
use crate::project::Project;
use crate::{Lock, PROJECT_FILE, Places, Result};

/// A project's `proofrun.toml` and `proofrun.lock`, and its folders.
pub struct Setup {
    pub places: Places,
    pub lock: Lock,
    pub(crate) project: Project,
    pub(crate) document: Document,
    pub(crate) repository: Option<Repository>,
}

impl Setup {
    /// Reads the project around `start`. `out` replaces the usual folder of the bundle.
    pub fn read(start: Option<&Path>, out: Option<PathBuf>) -> Result<Setup> {
        Setup::read_copy(start, out, false)
    }

    /// Reads a project that may be a copy from another machine. A copy belongs to no repository, whichever may lie
    /// around it.
    pub(crate) fn read_copy(start: Option<&Path>, out: Option<PathBuf>, is_copy: bool) -> Result<Setup> {
        let file = find_project_file(start.unwrap_or(Path::new(".")))?;
        let folder = file.parent().expect("a file has a folder");
        let document = Document::open(PROJECT_FILE, &file)?;
        let project = Project::read(&document, folder)?;
        let repository = if is_copy { None } else { Frozen::repository_of(&file)? };
        let places = Places::new(folder, &project.paths, repository.as_ref(), out)?;
        let start = if places.project.starts_with(&places.source) { &places.project } else { &places.source };
        let mut outputs =
            project.subject.iter().chain(&project.quick_subject).filter_map(|subject| subject.nix.as_ref());
        if !is_copy && let Some(output) = outputs.find(|output| own_flake(output, start, &places.source).is_none()) {
            return Err(document.whole_error(format!(
                "`nix` under [subject] must name an output of the project's own flake, such as \".#default\". \
                 `{output}` is not in the source, so the commit does not say what it builds"
            )));
        }
        Ok(Setup { lock: Lock::read(&places.lock_file())?, places, project, document, repository })
    }

    pub fn images(&self) -> &BTreeMap<String, ImageSource> {
        &self.project.images
    }
}
