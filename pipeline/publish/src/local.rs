//! Targets on this machine. Each is written beside its place and renamed, and replaces only another bundle.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use proofrun_evidence::{Demands, Error, Publishable, Result, remove_bundle, verify};
use proofrun_model::{Doing, Problem};
use proofrun_system::{TarWriter, pour};
use tempfile::TempDir;

/// The folder that the archive unpacks to.
const TOP: &str = "proof";

/// The same bundle always packs to the same bytes.
pub fn pack<W: Write>(bundle: &Publishable, out: W) -> Result<W> {
    let time = bundle.manifest().run.started_at.as_second().max(0) as u64;
    let mut archive =
        TarWriter::new(BufWriter::with_capacity(1 << 18, GzEncoder::new(out, Compression::new(4))), 0, time);
    for file in bundle.files() {
        let place = Path::new(TOP).join(&file.path);
        bundle
            .stream(file, |content| Ok(archive.file(&place, false, file.size, content).doing("pack", &file.path)?))?;
    }
    let finished =
        archive.finish().and_then(|buffer| buffer.into_inner().map_err(|error| error.into_error())?.finish());
    Ok(finished.doing("pack", "the bundle")?)
}

pub(crate) fn to_archive(bundle: &Publishable, path: &Path) -> Result<()> {
    let is_free = path.metadata().map_or(true, |existing| existing.is_file() && existing.len() == 0);
    if !is_free && (path.is_dir() || verify(path, &Demands { integrity_only: true, ..Demands::default() }).is_err()) {
        return Err(Error::Refused(
            Problem::new(format!("will not replace {}, which is not a proof bundle", path.display()))
                .with_help("name another file"),
        ));
    }
    let (_beside, staged) = staged(path)?;
    let file = pack(bundle, File::create(&staged).doing("write", path)?)?;
    Ok(file.sync_all().and_then(|()| fs::rename(&staged, path)).doing("write", path)?)
}

pub(crate) fn to_folder(bundle: &Publishable, path: &Path) -> Result<()> {
    let path = &std::path::absolute(path).doing("find", path)?.components().collect::<PathBuf>();
    let (_beside, staged) = staged(path)?;
    for file in bundle.files() {
        let place = staged.join(&file.path);
        place.parent().map_or(Ok(()), fs::create_dir_all).doing("write", path)?;
        bundle.stream(file, |content| {
            Ok(File::create(&place).and_then(|mut out| pour(content, &mut out)).doing("write", path)?)
        })?;
    }
    proofrun_system::sync_file_system(&staged)?;
    remove_bundle(path)?;
    Ok(fs::rename(&staged, path).doing("create", path)?)
}

/// A place on the same file system as `path`, which is removed with the first value.
fn staged(path: &Path) -> Result<(TempDir, PathBuf)> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside = fs::create_dir_all(parent)
        .and_then(|()| TempDir::with_prefix_in(".proofrun-", parent))
        .doing("write to", parent)?;
    let staged = beside.path().join(TOP);
    Ok((beside, staged))
}
