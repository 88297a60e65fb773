//! Sends a checked bundle to a target. A target holds the whole bundle or nothing that verifies, and sending twice is harmless.

pub mod github;
mod local;
mod oci;
mod s3;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use proofrun_evidence::Publishable;
use proofrun_model::Problem;

pub use self::local::pack;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bundle(#[from] proofrun_evidence::Error),
    /// The target failed, or could not be reached. The message says what to do.
    #[error("{0}")]
    Target(Problem),
}

impl From<proofrun_model::IoFailure> for Error {
    fn from(failure: proofrun_model::IoFailure) -> Error {
        Error::Bundle(failure.into())
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn refused(message: String) -> Error {
    proofrun_evidence::Error::Refused(Problem::new(message)).into()
}

/// Where a copy of the bundle goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Store {
    Archive(PathBuf),
    Folder(PathBuf),
    S3(s3::Place),
    Oci(oci_client::Reference),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Store(Store),
    Github,
}

fn is_archive(name: &str) -> bool {
    [".tar.gz", ".tgz"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Target, String> {
        let is_other_archive =
            [".zip", ".tar", ".gz", ".zst", ".xz"].iter().any(|ending| text.to_lowercase().ends_with(ending));
        Ok(Target::Store(match text.split_once("://") {
            None if text == "github" => return Ok(Target::Github),
            Some(("s3", place)) => Store::S3(place.parse()?),
            Some(("oci", reference)) => Store::Oci(oci::reference(reference)?),
            None if is_archive(text) => Store::Archive(text.into()),
            None if !text.is_empty() && !is_other_archive => Store::Folder(text.into()),
            // Each of these would otherwise become a folder of that name.
            _ => {
                return Err("a target is a FILE.tar.gz or a folder, s3://BUCKET/PATH, oci://REFERENCE or `github`; \
                for a folder of this name, end it with `/`"
                    .into());
            }
        }))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Store::Archive(path) | Store::Folder(path) => path.display().fmt(f),
            Store::S3(place) => place.fmt(f),
            Store::Oci(reference) => write!(f, "oci://{reference}"),
        }
    }
}

pub fn publish(bundle: &Publishable, store: &Store) -> Result<()> {
    match store {
        Store::Archive(path) | Store::Folder(path) if bundle.holds(path) => Err(refused(format!(
            "{} is inside the bundle, which would no longer verify; name a place beside it",
            path.display()
        ))),
        Store::Archive(path) => Ok(local::to_archive(bundle, path)?),
        Store::Folder(path) => Ok(local::to_folder(bundle, path)?),
        Store::S3(place) => wait_for(s3::publish(bundle, place)),
        Store::Oci(reference) => wait_for(oci::publish(bundle, reference)),
    }
}

fn wait_for(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::Target(Problem::new(format!("cannot use the network: {error}"))))?.block_on(work)
}
