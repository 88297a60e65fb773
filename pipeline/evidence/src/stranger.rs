//! Decides whether a folder holds only what proofrun wrote, so that replacing it loses nobody's work.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use proofrun_model::{Doing, IoFailure, MANIFEST_FILE, Problem};

use crate::files::unless_missing;
use crate::{Error, Result, Sealed};

/// Fails unless proofrun may replace `folder`.
pub(crate) fn refuse_strangers(folder: &Path) -> Result<()> {
    match stranger_in(folder)? {
        Some(why) => Err(refusal(folder, &why)),
        None => Ok(()),
    }
}

/// The error for a folder that proofrun will not replace.
pub(crate) fn refusal(out: &Path, why: &str) -> Error {
    Error::Refused(
        Problem::new(format!("will not replace {}: {why}. Nothing was deleted", out.display()))
            .with_help("move it away, or name a new or empty folder"),
    )
}

/// Says why proofrun may not replace `folder`. Returns `None` if the folder is missing, empty, or a bundle with nothing
/// added or edited.
pub fn stranger_in(folder: &Path) -> Result<Option<String>, IoFailure> {
    match fs::symlink_metadata(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(metadata) if !metadata.is_dir() => return Ok(Some("it is not a folder".into())),
        other => other.doing("read", folder)?,
    };
    let manifest = folder.join(MANIFEST_FILE);
    let Some(sealed) = fs::read(&manifest).ok().and_then(|bytes| Sealed::from_manifest(&bytes)) else {
        if fs::read_dir(folder).doing("list", folder)?.next().is_none() {
            return Ok(None);
        }
        return Ok(Some(format!("proofrun did not make it, or its {MANIFEST_FILE} is damaged or edited")));
    };
    let sealed_at = manifest.metadata().map(|file| (file.mtime(), file.mtime_nsec())).doing("read", &manifest)?;
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry.doing("list", folder)?;
        let path = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
        // Finder writes .DS_Store into any folder that is looked at.
        if entry.file_type().is_dir() || path == MANIFEST_FILE || entry.file_name() == ".DS_Store" {
            continue;
        }
        let size = match sealed.size_of(&path) {
            Some(size) if entry.file_type().is_file() => size,
            _ => return Ok(Some(format!("it holds {path}, which proofrun did not make"))),
        };
        // The manifest is written last, so a file that has not been touched since need not be read.
        let file = entry.metadata().doing("read", entry.path())?;
        let is_untouched = (file.ctime(), file.ctime_nsec()) < sealed_at;
        let has_its_content =
            || File::open(entry.path()).and_then(|content| sealed.holds(&path, content)).doing("read", entry.path());
        if file.len() != size || !is_untouched && !has_its_content()? {
            return Ok(Some(format!("{path} in it was edited after proofrun wrote it")));
        }
    }
    Ok(None)
}

/// Removes a bundle's folder, unless something in it is not proofrun's.
pub fn remove_bundle(folder: &Path) -> Result<()> {
    refuse_strangers(folder)?;
    Ok(unless_missing(fs::remove_dir_all(folder)).doing("remove", folder)?)
}
