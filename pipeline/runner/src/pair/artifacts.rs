//! Copies a pair's artifacts into the bundle. Only regular files are copied, and no link is followed.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use proofrun_cache::Cache;
use proofrun_evidence::Error;
use proofrun_model::Problem;
use proofrun_model::text::{escape, is_invisible, one_line};
use proofrun_model::{Found, Reason, Scenario, inside};
use proofrun_sandbox::Sandbox;
use tar::EntryType;

use crate::Halt;
use crate::captured::{IN_MEMORY, spool};
use crate::export::each_entry;
use crate::journal::Journal;

pub(super) fn collect(
    cache: &Cache,
    sandbox: &mut dyn Sandbox,
    scenario: &Scenario,
    journal: &mut Journal,
    stored: &mut Vec<String>,
    notes: &mut Vec<String>,
) -> Result<(), Halt> {
    let mut collector = Collector { cache, journal, stored, seen: BTreeSet::new(), room: scenario.limits.disk };
    for pattern in &scenario.artifacts {
        let base = inside::join(inside::WORK, pattern.base());
        let (mut matched, mut other_names) = (false, Vec::new());
        let exported = each_entry(sandbox, &base, scenario.limits.disk, |path, entry| {
            let kind = entry.header().entry_type();
            if kind.is_dir() || !pattern.matches_below_base(path.strip_prefix(&base).unwrap_or(path)) {
                return Ok(());
            }
            matched |= matches!(kind, EntryType::Regular | EntryType::Link);
            match kind {
                EntryType::Regular => return collector.store(path, entry.size(), entry),
                EntryType::Link => other_names.push(path.to_owned()),
                _ if collector.journal.writer.clear_name(&name_in_bundle(path)) => {
                    notes.push(format!(
                        "{} is not a regular file, and was not copied",
                        one_line(path.as_os_str().as_encoded_bytes())
                    ));
                }
                _ => {}
            }
            Ok(())
        });
        let about_pattern = |halt| match halt {
            Halt::Blocked(cause) => {
                Halt::Blocked(Problem::new(format!("the artifact `{}`: {cause}", pattern.as_str())))
            }
            other => other,
        };
        if let Err(problem) = exported.map_err(about_pattern)? {
            collector
                .journal
                .fail(Reason::Artifact, format!("the artifact `{}` is refused: {problem}", pattern.as_str()));
        }
        // A tar holds the content of a hard link only under its first name.
        for path in other_names {
            if let Found::File { size, content } = sandbox.read(&path.to_string_lossy(), collector.room)? {
                collector.store(&path, size, &content.unwrap_or_default()[..])?;
            }
        }
        if !matched {
            collector
                .journal
                .fail(Reason::Artifact, format!("no regular file matches the artifact `{}`", pattern.as_str()));
        }
    }
    Ok(())
}

struct Collector<'a, 'b> {
    cache: &'a Cache,
    journal: &'a mut Journal<'b>,
    stored: &'a mut Vec<String>,
    /// Patterns may overlap.
    seen: BTreeSet<PathBuf>,
    /// Hard links and holes could otherwise make far more than the disk cap.
    room: u64,
}

impl Collector<'_, '_> {
    fn store(&mut self, path: &Path, size: u64, mut content: impl Read) -> Result<(), Halt> {
        if !self.seen.insert(path.to_owned()) {
            return Ok(());
        }
        let name = name_in_bundle(path);
        let Some(room) = self.room.checked_sub(size) else {
            self.journal.fail(Reason::Artifact, "the artifacts together are larger than the `disk` cap".into());
            return Ok(());
        };
        self.room = room;
        let unreadable = |error| Halt::Blocked(Problem::new(format!("cannot copy an artifact: {error}")));
        let stored = if size > IN_MEMORY as u64 {
            let mut file = spool(self.cache)?;
            io::copy(&mut io::BufReader::with_capacity(1 << 18, content), &mut file).map_err(unreadable)?;
            self.journal.writer.store_large(&name, &file, size).map(|stored| stored.is_some())
        } else {
            let mut bytes = Vec::with_capacity(size as usize);
            content.read_to_end(&mut bytes).map_err(unreadable)?;
            self.journal.writer.store(&name, &bytes, usize::MAX).map(|stored| stored.is_some())
        };
        match stored {
            Ok(stored) => self.stored.extend(stored.then_some(name)),
            Err(failure)
                if matches!(
                    failure.cause.kind(),
                    io::ErrorKind::AlreadyExists | io::ErrorKind::InvalidFilename | io::ErrorKind::NotADirectory
                ) =>
            {
                self.journal.fail(Reason::Artifact, format!("an artifact's name cannot be used: {failure}"));
            }
            Err(failure) => return Err(Error::from(failure).into()),
        }
        Ok(())
    }
}

/// What is outside `/work` goes under `_`. A name that is not plain text is percent-encoded.
fn name_in_bundle(path: &Path) -> String {
    let within = path
        .strip_prefix(inside::WORK)
        .map_or_else(|_| Path::new("_").join(path.strip_prefix("/").unwrap_or(path)), PathBuf::from);
    let escaped =
        escape(within.as_os_str().as_encoded_bytes(), |character| is_invisible(character) || character == '\\');
    let encoded = escaped
        .replace("\\\\", "%5c")
        .replace("\\n", "%0a")
        .replace("\\r", "%0d")
        .replace("\\t", "%09")
        .replace("\\x", "%");
    format!("artifacts/{encoded}")
}
