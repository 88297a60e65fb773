//! Small I/O pieces that several stages share.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proofrun_model::{Doing, IoFailure};

/// A reader that also writes all that it reads from `R` to `W`.
pub struct Tee<R, W>(pub R, pub W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.write_all(&buffer[..count])?;
        Ok(count)
    }
}

/// Copies `from` to `to`, in pieces as large as the reader's buffer.
pub fn pour(from: &mut dyn BufRead, to: &mut dyn Write) -> io::Result<()> {
    while let piece @ [_, ..] = from.fill_buf()? {
        to.write_all(piece)?;
        let length = piece.len();
        from.consume(length);
    }
    Ok(())
}

/// Puts everything written to `folder`'s file system on disk: one call, where a sync for each file would cost
/// milliseconds each.
pub fn sync_file_system(folder: &Path) -> Result<(), IoFailure> {
    let handle = File::open(folder).doing("sync", folder)?;
    #[cfg(target_os = "linux")]
    return rustix::fs::syncfs(handle).doing("sync", folder);
    #[cfg(not(target_os = "linux"))]
    return handle.sync_all().doing("sync", folder);
}

/// Writes one of the user's files, so that it is never seen half written.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    Ok(file.persist(path).map(drop)?)
}
