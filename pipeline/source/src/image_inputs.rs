//! The files that an image is made from. Its cache entry, `--changed-since`, `--watch` and `--built` all ask here.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use proofrun_model::{Digest, Digester, Doing, ImageSource, PathPattern, without_dots};

use crate::{Error, Frozen, Repository, Result, Tree, hashing};

/// The most links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A description of the files that one image source reads.
pub struct ImageInputs<'a> {
    /// The folder of `proofrun.toml`.
    project: &'a Path,
    /// What proofrun itself writes, which is never an input.
    written: &'a [PathBuf],
    /// Files and folders that count whole, whatever git thinks of them.
    places: Vec<PathBuf>,
    /// Patterns relative to the project. The files that match them also count whatever git thinks.
    patterns: &'a [PathPattern],
    context: Option<BuildContext<'a>>,
}

/// A folder whose files a Dockerfile or a flake can read, unless git ignores them.
struct BuildContext<'a> {
    folder: PathBuf,
    /// The rules of the folder's `.dockerignore`.
    ignored: Gitignore,
    /// Patterns relative to the project. If there are any, only the files that match them count.
    only: &'a [PathPattern],
}

impl<'a> ImageInputs<'a> {
    /// Describes the inputs of `source`.
    pub fn of(source: &'a ImageSource, project: &'a Path, written: &'a [PathBuf]) -> Result<ImageInputs<'a>> {
        let mut inputs = ImageInputs { project, written, places: Vec::new(), patterns: &[], context: None };
        match source {
            ImageSource::Reference(_) | ImageSource::Nix { own_flake: None, .. } => {}
            ImageSource::Nix { own_flake: Some(folder), .. } => {
                inputs.context = Some(BuildContext { folder: folder.clone(), ignored: Gitignore::empty(), only: &[] });
            }
            ImageSource::Dockerfile { path, inputs: only } => {
                inputs.places = vec![path.clone(), path.with_file_name(".dockerignore")];
                inputs.context = BuildContext::of_dockerfile(path, only)?;
            }
            ImageSource::Host { tools, paths } => {
                let by_path = tools.iter().filter(|tool| tool.contains('/')).map(|tool| project.join(tool));
                inputs.places = by_path.chain(paths.iter().cloned()).collect();
            }
            ImageSource::Archive(path) => inputs.places = vec![path.clone()],
            ImageSource::Script { command, inputs: patterns } => {
                // `./image.sh` counts even where `inputs` forgets it.
                let words = command.words();
                let words = words.iter().flat_map(|argument| argument.split_whitespace());
                let named = words.map(|word| word.trim_matches(['"', '\'', ';', '<', '(', ')']));
                let named = named.filter(|word| !word.starts_with('/')).map(|word| project.join(word));
                inputs.places = named.filter(|path| !path.is_dir()).collect();
                inputs.patterns = patterns;
            }
        }
        Ok(inputs)
    }

    /// Freezes the files that a Dockerfile or a flake can read. Other sources have no context.
    pub fn context(&self) -> Result<Option<Tree>> {
        let Some(context) = &self.context else { return Ok(None) };
        let folder = &context.folder;
        let mut tree = Frozen::new(Repository::around(folder), &[folder], self.written)?.tree(folder);
        tree.retain(|path| context.covers(self.project, &folder.join(path)));
        Ok(Some(tree))
    }

    /// Returns those of `changed` that are inputs, or were before they were removed.
    pub fn among<'p>(&self, changed: &'p [PathBuf], root: &Path) -> Vec<&'p PathBuf> {
        let places = self.places.iter().cloned().chain(links_among(&self.named_paths(root)));
        let places: Vec<PathBuf> = places.flat_map(|place| way_to(&place)).collect();
        changed.iter().filter(|path| self.is_input(path, &places)).collect()
    }

    /// Whether `path` is an input or lies above one. A submodule is listed as one path, and may hold anything.
    fn is_input(&self, path: &Path, places: &[PathBuf]) -> bool {
        let is_in_context =
            |context: &BuildContext| context.folder.starts_with(path) || context.covers(self.project, path);
        places.iter().any(|place| path.starts_with(place) || place.starts_with(path))
            || self.patterns.iter().any(|pattern| self.may_match(pattern, path))
            || self.context.as_ref().is_some_and(is_in_context)
    }

    /// Whether `path` matches `pattern`, or lies on the way to the folder in which the pattern starts.
    fn may_match(&self, pattern: &PathPattern, path: &Path) -> bool {
        way_to(&self.project.join(pattern.base())).iter().any(|base| {
            base.starts_with(path) || path.strip_prefix(base).is_ok_and(|below| pattern.matches_below_base(below))
        })
    }

    /// Lists every input that is there now: files, folders, links and what those lead to. A folder outside `root`
    /// belongs to the host, and is not looked into.
    pub fn paths(&self, root: &Path) -> Result<BTreeSet<PathBuf>> {
        let mut paths = self.named_paths(root);
        for target in links_among(&paths) {
            paths.extend(way_to(&target).iter().flat_map(|place| self.everything_at(place, root)));
        }
        paths.extend(self.places.iter().flat_map(|place| way_to(place)).filter(|link| link.is_symlink()));
        if let Some(tree) = self.context()? {
            paths.extend(tree.entries().iter().map(|entry| tree.root().join(&entry.path)));
        }
        Ok(paths)
    }

    /// Hashes the path, mode and content or target of each input under `root`. Returns `None` where there is no input.
    /// `mode_bits` says which bits of a mode count.
    pub fn digest(&self, root: &Path, mode_bits: u32) -> Result<Option<Digest>> {
        let paths: Vec<PathBuf> = self.paths(root)?.into_iter().filter(|path| path.starts_with(root)).collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let mut digester = Digester::new("proofrun image inputs 1");
        for path in &paths {
            let mode = path.symlink_metadata().doing("read", path)?.permissions().mode() & mode_bits;
            digester
                .field(path.strip_prefix(root).unwrap_or(path).as_os_str().as_encoded_bytes())
                .field(mode.to_le_bytes());
        }

        for hashed in hashing::hash_files(paths, None)? {
            digester.field(hashed.entry.kind.git_mode()).field(hashed.entry.digest);
        }
        Ok(Some(digester.finish()))
    }

    /// Returns the first of a script's `inputs` that matches no file.
    pub fn unmatched_pattern(&self) -> Option<&PathPattern> {
        self.patterns.iter().find(|pattern| self.matching(pattern).all(|path| path.is_dir()))
    }

    /// Lists what is in the places or matches the patterns, without following the links in there.
    fn named_paths(&self, root: &Path) -> BTreeSet<PathBuf> {
        let places = self.places.iter().filter_map(|place| way_to(place).pop());
        let whole = places.flat_map(|place| self.everything_at(&place, root));
        whole.chain(self.patterns.iter().flat_map(|pattern| self.matching(pattern))).collect()
    }

    fn matching(&self, pattern: &PathPattern) -> impl Iterator<Item = PathBuf> {
        let mut way = way_to(&self.project.join(pattern.base()));
        let base = way.pop().unwrap_or_default();
        let is_match = |path: &PathBuf| path.strip_prefix(&base).is_ok_and(|below| pattern.matches_below_base(below));
        let matches: Vec<PathBuf> = self.everything_at(&base, &base).into_iter().filter(is_match).collect();
        matches.into_iter()
    }

    /// Lists `place` and, if it is under `root`, all that it holds.
    fn everything_at(&self, place: &Path, root: &Path) -> Vec<PathBuf> {
        let depth = if place.starts_with(root) { usize::MAX } else { 0 };
        let walk = walkdir::WalkDir::new(place).follow_root_links(false).max_depth(depth).into_iter();
        let is_input = |entry: &walkdir::DirEntry| {
            entry.file_name() != ".git" && !self.written.iter().any(|own| own == entry.path())
        };
        walk.filter_entry(is_input).flatten().map(walkdir::DirEntry::into_path).collect()
    }
}

