//! Freezes a project's inputs, and measures them against the commit.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::hashing::{self, Hashed, ObjectFormat};
use crate::listing::{Committed, Listing};
use crate::{Kind, Repository, Result, Tree};

/// All paths are absolute.
#[derive(Debug)]
pub struct Frozen {
    pub repository: Option<Repository>,
    pub commit: Option<String>,
    /// Submodules that are not checked out.
    pub absent_submodules: Vec<PathBuf>,
    files: Tree,
    excluded: Vec<PathBuf>,
    /// What was added, removed or changed since the commit.
    differing: Vec<PathBuf>,
}

impl Frozen {
    /// The repository that a project belongs to. One that ignores the project's `marker` file does not count.
    pub fn repository_of(marker: &Path) -> Result<Option<Repository>> {
        match marker.parent().and_then(Repository::around) {
            Some(repository) if repository.ignores(marker)? => Ok(None),
            found => Ok(found),
        }
    }

    /// Hashes the inputs at or under `places`, apart from those under `excluded`.
    pub fn new(repository: Option<Repository>, places: &[&Path], excluded: &[PathBuf]) -> Result<Frozen> {
        let commit = repository.as_ref().map(|repository| repository.commit("HEAD")).transpose()?.flatten();
        let mut listing = Listing::default();
        let mut within = Vec::new();
        for place in places {
            if places.iter().any(|other| other != place && place.starts_with(other)) {
                continue;
            }
            match repository.as_ref().and_then(|repository| place.strip_prefix(&repository.root).ok()) {
                Some(relative) => within.push(relative),
                None => listing.add_plain(place)?,
            }
        }
        if let Some(repository) = repository.as_ref().filter(|_| !within.is_empty()) {
            listing.add_repository(repository, commit.as_deref(), &within)?;
        }
        let is_input = |path: &PathBuf| !excluded.iter().any(|folder| path.starts_with(folder));
        listing.paths.retain(is_input);
        listing.committed.retain(|path, _| is_input(path));

        let format =
            commit.as_ref().map(|name| if name.len() == 40 { ObjectFormat::Sha1 } else { ObjectFormat::Sha256 });
        let hashed = hashing::hash_files(listing.paths, format)?;
        let differing = if commit.is_some() { differences(&hashed, listing.committed)? } else { Vec::new() };
        let files = Tree::new(PathBuf::new(), hashed.into_iter().map(|hashed| hashed.entry).collect());
        Ok(Frozen {
            repository,
            commit,
            absent_submodules: listing.absent_submodules,
            files,
            excluded: excluded.into(),
            differing,
        })
    }

    pub fn tree(&self, place: &Path) -> Tree {
        self.files.subtree(place)
    }

    /// What differs from the commit at or under `places`.
    pub fn differing(&self, places: &[&Path]) -> Vec<PathBuf> {
        self.differing.iter().filter(|path| places.iter().any(|place| path.starts_with(place))).cloned().collect()
    }

    /// The files under `places` that git ignores, and a fresh clone would therefore lack.
    pub fn ignored(&self, places: &[&Path]) -> Vec<PathBuf> {
        let is_searched = |entry: &walkdir::DirEntry| {
            entry.file_name() != ".git" && !self.excluded.iter().any(|folder| entry.path() == folder)
        };
        let entries = places
            .iter()
            .flat_map(|place| walkdir::WalkDir::new(place).into_iter().filter_entry(is_searched))
            .flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
        files.filter(|path| self.files.get(path).is_none()).collect()
    }
}

/// Compares content, not git's index, which can be told to overlook a change.
fn differences(hashed: &[Hashed], mut committed: BTreeMap<PathBuf, Committed>) -> Result<Vec<PathBuf>> {
    let mut differing = Vec::new();
    let mut perhaps_converted: BTreeMap<PathBuf, Vec<(&Path, String)>> = BTreeMap::new();
    for Hashed { entry, blob } in hashed {
        match committed.remove(&entry.path).filter(|committed| committed.mode == entry.kind.git_mode()) {
            Some(committed) if Some(&committed.blob) == blob.as_ref() => {}
            Some(committed) if entry.kind != Kind::Link => {
                let root = entry.path.parent().and_then(Repository::around).map(|repository| repository.root);
                perhaps_converted.entry(root.unwrap_or_default()).or_default().push((&entry.path, committed.blob));
            }
            _ => differing.push(entry.path.clone()),
        }
    }
    // A checkout may convert line ends or run filters. Such a file is clean if git converts it back.
    for (root, files) in perhaps_converted {
        let repository = Repository { root };
        for batch in files.chunks(256) {
            let paths = batch.iter().map(|(path, _)| path.as_os_str());
            let arguments: Vec<&OsStr> = ["hash-object", "--"].map(OsStr::new).into_iter().chain(paths).collect();
            let output = repository.run(&arguments, &[])?;
            let mut names = output.split(|byte| *byte == b'\n');
            let changed = batch.iter().filter(|(_, blob)| names.next() != Some(blob.as_bytes()));
            differing.extend(changed.map(|(path, _)| path.to_path_buf()));
        }
    }
    differing.extend(committed.into_keys());
    differing.sort();
    Ok(differing)
}
