//! The loops over the entries of a layer's tar.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use proofrun_model::without_dots;

use crate::{Error, Result};

/// Returns the error for a layer that cannot be decompressed or parsed.
pub(crate) fn damaged(cause: io::Error) -> Error {
    Error::unusable(format!("a layer is damaged: {cause}"))
}

/// Calls `visit` for each entry of an uncompressed layer. Any error counts as damage to the layer.
pub(crate) fn visit<R: Read>(tar: R, visit: impl FnMut(&mut tar::Entry<R>) -> io::Result<()>) -> Result<()> {
    each_entry(tar, visit).map_err(damaged)
}

/// Writes a new layer to `out`. For each entry of `tar`, `copy` appends what is to take its place.
pub(crate) fn rewrite<R: Read, W: Write>(
    tar: R,
    out: W,
    mut copy: impl FnMut(&mut tar::Entry<R>, &mut tar::Builder<W>) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tar::Builder::new(out);
    each_entry(tar, |entry| copy(entry, &mut builder))?;
    builder.finish()
}

/// Returns the absolute path that a name in a layer stands for in the image.
pub(crate) fn path_in_image(name: &Path) -> PathBuf {
    without_dots(&Path::new("/").join(name))
}

fn each_entry<R: Read>(tar: R, mut visit: impl FnMut(&mut tar::Entry<R>) -> io::Result<()>) -> io::Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        visit(&mut entry?)?;
    }
    Ok(())
}
