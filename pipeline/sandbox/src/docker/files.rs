//! Files into and out of a container, through the daemon's archive calls.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use bollard::query_parameters::{
    ContainerArchiveInfoOptionsBuilder, DownloadFromContainerOptionsBuilder, UploadToContainerOptionsBuilder,
};
use proofrun_model::{Found, Problem, without_dots};
use proofrun_system::Interrupt;
use tar::EntryType;

use super::api_error::{ApiError, Cause};
use super::container::Container;
use super::daemon::{TIMEOUT, body_of};
use crate::{Error, Result};

/// A symbolic link, as `ln` takes it: the target, and then the link's own path.
pub(super) type Link = [String; 2];

fn unreadable(error: io::Error) -> Error {
    Error::unavailable(format!("cannot copy files to or from the container: {error}"))
}

impl Container<'_> {
    /// Unpacks the tar that `write` produces. It is split by `folders` first, because the daemon unpacks only into a
    /// writable folder. Returns the links that are still to be made, because Docker refuses one that climbs out of its
    /// folder.
    pub fn put(
        &self,
        folders: &[&str],
        spool: &Path,
        write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Vec<Link>> {
        let mut climbing = Vec::new();
        let mut split = || {
            let mut whole = BufWriter::new(tempfile::tempfile_in(spool)?);
            write(&mut whole)?;
            whole.rewind()?;
            split_by_folder(BufReader::new(whole.into_inner()?), folders, spool, &mut climbing)
        };
        for (folder, tar) in split().map_err(unreadable)? {
            self.upload(folder, tar)?;
        }
        Ok(climbing)
    }

    /// Has the daemon unpack `tar` in `folder`.
    pub fn upload(&self, folder: &str, tar: File) -> Result<()> {
        // A slow link to a remote daemon still moves a megabyte a second.
        let timeout = TIMEOUT + std::time::Duration::from_secs(tar.metadata().map_err(unreadable)?.len() >> 20);
        let options = UploadToContainerOptionsBuilder::new().path(folder).build();
        let upload =
            self.daemon.api.upload_to_container(&self.id, Some(options), bollard::body_try_stream(body_of(tar)));
        let uploaded = self.daemon.within(timeout, upload).unwrap_or(Err(ApiError::RequestTimeoutError));
        uploaded.map_err(|error| {
            let failure = self.daemon.failure(&format!("copy files to {folder}"), &error);
            if Cause::of(&error) == Cause::DiskFull { Error::DiskFull(failure.to_string()) } else { failure }
        })
    }

    /// Returns a tar of `path`, or `None` where there is no such path.
    pub fn download(&self, path: &str) -> Result<Option<impl Read>> {
        let options = DownloadFromContainerOptionsBuilder::new().path(path).build();
        let body = self.daemon.api.download_from_container(&self.id, Some(options));
        // An interrupted run still collects its evidence, so nothing interrupts this.
        match self.daemon.reader(body, TIMEOUT, Interrupt::default()) {
            Ok(None) => {
                // The answer is the same when the container is gone, and that must not pass for a missing file.
                self.daemon.call("find the container", self.daemon.api.inspect_container(&self.id, None))?;
                Ok(None)
            }
            Err(error) if Cause::of(&error) == Cause::PathLeadsNowhere => Ok(None),
            other => other.map_err(|error| self.daemon.failure(&format!("read {path}"), &error)),
        }
    }

    /// Returns what is at `path`, following links, with the content if it is a file of at most `limit` bytes.
    pub fn read(&self, path: &str, limit: u64) -> Result<Found> {
        if ["/proc", "/sys", "/dev"].iter().any(|kernel| Path::new(path).starts_with(kernel))
            && !path.starts_with("/dev/shm")
        {
            return Err(Error::Unavailable(
                Problem::new(format!("the docker engine cannot check {path}")).with_help("read it in a step instead"),
            ));
        }
        if let Some(found) = self.read_unless_link(path, limit)? {
            return Ok(found);
        }
        // The daemon resolves the whole chain of links, within the container.
        let options = ContainerArchiveInfoOptionsBuilder::new().path(path).build();
        let target = self
            .daemon
            .try_call(self.daemon.api.get_container_archive_info(&self.id, Some(options)))
            .map(|link| link.link_target);
        match target {
            Ok(target) => match self.read_unless_link(&target, limit)? {
                None | Some(Found::Nothing) => Ok(Found::BrokenLink),
                Some(found) => Ok(found),
            },
            Err(ApiError::DockerResponseServerError { .. }) => Ok(Found::BrokenLink),
            Err(error) => Err(self.daemon.failure(&format!("read {path}"), &error)),
        }
    }

    /// Returns what is at `path`, or `None` if that is a link.
    fn read_unless_link(&self, path: &str, limit: u64) -> Result<Option<Found>> {
        let Some(tar) = self.download(path)? else { return Ok(Some(Found::Nothing)) };
        let mut archive = tar::Archive::new(tar);
        // A tar cannot hold a socket, so that gives an empty one.
        let Some(entry) = archive.entries().map_err(unreadable)?.next() else { return Ok(Some(Found::Special)) };
        let mut entry = entry.map_err(unreadable)?;
        let size = entry.size();
        Ok(match entry.header().entry_type() {
            EntryType::Symlink => None,
            EntryType::Directory => Some(Found::Folder),
            EntryType::Regular if size > limit => Some(Found::File { size, content: None }),
            EntryType::Regular => {
                let mut content = vec![0; size as usize];
                entry.read_exact(&mut content).map_err(unreadable)?;
                Some(Found::File { size, content: Some(content) })
            }
            _ => Some(Found::Special),
        })
    }
}

/// Splits a tar into one for each of `folders` that gets an entry. Links that climb out of their folder go to
/// `climbing` instead.
fn split_by_folder<'a>(
    tar: impl Read,
    folders: &[&'a str],
    spool: &Path,
    climbing: &mut Vec<Link>,
) -> io::Result<Vec<(&'a str, File)>> {
    let mut parts: Vec<(&str, tar::Builder<BufWriter<File>>)> = Vec::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = Path::new("/").join(entry.path()?);
        // What is left out here are the writable folders themselves, and those that lead to them.
        let Some(folder) = folders.iter().find(|folder| path.starts_with(folder) && path != Path::new(folder)) else {
            continue;
        };
        let within = |path: &Path| path.strip_prefix(folder).map(PathBuf::from).map_err(io::Error::other);
        let (_, part) = match parts.iter().position(|(started, _)| started == folder) {
            Some(index) => &mut parts[index],
            None => parts.push_mut((folder, tar::Builder::new(BufWriter::new(tempfile::tempfile_in(spool)?)))),
        };
        let mut header = entry.header().clone();
        match (header.entry_type(), entry.link_name()?.map(PathBuf::from)) {
            (EntryType::Link, Some(target)) => {
                part.append_link(&mut header, within(&path)?, within(&Path::new("/").join(target))?)?
            }
            (EntryType::Symlink, Some(target))
                if target.is_relative()
                    && !without_dots(&path.with_file_name("").join(&target)).starts_with(folder) =>
            {
                climbing.push([target, path].map(|name| name.to_string_lossy().into_owned()));
            }
            (EntryType::Symlink, Some(target)) if header.link_name()?.as_deref() != Some(&target) => {
                part.append_link(&mut header, within(&path)?, target)?;
            }
            _ => part.append_data(&mut header, within(&path)?, &mut entry)?,
        }
    }
    parts.into_iter().map(|(folder, part)| Ok((folder, part.into_inner()?.into_inner()?))).collect()
}
