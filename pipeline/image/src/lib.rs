//! Makes images from their sources, and puts them into the cache as OCI images that are named by their content.

mod archive;
mod builder;
mod client;
mod compression;
mod dockerfile;

mod homes;
mod host;
mod layer;
mod loadable;
mod nix;
mod oci;
mod on_host;
mod overlay;
mod registry;
mod replaced;
mod root_file_system;
mod script;
mod sources;
mod unpack;

use proofrun_model::{IoFailure, Problem};

pub use builder::{DockerfileBuilder, ImageBuilder};
pub use client::{choose_tls_provider, client_for, is_loopback, is_missing};
pub use dockerfile::bases_of;
pub use homes::home_folders;
pub use host::runner_image;
pub use loadable::Loadable;
pub use nix::{Closure, Nix, NixBuild, NixOutput};
pub use oci::{Image, host_platform};
pub use registry::MANIFEST_TYPES;
pub use replaced::with_programs_replaced;
pub use root_file_system::root_file_system;
pub use unpack::Unpacker;

/// Why an image could not be made or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    #[error(transparent)]
    Source(#[from] proofrun_source::Error),
    /// Something is wrong with the image or its source.
    #[error("{0}")]
    Unusable(Problem),
    /// The cache does not have the image, and the builder was not allowed to make it.
    #[error("it has not been made yet")]
    NotMade,
    /// A command that makes the image has failed. `output` is raw, and must pass the gate before any of it is shown.
    #[error("{problem}")]
    Command { problem: String, output: Vec<u8> },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Returns an [`Error::Unusable`] that has no help.
    pub(crate) fn unusable(message: impl Into<String>) -> Error {
        Error::Unusable(Problem::new(message))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::Unusable(problem) => problem,
            Error::Source(error) => error.into(),
            other => Problem::new(other.to_string()),
        }
    }
}
