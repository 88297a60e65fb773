//! What a step changes in `/work`, as text for a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use proofrun_model::text::one_line;
use proofrun_model::{Digest, Doing, inside};
use proofrun_sandbox::Sandbox;
use tar::EntryType;

use crate::Halt;
use crate::export::{each_entry, place_of};

/// A larger text is shown by its hash.
const LONGEST_TEXT: usize = 16 << 10;

/// For each path, what it is and, where it is short text, its lines.
pub(super) struct Listing(BTreeMap<PathBuf, String>);

impl Listing {
    pub fn of(sandbox: &mut dyn Sandbox, limit: u64) -> Result<Listing, Halt> {
        let mut all = BTreeMap::new();
        let listed = each_entry(sandbox, inside::WORK, limit, |path, entry| {
            // git's own files hold times and inode numbers.
            if path.parent().is_some_and(|folder| folder.iter().any(|part| part == ".git")) {
                return Ok(());
            }
            let target = entry.link_name().ok().flatten().map(PathBuf::from).unwrap_or_default();
            let description = match entry.header().entry_type() {
                EntryType::Directory => "folder\n".into(),
                EntryType::Symlink => format!("link to {}\n", shown(&target)),
                EntryType::Link => {
                    all.get(&place_of(inside::WORK, &target)?).cloned().unwrap_or_else(|| "file\n".into())
                }
                EntryType::Regular => {
                    let mut content = Vec::new();
                    entry.read_to_end(&mut content).doing("read", path)?;
                    file(entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0), &content)
                }
                _ => return Ok(()),
            };
            all.insert(path.to_owned(), description);
            Ok(())
        })?;
        listed.map(|()| Listing(all)).map_err(Halt::Blocked)
    }

    pub fn changes_to(&self, after: &Listing) -> String {
        let change = |path: &PathBuf| {
            let name = shown(path.strip_prefix(inside::WORK).unwrap_or(path));
            match (self.0.get(path), after.0.get(path)) {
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

fn file(is_executable: bool, content: &[u8]) -> String {
    let kind = if is_executable { "executable" } else { "file" };
    match str::from_utf8(content).ok().filter(|text| text.len() <= LONGEST_TEXT && !text.contains('\0')) {
        Some(text) if text.is_empty() || text.ends_with('\n') => format!("{kind}\n{}", indented(text)),
        Some(text) => format!("{kind} with no last newline\n{}\n", indented(text)),
        // Shortened, so that no `normalize` rule takes it for a commit.
        None => format!("{kind} of {} bytes, sha256 {:.32}\n", content.len(), Digest::of(content).hex()),
    }
}

fn indented(text: &str) -> String {
    text.split_inclusive('\n').flat_map(|line| ["    ", line]).collect()
}
