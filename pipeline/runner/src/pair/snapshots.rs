//! Snapshots on disk: read as they were frozen, and written only by `--update`, from a pair that passed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;

use std::path::PathBuf;
use std::sync::Arc;

use proofrun_check::Placeholders;
use proofrun_check::snapshot::{self, Format, Section};
use proofrun_model::{CheckRecord, Doing, IoFailure, Pair, Scenario, SnapshotKind, Step, StepRecord};
use proofrun_scan::{ClearedBytes, Place, Role};

use crate::examples::OwnExamples;
use crate::{Context, Halt};

pub(super) struct Snapshots<'a> {
    context: &'a Context<'a>,
    pair: &'a Pair,
    examples: Arc<OwnExamples<'a>>,
    /// Read at the first snapshot step. `Err` says why there is nothing to compare with.
    stored: Option<Result<(Format, Vec<Section>), String>>,
    /// With each step's index.
    seen: Vec<(usize, Section)>,
    placeholders: PlaceholderSets,
}

/// Output is normalised twice. It is compared as it is, so that two secrets cannot pass for one. It is shown masked,
/// because a rule could replace a part of a secret, and the gate would not know the rest for one.
#[derive(Clone, Default)]
struct PlaceholderSets {
    raw: Placeholders,
    masked: Placeholders,
}

impl<'a> Snapshots<'a> {
    pub fn new(context: &'a Context<'a>, pair: &'a Pair, examples: Arc<OwnExamples<'a>>) -> Snapshots<'a> {
        Snapshots { context, pair, examples, stored: None, seen: Vec::new(), placeholders: PlaceholderSets::default() }
    }

    fn path(&self) -> PathBuf {
        self.context.plan.places.snapshots.join(self.pair.snapshot_file())
    }

    fn shown(&self) -> String {
        self.context.plan.places.shown(&self.path())
    }

    fn read(&self) -> Result<Option<Vec<u8>>, Halt> {
        let tree = &self.context.plan.snapshots;
        Ok(tree.get(self.pair.snapshot_file()).map(|entry| tree.read(entry)).transpose()?)
    }

    /// Reads the stored file, unless that is done. The other methods need it.
    pub fn load(&mut self) -> Result<(), Halt> {
        if self.stored.is_none() {
            let parsed = self
                .read()?
                .map(|file| snapshot::parse(&file).map_err(|error| format!("a damaged snapshot ({error})")));
            self.stored = Some(parsed.unwrap_or(Err("no snapshot".into())));
        }
        Ok(())
    }

    /// The format in which output must be rendered: that of the stored file, unless it is being recorded anew.
    pub fn format(&self) -> Format {
        match &self.stored {
            Some(Ok((format, _))) if !self.context.plan.overrides.update => *format,
            _ => newest_format(&self.pair.scenario),
        }
    }

    /// What is recorded for the next step that has a snapshot.
    pub fn next_section(&self) -> Result<&Section, &str> {
        match self.stored.as_ref().expect("it has been loaded") {
            Ok((_, sections)) => sections.get(self.seen.len()).ok_or("no snapshot of this step"),
            Err(why) => Err(why),
        }
    }

    /// How many times each `normalize` rule has replaced something.
    pub fn replacements(&self) -> BTreeMap<String, u64> {
        self.placeholders.raw.counts.clone()
    }

    /// The section normalised as it is, and normalised after masking.
    fn normalized(&self, placeholders: &mut PlaceholderSets, section: Section) -> (Section, Option<Section>) {
        let (rules, section) = (&self.pair.scenario.normalize, self.without_image_homes(section));
        if rules.is_empty() {
            return (section, None);
        }
        let masked = section.map(|bytes| placeholders.masked.apply(rules, &self.context.mask(bytes)));
        (section.map(|bytes| placeholders.raw.apply(rules, bytes)), Some(masked))
    }

    /// Such a path differs from one machine to the next, and names a person. So it is masked, in the file and for comparing.
    fn without_image_homes(&self, section: Section) -> Section {
        let has_home = |bytes: &Vec<u8>| {
            [&b"/home/"[..], b"/Users/"].iter().any(|folder| memchr::memmem::find(bytes, folder).is_some())
        };
        if !section.screens.iter().chain([&section.stdout, &section.stderr]).any(has_home) {
            return section;
        }
        let place = Place { role: Role::Snapshot, examples: Some(&*self.examples), ..Place::default() };
        section.map(|bytes| {
            self.context
                .gate
                .clear(place, bytes, usize::MAX)
                .cleared
                .map_or_else(|| bytes.into(), ClearedBytes::into_owned)
        })
    }

    /// A file of the first format may hold the mask of an allowed secret in place of its value.
    fn accepts_masked(&self) -> bool {
        self.format() == Format::First && !self.context.plan.overrides.update
    }

    /// Whether the last of a step's screens so far is the recorded one.
    pub fn has_screen(&self, screens: Vec<Vec<u8>>) -> bool {
        let index = screens.len() - 1;
        let Some(stored) = self.next_section().ok().and_then(|section| section.screens.get(index)) else {
            return false;
        };
        let (raw, masked) = self.normalized(&mut self.placeholders.clone(), Section { screens, ..Section::default() });
        raw.screens[index] == *stored
            || self.accepts_masked() && masked.is_some_and(|masked| masked.screens[index] == *stored)
    }

    /// Steps are matched with sections in order. Under `--update` a mismatch is no failure, and gives no check.
    pub fn check(&mut self, step: usize, output: Section) -> Option<CheckRecord> {
        let mut placeholders = std::mem::take(&mut self.placeholders);
        let (raw, masked) = self.normalized(&mut placeholders, output);
        self.placeholders = placeholders;

        let (stored, shown) = (self.next_section(), masked.as_ref().unwrap_or(&raw));
        let compared = if self.accepts_masked() && stored == Ok(shown) { shown } else { &raw };
        let is_updating = self.context.plan.overrides.update;
        let check = (!is_updating || stored == Ok(compared))
            .then(|| snapshot::check(&self.shown(), stored, compared, shown, &|bytes| self.context.mask(bytes)));
        self.seen.push((step, if is_updating { raw } else { Section::default() }));
        check
    }

    /// Gives what is to be written, if anything. The pair has passed, so the gate has found nothing in its output.
    pub fn update(self, steps: &[StepRecord]) -> Result<Option<Recording>, Halt> {
        if !self.context.plan.overrides.update || self.seen.is_empty() {
            if self.stored.is_some() && self.next_section().is_ok() {
                self.context
                    .note(&format!("{} records more steps than its scenario checks; --update trims it", self.shown()));
            }
            return Ok(None);
        }
        let sections = self
            .seen
            .iter()
            .map(|(index, section)| (steps[*index].name.as_str(), steps[*index].command.clone(), section));
        let text = snapshot::render(self.format(), sections);
        if self.read()?.is_some_and(|stored| snapshot::is_same_text(&stored, &text)) {
            return Ok(None);
        }
        Ok(Some(Recording { path: self.path(), shown: self.shown(), text }))
    }
}

