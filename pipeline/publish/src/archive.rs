//! A bundle packed as one `.tar.gz` file.

use std::io::{BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use proofrun_evidence::{Demands, Publishable, Result, verify};
use proofrun_model::Doing;
use proofrun_system::TarWriter;

/// The folder that the archive unpacks to.
pub(crate) const TOP: &str = "proof";

/// Whether a target of this name gets a packed bundle, and not one file for each of the bundle's.
pub(crate) fn is_archive(name: &str) -> bool {
    [".tar.gz", ".tgz"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// Whether the file holds an undamaged bundle with any verdict. Only such a file may be replaced.
pub(crate) fn is_bundle(file: &Path) -> bool {
    verify(file, &Demands { integrity_only: true, ..Demands::default() }).is_ok()
}

/// Writes the bundle to `out` as a gzipped tar. The same bundle always packs to the same bytes.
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
