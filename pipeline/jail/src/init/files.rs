//! Files into and out of a sandbox. Pid 1's root is the sandbox's, so no path or link can name a file of the host.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use tar::{EntryType, Header};

use crate::wire::{self, CHUNK, Probed, Reply};
use crate::{Operation, Result};

/// Unpacks a tar at the root.
pub(super) fn unpack(body: &mut dyn BufRead) -> Result<()> {
    let mut archive = tar::Archive::new(body);
    let mut folders = Vec::new();
    for entry in archive.entries().to("read an archive")? {
        let mut entry = entry.to("read an archive")?;
        let path = Path::new("/").join(OsStr::from_bytes(&entry.path_bytes()));
        unpack_entry(&mut entry, &path, &mut folders).to(format_args!("write {}", path.display()))?;
    }
    // This comes last, because making a file changes its folder's time.
    for (path, time) in folders {
        File::open(path).and_then(|folder| folder.set_modified(time)).to("set a folder's time")?;
    }
    Ok(())
}

/// Writes one entry to `path`. A new folder is added to `folders`, with the time that it is still to be given.
fn unpack_entry(
    entry: &mut tar::Entry<impl Read>,
    path: &Path,
    folders: &mut Vec<(PathBuf, SystemTime)>,
) -> io::Result<()> {
    let time = UNIX_EPOCH + Duration::from_secs(entry.header().mtime().unwrap_or(0));
    match entry.header().entry_type() {
        EntryType::Directory => {
            // A folder that is there already may be part of the read-only image.
            if !path.symlink_metadata().is_ok_and(|existing| existing.is_dir()) {
                replacing(path, || fs::create_dir(path))?;
                folders.push((path.to_owned(), time));
            }
            Ok(())
        }
        kind @ (EntryType::Symlink | EntryType::Link) => {
            let target = entry.link_name_bytes().unwrap_or_default();
            let target = Path::new(OsStr::from_bytes(&target));
            if kind == EntryType::Symlink {
                replacing(path, || symlink(target, path))
            } else {
                replacing(path, || fs::hard_link(Path::new("/").join(target), path))
            }
        }
        _ => {
            let mode = entry.header().mode().unwrap_or(0o644);
            let file = replacing(path, || File::options().write(true).create_new(true).mode(mode).open(path))?;
            let mut buffered = io::BufWriter::with_capacity(CHUNK.min(entry.size() as usize), &file);
            io::copy(entry, &mut buffered)?;
            buffered.flush()?;
            file.set_modified(time)
        }
    }
}

/// Calls `create`, removing what is in its way. A later entry takes the place of an earlier one, and is never written
/// through a link.
fn replacing<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?;
            create()
        }
        other => other,
    }
}

/// Opens a path, or returns `None` where it leads nowhere. Links such as `/proc/self/exe` jump out of the root, so they
/// are not followed.
fn open(path: &Path, flags: OFlags) -> io::Result<Option<File>> {
    match rustix::fs::openat2(
        rustix::fs::CWD,
        path,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_MAGICLINKS,
    ) {
        Ok(fd) => Ok(Some(fd.into())),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Tells the caller what is at `path`, and sends the content if it is a file of at most `limit` bytes.
pub(super) fn send_file(control: &UnixStream, path: &Path, limit: u64) -> io::Result<()> {
    let probed = probe(path)?;
    wire::send(control, &Reply::Probed(probed))?;
    if let Probed::File { size } = probed
        && size <= limit
    {
        // A background process may have put a FIFO there since, which must not block.
        let file = open(path, OFlags::RDONLY | OFlags::NONBLOCK)?;
        wire::send_body(control, |body| match file {
            Some(file) => io::copy(&mut file.take(size), body).map(drop),
            None => Ok(()),
        })?;
    }
    Ok(())
}

/// Finds out what is at `path`, following links.
fn probe(path: &Path) -> io::Result<Probed> {
    let Some(file) = open(path, OFlags::PATH)? else {
        let is_link = open(path, OFlags::PATH | OFlags::NOFOLLOW)?.is_some();
        return Ok(if is_link { Probed::BrokenLink } else { Probed::Nothing });
    };
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        Ok(Probed::Folder)
    } else if metadata.is_file() {
        Ok(Probed::File { size: metadata.len() })
    } else {
        Ok(Probed::Special)
    }
}

/// Archives `path` under its own name. Nothing else is running, so what is listed is what is read.
pub(super) fn pack(body: &mut dyn Write, path: &str, limit: u64) -> io::Result<()> {
    let path = Path::new(path);
    if open(path, OFlags::PATH | OFlags::NOFOLLOW)?.is_none() {
        return Ok(());
    }
    let mut archive = tar::Builder::new(body);
    let mut first_names: HashMap<(u64, u64), PathBuf> = HashMap::new();
    let mut remaining = limit;
    let mut pending = vec![(path.to_owned(), PathBuf::from(path.file_name().unwrap_or("root".as_ref())))];
    while let Some((path, name)) = pending.pop() {
        let metadata = fs::symlink_metadata(&path)?;
        let mut header = Header::new_gnu();
        header.set_mode(metadata.mode() & 0o7777);
        header.set_mtime(metadata.mtime().max(0) as u64);
        header.set_uid(metadata.uid().into());
        header.set_gid(metadata.gid().into());
        header.set_size(0);
        let inode = (metadata.dev(), metadata.ino());
        if metadata.is_dir() {
            let mut children =
                fs::read_dir(&path)?.map(|child| Ok(child?.file_name())).collect::<io::Result<Vec<_>>>()?;
            children.sort();
            pending.extend(children.iter().rev().map(|child| (path.join(child), name.join(child))));
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, &name, io::empty())?;
        } else if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            let target = fs::read_link(&path)?;
            match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                Ok(()) => archive.append_data(&mut header, &name, io::empty())?,
                Err(_) => archive.append_link(&mut header, &name, target)?,
            }
        } else if metadata.file_type().is_socket() {
            // A tar cannot hold one, and Docker leaves it out too.
        } else if !metadata.is_file() {
            header.set_entry_type(EntryType::Fifo);
            archive.append_data(&mut header, &name, io::empty())?;
        } else if let Some(first) = first_names.get(&inode) {
            header.set_entry_type(EntryType::Link);
            archive.append_link(&mut header, &name, first)?;
        } else {
            header.set_size(metadata.len());
            let Some(left) = remaining.checked_sub(metadata.len()) else {
                return archive.append_data(&mut header, &name, io::empty());
            };
            remaining = left;
            archive.append_data(&mut header, &name, File::open(&path)?.take(metadata.len()))?;
            if metadata.nlink() > 1 {
                first_names.insert(inode, name);
            }
        }
    }
    archive.finish()
}
