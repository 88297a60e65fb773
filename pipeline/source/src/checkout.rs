//! A commit's files in a folder of their own, for a subject that is not built from the working tree.

use std::ffi::OsStr;
use std::path::Path;

use crate::listing::Listing;
use crate::{Repository, Result};

/// The files must be the commit's own bytes, and none of the user's hooks may run.
const PLAIN: [&str; 4] = ["-c", "core.autocrlf=false", "-c", "core.hooksPath=/dev/null"];

impl Repository {
    /// Clones `url` without checking anything out. A relative `url` is taken from `from`.
    pub fn clone_of(url: &OsStr, from: &Path, into: &Path) -> Result<Repository> {
        let words = PLAIN.iter().chain(&["clone", "--quiet", "--no-checkout", "--template=", "--"]).map(OsStr::new);
        Repository { root: from.into() }.run(&words.chain([url, into.as_os_str()]).collect::<Vec<_>>(), &[])?;
        Ok(Repository { root: into.into() })
    }

    /// A clone of this repository, with `commit` checked out.
    pub fn copy_at(&self, commit: &str, into: &Path) -> Result<Repository> {
        let clone = Repository::clone_of(self.root.as_os_str(), &self.root, into)?;
        clone.commit_of_remote(commit)?;
        clone.check_out(commit, Some(self)).map(|()| clone)
    }

    pub fn branch(&self) -> Result<Option<String>> {
        self.answer(&["symbolic-ref", "--quiet", "--short", "HEAD"])
    }

    /// In a clone: a branch of its remote, or any other revision. One that no branch or tag leads to is fetched.
    pub fn commit_of_remote(&self, revision: &str) -> Result<Option<String>> {
        match self
            .commit(&format!("refs/remotes/origin/{revision}"))?
            .map_or_else(|| self.commit(revision), |commit| Ok(Some(commit)))?
        {
            None if self.run(&["fetch", "--quiet", "--end-of-options", "origin", revision], &[]).is_ok() => {
                self.commit("FETCH_HEAD")
            }
            found => Ok(found),
        }
    }

    /// Submodules come from their own remotes or, where it has their commits, from the `local` working tree.
    pub fn check_out(&self, commit: &str, local: Option<&Repository>) -> Result<()> {
        let plainly = |arguments: &[&OsStr]| self.run(&[&PLAIN.map(OsStr::new), arguments].concat(), &[]).map(drop);
        plainly(&["checkout", "--quiet", "--force", "--detach", commit].map(OsStr::new))?;
        for (place, recorded) in Listing::submodules(self, commit)? {
            let path = place.strip_prefix(&self.root).unwrap_or(&place);
            let own = local.and_then(|local| Repository::at(&local.root.join(path)));
            match own.filter(|own| own.commit(&recorded).is_ok_and(|commit| commit.is_some())) {
                Some(own) => {
                    Repository::clone_of(own.root.as_os_str(), &self.root, &place)?.check_out(&recorded, Some(&own))?
                }
                None => {
                    let update =
                        ["submodule", "--quiet", "update", "--init", "--recursive", "--checkout", "--"].map(OsStr::new);
                    plainly(&[&update[..], &[path.as_os_str()]].concat())?;
                }
            }
        }
        Ok(())
    }
}
