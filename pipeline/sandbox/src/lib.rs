//! The engines. An engine only creates sandboxes, runs processes in them, moves files, reports counters and destroys
//! the sandboxes again.
//!
//! The environment, timeouts, reasons and path safety belong to the `step` crate. `Err` always means that the engine could
//! not find out. What a program does inside, including not starting, is data.

mod docker;
mod engine;
#[cfg(target_os = "linux")]
mod native;
mod open;
mod traced;

use proofrun_model::Problem;

pub use self::docker::DockerBuilder;
pub use self::engine::{Counters, Engine, Handle, OutputSink, Prepared, Process, Sandbox, Spec, Stream, Subject};
pub use self::open::{open_engine, run_helper_if_asked};
pub use self::traced::with_logging;

/// Why an engine could not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    Jail(#[from] proofrun_jail::Error),
    #[error(transparent)]
    Image(#[from] proofrun_image::Error),
    /// The engine cannot be used, or has failed.
    #[error("{0}")]
    Unavailable(Problem),
    /// The files that were to be put into a sandbox do not fit.
    #[error("{0}")]
    DiskFull(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Returns an [`Error::Unavailable`] that has no help.
    pub(crate) fn unavailable(message: impl Into<String>) -> Error {
        Error::Unavailable(Problem::new(message))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::Unavailable(problem) => problem,
            Error::Image(error) => error.into(),
            other => Problem::new(other.to_string()),
        }
    }
}
