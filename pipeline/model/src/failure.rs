//! The two parts that errors are made of: a problem with its remedy, and a failed I/O call with its path.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// What went wrong and, where that is known, what the user can do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Problem {
        Problem { message: message.into(), help: None }
    }

    /// Adds what the user can do. It is printed after the message and a semicolon.
    pub fn with_help(self, help: impl Into<String>) -> Problem {
        Problem { help: Some(help.into()), ..self }
    }

    /// Puts what the problem is about before its message, as in "image `rust`: it is not pinned".
    pub fn about(self, topic: impl fmt::Display) -> Problem {
        Problem { message: format!("{topic}: {}", self.message), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.help {
            Some(help) => write!(f, "{}; {help}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// An I/O error that remembers what was being done, and to which path.
#[derive(Debug, thiserror::Error)]
#[error("cannot {operation} {}: {cause}", path.display())]
pub struct IoFailure {
    pub operation: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

/// Turns an I/O error into an [`IoFailure`], as in `fs::read(path).doing("read", path)`.
///
/// The `fs-err` crate would add the path too. This trait is used instead because it names the operation in the user's
/// words, and also serves calls that are not in `std::fs`.
pub trait Doing<T> {
    fn doing(self, operation: &'static str, path: impl AsRef<Path>) -> Result<T, IoFailure>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, operation: &'static str, path: impl AsRef<Path>) -> Result<T, IoFailure> {
        self.map_err(|cause| IoFailure { operation, path: path.as_ref().to_owned(), cause: cause.into() })
    }
}

impl From<IoFailure> for io::Error {
    fn from(failure: IoFailure) -> io::Error {
        io::Error::new(failure.cause.kind(), failure)
    }
}

/// Returns the innermost cause, for libraries whose outer errors say only that something failed.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
