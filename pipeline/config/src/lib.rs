//! Turns flags and a project's files into one immutable [`Plan`], before anything has a side effect.

mod document;
mod places;
mod plan;
mod project;
mod scenario;
mod selection;
mod suite;
mod values;

pub use places::{Places, relative_to};
pub use plan::{Plan, Request, Source};

pub const PROJECT_FILE: &str = "proofrun.toml";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A mistake in a file or on the command line. The message says where, and what to do.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Source(#[from] proofrun_source::Error),
    #[error(transparent)]
    Io(#[from] proofrun_model::IoFailure),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
