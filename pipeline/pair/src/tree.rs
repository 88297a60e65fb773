//! What a step changes in `/work`, as text for a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use proofrun_check::snapshot::Format;
use proofrun_model::text::one_line;
use proofrun_model::{Digest, Doing};
use proofrun_sandbox::Sandbox;
use proofrun_step::{StageError, each_entry, place_of};
use tar::EntryType;

/// A larger text is shown by its hash.
const LONGEST_TEXT: usize = 16 << 10;

/// Everything in the work folder, by its path within it.
pub(crate) struct Listing(BTreeMap<PathBuf, Node>);

#[derive(Clone)]
struct Node {
    /// What it is, such as `folder` or `link to a`.
    what: String,
    /// Its mode, unless that is the usual one: 0755 for a folder or an executable, and otherwise 0644.
    unusual_mode: Option<u32>,
    /// Its lines, indented, if it is a short text.
    lines: String,
}

const FIFO: &str = "FIFO";

impl Node {
    /// Its text in a snapshot, or `None` where that format does not record such a thing.
    fn described(&self, format: Format) -> Option<String> {
        let Node { what, unusual_mode, lines } = self;
        match (format, unusual_mode) {
            (Format::First, _) if what == FIFO => None,
            (Format::Second, Some(mode)) => Some(format!("{what}, mode {mode:04o}\n{lines}")),
            _ => Some(format!("{what}\n{lines}")),
        }
    }
}

impl Listing {
    pub fn of(sandbox: &mut dyn Sandbox, limit: u64) -> Result<Listing, StageError> {
        let mut all = BTreeMap::new();
        let work = sandbox.layout().work;
        let within = |path: &Path| path.strip_prefix(work).unwrap_or(path).to_owned();
        let listed = each_entry(sandbox, work, limit, |path, entry| {
            // git's own files hold times and inode numbers.
            if path.parent().is_some_and(|folder| folder.iter().any(|part| part == ".git")) {
                return Ok(());
            }
            let target = entry.link_name().ok().flatten().map(PathBuf::from).unwrap_or_default();
            let mode = entry.header().mode().doing("read", path)? & 0o7777;
            let is_executable = mode & 0o100 != 0;
            let node = |what: String, usual: u32| Node {
                what,
                unusual_mode: if mode == usual { None } else { Some(mode) },
                lines: String::new(),
            };
            let node = match entry.header().entry_type() {
                EntryType::Directory => node("folder".into(), 0o755),
                EntryType::Symlink => node(format!("link to {}", shown(&target)), mode),
                EntryType::Fifo => node(FIFO.into(), 0o644),
                EntryType::Link => {
                    all.get(&within(&place_of(work, &target)?)).cloned().unwrap_or_else(|| node("file".into(), 0o644))
                }
                EntryType::Regular => {
                    let mut content = Vec::new();
                    entry.read_to_end(&mut content).doing("read", path)?;
                    let (what, lines) = file(is_executable, &content);
                    Node { lines, ..node(what, if is_executable { 0o755 } else { 0o644 }) }
                }
                _ => return Ok(()),
            };
            all.insert(within(path), node);
            Ok(())
        })?;
        listed.map(|()| Listing(all)).map_err(StageError::blocked)
    }

    pub fn changes_to(&self, after: &Listing, format: Format) -> String {
        let change = |path: &PathBuf| {
            let name = shown(path);
            let described = |listing: &Listing| listing.0.get(path)?.described(format);
            match (described(self), described(after)) {
                (None, Some(new)) => format!("added {name}: {new}"),
                (Some(old), Some(new)) if old != new => format!("changed {name}: {new}"),
                (Some(_), None) => format!("removed {name}\n"),
                _ => String::new(),
            }
        };
        self.0.keys().chain(after.0.keys()).collect::<BTreeSet<_>>().into_iter().map(change).collect()
    }
}

fn shown(path: &Path) -> String {
    one_line(path.as_os_str().as_encoded_bytes())
}

/// What the file is, and its lines if it is a short text.
fn file(is_executable: bool, content: &[u8]) -> (String, String) {
    let kind = if is_executable { "executable" } else { "file" };
    match str::from_utf8(content).ok().filter(|text| text.len() <= LONGEST_TEXT && !text.contains('\0')) {
        Some(text) if text.is_empty() || text.ends_with('\n') => (kind.into(), indented(text)),
        Some(text) => (format!("{kind} with no last newline"), indented(text) + "\n"),
        // Shortened, so that no `normalize` rule takes it for a commit.
        None => (format!("{kind} of {} bytes, sha256 {:.32}", content.len(), Digest::of(content).hex()), String::new()),
    }
}

fn indented(text: &str) -> String {
    text.split_inclusive('\n').flat_map(|line| ["    ", line]).collect()
}
