//! What a step changes in `/work`, as text for a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use proofrun_check::snapshot::Format;
use proofrun_model::Problem;
use proofrun_model::text::one_line;
use proofrun_model::{Digest, Doing, inside};
use proofrun_sandbox::Sandbox;
use tar::EntryType;

use crate::Halt;
use crate::export::{each_entry, place_of};

/// A larger text is shown by its hash.
const LONGEST_TEXT: usize = 16 << 10;

pub(super) struct Listing(BTreeMap<PathBuf, Node>);

#[derive(Clone)]
struct Node {
    /// Such as `folder` or `link to a`.
    what: String,
    /// `None` where it is the usual one: 0755 for a folder or an executable, and otherwise 0644.
    unusual_mode: Option<u32>,
    /// Indented. Empty unless it is a short text.
    lines: String,
}

const FIFO: &str = "FIFO";

impl Node {
    /// `None` where that format does not record such a thing.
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
    pub fn of(sandbox: &mut dyn Sandbox, limit: u64) -> Result<Listing, Halt> {
        let mut all = BTreeMap::new();
        let listed = each_entry(sandbox, inside::WORK, limit, |path, entry| {
            // git's own files hold times and inode numbers.
            if path.parent().is_some_and(|folder| folder.iter().any(|part| part == ".git")) {
                return Ok(());
            }
            let target = entry.link_name().ok().flatten().map(PathBuf::from).unwrap_or_default();
            let mode = entry.header().mode().doing("read", path)? & 0o7777;
            let is_executable = mode & 0o100 != 0;
            let node = |what: String, usual: u32| Node {
                what,
                unusual_mode: (mode != usual).then_some(mode),
                lines: String::new(),
            };
            let node = match entry.header().entry_type() {
                EntryType::Directory => node("folder".into(), 0o755),
                EntryType::Symlink => node(format!("link to {}", shown(&target)), mode),
                EntryType::Fifo => node(FIFO.into(), 0o644),
                EntryType::Link => {
                    all.get(&place_of(inside::WORK, &target)?).cloned().unwrap_or_else(|| node("file".into(), 0o644))
                }
                EntryType::Regular => {
                    let mut content = Vec::new();
                    entry.read_to_end(&mut content).doing("read", path)?;
                    let (what, lines) = file(is_executable, &content);
                    Node { lines, ..node(what, if is_executable { 0o755 } else { 0o644 }) }
                }
                _ => return Ok(()),
            };
            all.insert(path.to_owned(), node);
            Ok(())
        })?;
        listed.map(|()| Listing(all)).map_err(|message| Halt::Blocked(Problem::new(message)))
    }

    pub fn changes_to(&self, after: &Listing, format: Format) -> String {
        let change = |path: &PathBuf| {
            let name = shown(path.strip_prefix(inside::WORK).unwrap_or(path));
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
