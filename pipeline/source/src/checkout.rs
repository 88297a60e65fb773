//! A commit's files in a folder of their own, for a subject that is not built from the working tree.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use proofrun_model::Doing;

use crate::listing::Listing;
use crate::{Repository, Result};

/// Options for a plain checkout: the files must be the commit's own bytes, and none of the user's hooks may run.
const PLAIN: [&str; 4] = ["-c", "core.autocrlf=false", "-c", "core.hooksPath=/dev/null"];

impl Repository {
    /// Clones `url` without checking anything out. A relative `url` is taken from this repository's root.
    pub fn clone_remote(&self, url: &OsStr, into: &Path) -> Result<Repository> {
        let words = PLAIN.iter().chain(&["clone", "--quiet", "--no-checkout", "--template=", "--"]).map(OsStr::new);
        self.run(&words.chain([url, into.as_os_str()]).collect::<Vec<_>>(), &[])?;
        Ok(self.beside(into))
    }

    /// Makes a repository with `commit` checked out, which borrows this one's objects. Unlike `git clone`, that also
    /// works where this one is a partial clone.
    pub fn copy_at(&self, commit: &str, into: &Path) -> Result<Repository> {
        self.fetch_files_of(commit)?;
        let format = if commit.len() == 40 { "--object-format=sha1" } else { "--object-format=sha256" };
        let init = ["init", "--quiet", "--template=", format, "--"].map(OsStr::new);
        self.run(&[&init[..], &[into.as_os_str()]].concat(), &[])?;
        let copy = self.beside(into);
        let borrowed = into.join(".git/objects/info/alternates");
        let lent = self.git_path("objects")?;
        fs::write(&borrowed, lent.as_os_str().as_encoded_bytes()).doing("write", &borrowed)?;
        let shallow = self.git_path("shallow")?;
        if shallow.exists() {
            fs::copy(&shallow, into.join(".git/shallow")).doing("copy", &shallow)?;
        }
        // A submodule's address may be relative to this one.
        copy.run(&[OsStr::new("config"), OsStr::new("remote.origin.url"), self.root.as_os_str()], &[])?;
        copy.check_out(commit, Some(self))?;
        Ok(copy)
    }

    /// In a partial clone, fetches those files of `commit` that it lacks.
    pub fn fetch_files_of(&self, commit: &str) -> Result<()> {
        if self.answer(&["config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"])?.is_some() {
            // To count their lines, git fetches them all in one request.
            let nothing = self.answer(&["hash-object", "-t", "tree", "/dev/null"])?.unwrap_or_default();
            self.run(&["diff-tree", "-r", "--shortstat", &nothing, commit], &[])?;
        }
        Ok(())
    }

    /// Returns the path of one of git's own files. It also works in a linked working tree or a submodule.
    pub(crate) fn git_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.root.join(self.answer(&["rev-parse", "--git-path", name])?.unwrap_or_default()))
    }

    /// Returns the branch that is checked out, or `None` where HEAD is detached.
    pub fn branch(&self) -> Result<Option<String>> {
        self.answer(&["symbolic-ref", "--quiet", "--short", "HEAD"])
    }

    /// Finds a revision in a clone: a branch of its remote, or any other. One that no branch or tag leads to is
    /// fetched.
    pub fn commit_of_remote(&self, revision: &str) -> Result<Option<String>> {
        for name in [&format!("refs/remotes/origin/{revision}"), revision] {
            if let Some(commit) = self.commit(name)? {
                return Ok(Some(commit));
            }
        }
        match self.run(&["fetch", "--quiet", "--end-of-options", "origin", revision], &[]) {
            Ok(_) => self.commit("FETCH_HEAD"),
            Err(_) => Ok(None),
        }
    }

    /// Checks out `commit` with its submodules. Submodules come from their own remotes or, where it has their commits,
    /// from the `local` working tree.
    pub fn check_out(&self, commit: &str, local: Option<&Repository>) -> Result<()> {
        let plainly = |arguments: &[&OsStr]| self.run(&[&PLAIN.map(OsStr::new), arguments].concat(), &[]).map(drop);
        plainly(&["checkout", "--quiet", "--force", "--detach", commit].map(OsStr::new))?;
        for (place, recorded) in Listing::submodules(self, commit)? {
            let path = place.strip_prefix(&self.root).unwrap_or(&place);
            let own = local.and_then(|local| Repository::at(&local.root.join(path)));
            match own.filter(|own| own.commit(&recorded).is_ok_and(|commit| commit.is_some())) {
                Some(own) => {
                    self.beside(&own.root).copy_at(&recorded, &place)?;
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
