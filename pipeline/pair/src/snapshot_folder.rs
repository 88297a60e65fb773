//! The project's snapshot files. They are read as they were frozen, and only `--update` writes or removes one.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use proofrun_check::snapshot::Format;
use proofrun_config::Places;
use proofrun_model::{Doing, Events, IoFailure, Pair, Scenario, SnapshotKind, Step};
use proofrun_scan::{Gate, Place, Role};
use proofrun_source::Tree;
use proofrun_system::replace_file;

#[derive(Clone, Copy)]
pub struct SnapshotFolder<'a> {
    pub places: &'a Places,
    pub files: &'a Tree,
    /// Whether `--update` was given.
    pub is_updating: bool,
}

/// A snapshot that waits for the end of the run, because a later pair may show that a value in it is a secret.
pub struct NewSnapshot {
    pub(crate) path: PathBuf,
    /// Its path as the user would write it.
    pub shown: String,
    pub(crate) text: String,
}

impl NewSnapshot {
    /// Writes the file, unless the gate finds a secret in it. Returns whether it was written.
    pub fn write(&self, gate: &Gate, events: Events) -> Result<bool, IoFailure> {
        let place = Place::default().with_role(Role::Snapshot);
        let Some(cleared) = gate.clear(place, self.text.as_bytes(), usize::MAX).cleared else {
            events.note(&format!(
                "{} is not written, because it would hold a secret that this run has found",
                self.shown
            ));
            return Ok(false);
        };
        replace_file(&self.path, &cleared).doing("write", &self.shown)?;
        events.note(&format!("wrote {}", self.shown));
        Ok(true)
    }
}

/// The format in which this scenario's snapshots are recorded.
pub(crate) fn newest_format(scenario: &Scenario) -> Format {
    let needs_second = |step: &Step| matches!(step.snapshot, Some(SnapshotKind::Json | SnapshotKind::Tree));
    if scenario.steps().iter().any(needs_second) { Format::Second } else { Format::First }
}

impl SnapshotFolder<'_> {
    /// Says which snapshots of the selected pairs check less than they would if they were recorded again.
    pub fn note_outdated(self, pairs: &[Pair], events: Events) {
        let pairs = pairs.iter().filter(|pair| pair.is_selected() && newest_format(&pair.scenario) == Format::Second);
        let files: BTreeSet<PathBuf> = pairs.map(Pair::snapshot_file).collect();
        let outdated = files.iter().filter(|file| self.format_of(file) == Some(Format::First));
        let outdated: Vec<PathBuf> = outdated.map(|file| self.places.snapshots.join(file)).collect();
        if !outdated.is_empty() && !self.is_updating {
            events.note(&format!(
                "these snapshots hold no file modes and only rounded numbers; run with --update to add both: {}",
                self.places.listed(&outdated)
            ));
        }
    }

    /// Reports the snapshots that none of `pairs` would read. `--update` removes them once every pair has passed, and
    /// this returns those that it removed.
    pub fn prune(self, pairs: &[Pair], have_all_passed: bool, events: Events) -> Vec<String> {
        let used: HashSet<PathBuf> =
            pairs.iter().filter(|pair| pair.scenario.has_snapshot()).map(Pair::snapshot_file).collect();
        let mut removed = Vec::new();
        for file in self.files.entries().iter().map(|entry| &entry.path) {
            // Another tool's .snap files may share the folder.
            if file.extension() != Some("snap".as_ref()) || used.contains(file) || self.format_of(file).is_none() {
                continue;
            }
            let path = self.places.snapshots.join(file);
            let shown = self.places.shown(&path);
            if !(self.is_updating && have_all_passed) {
                events.note(&format!("no pair uses {shown}; a full, passing run with --update removes it"));
            } else if let Err(error) = fs::remove_file(&path) {
                events.note(&format!("no pair uses {shown}, but it cannot be removed: {error}"));
            } else {
                self.remove_empty_folders_above(&path);
                events.note(&format!("removed {shown}, which no pair uses"));
                removed.push(shown);
            }
        }
        removed
    }

    /// The format of a stored file. It is `None` for one that is missing, or is not proofrun's.
    fn format_of(self, file: &Path) -> Option<Format> {
        Format::of(&self.files.read(self.files.get(file)?).ok()?)
    }

    fn remove_empty_folders_above(self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if folder == self.places.snapshots || fs::remove_dir(folder).is_err() {
                break;
            }
        }
    }
}
