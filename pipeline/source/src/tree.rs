//! A frozen folder. Its files are hashed once, and any later read that gives other bytes is an error.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use proofrun_model::{Digest, Digesting, Doing};
use proofrun_system::{TarWriter, Tee};

use crate::entry::{self, Entry, Kind};
use crate::{Error, Result, hashing, listing};

/// The files under one folder, each with the digest that it had when it was frozen.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    root: PathBuf,
    /// The entries in order of path. Their paths are relative to the root.
    entries: Vec<Entry>,
}

impl Tree {
    pub(crate) fn new(root: PathBuf, entries: Vec<Entry>) -> Tree {
        Tree { root, entries }
    }

    /// Freezes every file, link and empty folder in a folder, whatever git thinks of it.
    pub fn of_folder(root: &Path) -> Result<Tree> {
        let paths = listing::everything(root)?;
        let (folders, files): (Vec<PathBuf>, Vec<PathBuf>) =
            paths.into_iter().partition(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
        let mut entries: Vec<Entry> =
            hashing::hash_files(files, None)?.into_iter().map(|hashed| hashed.entry).collect();
        let parents: HashSet<&Path> =
            entries.iter().map(|entry| &entry.path).chain(&folders).filter_map(|path| path.parent()).collect();
        let empty = folders.iter().filter(|folder| *folder != root && !parents.contains(folder.as_path()));
        let empty: Vec<Entry> = empty
            .map(|path| Entry { path: path.clone(), kind: Kind::Folder, size: 0, digest: Digest::of("") })
            .collect();
        entries.extend(empty);
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Tree::new(PathBuf::new(), entries).subtree(root))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn get(&self, path: impl AsRef<Path>) -> Option<&Entry> {
        self.below(path.as_ref()).first().filter(|entry| entry.path == path.as_ref())
    }

    /// Returns the entries at or under `path`.
    pub fn below(&self, path: &Path) -> &[Entry] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.path.as_path() < path)..];
        &rest[..rest.partition_point(|entry| entry.path.starts_with(path))]
    }

    pub fn retain(&mut self, wanted: impl Fn(&Path) -> bool) {
        self.entries.retain(|entry| wanted(&entry.path));
    }

    /// Returns the part of the tree that is under `folder`, with that as its root.
    pub fn subtree(&self, folder: impl AsRef<Path>) -> Tree {
        let folder = folder.as_ref();
        let rebase = |entry: &Entry| Some(Entry { path: entry.path.strip_prefix(folder).ok()?.into(), ..*entry });
        Tree::new(self.root.join(folder), self.below(folder).iter().filter_map(rebase).collect())
    }

    /// Returns a digest of each path, mode, content, link target and empty folder, and of nothing else.
    pub fn digest(&self) -> Digest {
        Tree::digest_of(&self.entries)
    }

    /// Returns the files and links, without the empty folders.
    pub fn files(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind != Kind::Folder)
    }

    /// Returns the digest of a tree that holds only `entries`.
    pub fn digest_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Digest {
        entry::digest_of(entries)
    }

    /// Reads a file's content or a link's target. It fails if that has changed since the tree was frozen.
    pub fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        let path = self.location(entry);
        let bytes = match entry.kind {
            Kind::Link => fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes()),
            Kind::Folder => Ok(Vec::new()),
            Kind::File | Kind::Executable => fs::read(&path),
        };
        let bytes = bytes.doing("read", &path)?;
        if Digest::of(&bytes) == entry.digest { Ok(bytes) } else { Err(Error::Changed(path)) }
    }

    /// Adds every entry to an archive, under `folder`, each with the time that `mtime` gives it.
    pub fn write<W: Write>(
        &self,
        archive: &mut TarWriter<W>,
        folder: &Path,
        mut mtime: impl FnMut(&Entry) -> u64,
    ) -> io::Result<()> {
        for entry in &self.entries {
            let from = self.location(entry);
            let to: PathBuf = folder.iter().chain(&entry.path).collect();
            if entry.kind == Kind::Folder {
                archive.folder(&to)?;
                continue;
            }
            if let Some(parent) = to.parent() {
                archive.folder(parent)?;
            }
            let folder_time = std::mem::replace(&mut archive.mtime, mtime(entry));
            let digest = if entry.kind == Kind::Link {
                let target = fs::read_link(&from).doing("read", &from)?;
                archive.link(&to, &target)?;
                Digest::of(target.as_os_str().as_encoded_bytes())
            } else {
                let mut content = Tee(File::open(&from).doing("read", &from)?, Digesting::new(io::sink()));
                archive.file(&to, entry.kind == Kind::Executable, entry.size, &mut content)?;
                content.1.finish().0
            };
            archive.mtime = folder_time;
            if digest != entry.digest {
                return Err(io::Error::other(Error::Changed(from)));
            }
        }
        Ok(())
    }

    fn location(&self, entry: &Entry) -> PathBuf {
        // The tree of a single file has one entry with an empty path.
        if entry.path.as_os_str().is_empty() { self.root.clone() } else { self.root.join(&entry.path) }
    }
}
