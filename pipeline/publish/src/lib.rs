//! Sends a checked bundle to a target. A target holds the whole bundle or none of it, and sending twice is harmless.

mod local;

use std::path::PathBuf;
use std::str::FromStr;

use proofrun_evidence::{Error, Publishable, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Archive(PathBuf),
    Folder(PathBuf),
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Target, String> {
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| text.to_lowercase().ends_with(ending));
        if ends_with(&[".tar.gz", ".tgz"]) && !text.contains("://") {
            Ok(Target::Archive(text.into()))
        } else if text.is_empty()
            || text == "github"
            || text.contains("://")
            || ends_with(&[".zip", ".tar", ".gz", ".zst", ".xz"])
        {
            // Each of these would otherwise become a folder of that name.
            Err("a target is a FILE.tar.gz or a folder; for a folder of this name, end it with `/`".into())
        } else {
            Ok(Target::Folder(text.into()))
        }
    }
}

pub fn publish(bundle: &Publishable, target: &Target) -> Result<()> {
    match target {
        Target::Archive(path) | Target::Folder(path) if bundle.holds(path) => Err(Error::Refused(format!(
            "{} is inside the bundle, which would no longer verify; name a place beside it",
            path.display()
        ))),
        Target::Archive(path) => local::to_archive(bundle, path),
        Target::Folder(path) => local::to_folder(bundle, path),
    }
}
