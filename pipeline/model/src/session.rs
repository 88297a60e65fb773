//! A scenario in another tool's format, such as a cram file, as the runner sees it.

use std::fmt::Debug;
use std::path::PathBuf;

use crate::{CheckRecord, Command, Layout};

/// A file of commands that run in one process, on a writable copy of the source.
///
/// The runner starts the process that [`Session::start`] describes, under the scenario's caps, and hands its output to
/// [`Session::judge`]. A session does no I/O itself.
pub trait Session: Debug + Send + Sync {
    /// Returns the name of its one step in reports, such as `cram`.
    fn format_name(&self) -> &'static str;

    /// Returns its file, relative to the project.
    fn path(&self) -> &str;

    /// Returns the files and folders on the host that it names.
    fn mentioned_paths(&self) -> &[PathBuf];

    /// Describes the process to start. `mark` is a random word that no program prints. It can separate the outputs of
    /// the commands.
    fn start(&self, layout: &Layout, mark: &str) -> SessionStart;

    /// Judges a process that has ended by itself. Whatever a check shows of the output must go through `mask`.
    fn judge(
        &self,
        layout: &Layout,
        mark: &str,
        stdout: &[u8],
        exit: i32,
        mask: &dyn Fn(&[u8]) -> Vec<u8>,
    ) -> SessionResult;

    /// Returns a patch that turns its file into `updated`. It is empty where nothing differs.
    fn patch(&self, updated: &str) -> String;
}

/// The process that runs a session.
pub struct SessionStart {
    /// The folders to create first.
    pub folders: Vec<String>,
    pub command: Command,
    /// What reports show in place of `command`.
    pub shown: Command,
    pub cwd: String,
    /// The session's variables. The scenario's own `env` overrides them.
    pub variables: Vec<(&'static str, String)>,
    pub stdin: String,
}

/// A session's judgement of its own output.
pub struct SessionResult {
    pub checks: Vec<CheckRecord>,
    /// What the commands printed, without the marks.
    pub output: Vec<u8>,
    /// Why it does not apply here, if it has said so.
    pub skipped: Option<&'static str>,
    /// Its file as it would have to be for every check to pass.
    pub updated: String,
}
