//! Where the subject comes from: the working tree, `--rev`, `--from` or `--candidate`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use proofrun_model::{Overrides, PathPattern, without_dots};
use proofrun_source::{Entry, Repository, Tree};

use crate::{Error, Result};

pub enum Origin {
    WorkingTree,
    /// A commit of the project's own repository.
    Commit(String),
    Remote {
        url: OsString,
        revision: Option<String>,
    },
    /// A ready `$PREFIX`.
    Candidate(PathBuf),
}

/// The files that a build gets.
pub struct Source {
    pub tree: Tree,
    pub repository: Option<Repository>,
    pub commit: Option<String>,
    /// What differs from the commit.
    pub changed: Vec<PathBuf>,
    /// Where build commands start, relative to the tree: the project's folder, if the tree holds it.
    pub start: PathBuf,
}

impl Source {
    /// The files that a pattern covers, which is relative to where commands start.
    pub fn matching<'a>(&'a self, pattern: &'a PathPattern) -> impl Iterator<Item = &'a Entry> {
        let base = without_dots(&self.start.join(pattern.base()));
        let entries = self.tree.below(&base).iter();
        entries.filter(move |entry| entry.path.strip_prefix(&base).is_ok_and(|below| pattern.matches_below_base(below)))
    }
}

impl Origin {
    /// Takes any login out of the URL that `overrides` records.
    pub(crate) fn new(
        overrides: &mut Overrides,
        candidate: Option<&Path>,
        source: &Source,
        has_subject: bool,
    ) -> Result<Origin> {
        let invalid = |message: String| Err(Error::Invalid(message));
        if let Some(folder) = candidate {
            let not_a_folder = || {
                Error::Invalid(format!(
                    "--candidate: {} is not a folder; name one laid out like $PREFIX",
                    folder.display()
                ))
            };
            return Ok(Origin::Candidate(
                folder.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(not_a_folder)?,
            ));
        }
        let flag = match (&overrides.from, &overrides.rev) {
            (None, None) => return Ok(Origin::WorkingTree),
            (Some(_), _) => "--from",
            (None, Some(_)) => "--rev",
        };
        let repository =
            source.repository.as_ref().filter(|repository| source.tree.root().starts_with(&repository.root));
        let (Some(repository), true) = (repository, has_subject) else {
            return invalid(format!(
                "{flag} says what to build, so it needs a [subject] whose source is in the project's git repository"
            ));
        };
        match (overrides.from.take(), overrides.rev.clone()) {
            (Some(url), revision) => {
                overrides.from = Some(without_login(&url));
                // A path means the same wherever git is started.
                let url = Path::new(&url).canonicalize().map_or(url.into(), PathBuf::into_os_string);
                Ok(Origin::Remote { url, revision })
            }
            (None, revision) => match repository.commit(revision.as_deref().unwrap_or_default())? {
                Some(commit) => Ok(Origin::Commit(commit)),
                None => invalid(format!(
                    "--rev: `{}` names no commit here; fetch it first, or use --from",
                    revision.unwrap_or_default()
                )),
            },
        }
    }
}

pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let host = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}
