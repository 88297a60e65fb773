//! Running the user's own `git`.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::thread;

use proofrun_system::{Interrupt, wait_for_child};

use crate::{Error, Result};

/// The variables that git sets for its hooks. In a hook, they would point every call at the hook's repository.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// A git working tree.
#[derive(Clone, Debug)]
pub struct Repository {
    pub root: PathBuf,
    /// Ends a git command that is still running. It is set only where git may wait for a remote.
    interrupt: Option<Interrupt>,
}

impl Repository {
    pub(crate) fn new(root: &Path) -> Repository {
        Repository { root: root.into(), interrupt: None }
    }

    /// The same repository, whose commands end on `interrupt`. So do those of its clones and copies.
    pub fn with_interrupt(&self, interrupt: &Interrupt) -> Repository {
        Repository { root: self.root.clone(), interrupt: Some(interrupt.clone()) }
    }

    /// The repository at `root`, with this one's interrupt.
    pub(crate) fn beside(&self, root: &Path) -> Repository {
        Repository { root: root.into(), interrupt: self.interrupt.clone() }
    }
    /// Finds the repository that holds `folder`.
    pub fn around(folder: &Path) -> Option<Repository> {
        folder.ancestors().find_map(Repository::at)
    }

    /// Returns the repository whose root is `folder`, if there is one.
    pub(crate) fn at(folder: &Path) -> Option<Repository> {
        let dot_git = folder.join(".git");
        let is_root = dot_git.is_file() || dot_git.join("HEAD").exists();
        if is_root { Some(Repository::new(folder)) } else { None }
    }

    /// Returns the commit that `revision` names, if any.
    pub fn commit(&self, revision: &str) -> Result<Option<String>> {
        let arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")];
        self.answer(&arguments)
    }

    /// Returns a commit's parents. They are read from the commit itself, so this also works in a shallow clone.
    pub fn parents(&self, commit: &str) -> Result<Vec<String>> {
        self.headers(commit, "parent ")
    }

    /// Returns the time of a commit, in seconds since 1970.
    pub fn time_of(&self, commit: &str) -> Result<Option<u64>> {
        Ok(self.headers(commit, "committer ")?.first().and_then(|line| line.rsplit(' ').nth(1)?.parse().ok()))
    }

    /// Returns the rest of each header line of a commit that starts with `name`.
    fn headers(&self, commit: &str, name: &str) -> Result<Vec<String>> {
        let text = self.answer(&["cat-file", "commit", commit])?.unwrap_or_default();
        let headers = text.lines().take_while(|line| !line.is_empty());
        Ok(headers.filter_map(|line| line.strip_prefix(name)).map(str::to_owned).collect())
    }

    /// Returns the commit at which HEAD branched from `commit`, or `commit` itself where a shallow clone cannot tell.
    pub fn branch_point(&self, commit: &str) -> Result<String> {
        Ok(self.answer(&["merge-base", commit, "HEAD"])?.unwrap_or(commit.into()))
    }

    /// Returns the text of a file as `commit` has it, if it has it.
    pub fn file_at(&self, commit: &str, path: &Path) -> Result<Option<String>> {
        let Some(within) = path.strip_prefix(&self.root).ok().and_then(Path::to_str) else { return Ok(None) };
        let Some(blob) = self.answer(&["rev-parse", "--verify", "--quiet", &format!("{commit}:{within}")])? else {
            return Ok(None);
        };
        self.answer(&["cat-file", "-p", &blob])
    }

    /// Returns the address of the remote `origin`, as it is configured.
    pub fn origin(&self) -> Result<Option<String>> {
        self.answer(&["config", "--get", "remote.origin.url"])
    }

    /// Returns the branch point with `commit`, and the paths that differ between that and HEAD.
    pub fn changes_since(&self, commit: &str) -> Result<(String, Vec<PathBuf>)> {
        let since = self.branch_point(commit)?;
        let listing =
            ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", &since, "HEAD"];
        let paths = self.list(&listing, &[])?.iter().map(|path| self.path_of(path)).collect();
        Ok((since, paths))
    }

    /// Whether the repository ignores the file. The user's global ignore file has no say.
    pub fn ignores(&self, path: &Path) -> Result<bool> {
        let words = ["-c", "core.excludesFile=/dev/null", "check-ignore", "--"].map(OsStr::new);
        Ok(self.answer(&[&words[..], &[path.as_os_str()]].concat())?.is_some())
    }

    /// Runs a git command that says "no" with exit code 1. Returns its output, or `None` for "no".
    pub(crate) fn answer(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Option<String>> {
        let output = self.output(arguments, &[])?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&succeeded(arguments, output)?).trim_end().to_owned()))
    }

    /// Runs a git command that must succeed, and returns its output.
    pub(crate) fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        succeeded(arguments, self.output(arguments, input)?)
    }

    /// Runs a listing command on `paths`, taken literally, and splits its `-z` output.
    pub(crate) fn list(&self, arguments: &[&str], paths: &[&Path]) -> Result<Vec<Vec<u8>>> {
        let paths =
            paths.iter().map(|path| if path.as_os_str().is_empty() { OsStr::new(".") } else { path.as_os_str() });
        let words = ["--literal-pathspecs"].iter().chain(arguments).chain(&["--"]).map(OsStr::new);
        let output = self.run(&words.chain(paths).collect::<Vec<_>>(), &[])?;
        Ok(output.split(|byte| *byte == 0).filter(|item| !item.is_empty()).map(<[u8]>::to_vec).collect())
    }

    /// Turns a path that git has listed into an absolute one.
    pub(crate) fn path_of(&self, listed: &[u8]) -> PathBuf {
        self.root.join(OsStr::from_bytes(listed.strip_suffix(b"/").unwrap_or(listed)))
    }

    fn output(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let mut command = Command::new("git");
        command.current_dir(&self.root).args(arguments);
        // A replacement ref would let a commit's name stand for other content.
        command.env("GIT_NO_REPLACE_OBJECTS", "1").env("GIT_OPTIONAL_LOCKS", "0");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() });
        let finished = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().and_then(|mut child| {
            thread::scope(|scope| {
                if let Some(mut stdin) = child.stdin.take() {
                    // If git stops reading, its exit code says why.
                    scope.spawn(move || stdin.write_all(input));
                }
                match &self.interrupt {
                    Some(interrupt) => wait_for_child(child, interrupt),
                    None => child.wait_with_output(),
                }
            })
        });
        finished.map_err(|cause| Error::GitNotStarted { command: subcommand(arguments), cause })
    }
}

fn succeeded(arguments: &[impl AsRef<OsStr>], output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    Err(Error::Git { command: subcommand(arguments), message })
}

/// Picks the subcommand, such as `rev-parse`, out of git's arguments.
fn subcommand(arguments: &[impl AsRef<OsStr>]) -> String {
    let mut words = arguments.iter().map(|word| word.as_ref().to_string_lossy());
    words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default().into_owned()
}
