//! Collects host files, with the links that lead to them and the libraries that they load, into one layer.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use proofrun_model::{Doing, Problem, inside};
use proofrun_system::TarWriter;

use super::search::find_on_path;
use crate::{Error, Result};

/// Where a host path goes that a sandbox's own folders would hide.
const UNCOVERED: &str = "/opt/host";
/// The folder of the image that gets a link to each program which would not be on its `PATH` otherwise.
const COMMANDS: &str = "/usr/local/bin";
const MAX_LINKS: usize = 40;

/// What is at a host path.
enum Node {
    Folder,
    File,
    Link(PathBuf),
}

/// The host files that have been collected for a layer so far.
#[derive(Default)]
pub(super) struct Gathered {
    /// The files, folders and links by their host paths, in which no part but the last is a link.
    nodes: BTreeMap<PathBuf, Node>,
    /// Links of the image that the host does not have: the place, and the host path to point at.
    shortcuts: BTreeMap<PathBuf, PathBuf>,
    /// Host folders that get another place in the image.
    relocated: Vec<(PathBuf, PathBuf)>,
    /// The folders that were taken whole. A new file in one of them must make the image stale.
    listed: BTreeSet<PathBuf>,
    /// The ELF files whose libraries are still to be added.
    programs: Vec<PathBuf>,
}

impl Gathered {
    /// Has all that is under `from` on the host appear under `to` in the image.
    pub fn relocate(&mut self, from: &Path, to: &Path) {
        self.relocated.push((from.canonicalize().unwrap_or(from.into()), to.into()));
    }

    /// Adds a program, and puts it on the image's `PATH` as `name`.
    pub fn add_command(&mut self, name: &str, program: &Path) -> Result<()> {
        self.add(program)?;
        let folder = self.follow(program.parent().unwrap_or(program), 0)?;
        let program = folder.join(program.file_name().unwrap_or_default());
        // Scripts name these two by their paths.
        let fixed_folder = match name {
            "sh" => Some("/bin"),
            "env" => Some("/usr/bin"),
            _ => None,
        };
        if let Some(folder) = fixed_folder {
            let folder = self.follow(Path::new(folder), 0)?;
            self.shortcuts.insert(folder.join(name), program.clone());
        }
        if !(program.ends_with(name) && inside::DEFAULT_PATH.split(':').any(|on_path| folder == Path::new(on_path))) {
            self.shortcuts.insert(Path::new(COMMANDS).join(name), program);
        }
        Ok(())
    }

    /// Adds a file that the linker reads. `libc.so` and its like are scripts, and the files that they name are added
    /// too.
    pub fn add_linker_input(&mut self, path: &Path) -> Result<()> {
        self.add(path)?;
        if let Ok(script) = String::from_utf8(head(path, 1024)?)
            && script.contains("GROUP")
        {
            for word in script.split_whitespace() {
                if word.starts_with('/') && !word.starts_with("/*") {
                    self.add_if_present(Path::new(word))?;
                }
            }
        }
        Ok(())
    }

    pub fn add_if_present(&mut self, path: &Path) -> Result<()> {
        if path.exists() { self.add(path) } else { Ok(()) }
    }

    pub fn add(&mut self, path: &Path) -> Result<()> {
        self.add_except(path, &[])
    }

    /// Adds a file, or a folder with all in it but the `skipped` names.
    pub fn add_except(&mut self, path: &Path, skipped: &[&str]) -> Result<()> {
        let real = self.follow(path, 0)?;
        if real.parent().is_none() || ["/proc", "/sys", "/dev"].iter().any(|kernel| real.starts_with(kernel)) {
            return Err(Error::Unusable(
                Problem::new(format!("{} cannot be part of an image", path.display()))
                    .with_help("name a narrower path"),
            ));
        }
        let walk = walkdir::WalkDir::new(&real)
            .into_iter()
            .filter_entry(|entry| skipped.iter().all(|name| entry.file_name() != *name));
        for entry in walk {
            let entry = entry.doing("list", &real)?;
            let kind = entry.file_type();
            let path = entry.into_path();
            if kind.is_dir() {
                self.listed.insert(path.clone());
                self.nodes.insert(path, Node::Folder);
            } else if kind.is_symlink() {
                self.nodes.insert(path.clone(), Node::Link(fs::read_link(&path).doing("read", &path)?));
            } else if kind.is_file() && self.nodes.insert(path.clone(), Node::File).is_none() {
                self.note_program(path, real.is_file())?;
            }
        }
        Ok(())
    }

    /// Notes a program whose libraries are needed, or adds a script's interpreter. Only a script that was asked for by
    /// name brings its interpreter, not one that merely lies in a folder.
    fn note_program(&mut self, path: PathBuf, named: bool) -> Result<()> {
        let head = head(&path, 256)?;
        // ELF types 2 and 3 are executables and shared objects.
        if head.starts_with(b"\x7fELF") && matches!(head.get(16), Some(2 | 3)) {
            self.programs.push(path);
        } else if named && let Some(line) = head.strip_prefix(b"#!") {
            let line = String::from_utf8_lossy(line);
            let mut words = line.lines().next().unwrap_or_default().split_whitespace();
            let interpreter = Path::new(words.next().unwrap_or_default());
            self.add_if_present(interpreter)?;
            if interpreter.ends_with("env")
                && let Some(name) = words.find(|word| !word.starts_with('-'))
                && let Some(program) = find_on_path(name)
                && !self.shortcuts.contains_key(&Path::new(COMMANDS).join(name))
            {
                self.add_command(name, &program)?;
            }
        }
        Ok(())
    }