/// A snapshot that waits for the end of the run, because a later pair may show that a value in it is a secret.
pub(crate) struct Recording {
    path: PathBuf,
    pub shown: String,
    text: String,
}

impl Recording {
    /// Says whether the gate let it be written.
    pub fn write(self, context: &Context) -> Result<bool, IoFailure> {
        let place = Place::default().with_role(Role::Snapshot);
        let Some(cleared) = context.gate.clear(place, self.text.as_bytes(), usize::MAX).cleared else {
            context.note(&format!(
                "{} is not written, because it would hold a secret that this run has found",
                self.shown
            ));
            return Ok(false);
        };
        proofrun_system::replace_file(&self.path, &cleared).doing("write", &self.shown)?;
        context.note(&format!("wrote {}", self.shown));
        Ok(true)
    }
}

/// The format in which this scenario's snapshots are recorded.
fn newest_format(scenario: &Scenario) -> Format {
    let needs_second = |step: &Step| matches!(step.snapshot, Some(SnapshotKind::Json | SnapshotKind::Tree));
    if scenario.steps.iter().any(needs_second) { Format::Second } else { Format::First }
}

/// Says which snapshots check less than they would if they were recorded again.
pub(crate) fn note_outdated_snapshots(context: &Context) {
    let plan = context.plan;
    let is_first_format = |file: &PathBuf| {
        let stored = plan.snapshots.get(file).and_then(|entry| plan.snapshots.read(entry).ok());
        stored.is_some_and(|stored| Format::of(&stored) == Some(Format::First))
    };
    let pairs = plan.selected().filter(|pair| newest_format(&pair.scenario) == Format::Second);
    let files: BTreeSet<PathBuf> = pairs.map(Pair::snapshot_file).collect();
    let outdated: Vec<PathBuf> =
        files.into_iter().filter(is_first_format).map(|file| plan.places.snapshots.join(file)).collect();
    if !outdated.is_empty() && !plan.overrides.update {
        context.note(&format!(
            "these snapshots hold no file modes and only rounded numbers; run with --update to add both: {}",
            plan.places.listed(&outdated)
        ));
    }
}

/// Reports snapshots that no pair of the suite would read. `--update` removes them, once every pair has passed.
pub(crate) fn prune_snapshots(context: &Context, all_passed: bool) -> Vec<String> {
    let plan = context.plan;
    let live: HashSet<PathBuf> =
        plan.pairs.iter().filter(|pair| pair.scenario.has_snapshot()).map(Pair::snapshot_file).collect();
    // Another tool's .snap files may share the folder.
    let is_ours = |entry: &&_| plan.snapshots.read(entry).is_ok_and(|file| Format::of(&file).is_some());
    let entries = plan.snapshots.entries().iter();
    let unused = entries
        .filter(|entry| entry.path.extension() == Some("snap".as_ref()) && !live.contains(&entry.path))
        .filter(is_ours);

    let mut removed = Vec::new();
    for entry in unused {
        let path = plan.places.snapshots.join(&entry.path);
        let shown = plan.places.shown(&path);
        if !(plan.overrides.update && all_passed) {
            context.note(&format!("no pair uses {shown}; a full, passing run with --update removes it"));
        } else if let Err(error) = fs::remove_file(&path) {
            context.note(&format!("no pair uses {shown}, but it cannot be removed: {error}"));
        } else {
            let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != plan.places.snapshots);
            // This stops at the first folder that is not empty.
            let _ = folders.try_for_each(fs::remove_dir);
            context.note(&format!("removed {shown}, which no pair uses"));
            removed.push(shown);
        }
    }
    removed
}
