//! Subjects in the cache, named by content: what a build installed, or a candidate.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_image::{Closure, Image, Unpacker};
use proofrun_model::{Artifact, Digest, Digester, Doing, inside, without_dots};
use proofrun_sandbox::Sandbox;
use proofrun_source::{Entry, Kind, Tree};
use proofrun_step::{StageError, each_entry};
use proofrun_system::{Stamp, TarWriter};
use serde::{Deserialize, Serialize};

/// A Sigstore bundle can be about 1,024 files.
const MAX_LISTED: usize = 1000;
/// The name of the subject's folder in what is unpacked.
const FOLDER: &str = "subject";

/// A subject that is installed in the cache, ready for sandboxes.
pub struct Built {
    folder: PathBuf,
    pub digest: Digest,
    /// The digest that it would have without its empty folders.
    pub files_digest: Digest,
    pub files: Vec<Artifact>,
    /// What it needs of the Nix store.
    pub(crate) closure: Option<Closure>,
}

/// The cache's record of a subject.
#[derive(Serialize, Deserialize)]
struct SubjectEntry {
    stamp: Stamp,
    files_digest: Digest,
    files: Vec<Artifact>,
}

fn key_of(digest: Digest) -> Key {
    Key::new(EntryKind::Subject, Digester::new("subject 2").field(digest).finish())
}

impl Built {
    pub fn for_engine(&self) -> proofrun_sandbox::Subject<'_> {
        proofrun_sandbox::Subject { folder: &self.folder }
    }

    /// Returns `image` with what else the subject needs to run.
    pub fn image(&self, cache: &Cache, image: &Image) -> Result<Image, StageError> {
        Ok(self.closure.map_or_else(|| Ok(image.clone()), |closure| closure.over(cache, image))?)
    }

    pub(crate) fn with_closure(self, closure: Closure) -> Built {
        Built { closure: Some(closure), ..self }
    }

    pub fn closure_digest(&self) -> Digest {
        self.closure.map_or(Digest::ZERO, |Closure((digest, _))| digest)
    }

    pub fn tree(&self) -> Result<Tree, StageError> {
        Ok(Tree::of_folder(&self.folder)?)
    }

    /// Copies the subject to `folder`, which is new or empty.
    pub fn save_to(&self, folder: &Path) -> Result<(), StageError> {
        for entry in self.tree()?.entries() {
            let from = self.folder.join(&entry.path);
            let to = folder.join(&entry.path);
            let copy = || match entry.kind {
                Kind::Link => std::os::unix::fs::symlink(std::fs::read_link(&from)?, &to),
                Kind::Folder => std::fs::create_dir(&to),
                Kind::File | Kind::Executable => std::fs::copy(&from, &to).map(drop),
            };
            std::fs::create_dir_all(to.parent().unwrap_or(folder))
                .and_then(|()| copy())
                .doing("save the subject to", &to)?;
        }
        Ok(())
    }

    /// Finds a subject in the cache, unless its files have been touched since.
    pub(crate) fn find(cache: &Cache, digest: Digest) -> Option<Built> {
        let key = key_of(digest);
        let entry = cache.record::<SubjectEntry>(&key).filter(|entry| entry.stamp.is_current())?;
        Some(Built {
            folder: cache.path(&key),
            digest,
            files_digest: entry.files_digest,
            files: entry.files,
            closure: None,
        })
    }

    /// Takes what a build has installed. The inner `Err` says why that is no subject.
    pub(crate) fn installed_in(
        cache: &Cache,
        sandbox: &mut dyn Sandbox,
        limit: u64,
    ) -> Result<Result<Built, String>, StageError> {
        Built::unpack(cache, |unpacker| {
            let mut flaw = Ok(());
            let prefix = sandbox.layout().subject;
            let exported = each_entry(sandbox, prefix, limit, |path, entry| {
                let kind = entry.header().entry_type();
                if kind.is_fifo() || kind.is_block_special() || kind.is_character_special() {
                    flaw = Err(format!("{} is not a file, folder or link", path.display()));
                }
                // A subject's digest knows two modes, as git does, so any that a pair could tell from those is refused.
                let needed = if kind.is_dir() { 0o500 } else { 0o400 };
                if entry.header().mode().is_ok_and(|mode| mode & needed != needed) {
                    flaw = Err(format!(
                        "{} cannot be read by its owner; give it a mode such as 755 or 644",
                        path.display()
                    ));
                }
                // Hard links name their targets as the export does: from `subject` down.
                Ok(unpacker.entry(&Path::new(FOLDER).join(path.strip_prefix(prefix).unwrap_or(path)), entry)?)
            })?;
            Ok(exported.and(flaw))
        })
    }

    /// Copies a folder into the cache, so that it cannot change under the run, and has the modes of a built subject.
    pub fn copy_of(cache: &Cache, folder: &Path) -> Result<Result<Built, String>, StageError> {
        let tree = Tree::of_folder(folder)?;
        if let Some(known) = Built::find(cache, tree.digest()) {
            return Ok(Ok(known));
        }
        Built::unpack(cache, |unpacker| {
            let (reader, writer) = io::pipe().doing("copy", folder)?;
            std::thread::scope(|scope| {
                let packing = scope.spawn(|| {
                    let mut tar = TarWriter::new(io::BufWriter::new(writer), inside::UID, inside::EPOCH);
                    tar.folder(Path::new(FOLDER))?;
                    tree.write(&mut tar, Path::new(FOLDER), |_| inside::EPOCH)?;
                    tar.finish().map(drop)
                });
                let mut reader = io::BufReader::new(reader);
                let unpacked = unpacker.layer(&mut reader);
                // The packer must never be left waiting on a full pipe.
                let _ = io::copy(&mut reader, &mut io::sink());
                packing.join().expect("a worker panicked").doing("copy", folder)?;
                Ok(Ok(unpacked?))
            })
        })
    }

    /// Lets `fill` unpack a subject, checks it, and moves it into the cache.
    fn unpack(
        cache: &Cache,
        fill: impl FnOnce(&mut Unpacker) -> Result<Result<(), String>, StageError>,
    ) -> Result<Result<Built, String>, StageError> {
        let scratch = cache.scratch()?;
        let mut unpacker = Unpacker::new(&scratch.path().join("root"))?;
        let filled = fill(&mut unpacker)?;
        let folder = unpacker.finish()?.join(FOLDER);
        let tree = match filled.and_then(|()| Tree::of_folder(&folder).map_err(|error| error.to_string())) {
            Ok(tree) => tree,
            Err(problem) => return Ok(Err(problem)),
        };
        if let Some(flaw) = flaw(&tree) {
            return Ok(Err(flaw));
        }
        let digest = tree.digest();
        let key = key_of(digest);
        let make = || {
            let place = cache.path(&key);
            cache.move_folder_in(&key, &folder)?;
            let paths: BTreeSet<&Path> = tree.entries().iter().flat_map(|entry| entry.path.ancestors()).collect();
            let entry = SubjectEntry {
                stamp: Stamp::of(paths.into_iter().map(|path| place.join(path))),
                files_digest: Tree::digest_of(tree.files()),
                files: listed(&tree),
            };
            cache.write_record(&key, &entry)?;
            Ok(Built { folder: place, digest, files_digest: entry.files_digest, files: entry.files, closure: None })
        };
        cache.find_or_make(&key, || Built::find(cache, digest), make).map(Ok)
    }
}

