//! Targets on this machine. A copy is written beside its final place and then renamed, and it replaces only another
//! bundle.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use proofrun_evidence::{Error, Publishable, Result, remove_bundle};
use proofrun_model::{Doing, Problem};
use proofrun_system::pour;
use tempfile::TempDir;

use crate::archive::{TOP, is_bundle, pack};

/// Publishes the bundle as the archive `path`.
pub(crate) fn to_archive(bundle: &Publishable, path: &Path) -> Result<()> {
    let is_free = path.metadata().map_or(true, |existing| existing.is_file() && existing.len() == 0);
    if !is_free && (path.is_dir() || !is_bundle(path)) {
        return Err(Error::Refused(
            Problem::new(format!("will not replace {}, which is not a proof bundle", path.display()))
                .with_help("name another file"),
        ));
    }
    let (_beside, staged) = staged(path)?;
    let file = pack(bundle, File::create(&staged).doing("write", path)?)?;
    Ok(file.sync_all().and_then(|()| fs::rename(&staged, path)).doing("write", path)?)
}

/// Publishes the bundle as the folder `path`.
pub(crate) fn to_folder(bundle: &Publishable, path: &Path) -> Result<()> {
    let path = &std::path::absolute(path).doing("find", path)?.components().collect::<PathBuf>();
    let (_beside, staged) = staged(path)?;
    for file in bundle.files() {
        let place = staged.join(&file.path);
        if let Some(parent) = place.parent() {
            fs::create_dir_all(parent).doing("write", path)?;
        }
        bundle.stream(file, |content| {
            Ok(File::create(&place).and_then(|mut out| pour(content, &mut out)).doing("write", path)?)
        })?;
    }
    proofrun_system::sync_file_system(&staged)?;
    remove_bundle(path)?;
    Ok(fs::rename(&staged, path).doing("create", path)?)
}

/// Makes a temporary folder on the same file system as `path`. Returns that folder, which is removed when it is
/// dropped, and a free path inside it.
fn staged(path: &Path) -> Result<(TempDir, PathBuf)> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside = fs::create_dir_all(parent)
        .and_then(|()| TempDir::with_prefix_in(".proofrun-", parent))
        .doing("write to", parent)?;
    let staged = beside.path().join(TOP);
    Ok((beside, staged))
}
