//! Which paths are inputs, and what the commit holds for them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::thread;

use proofrun_model::Doing;

use crate::{Repository, Result, is_stray};

const SUBMODULE_MODE: &str = "160000";

/// What a commit holds for one path: git's mode, and the name of the object.
pub(crate) struct Committed {
    pub mode: String,
    pub blob: String,
}

/// Whose rules say which untracked files are ignored.
#[derive(Clone, Copy, Default)]
pub(crate) enum IgnoreRules {
    /// All the rules that git knows: the project's, this clone's and the user's.
    #[default]
    All,
    /// Only the `.gitignore` files, which are the same on every machine.
    OfProject,
}

impl IgnoreRules {
    fn flag(self) -> &'static str {
        match self {
            IgnoreRules::All => "--exclude-standard",
            IgnoreRules::OfProject => "--exclude-per-directory=.gitignore",
        }
    }
}

/// The input paths that have been found so far, and what the commit holds for them. All paths are absolute.
#[derive(Default)]
pub(crate) struct Listing {
    pub rules: IgnoreRules,
    pub paths: Vec<PathBuf>,
    pub committed: BTreeMap<PathBuf, Committed>,
    pub absent_submodules: Vec<PathBuf>,
    /// Files that a sparse checkout has left out.
    pub sparse: Vec<PathBuf>,
    /// Submodules that lack the commit which is recorded for them, so that what it holds is not known.
    pub unfetched: Vec<PathBuf>,
}

impl Listing {
    /// Adds what git tracks or does not ignore under `within`, submodules and nested repositories included.
    /// An editor's stray file counts only if it is tracked.
    pub fn add_repository(&mut self, repository: &Repository, commit: Option<&str>, within: &[&Path]) -> Result<()> {
        let (present, committed) = thread::scope(|scope| {
            let present = scope.spawn(|| repository.list(&["ls-files", "-ztco", self.rules.flag()], within));
            let committed = commit.map(|commit| repository.list(&["ls-tree", "-rz", commit], within));
            (present.join().expect("a worker panicked"), committed.transpose())
        });

        let (mut submodules, files): (BTreeMap<_, _>, BTreeMap<_, _>) =
            rows(repository, committed?.unwrap_or_default()).partition(|(_, row)| row.mode == SUBMODULE_MODE);
        self.committed.extend(files);

        for listed in present? {
            // Each row is a tag, a space and the path.
            let tag = listed[0];
            let path = repository.path_of(&listed[2..]);
            if tag == b'?' && is_stray(&path) {
                continue;
            }
            if tag == b'S' && path.symlink_metadata().is_err() {
                self.sparse.push(path.clone());
            }
            let could_be_folder = !self.committed.contains_key(&path) && !path.is_symlink();
            if could_be_folder && let Some(nested) = Repository::at(&path) {
                // It is compared with the commit that the outer repository records, not with its own HEAD.
                let recorded = submodules.remove(&path).map(|submodule| nested.commit(&submodule.blob)).transpose()?;
                if recorded == Some(None) {
                    self.unfetched.push(path);
                }
                self.add_repository(&nested, recorded.flatten().as_deref(), &[Path::new("")])?;
            } else {
                self.paths.push(path);
            }
        }
        self.absent_submodules.extend(submodules.into_keys());
        Ok(())
    }

    /// Lists each submodule's place, and the commit that is recorded for it.
    pub fn submodules(repository: &Repository, commit: &str) -> Result<Vec<(PathBuf, String)>> {
        let all = rows(repository, repository.list(&["ls-tree", "-rz", commit], &[])?);
        Ok(all.filter(|(_, row)| row.mode == SUBMODULE_MODE).map(|(place, row)| (place, row.blob)).collect())
    }

    /// Adds a folder that is in no repository. Its own `.gitignore` files count, so an export equals a clone.
    pub fn add_plain(&mut self, folder: &Path) -> Result<()> {
        if folder.symlink_metadata().is_err() {
            return Ok(());
        }
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).git_ignore(true).require_git(false);
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            self.paths.push(entry.map_err(io::Error::other).doing("list", folder)?.into_path());
        }
        Ok(())
    }
}

/// Parses the rows of `git ls-tree`, which are MODE SP TYPE SP OBJECT TAB PATH.
fn rows(repository: &Repository, listed: Vec<Vec<u8>>) -> impl Iterator<Item = (PathBuf, Committed)> {
    listed.into_iter().filter_map(|row| {
        let tab = row.iter().position(|byte| *byte == b'\t')?;
        let [mode, _, object] = str::from_utf8(&row[..tab]).ok()?.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((repository.path_of(&row[tab + 1..]), Committed { mode: mode.into(), blob: object.into() }))
    })
}

/// Lists `folder` and all that it holds, without any ignore rule.
pub(crate) fn everything(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(folder).into_iter();
    Ok(entries.map(|entry| entry.map(walkdir::DirEntry::into_path)).collect::<Result<_, _>>().doing("list", folder)?)
}
