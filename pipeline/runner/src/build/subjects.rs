//! Subjects in the cache, named by content: what a build installed, or a candidate.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_image::{Closure, Image, Unpacker};
use proofrun_model::{Artifact, Digest, Digester, Doing, inside, without_dots};
use proofrun_sandbox::Sandbox;
use proofrun_source::{Entry, Kind, Tree};
use proofrun_system::{Stamp, TarWriter};
use serde::{Deserialize, Serialize};

use super::handed::Maker;
use crate::export::each_entry;
use crate::halt::Halt;

/// A Sigstore bundle can be about 1,024 files.
const MAX_LISTED: usize = 1000;
/// The name of the subject's folder in what is unpacked.
const FOLDER: &str = "subject";

pub(crate) struct Built {
    folder: PathBuf,
    pub digest: Digest,
    /// The digest that it would have without its empty folders.
    pub files_digest: Digest,
    pub files: Vec<Artifact>,
    /// What it needs of the Nix store.
    pub(super) closure: Option<Closure>,
    /// For a subject from `--built`: the image that it was built in.
    pub maker: Option<Maker>,
}

#[derive(Serialize, Deserialize)]
struct Kept {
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

    /// `image`, with what else the subject needs to run.
    pub fn image(&self, cache: &Cache, image: &Image) -> Result<Image, Halt> {
        Ok(self.closure.map_or_else(|| Ok(image.clone()), |closure| closure.over(cache, image))?)
    }

    pub(super) fn with_closure(self, closure: Closure) -> Built {
        Built { closure: Some(closure), ..self }
    }

    pub fn closure_digest(&self) -> Digest {
        self.closure.map_or(Digest::ZERO, |Closure((digest, _))| digest)
    }

    pub fn tree(&self) -> Result<Tree, Halt> {
        Ok(Tree::of_folder(&self.folder)?)
    }

    /// `folder` is new or empty.
    pub fn save_to(&self, folder: &Path) -> Result<(), Halt> {
        for entry in self.tree()?.entries() {
            let (from, to) = (self.folder.join(&entry.path), folder.join(&entry.path));
            let copy = || match entry.kind {
                Kind::Link => std::os::unix::fs::symlink(std::fs::read_link(&from)?, &to),
                Kind::Folder => std::fs::create_dir(&to),
                Kind::File | Kind::Executable => std::fs::copy(&from, &to).map(drop),
            };
            to.parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| copy())
                .doing("save the subject to", &to)?;
        }
        Ok(())
    }

    /// `None` unless the cache has it, untouched.
    pub(super) fn find(cache: &Cache, digest: Digest) -> Option<Built> {
        let key = key_of(digest);
        let kept = cache.record::<Kept>(&key).filter(|kept| kept.stamp.is_current())?;
        Some(Built {
            folder: cache.path(&key),
            digest,
            files_digest: kept.files_digest,
            files: kept.files,
            closure: None,
            maker: None,
        })
    }

    /// The inner `Err` says why what was installed is no subject.
    pub(super) fn installed_in(
        cache: &Cache,
        sandbox: &mut dyn Sandbox,
        limit: u64,
    ) -> Result<Result<Built, String>, Halt> {
        Built::keep(cache, |unpacker| {
            let mut flaw = Ok(());
            let exported = each_entry(sandbox, inside::SUBJECT, limit, |path, entry| {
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
                Ok(unpacker
                    .entry(&Path::new(FOLDER).join(path.strip_prefix(inside::SUBJECT).unwrap_or(path)), entry)?)
            })?;
            Ok(exported.and(flaw))
        })
    }

    /// A copy, so that the folder cannot change under the run, and has the modes of a built subject.
    pub(super) fn copy_of(cache: &Cache, folder: &Path) -> Result<Result<Built, String>, Halt> {
        let tree = Tree::of_folder(folder)?;
        if let Some(known) = Built::find(cache, tree.digest()) {
            return Ok(Ok(known));
        }
        Built::keep(cache, |unpacker| {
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

    fn keep(
        cache: &Cache,
        fill: impl FnOnce(&mut Unpacker) -> Result<Result<(), String>, Halt>,
    ) -> Result<Result<Built, String>, Halt> {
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
        let (digest, key) = (tree.digest(), key_of(tree.digest()));
        let make = || {
            let place = cache.path(&key);
            cache.move_folder_in(&key, &folder)?;
            let paths: BTreeSet<&Path> = tree.entries().iter().flat_map(|entry| entry.path.ancestors()).collect();
            let kept = Kept {
                stamp: Stamp::of(paths.into_iter().map(|path| place.join(path))),
                files_digest: Tree::digest_of(tree.files()),
                files: listed(&tree),
            };
            cache.write_record(&key, &kept)?;
            Ok(Built {
                folder: place,
                digest,
                files_digest: kept.files_digest,
                files: kept.files,
                closure: None,
                maker: None,
            })
        };
        cache.find_or_make(&key, || Built::find(cache, digest), make).map(Ok)
    }
}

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

/// A program that cannot be found or started would give way, unnoticed, to the image's own of the same name.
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
            let target = std::fs::read_link(tree.root().join(&entry.path)).ok()?;
            let target = without_dots(&Path::new(inside::SUBJECT).join(&entry.path).with_file_name("").join(target));
            let is_lost = match target.strip_prefix(inside::SUBJECT) {
                Ok(within) => {
                    tree.below(within).is_empty()
                        && within
                            .ancestors()
                            .all(|above| tree.get(above).is_none_or(|entry| entry.kind == Kind::Folder))
                }
                Err(_) => inside::MOUNT_POINTS.iter().any(|folder| target.starts_with(folder)),
            };
            is_lost.then(|| {
                format!("{} is a link to {}, which no pair will have; install a copy", shown(entry), target.display())
            })
        }
        _ => None,
    })
}