/// The files for the manifest, with those of `bin` first.
fn listed(tree: &Tree) -> Vec<Artifact> {
    let mut files: Vec<&Entry> = tree.files().filter(|entry| entry.kind != Kind::Link).collect();
    files.sort_by_key(|entry| !entry.path.starts_with("bin"));
    let path = |entry: &Entry| proofrun_model::text::one_line(entry.path.as_os_str().as_encoded_bytes());
    files
        .iter()
        .take(MAX_LISTED)
        .map(|entry| Artifact { path: path(entry), sha256: entry.digest.hex(), size: entry.size })
        .collect()
}

/// Why the files are no usable subject, if they are not. A program that cannot be found or started would give way, unnoticed, to the image's own of the same name.
fn flaw(tree: &Tree) -> Option<String> {
    let commands: Vec<&Entry> =
        tree.below(Path::new("bin")).iter().filter(|entry| entry.kind != Kind::Folder).collect();
    let shown = |entry: &Entry| format!("$PREFIX/{}", entry.path.display());
    if tree.files().next().is_none() {
        return Some("it installed nothing; put the program in $PREFIX/bin".into());
    }
    if commands.is_empty() {
        let stray = tree.entries().iter().find(|entry| entry.kind == Kind::Executable)?;
        return Some(format!("$PREFIX/bin is empty, so {} is not on PATH; install or link it there", shown(stray)));
    }
    let is_program = |entry: &Entry| {
        let mut head = Vec::new();
        let read =
            std::fs::File::open(tree.root().join(&entry.path)).and_then(|file| file.take(4).read_to_end(&mut head));
        read.is_ok() && (head.starts_with(b"#!") || head == b"\x7fELF")
    };
    commands.iter().find_map(|entry| match entry.kind {
        Kind::File if commands.len() == 1 || is_program(entry) => {
            Some(format!("{} is not executable; use `install` or `chmod +x`", shown(entry)))
        }
        Kind::Link => {
            let target = lost_target(tree, entry)?;
            Some(format!("{} is a link to {}, which no pair will have; install a copy", shown(entry), target.display()))
        }
        _ => None,
    })
}

/// Where a link of the subject leads, if that is neither in the subject nor in the image.
fn lost_target(tree: &Tree, link: &Entry) -> Option<PathBuf> {
    let target = std::fs::read_link(tree.root().join(&link.path)).ok()?;
    let target = without_dots(&Path::new(inside::SUBJECT).join(&link.path).with_file_name("").join(target));
    let is_lost = match target.strip_prefix(inside::SUBJECT) {
        Ok(within) => {
            let is_folder_or_absent = |above: &Path| tree.get(above).is_none_or(|entry| entry.kind == Kind::Folder);
            tree.below(within).is_empty() && within.ancestors().all(is_folder_or_absent)
        }
        Err(_) => inside::MOUNT_POINTS.iter().any(|folder| target.starts_with(folder)),
    };
    is_lost.then_some(target)
}
