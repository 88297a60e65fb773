//! Saves folders of a sandbox in the cache as a tar, and puts them back into another.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, Key};
use proofrun_model::{Doing, inside};
use proofrun_sandbox::Sandbox;
use proofrun_system::{Stamp, TarWriter};
use tar::EntryType;

use crate::error::StageError;
use crate::export::{each_entry, place_of};

/// Saves what `wanted` picks from `folders` as the entry `key`. The inner `Err` says what is larger than `limit`.
pub fn save_folders(
    cache: &Cache,
    key: &Key,
    sandbox: &mut dyn Sandbox,
    folders: &[String],
    limit: u64,
    mut wanted: impl FnMut(&Path, &tar::Header) -> bool,
) -> Result<Result<Stamp, String>, StageError> {
    let mut outcome = Ok(Ok(()));
    let kept = cache.write_file(key, |out| {
        let mut tar = TarWriter::new(out, inside::UID, 0);
        for folder in folders {
            outcome = each_entry(sandbox, folder, limit, |path, entry| {
                let target = entry.link_name().ok().flatten().map(PathBuf::from).unwrap_or_default();
                let target =
                    if entry.header().entry_type() == EntryType::Link { place_of(folder, &target)? } else { target };
                if !wanted(path, entry.header()) {
                    return Ok(());
                }
                tar.mtime = entry.header().mtime().unwrap_or(0);
                Ok(copy(&mut tar, path, &target, entry).doing("cache", path)?)
            });
            if !matches!(outcome, Ok(Ok(()))) {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
        tar.finish().map(drop)
    });
    match outcome? {
        Ok(()) => Ok(Ok(kept.map(|()| Stamp::of([cache.path(key)]))?)),
        Err(problem) => Ok(Err(problem)),
    }
}

fn copy(
    tar: &mut TarWriter<impl io::Write>,
    path: &Path,
    target: &Path,
    entry: &mut tar::Entry<impl io::Read>,
) -> io::Result<()> {
    let executable = entry.header().mode()? & 0o100 != 0;
    match entry.header().entry_type() {
        EntryType::Directory => tar.folder(path),
        EntryType::Regular => tar.file(path, executable, entry.size(), entry),
        EntryType::Symlink => tar.link(path, target),
        EntryType::Link => tar.hard_link(path, target, executable),
        _ => Ok(()),
    }
}

/// Unpacks saved folders in a sandbox. With `mtime`, everything gets that time in place of its own.
pub fn restore_folders(file: &Path, sandbox: &mut dyn Sandbox, mtime: Option<u64>) -> Result<(), StageError> {
    let mut saved = BufReader::with_capacity(1 << 18, File::open(file).doing("read", file)?);
    Ok(sandbox.put(&mut |out| {
        let Some(mtime) = mtime else { return io::copy(&mut saved, out).map(drop) };
        let mut tar = TarWriter::new(out, inside::UID, mtime);
        for entry in tar::Archive::new(&mut saved).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            copy(&mut tar, &path, &target, &mut entry)?;
        }
        tar.finish().map(drop)
    })?)
}
