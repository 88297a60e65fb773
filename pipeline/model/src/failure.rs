//! An I/O error that remembers what was being done, and to which path.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot {operation} {}: {cause}", path.display())]
pub struct IoFailure {
    pub operation: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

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

/// The innermost cause, for libraries whose outer errors say only that something failed.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