    /// Adds the libraries that the programs load. It asks the host's loader, which alone knows how it would search.
    pub fn add_libraries(&mut self) -> Result<()> {
        let libraries = libraries_of(&std::mem::take(&mut self.programs))?;

        for library in &libraries {
            self.add(library)?;
        }

        // The image has no ld.so.cache, so what the host finds through it must also be beside the C library.
        let is_libc = |library: &&PathBuf| {
            library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libc.so"))
        };
        if let Some(home) = libraries.iter().find(is_libc).and_then(|libc| libc.parent()) {
            // glibc loads this only when a thread exits or is cancelled, so `ldd` does not list it.
            self.add_if_present(&home.join("libgcc_s.so.1"))?;
            let home = self.follow(home, 0)?;
            for library in &libraries {
                let real = self.follow(library, 0)?;
                self.shortcuts.insert(home.join(library.file_name().unwrap_or_default()), real);
            }
        }
        Ok(())
    }

    /// Resolves `path` as the kernel would, and records each folder and link on the way.
    fn follow(&mut self, path: &Path, links: usize) -> Result<PathBuf> {
        let mut real = PathBuf::from("/");
        for part in path.components() {
            match part {
                Component::ParentDir => {
                    real.pop();
                }
                Component::Normal(name) => {
                    let next = real.join(name);
                    let metadata = fs::symlink_metadata(&next).doing("read", path)?;
                    if metadata.is_symlink() && links < MAX_LINKS {
                        let target = fs::read_link(&next).doing("read", &next)?;
                        real = self.follow(&real.join(&target), links + 1)?;
                        self.nodes.insert(next, Node::Link(target));
                    } else {
                        if metadata.is_dir() {
                            self.nodes.insert(next.clone(), Node::Folder);
                        }
                        real = next;
                    }
                }
                _ => {}
            }
        }
        Ok(real)
    }

    /// Lists every host path whose change would change the layer.
    pub fn host_paths(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.nodes.iter().filter(|(_, node)| !matches!(node, Node::Folder));
        files.map(|(path, _)| path).chain(&self.listed).cloned()
    }

    /// Returns where a host path is in the image.
    fn place_of(&self, path: &Path) -> PathBuf {
        let moved = self.relocated.iter().find_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        let is_covered = inside::MOUNT_POINTS.iter().any(|folder| path.starts_with(folder));
        moved.unwrap_or_else(|| {
            if is_covered { Path::new(UNCOVERED).join(path.strip_prefix("/").unwrap_or(path)) } else { path.into() }
        })
    }

    /// Writes the layer in order of place and with no times or owners, so that equal files give an equal layer.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let shortcuts = self.shortcuts.iter().map(|(place, target)| (place.clone(), (target, None)));
        let mut entries: BTreeMap<PathBuf, (&PathBuf, Option<&Node>)> = shortcuts.collect();
        let leads_to_relocated = |path: &Path| self.relocated.iter().any(|(from, _)| from.starts_with(path));
        let nodes =
            self.nodes.iter().filter(|(path, node)| !(matches!(node, Node::Folder) && leads_to_relocated(path)));
        entries.extend(nodes.map(|(path, node)| (self.place_of(path), (path, Some(node)))));

        let mut layer = TarWriter::new(out, 0, inside::EPOCH);
        // git installs one program under a hundred names.
        let mut first_places: BTreeMap<(u64, u64), &Path> = BTreeMap::new();
        for (place, (path, node)) in &entries {
            match node {
                None => layer.link(place, &self.place_of(path))?,
                Some(Node::Folder) => layer.folder(place)?,
                Some(Node::Link(target)) if target.is_absolute() => layer.link(place, &self.place_of(target))?,
                Some(Node::Link(target)) => layer.link(place, target)?,
                Some(Node::File) => {
                    let file = File::open(path).doing("read", path)?;
                    let metadata = file.metadata()?;
                    let executable = metadata.mode() & 0o111 != 0;
                    let first = *first_places.entry((metadata.dev(), metadata.ino())).or_insert(place);
                    if first == place {
                        layer.file(place, executable, metadata.len(), file)?;
                    } else {
                        layer.hard_link(place, first, executable)?;
                    }
                }
            }
        }
        layer.finish().map(drop)
    }
}

/// Asks `ldd` for the paths of the libraries that `programs` load.
fn libraries_of(programs: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let batches: Vec<&[PathBuf]> = programs.chunks(4).collect();
    let mut libraries = BTreeSet::new();
    let list =
        |batch: &&[PathBuf]| Command::new("ldd").args(*batch).env_remove("LD_PRELOAD").stdin(Stdio::null()).output();
    for listed in proofrun_system::in_parallel(&batches, list) {
        // Its exit code says only that some program was static. Lines are `NAME => PATH (ADDRESS)` or `PATH (ADDRESS)`.
        for line in String::from_utf8_lossy(&listed.doing("start", "ldd")?.stdout).lines() {
            let Some((names, _)) = line.trim().rsplit_once(" (0x") else { continue };
            libraries.extend(names.split(" => ").filter(|name| name.starts_with('/')).map(PathBuf::from));
        }
    }
    Ok(libraries)
}

/// Reads at most the first `length` bytes of a file.
fn head(path: &Path, length: u64) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(length).read_to_end(&mut head)).doing("read", path)?;
    Ok(head)
}
