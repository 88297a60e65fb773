//! Copies a pair's artifacts into the bundle. Only regular files are copied, and no link is followed.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use proofrun_cache::Cache;
use proofrun_model::text::{escape, is_invisible, one_line};
use proofrun_model::{Found, Reason, Scenario, inside};
use proofrun_sandbox::Sandbox;
use proofrun_step::{BundleError, IN_MEMORY, StageError, StepRecorder, each_entry, spool};
use tar::EntryType;

/// Adds the name of each file that was copied to `stored`, and a note for each match that is no regular file.
pub(crate) fn collect(
    cache: &Cache,
    sandbox: &mut dyn Sandbox,
    scenario: &Scenario,
    recorder: &mut StepRecorder,
    stored: &mut Vec<String>,
    notes: &mut Vec<String>,
) -> Result<(), StageError> {
    let work = sandbox.layout().work;
    let mut collector = Collector { work, cache, recorder, stored, seen: BTreeSet::new(), room: scenario.limits.disk };
    for pattern in &scenario.artifacts {
        let base = inside::join(work, pattern.base());
        let mut matched = false;
        let mut other_names = Vec::new();
        let exported = each_entry(sandbox, &base, scenario.limits.disk, |path, entry| {
            let kind = entry.header().entry_type();
            if kind.is_dir() || !pattern.matches_below_base(path.strip_prefix(&base).unwrap_or(path)) {
                return Ok(());
            }
            matched |= matches!(kind, EntryType::Regular | EntryType::Link);
            match kind {
                EntryType::Regular => return collector.store(path, entry.size(), entry),
                EntryType::Link => other_names.push(path.to_owned()),
                _ => {
                    if collector.recorder.writer.accepts_name(&name_in_bundle(path, work)) {
                        let shown = one_line(path.as_os_str().as_encoded_bytes());
                        notes.push(format!("{shown} is not a regular file, and was not copied"));
                    }
                }
            }
            Ok(())
        });
        let about_pattern = |error| match error {
            StageError::Blocked(problem) => {
                StageError::Blocked(problem.about(format!("the artifact `{}`", pattern.as_str())))
            }
            other => other,
        };
        if let Err(problem) = exported.map_err(about_pattern)? {
            collector
                .recorder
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
                .recorder
                .fail(Reason::Artifact, format!("no regular file matches the artifact `{}`", pattern.as_str()));
        }
    }
    Ok(())
}

struct Collector<'a, 'b> {
    work: &'static str,
    cache: &'a Cache,
    recorder: &'a mut StepRecorder<'b>,
    stored: &'a mut Vec<String>,
    /// The paths that have been copied, since patterns may overlap.
    seen: BTreeSet<PathBuf>,
    /// How many more bytes may be copied. Hard links and holes could otherwise make far more than the disk cap.
    room: u64,
}

impl Collector<'_, '_> {
    fn store(&mut self, path: &Path, size: u64, mut content: impl Read) -> Result<(), StageError> {
        if !self.seen.insert(path.to_owned()) {
            return Ok(());
        }
        let name = name_in_bundle(path, self.work);
        let Some(room) = self.room.checked_sub(size) else {
            self.recorder.fail(Reason::Artifact, "the artifacts together are larger than the `disk` cap".into());
            return Ok(());
        };
        self.room = room;
        let unreadable = |error| StageError::blocked(format!("cannot copy an artifact: {error}"));
        let stored = if size > IN_MEMORY as u64 {
            let mut file = spool(self.cache)?;
            io::copy(&mut io::BufReader::with_capacity(1 << 18, content), &mut file).map_err(unreadable)?;
            self.recorder.writer.store_large(&name, &file, size).map(|stored| stored.is_some())
        } else {
            let mut bytes = Vec::with_capacity(size as usize);
            content.read_to_end(&mut bytes).map_err(unreadable)?;
            self.recorder.writer.store(&name, &bytes, usize::MAX).map(|stored| stored.is_some())
        };
        match stored {
            Ok(true) => self.stored.push(name),
            Ok(false) => {}
            Err(failure)
                if matches!(
                    failure.cause.kind(),
                    io::ErrorKind::AlreadyExists | io::ErrorKind::InvalidFilename | io::ErrorKind::NotADirectory
                ) =>
            {
                self.recorder.fail(Reason::Artifact, format!("an artifact's name cannot be used: {failure}"));
            }
            Err(failure) => return Err(BundleError::from(failure).into()),
        }
        Ok(())
    }
}

/// An artifact's path in the pair's folder. What is outside `work` goes under `_`. A name that is not plain text is percent-encoded.
fn name_in_bundle(path: &Path, work: &str) -> String {
    let within = path
        .strip_prefix(work)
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
