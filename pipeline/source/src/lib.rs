//! Files on the host as inputs: which ones count, their digests, and whether they equal the commit.

mod checkout;
mod freeze;
mod git;
mod hashing;
mod history;
mod image_inputs;
mod listing;
mod strays;
mod tree;

use std::path::PathBuf;

use proofrun_model::{IoFailure, format_size};

pub use freeze::Frozen;
pub use git::Repository;
pub use image_inputs::{ImageInputs, way_to};
pub use strays::is_stray;
pub use tree::{Entry, Kind, Tree};

/// The largest input file. Anything bigger is a stray disk image or sparse file, and would take minutes to hash.
pub const MAX_FILE_SIZE: u64 = 4 << 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error("{} changed during the run; run again", .0.display())]
    Changed(PathBuf),
    #[error("{} is larger than {}, the limit for an input file; move it, or have git ignore it", .0.display(), format_size(MAX_FILE_SIZE))]
    TooLarge(PathBuf),
    #[error("its .dockerignore is not valid: {0}")]
    DockerIgnore(ignore::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
