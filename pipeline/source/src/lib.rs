//! Files on the host as inputs: which ones count, their digests, and whether they equal the commit.

mod checkout;
mod entry;
mod freeze;
mod git;
mod hashing;
mod history;
mod image_inputs;
mod listing;
mod strays;
mod tree;

use std::io;
use std::path::{Path, PathBuf};

use proofrun_model::{IoFailure, Problem, format_size};

pub use entry::{Entry, Kind};
pub use freeze::Frozen;
pub use git::Repository;
pub use image_inputs::{ImageInputs, way_to};
pub use strays::is_stray;
pub use tree::Tree;

/// The size of the largest input file. Anything bigger is a stray disk image or sparse file, and would take minutes to
/// hash.
pub const MAX_FILE_SIZE: u64 = 4 << 30;

/// Why a project's files could not be listed, hashed or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error("{}", git_not_started(command, cause))]
    GitNotStarted { command: String, cause: io::Error },
    /// A file no longer has the content with which it was frozen.
    #[error("{}", changed(.0))]
    Changed(PathBuf),
    #[error("{}", too_large(.0))]
    TooLarge(PathBuf),
    #[error("its .dockerignore is not valid: {0}")]
    DockerIgnore(ignore::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::GitNotStarted { command, cause } => git_not_started(&command, &cause),
            Error::Changed(path) => changed(&path),
            Error::TooLarge(path) => too_large(&path),
            other => Problem::new(other.to_string()),
        }
    }
}

fn git_not_started(command: &str, cause: &io::Error) -> Problem {
    Problem::new(format!("`git {command}` failed: {cause}")).with_help("check that git is installed and on PATH")
}

fn changed(path: &Path) -> Problem {
    Problem::new(format!("{} changed during the run", path.display())).with_help("run again")
}

fn too_large(path: &Path) -> Problem {
    let limit = format_size(MAX_FILE_SIZE);
    Problem::new(format!("{} is larger than {limit}, the limit for an input file", path.display()))
        .with_help("move it, or have git ignore it")
}
