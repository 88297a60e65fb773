//! Reads each file once, for its SHA-256 and for the name that git would give it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proofrun_model::{Digesting, Doing};
use proofrun_system::in_parallel;
use sha1::{Digest as _, Sha1};

use crate::{Entry, Error, Kind, MAX_FILE_SIZE, Result};

/// The hash function with which a git repository names its objects.
#[derive(Clone, Copy)]
pub(crate) enum ObjectFormat {
    Sha1,
    Sha256,
}

/// A file or link that has been hashed.
pub(crate) struct Hashed {
    pub entry: Entry,
    /// The name that git would give its content, if that was asked for.
    pub blob: Option<String>,
}

/// Hashes the files and links among `paths`, in order of path. What is gone, or is something else, is left out.
pub(crate) fn hash_files(mut paths: Vec<PathBuf>, format: Option<ObjectFormat>) -> Result<Vec<Hashed>> {
    paths.sort_unstable();
    paths.dedup();
    let mut hashed: Vec<Hashed> = Vec::with_capacity(paths.len());
    for file in in_parallel(&paths, |path| hash_file(path, format)) {
        let Some(file) = file? else { continue };
        // git still lists the files of a tracked folder that a link has replaced.
        let is_behind_link = hashed.last().is_some_and(|last| file.entry.path.starts_with(&last.entry.path));
        if !is_behind_link {
            hashed.push(file);
        }
    }
    Ok(hashed)
}

fn hash_file(path: &Path, format: Option<ObjectFormat>) -> Result<Option<Hashed>> {
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other.doing("read", path)?,
    };
    let (kind, length, mut content): (_, _, Box<dyn Read>) = if metadata.is_symlink() {
        let target = fs::read_link(path).doing("read", path)?.into_os_string().into_encoded_bytes();
        (Kind::Link, target.len() as u64, Box::new(io::Cursor::new(target)))
    } else if !metadata.is_file() {
        return Ok(None);
    } else if metadata.len() > MAX_FILE_SIZE {
        return Err(Error::TooLarge(path.into()));
    } else {
        let kind = if metadata.permissions().mode() & 0o100 == 0 { Kind::File } else { Kind::Executable };
        (kind, metadata.len(), Box::new(File::open(path).doing("read", path)?))
    };

    let mut blob = BlobName::new(format, length);
    let mut digesting = Digesting::new(&mut blob);
    let buffered = (length as usize + 1).min(1 << 18);
    io::copy(&mut io::BufReader::with_capacity(buffered, &mut content), &mut digesting).doing("read", path)?;
    let (digest, size) = digesting.finish();
    if size != length {
        return Err(Error::Changed(path.into()));
    }
    Ok(Some(Hashed { entry: Entry { path: path.into(), kind, size, digest }, blob: blob.finish() }))
}

/// A writer that works out git's name for the content that is written to it.
enum BlobName {
    Unwanted,
    Sha1(Sha1),
    Sha256(Digesting<io::Sink>),
}

impl BlobName {
    fn new(format: Option<ObjectFormat>, length: u64) -> BlobName {
        let mut name = match format {
            None => BlobName::Unwanted,
            Some(ObjectFormat::Sha1) => BlobName::Sha1(Sha1::new()),
            Some(ObjectFormat::Sha256) => BlobName::Sha256(Digesting::new(io::sink())),
        };
        write!(name, "blob {length}\0").expect("hashing cannot fail");
        name
    }

    fn finish(self) -> Option<String> {
        match self {
            BlobName::Unwanted => None,
            BlobName::Sha1(hasher) => Some(hex::encode(hasher.finalize())),
            BlobName::Sha256(hasher) => Some(hasher.finish().0.hex()),
        }
    }
}

impl Write for BlobName {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            BlobName::Unwanted => {}
            BlobName::Sha1(hasher) => hasher.update(bytes),
            BlobName::Sha256(hasher) => hasher.write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
