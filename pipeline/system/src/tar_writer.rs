//! Tar archives that hold nothing of the host: one owner, git's two file modes, and times that the caller chooses.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

/// Writes a tar archive whose bytes depend only on what is added to it.
pub struct TarWriter<W: Write> {
    builder: tar::Builder<W>,
    owner: u32,
    folders: HashSet<PathBuf>,
    /// The time of the entries that follow, in seconds since 1970.
    pub mtime: u64,
}

impl<W: Write> TarWriter<W> {
    /// Starts an archive in which every entry has `owner` as its user and group.
    pub fn new(out: W, owner: u32, mtime: u64) -> Self {
        TarWriter { builder: tar::Builder::new(out), owner, folders: HashSet::new(), mtime }
    }

    /// Adds a folder and its parents, unless the archive has them. Adding a file or a link also adds its parents.
    pub fn folder(&mut self, path: &Path) -> io::Result<()> {
        let path = relative(path);
        if path.as_os_str().is_empty() || self.folders.contains(path) {
            return Ok(());
        }
        let mut header = self.header(path, EntryType::Directory, 0o755, 0)?;
        self.folders.insert(path.to_owned());
        self.builder.append_data(&mut header, path, io::empty())
    }

    /// Adds a file. It fails if `content` has fewer than `size` bytes.
    pub fn file(&mut self, path: &Path, executable: bool, size: u64, content: impl Read) -> io::Result<()> {
        let mut header = self.header(path, EntryType::Regular, if executable { 0o755 } else { 0o644 }, size)?;
        let mut content = content.take(size);
        self.builder.append_data(&mut header, relative(path), &mut content)?;
        if content.limit() > 0 {
            return Err(io::Error::other(format!("{} shrank while it was read", path.display())));
        }
        Ok(())
    }

    /// Adds a file that is not executable, from memory.
    pub fn bytes(&mut self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        self.file(path.as_ref(), false, content.as_ref().len() as u64, content.as_ref())
    }

    /// Adds a symbolic link.
    pub fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let mut header = self.header(path, EntryType::Symlink, 0o777, 0)?;
        // `append_link` would tidy the target, and `a//b` is not the same link as `a/b`.
        match header.set_link_name_literal(target.as_os_str().as_encoded_bytes()) {
            Ok(()) => self.builder.append_data(&mut header, relative(path), io::empty()),
            Err(_) => self.builder.append_link(&mut header, relative(path), target),
        }
    }

    /// Adds another name for `target`, which must be in the archive already.
    pub fn hard_link(&mut self, path: &Path, target: &Path, executable: bool) -> io::Result<()> {
        let mut header = self.header(path, EntryType::Link, if executable { 0o755 } else { 0o644 }, 0)?;
        self.builder.append_link(&mut header, relative(path), relative(target))
    }

    pub fn finish(self) -> io::Result<W> {
        self.builder.into_inner()
    }

    /// Adds the parents of `path`, and returns a header for its own entry.
    fn header(&mut self, path: &Path, kind: EntryType, mode: u32, size: u64) -> io::Result<Header> {
        if let Some(parent) = path.parent() {
            self.folder(parent)?;
        }
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(self.owner.into());
        header.set_gid(self.owner.into());
        header.set_mtime(self.mtime);
        Ok(header)
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
