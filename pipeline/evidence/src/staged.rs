//! The files of a bundle that is being staged. Each is listed with its hash as it arrives.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use proofrun_model::{Artifact, Digest, Digesting, Doing, IoFailure};
use proofrun_scan::{Cleared, ClearedBytes};
use proofrun_system::pour;

use crate::writer::BUFFER;
use crate::{Publishable, Result, Staging};

impl Staging {
    pub(crate) fn write(&self, path: String, bytes: &ClearedBytes) -> Result<(), IoFailure> {
        self.write_with(path, |out| out.write_all(bytes))
    }

    pub(crate) fn copy(&self, path: String, file: Cleared<impl Read>) -> Result<(), IoFailure> {
        self.write_with(path, |out| io::copy(&mut BufReader::with_capacity(BUFFER, file.into_inner()), out).map(drop))
    }

    /// Copies the evidence of `bundle` that lies in these top folders, and puts `prefix` before each path. A file that is
    /// here already stays.
    pub fn adopt(&self, bundle: &Publishable, folders: &[&str], prefix: &str) -> Result<()> {
        let is_wanted = |path: &str| path.split_once('/').is_some_and(|(folder, _)| folders.contains(&folder));
        let files: Vec<_> = bundle.files().filter(|file| is_wanted(&file.path)).collect();
        let copy = |file: &Artifact, content: &mut dyn BufRead| match self
            .write_with(format!("{prefix}{}", file.path), |out| pour(content, out))
        {
            Err(failure)
                if failure.cause.kind() == io::ErrorKind::AlreadyExists && !file.path.starts_with("pairs/") =>
            {
                Ok(())
            }
            other => Ok(other?),
        };
        let copied = proofrun_system::in_parallel(&files, |file| bundle.stream(file, |content| copy(file, content)));
        copied.into_iter().collect()
    }

    /// Only what the gate has cleared or scanned comes here, so this stays private.
    fn write_with(&self, path: String, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), IoFailure> {
        let place = self.folder.join(&path);
        let file = File::create_new(&place).or_else(|error| match (error.kind(), place.parent()) {
            (io::ErrorKind::NotFound, Some(parent)) => {
                fs::create_dir_all(parent).and_then(|()| File::create_new(&place))
            }
            _ => Err(error),
        });
        let mut out = Digesting::new(file.doing("write", &path)?);
        write(&mut out).doing("write", &path)?;
        let (digest, size) = out.finish();
        let artifact = Artifact { path, sha256: digest.hex(), size };
        self.list(artifact);
        Ok(())
    }

    /// Moves in a draft that holds only `folder`.
    pub fn take_in(&self, draft: &Staging, folder: &str) -> Result<(), IoFailure> {
        let place = self.folder.join(folder);
        place
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::rename(draft.folder.join(folder), &place))
            .doing("write", folder)?;
        let mut taken = draft.artifacts.lock().expect("pushing does not panic");
        self.artifacts.lock().expect("pushing does not panic").append(&mut taken);
        Ok(())
    }

    /// The first `limit` bytes of a file that has been stored.
    pub fn read(&self, path: &str, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.folder.join(path)).ok()?.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// Moves `folder` over from the bundle that is being discarded, if it holds exactly these files there.
    /// That costs a fraction of writing one copy and removing the other.
    pub(crate) fn recycle(&self, folder: &str, files: &[(&str, ClearedBytes)]) -> bool {
        let (from, to) = (self.discarded.join(folder), self.folder.join(folder));
        let found = walkdir::WalkDir::new(&from)
            .follow_root_links(false)
            .into_iter()
            .map(|entry| entry.map(|entry| entry.file_type()).ok());
        let found: Vec<_> = found.filter(|kind| kind.is_none_or(|kind| !kind.is_dir())).collect();
        let is_same = found.len() == files.len()
            && found.iter().all(|kind| kind.is_some_and(|kind| kind.is_file()))
            && files.iter().all(|(name, bytes)| fs::read(from.join(name)).is_ok_and(|there| there == ***bytes));
        let Some((above, target)) = from.parent().zip(to.parent()).filter(|_| is_same) else { return false };
        // Most scenarios have one pair, so their folder can go too.
        let is_alone = fs::read_dir(above).is_ok_and(|all| all.count() == 1);
        let rename = |from: &Path, to: &Path| {
            fs::rename(from, to)
                .or_else(|_| to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)))
                .is_ok()
        };
        let is_moved = is_alone && rename(above, target) || rename(&from, &to);
        let listed = |(name, bytes): &(&str, ClearedBytes)| Artifact {
            path: format!("{folder}/{name}"),
            sha256: Digest::of(&***bytes).hex(),
            size: bytes.len() as u64,
        };
        let moved: Vec<Artifact> = files.iter().filter(|_| is_moved).map(listed).collect();
        self.artifacts.lock().expect("pushing does not panic").extend(moved);
        is_moved
    }
}