impl<'a> BuildContext<'a> {
    /// Returns a Dockerfile's context, or `None` if it copies nothing from its folder.
    fn of_dockerfile(file: &Path, only: &'a [PathPattern]) -> Result<Option<BuildContext<'a>>> {
        let copies = |line: &str| {
            let line = line.trim_start().to_uppercase();
            (line.starts_with("COPY") || line.starts_with("ADD")) && !line.contains("--FROM")
        };
        if !fs::read_to_string(file).doing("read", file)?.lines().any(copies) {
            return Ok(None);
        }
        let folder = file.parent().unwrap_or(file).canonicalize().doing("read", file)?;
        let mut ignored = GitignoreBuilder::new("");
        let rules = fs::read_to_string(folder.join(".dockerignore")).unwrap_or_default();
        for line in rules.trim_start_matches('\u{feff}').lines().map(str::trim).chain([".dockerignore"]) {
            // Unlike git's, these patterns all start at the top.
            let (negation, pattern) = line.strip_prefix('!').map_or(("", line), |pattern| ("!", pattern));
            if !pattern.is_empty() && !pattern.starts_with('#') {
                let line = format!("{negation}/{}", pattern.trim_start_matches("./").trim_start_matches('/'));
                ignored.add_line(None, &line).map_err(Error::DockerIgnore)?;
            }
        }
        Ok(Some(BuildContext { folder, ignored: ignored.build().map_err(Error::DockerIgnore)?, only }))
    }

    /// Whether `path` is in the context, and no rule or pattern leaves it out.
    fn covers(&self, project: &Path, path: &Path) -> bool {
        let Ok(within) = path.strip_prefix(&self.folder) else { return false };
        !self.ignored.matched_path_or_any_parents(within, false).is_ignore()
            && (self.only.is_empty() || self.only.iter().any(|pattern| pattern.covers(project, path)))
    }
}

fn links_among(paths: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    paths.iter().filter(|path| path.is_symlink()).cloned().collect()
}

/// Lists each link that is followed on the way to `path`, and last the place where that way ends.
pub fn way_to(path: &Path) -> Vec<PathBuf> {
    let mut way = Vec::new();
    let mut path = without_dots(path);
    while way.len() < MAX_LINKS {
        let first_link = path.ancestors().filter_map(|above| Some((above, fs::read_link(above).ok()?))).last();
        let Some((link, target)) = first_link else { break };
        way.push(link.to_owned());
        path = without_dots(&link.with_file_name(target).join(path.strip_prefix(link).unwrap_or(&path)));
    }
    way.push(path);
    way
}
