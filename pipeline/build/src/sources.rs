//! What a build finds at `/src`: the frozen source, and a `.git` of one commit.

use std::path::Path;

use proofrun_cache::{Cache, Scratch};
use proofrun_config::Source;
use proofrun_model::{Digest, Layout, inside};
use proofrun_sandbox::Sandbox;
use proofrun_source::{Entry, Tree};
use proofrun_step::StageError;
use proofrun_system::TarWriter;

pub(crate) struct Sources<'a> {
    tree: &'a Tree,
    history: Tree,
    start: &'a Path,
    /// Where the source is in the sandbox.
    root: &'static str,
    _scratch: Scratch,
}

impl<'a> Sources<'a> {
    pub fn new(cache: &Cache, source: &'a Source, layout: &Layout) -> Result<Sources<'a>, StageError> {
        let scratch = cache.scratch()?;
        if let Some((repository, commit)) = source.repository.as_ref().zip(source.commit.as_ref()) {
            repository.write_one_commit(commit, source.tree.root(), scratch.path())?;
        }
        Ok(Sources {
            tree: &source.tree,
            history: Tree::of_folder(scratch.path())?,
            start: &source.start,
            root: layout.source,
            _scratch: scratch,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.tree.entries().iter().chain(self.history.entries())
    }

    /// What must stay as it is for the `cache` folders to be used again: the path, mode and link target of each file, and
    /// all Makefiles with their content, because few make their targets depend on themselves.
    ///
    /// The files in `.git` are left out, because they have new names for each commit.
    pub fn shapes(&self) -> impl Iterator<Item = Digest> {
        let is_makefile = |path: &Path| {
            let names = ["Makefile", "makefile", "GNUmakefile", "Makefile.in", "Makefile.am"];
            names.iter().any(|name| path.ends_with(name)) || path.extension().is_some_and(|ending| ending == "mk")
        };
        let makefiles = Tree::digest_of(self.tree.entries().iter().filter(|entry| is_makefile(&entry.path)));
        self.tree.entries().iter().map(Entry::shape).chain([makefiles])
    }

    /// Finds a file by its absolute path in the sandbox.
    pub fn get(&self, place: &Path) -> Option<&Entry> {
        let path = place.strip_prefix(self.root).ok()?;
        self.tree.get(path).or_else(|| self.history.get(path))
    }

    /// Copies the source into a sandbox. Files get their time from `mtime`, and folders get `now`.
    pub fn put(&self, sandbox: &mut dyn Sandbox, now: u64, mtime: impl Fn(&Entry) -> u64) -> Result<(), StageError> {
        Ok(sandbox.put(&mut |out| {
            let mut tar = TarWriter::new(out, inside::UID, now);
            let root = Path::new(self.root);
            tar.folder(&root.join(self.start))?;
            self.tree.write(&mut tar, root, &mtime)?;
            self.history.write(&mut tar, root, &mtime)?;
            tar.finish().map(drop)
        })?)
    }
}
