//! Where the subject comes from: the working tree, `--rev`, `--from` or `--candidate`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use proofrun_model::{Overrides, PathPattern, Problem, without_dots};
use proofrun_source::{Entry, Repository, Tree};

use crate::{Error, Result};

/// Where the subject comes from.
pub enum Origin {
    WorkingTree,
    /// A commit of the project's own repository.
    Commit(String),
    /// A clone of another repository, as `--from` names it.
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
    /// Submodules that are not checked out, so that the tree lacks their files.
    pub absent_submodules: Vec<PathBuf>,
    /// Where build commands start, relative to the tree: the project's folder, if the tree holds it.
    pub start: PathBuf,
}

impl Source {
    /// Whether the tree holds exactly what the commit does.
    pub fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.absent_submodules.is_empty()
    }

    /// Returns the repository that holds the source, or the error that `flag` needs one.
    pub(crate) fn repository_for(&self, flag: &str) -> Result<&Repository> {
        let repository = self.repository.as_ref().filter(|repository| self.tree.root().starts_with(&repository.root));
        repository.ok_or_else(|| {
            Error::Invalid(Problem::new(format!("{flag} needs a source that is in the project's git repository")))
        })
    }

    /// Checks that the subject of another commit can be built, as `flag` asks.
    pub(crate) fn can_build_another(&self, flag: &str, has_subject: bool) -> Result<()> {
        self.repository_for(flag)?;
        if !has_subject {
            return Err(Error::Invalid(Problem::new(format!("{flag} says what to build, so it needs a [subject]"))));
        }
        Ok(())
    }

    /// Resolves the revision that was given to `flag` into a commit's full name.
    pub(crate) fn commit_named(&self, flag: &str, revision: &str) -> Result<String> {
        let unknown = || {
            Error::Invalid(
                Problem::new(format!("{flag}: `{revision}` names no commit here"))
                    .with_help("fetch it first, or in a shallow clone more history"),
            )
        };
        self.repository_for(flag)?.commit(revision)?.ok_or_else(unknown)
    }

    /// Returns the files that a pattern covers. The pattern is relative to where commands start.
    pub fn matching<'a>(&'a self, pattern: &'a PathPattern) -> impl Iterator<Item = &'a Entry> {
        let base = without_dots(&self.start.join(pattern.base()));
        let entries = self.tree.below(&base).iter();
        entries.filter(move |entry| entry.path.strip_prefix(&base).is_ok_and(|below| pattern.matches_below_base(below)))
    }
}

impl Origin {
    /// Works out the origin from the flags. It also takes any login out of the URL that `overrides` records.
    pub(crate) fn new(
        overrides: &mut Overrides,
        candidate: Option<&Path>,
        source: &Source,
        has_subject: bool,
    ) -> Result<Origin> {
        if let Some(folder) = candidate {
            let not_a_folder = || {
                Error::Invalid(
                    Problem::new(format!("--candidate: {} is not a folder", folder.display()))
                        .with_help("name one laid out like $PREFIX"),
                )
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
        source.can_build_another(flag, has_subject)?;
        match (overrides.from.take(), overrides.rev.clone()) {
            (Some(url), revision) => {
                overrides.from = Some(without_login(&url));
                // A path means the same wherever git is started.
                let url = Path::new(&url).canonicalize().map_or(url.into(), PathBuf::into_os_string);
                Ok(Origin::Remote { url, revision })
            }
            (None, revision) => source.commit_named(flag, &revision.unwrap_or_default()).map(Origin::Commit),
        }
    }
}

/// Removes the user name and password from a URL.
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let host = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}

/// A remote's address as SLSA writes it, such as `git+https://example.com/tool.git`. A path on this machine has none.
pub fn source_uri(remote: &str) -> Option<String> {
    let remote = remote.split(['?', '#']).next()?;
    let url = match remote.split_once(':')? {
        ("https" | "http" | "ssh" | "git", rest) if rest.starts_with("//") => remote.to_owned(),
        // As scp writes it: `git@example.com:tool.git`.
        (host, path) if !host.contains('/') && !path.starts_with("//") && !path.starts_with(':') => {
            format!("ssh://{host}/{}", path.trim_start_matches('/'))
        }
        _ => return None,
    };
    Some(format!("git+{}", without_login(&url)))
}

#[cfg(test)]
mod tests {
    use super::source_uri;

    #[test]
    fn a_source_uri_has_no_login_and_names_no_path_of_this_machine() {
        for (remote, uri) in [
            ("https://user:word@example.com/a/b.git?key=1", Some("git+https://example.com/a/b.git")),
            ("git@example.com:a/b.git", Some("git+ssh://example.com/a/b.git")),
            ("ssh://git@example.com:2222/a", Some("git+ssh://example.com:2222/a")),
            ("file:///srv/a", None),
            ("../a:b", None),
            ("/srv/a", None),
            ("helper::address", None),
        ] {
            assert_eq!(source_uri(remote).as_deref(), uri, "{remote}");
        }
    }
}
