//! Freezes a project's inputs, and measures them against the commit.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use proofrun_model::{Edit, MANIFEST_FILE};

use crate::hashing::{self, Hashed, ObjectFormat};
use crate::listing::{Committed, IgnoreRules, Listing};
use crate::{Kind, Repository, Result, Tree};

/// A project's input files as they were at one moment, and how they differ from the commit. All paths are absolute.
#[derive(Debug)]
pub struct Frozen {
    pub repository: Option<Repository>,
    /// The commit that the files were compared with.
    pub commit: Option<String>,
    /// Submodules that are not checked out.
    absent_submodules: Vec<PathBuf>,
    /// Files that a sparse checkout has left out.
    pub sparse: Vec<PathBuf>,
    /// The files of the suite's folders that are no inputs, because they are ignored or are an editor's.
    pub left_out: Vec<PathBuf>,
    files: Tree,
    /// What was added, removed or changed since the commit.
    differing: BTreeMap<PathBuf, Edit>,
}

impl Frozen {
    /// Finds the repository that a project belongs to. One that ignores the project's `marker` file does not count.
    pub fn repository_of(marker: &Path) -> Result<Option<Repository>> {
        match marker.parent().and_then(Repository::around) {
            Some(repository) if repository.ignores(marker)? => Ok(None),
            found => Ok(found),
        }
    }

    /// Hashes the inputs at or under `places`, apart from those under `excluded`.
    pub fn new(repository: Option<Repository>, places: &[&Path], excluded: &[PathBuf]) -> Result<Frozen> {
        Frozen::with_suite(repository, places, &[], excluded)
    }

    /// Hashes the inputs as [`Frozen::new`] does. Under those places that are also in `suite`, only the project's own
    /// ignore rules count, so that the tests are the same on every machine.
    pub fn with_suite(
        repository: Option<Repository>,
        places: &[&Path],
        suite: &[&Path],
        excluded: &[PathBuf],
    ) -> Result<Frozen> {
        let commit = repository.as_ref().map(|repository| repository.commit("HEAD")).transpose()?.flatten();
        Frozen::against(repository, commit, places, suite, excluded)
    }

    /// Returns how the files of a suite at or under `places` differ from those of `commit`.
    pub fn edits_since(
        repository: &Repository,
        commit: &str,
        places: &[&Path],
        excluded: &[PathBuf],
    ) -> Result<BTreeMap<PathBuf, Edit>> {
        let frozen = Frozen::against(Some(repository.clone()), Some(commit.into()), places, places, excluded)?;
        let mut edits = frozen.differing;
        edits.extend(frozen.absent_submodules.into_iter().map(|place| (place, Edit::Removed)));
        Ok(edits)
    }

    /// Lists and hashes the inputs, and compares them with `commit`.
    fn against(
        repository: Option<Repository>,
        commit: Option<String>,
        places: &[&Path],
        suite: &[&Path],
        excluded: &[PathBuf],
    ) -> Result<Frozen> {
        let mut listing = list(repository.as_ref(), commit.as_deref(), places, IgnoreRules::All)?;
        let mut left_out = files_under(suite, excluded);
        remove_listed(&mut left_out, &listing);
        if let Some(repository) = &repository
            && !left_out.is_empty()
        {
            let within: Vec<&Path> =
                suite.iter().copied().filter(|place| place.starts_with(&repository.root)).collect();
            let of_suite = list(Some(repository), commit.as_deref(), &within, IgnoreRules::OfProject)?;
            remove_listed(&mut left_out, &of_suite);
            listing.paths.extend(of_suite.paths);
        }
        let excluded = [excluded, &untracked_bundles(&listing)].concat();
        let is_input = |path: &PathBuf| !excluded.iter().any(|folder| path.starts_with(folder));
        listing.paths.retain(is_input);
        listing.committed.retain(|path, _| is_input(path));

        let format =
            commit.as_ref().map(|name| if name.len() == 40 { ObjectFormat::Sha1 } else { ObjectFormat::Sha256 });
        let hashed = hashing::hash_files(listing.paths, format)?;
        let mut differing = if commit.is_some() { differences(&hashed, listing.committed)? } else { BTreeMap::new() };
        for (path, edit) in &mut differing {
            if listing.unfetched.iter().any(|submodule| path.starts_with(submodule)) {
                *edit = Edit::Changed;
            }
        }
        let files = Tree::new(PathBuf::new(), hashed.into_iter().map(|hashed| hashed.entry).collect());
        Ok(Frozen {
            repository,
            commit,
            absent_submodules: listing.absent_submodules,
            sparse: listing.sparse,
            left_out,
            files,
            differing,
        })
    }

    /// Returns the frozen files at or under `place`.
    pub fn tree(&self, place: &Path) -> Tree {
        self.files.subtree(place)
    }

