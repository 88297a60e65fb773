//! Reading and creating the files of a bundle, which may be large.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The size of the buffer through which a file is streamed.
pub(crate) const BUFFER: usize = 256 << 10;

/// Creates the folder that `path` is in.
pub(crate) fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Turns the error that a file is missing into a success.
pub(crate) fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Reads a whole file, or if it is longer than `limit`, that many bytes from its two ends around a line that says so.
pub(crate) fn excerpt(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut head = Vec::new();
    let size = file.metadata()?.len();
    (&file).take(if size > limit { limit / 2 } else { limit }).read_to_end(&mut head)?;
    if size > limit {
        let mut tail = vec![0; head.len()];
        file.read_exact_at(&mut tail, size - head.len() as u64)?;
        head.extend(format!("\n[{} bytes left out]\n", size - 2 * tail.len() as u64).bytes().chain(tail));
    }
    Ok(head)
}
