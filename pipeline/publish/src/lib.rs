//! Sends a checked bundle to a target. A target ends up with the whole bundle or with nothing that verifies, and
//! sending the same bundle twice is harmless.

mod archive;
pub mod github;
mod local;
mod oci;
mod s3;
mod target;

use proofrun_model::Problem;

pub use self::archive::pack;
pub use self::target::{Store, Target, publish};

/// Why a bundle was not published.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bundle could not be read, or the request was refused.
    #[error(transparent)]
    Bundle(#[from] proofrun_evidence::Error),
    /// The target failed, or could not be reached.
    #[error("{0}")]
    Target(Problem),
}

impl From<proofrun_model::IoFailure> for Error {
    fn from(failure: proofrun_model::IoFailure) -> Error {
        Error::Bundle(failure.into())
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The error for a target that was named wrongly, or that holds something which must not be replaced.
    fn refused(problem: Problem) -> Error {
        proofrun_evidence::Error::Refused(problem).into()
    }
}
