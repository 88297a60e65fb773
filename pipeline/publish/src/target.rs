//! The targets that a user can name, and the choice of the module that sends to each.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use proofrun_evidence::Publishable;
use proofrun_model::Problem;

use crate::archive::is_archive;
use crate::{Error, Result, local, oci, s3};

/// A place that gets a copy of the bundle.
#[derive(Clone, Debug, PartialEq)]
pub enum Store {
    Archive(PathBuf),
    Folder(PathBuf),
    S3(s3::Place),
    Oci(oci_client::Reference),
}

/// What `proofrun publish` sends to: a store, or GitHub, which gets only a summary.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Store(Store),
    Github,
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

/// Copies the bundle to `store`. It replaces an earlier bundle there, and refuses to replace anything else.
pub fn publish(bundle: &Publishable, store: &Store) -> Result<()> {
    match store {
        Store::Archive(path) | Store::Folder(path) if bundle.holds(path) => {
            let message = format!("{} is inside the bundle, which would no longer verify", path.display());
            Err(Error::refused(Problem::new(message).with_help("name a place beside it")))
        }
        Store::Archive(path) => Ok(local::to_archive(bundle, path)?),
        Store::Folder(path) => Ok(local::to_folder(bundle, path)?),
        Store::S3(place) => wait_for(s3::publish(bundle, place)),
        Store::Oci(reference) => wait_for(oci::publish(bundle, reference)),
    }
}

/// Runs a transfer on the shared runtime, and blocks until it ends.
fn wait_for(transfer: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = proofrun_system::runtime()
        .map_err(|error| Error::Target(Problem::new(format!("cannot use the network: {error}"))))?;
    runtime.block_on(transfer)
}
