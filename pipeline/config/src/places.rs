//! Where a project's files, its bundle and the cache are.

use std::path::{Component, Path, PathBuf};

use etcetera::BaseStrategy;
use proofrun_model::{Doing, MANIFEST_FILE, Problem, without_dots};
use proofrun_source::Repository;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::values::Word;
use crate::{Error, PROJECT_FILE, Result};

const STATE_FOLDER: &str = ".proofrun";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct PathsTable {
    pub source: Option<Word>,
    pub scenarios: Option<Word>,
    pub fixtures: Option<Word>,
    pub snapshots: Option<Word>,
    pub out: Option<Word>,
}

/// The folders of a project. All paths are absolute, with links resolved.
#[derive(Clone)]
pub struct Places {
    pub project: PathBuf,
    pub source: PathBuf,
    pub scenarios: PathBuf,
    pub fixtures: PathBuf,
    pub snapshots: PathBuf,
    /// The bundle's folder.
    pub out: PathBuf,
    /// The folder beside the bundle that holds its lock, the bundle being staged and the previous one.
    pub out_state: PathBuf,
    pub cache: PathBuf,
    /// Where bundles go unless the command line names a folder.
    usual_out: PathBuf,
    /// The file of `build --to` or `run --built`.
    pub(crate) prebuilt: Option<PathBuf>,
}

impl Places {
    pub(crate) fn new(
        project: &Path,
        paths: &PathsTable,
        repository: Option<&Repository>,
        out: Option<PathBuf>,
    ) -> Result<Places> {
        let place = |given: &Option<Word>, default: &Path| {
            resolve(&project.join(given.as_ref().map_or(default, |path| Path::new(&path.0))))
        };
        let source = place(&paths.source, repository.map_or(project, |repository| &repository.root))?;
        if !source.is_dir() {
            return Err(Error::Invalid(Problem::new(format!(
                "{PROJECT_FILE}: `source` is {}, which is not a folder",
                source.display()
            ))));
        }
        let usual_out = place(&paths.out, &Path::new(STATE_FOLDER).join("proof"))?;
        let out = out.map_or_else(|| Ok(usual_out.clone()), |out| resolve(&out))?;
        let out_state = state_of(&out);
        let places = Places {
            project: project.into(),
            scenarios: place(&paths.scenarios, "scenarios".as_ref())?,
            fixtures: place(&paths.fixtures, "fixtures".as_ref())?,
            snapshots: place(&paths.snapshots, "snapshots".as_ref())?,
            cache: resolve(&cache_folder()?)?,
            source,
            out,
            out_state,
            usual_out,
            prebuilt: None,
        };
        let inputs = [&places.project, &places.source, &places.scenarios, &places.fixtures, &places.snapshots];
        let written = places.written();
        match inputs.iter().find(|input| written[1..].iter().any(|written| input.starts_with(written))) {
            Some(input) => Err(Error::Invalid(
                Problem::new(format!("{} is inside the output or cache folder", input.display()))
                    .with_help("give those a folder of their own"),
            )),
            None => Ok(places),
        }
    }

    /// Returns the places that proofrun writes to. Nothing in them counts as an input.
    pub fn written(&self) -> Vec<PathBuf> {
        let folders =
            [self.state(), self.out.clone(), self.out_state.clone(), self.usual_out.clone(), self.cache.clone()];
        folders.into_iter().chain(self.prebuilt.clone()).collect()
    }

    /// Returns the places that are never an input of an image. A new pin or snapshot must not change the image that it
    /// is about.
    pub fn never_in_images(&self) -> Vec<PathBuf> {
        [self.written(), vec![self.lock_file(), self.snapshots.clone()]].concat()
    }

    /// Sends the bundle to a folder of this name beside the usual proof, which then stays as it is.
    pub(crate) fn write_beside_proof(&mut self, name: &str) {
        self.out = self.state().join(name);
        self.out_state = state_of(&self.out);
    }

    /// Refuses a place for the subject that a bundle would replace, or that would spoil one.
    pub(crate) fn refuse_clash_with_bundle(&self, flag: &str, place: &Path) -> Result<()> {
        let place = resolve(place)?;
        let beside =
            |suffix| self.out_state.join(self.out.file_name().unwrap_or_default()).with_added_extension(suffix);
        let own =
            [self.out.clone(), self.usual_out.clone(), beside("staging"), beside("previous"), beside("discarded")];
        let is_bundle = |folder: &Path| own.iter().any(|own| own == folder) || folder.join(MANIFEST_FILE).exists();
        if place.ancestors().any(is_bundle) || self.out.starts_with(&place) {
            return Err(Error::Invalid(
                Problem::new(format!(
                    "{flag}: {} is in or around the folder of a bundle, which holds evidence only",
                    place.display()
                ))
                .with_help("name a place beside it"),
            ));
        }
        Ok(())
    }

    /// Returns the project's `.proofrun` folder, which stays in place wherever the bundle goes.
    pub fn state(&self) -> PathBuf {
        self.project.join(STATE_FOLDER)
    }

    pub fn lock_file(&self) -> PathBuf {
        self.project.join(crate::lock::LOCK_FILE)
    }

    /// Lists the first few paths, for a message.
    pub fn listed(&self, paths: &[PathBuf]) -> String {
        const SHOWN: usize = 5;
        let names: Vec<String> = paths.iter().take(SHOWN).map(|path| self.shown(path)).collect();
        format!("{}{}", names.join(", "), if paths.len() > SHOWN { ", …" } else { "" })
    }

    pub fn project_file(&self) -> PathBuf {
        self.project.join(PROJECT_FILE)
    }

    /// Formats a path as the user would write it in `proofrun.toml`, so that it says nothing of the host.
    pub fn shown(&self, path: &Path) -> String {
        relative_to(&self.project, path).display().to_string()
    }
}

/// The folder beside a bundle that holds its lock, the one being staged and the previous one.
pub fn state_of(out: &Path) -> PathBuf {
    match (out.parent(), out.file_name()) {
        (Some(parent), _) if parent.ends_with(STATE_FOLDER) => parent.to_owned(),
        (_, name) => out.with_file_name(format!(".{}{STATE_FOLDER}", name.unwrap_or_default().display())),
    }
}

/// Finds `proofrun.toml` in `start` or the nearest folder above it.
pub(crate) fn find_project_file(start: &Path) -> Result<PathBuf> {
    let start = start.canonicalize().doing("enter", start)?;
    let found = start.ancestors().map(|folder| folder.join(PROJECT_FILE)).find(|file| file.is_file());
    found.ok_or(Error::NoProject(start))
}

/// Returns the folder of proofrun's cache: `PROOFRUN_CACHE`, or else `proofrun` in the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(folder) = variable("PROOFRUN_CACHE") {
        return Ok(folder);
    }
    // `etcetera` does not read this variable on macOS, or where there is no home folder.
    if let Some(folder) = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute()) {
        return Ok(folder.join("proofrun"));
    }
    match etcetera::base_strategy::choose_native_strategy() {
        Ok(folders) => Ok(folders.cache_dir().join("proofrun")),
        Err(_) => {
            Err(Error::Invalid(Problem::new("there is no home folder for the cache").with_help("set PROOFRUN_CACHE")))
        }
    }
}

/// Resolves links in the part of `path` that exists.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).doing("find", path)?;
    let existing =
        path.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?)));
    Ok(without_dots(&existing.unwrap_or(path)))
}

/// Returns the relative path that leads from one absolute path to another.
pub fn relative_to(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let way: PathBuf =
        from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}