    /// Returns the paths at or under `places` that differ from the commit.
    pub fn differing(&self, places: &[&Path]) -> Vec<PathBuf> {
        self.differing.keys().filter(|path| places.iter().any(|place| path.starts_with(place))).cloned().collect()
    }

    /// Returns the submodules in or around `places` that are not checked out.
    pub fn absent_submodules(&self, places: &[&Path]) -> Vec<PathBuf> {
        let is_within = |path: &&PathBuf| places.iter().any(|place| path.starts_with(place) || place.starts_with(path));
        self.absent_submodules.iter().filter(is_within).cloned().collect()
    }
}

/// Lists the files at or under `places`: through git where they are in `repository`, and otherwise from the disk.
fn list(
    repository: Option<&Repository>,
    commit: Option<&str>,
    places: &[&Path],
    rules: IgnoreRules,
) -> Result<Listing> {
    let mut listing = Listing { rules, ..Listing::default() };
    let mut within = Vec::new();
    for place in places {
        if places.iter().any(|other| other != place && place.starts_with(other)) {
            continue;
        }
        match repository.and_then(|repository| place.strip_prefix(&repository.root).ok()) {
            Some(relative) => within.push(relative),
            None => listing.add_plain(place)?,
        }
    }
    if let Some(repository) = repository
        && !within.is_empty()
    {
        listing.add_repository(repository, commit, &within)?;
    }
    Ok(listing)
}

/// Finds the bundles that other runs have written with `--out`. Each has its state folder beside it.
fn untracked_bundles(listing: &Listing) -> Vec<PathBuf> {
    let manifests =
        listing.paths.iter().filter(|path| path.ends_with(MANIFEST_FILE) && !listing.committed.contains_key(*path));
    let has_state = |folder: &&Path| {
        folder.with_file_name(format!(".{}.proofrun", folder.file_name().unwrap_or_default().display())).is_dir()
    };
    manifests.filter_map(|manifest| manifest.parent()).filter(has_state).map(Path::to_owned).collect()
}

/// Lists every file and link that is on disk at or under `places`, in order.
fn files_under(places: &[&Path], excluded: &[PathBuf]) -> Vec<PathBuf> {
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.file_name() != ".git" && !excluded.iter().any(|folder| entry.path() == folder)
    };
    let entries =
        places.iter().flat_map(|place| walkdir::WalkDir::new(place).into_iter().filter_entry(is_searched)).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
    let mut files: Vec<PathBuf> = files.map(walkdir::DirEntry::into_path).collect();
    files.sort();
    files.dedup();
    files
}

fn remove_listed(files: &mut Vec<PathBuf>, listing: &Listing) {
    if !files.is_empty() {
        let listed: HashSet<&OsStr> = listing.paths.iter().map(|path| path.as_os_str()).collect();
        files.retain(|file| !listed.contains(file.as_os_str()));
    }
}

/// Returns how the files differ from the commit. It compares content, because git's index can be told to overlook a
/// change.
fn differences(hashed: &[Hashed], mut committed: BTreeMap<PathBuf, Committed>) -> Result<BTreeMap<PathBuf, Edit>> {
    let mut differing = BTreeMap::new();
    let mut perhaps_converted: BTreeMap<PathBuf, Vec<(&Path, String)>> = BTreeMap::new();
    for Hashed { entry, blob } in hashed {
        let Some(committed) = committed.remove(&entry.path) else {
            differing.insert(entry.path.clone(), Edit::Added);
            continue;
        };
        let has_same_mode = committed.mode == entry.kind.git_mode();
        if has_same_mode && Some(&committed.blob) == blob.as_ref() {
            continue;
        }
        if has_same_mode && entry.kind != Kind::Link {
            let root = entry.path.parent().and_then(Repository::around).map(|repository| repository.root);
            perhaps_converted.entry(root.unwrap_or_default()).or_default().push((&entry.path, committed.blob));
        } else {
            differing.insert(entry.path.clone(), Edit::Changed);
        }
    }
    // A checkout may convert line ends or run filters. Such a file is clean if git converts it back.
    for (root, files) in perhaps_converted {
        let repository = Repository::new(&root);
        for batch in files.chunks(256) {
            let paths = batch.iter().map(|(path, _)| path.as_os_str());
            let arguments: Vec<&OsStr> = ["hash-object", "--"].map(OsStr::new).into_iter().chain(paths).collect();
            let output = repository.run(&arguments, &[])?;
            let mut names = output.split(|byte| *byte == b'\n');
            let changed = batch.iter().filter(|(_, blob)| names.next() != Some(blob.as_bytes()));
            differing.extend(changed.map(|(path, _)| (path.to_path_buf(), Edit::Changed)));
        }
    }
    differing.extend(committed.into_keys().map(|path| (path, Edit::Removed)));
    Ok(differing)
}
