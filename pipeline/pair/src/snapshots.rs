//! Compares a pair's steps with its snapshot file, and renders a new one for `--update`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use proofrun_check::Placeholders;
use proofrun_check::snapshot::{self, Format, Section};
use proofrun_model::{CheckRecord, Events, Pair, SnapshotKind, StepRecord};
use proofrun_scan::{ClearedBytes, Gate, Place, Role};
use proofrun_step::{OwnExamples, StageError, mask_with};

use crate::snapshot_folder::{NewSnapshot, SnapshotFolder, newest_format};

pub(crate) struct Snapshots<'a> {
    folder: SnapshotFolder<'a>,
    gate: &'a Gate,
    pair: &'a Pair,
    examples: Arc<OwnExamples<'a>>,
    /// The stored file, which is read at the first snapshot step. `Err` says why there is nothing to compare with.
    stored: Option<Result<(Format, Vec<Section>), String>>,
    /// What each step with a snapshot has printed, with its index.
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
    pub fn new(
        folder: SnapshotFolder<'a>,
        gate: &'a Gate,
        pair: &'a Pair,
        examples: Arc<OwnExamples<'a>>,
    ) -> Snapshots<'a> {
        Snapshots {
            folder,
            gate,
            pair,
            examples,
            stored: None,
            seen: Vec::new(),
            placeholders: PlaceholderSets::default(),
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.places.snapshots.join(self.pair.snapshot_file())
    }

    fn shown(&self) -> String {
        self.folder.places.shown(&self.path())
    }

    fn read(&self) -> Result<Option<Vec<u8>>, StageError> {
        let tree = self.folder.files;
        Ok(tree.get(self.pair.snapshot_file()).map(|entry| tree.read(entry)).transpose()?)
    }

    /// Reads the stored file, unless that is done. The other methods need it.
    pub fn load(&mut self) -> Result<(), StageError> {
        if self.stored.is_none() {
            let parsed = self
                .read()?
                .map(|file| snapshot::parse(&file).map_err(|error| format!("a damaged snapshot ({error})")));
            self.stored = Some(parsed.unwrap_or(Err("no snapshot".into())));
        }
        Ok(())
    }

    pub fn is_updating(&self) -> bool {
        self.folder.is_updating
    }

    /// The format in which output must be rendered: that of the stored file, unless it is being recorded anew.
    pub fn format(&self) -> Format {
        match &self.stored {
            Some(Ok((format, _))) if !self.folder.is_updating => *format,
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
        let rules = &self.pair.scenario.normalize;
        let section = self.without_image_homes(section);
        if rules.is_empty() {
            return (section, None);
        }
        let masked = section.map(|bytes| placeholders.masked.apply(rules, &self.gate.mask(bytes)));
        (section.map(|bytes| placeholders.raw.apply(rules, bytes)), Some(masked))
    }

    /// Masks the home paths of the image. Such a path differs from one machine to the next, and names a person.
    fn without_image_homes(&self, section: Section) -> Section {
        let has_home = |bytes: &Vec<u8>| {
            [&b"/home/"[..], b"/Users/"].iter().any(|folder| memchr::memmem::find(bytes, folder).is_some())
        };
        if !section.screens.iter().chain([&section.stdout, &section.stderr]).any(has_home) {
            return section;
        }
        let place = Place { role: Role::Snapshot, examples: Some(&*self.examples), ..Place::default() };
        section.map(|bytes| {
            self.gate.clear(place, bytes, usize::MAX).cleared.map_or_else(|| bytes.into(), ClearedBytes::into_owned)
        })
    }

    /// A file of the first format may hold the mask of an allowed secret in place of its value.
    fn accepts_masked(&self) -> bool {
        self.format() == Format::First && !self.folder.is_updating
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

        let stored = self.next_section();
        let shown = masked.as_ref().unwrap_or(&raw);
        let compared = if self.accepts_masked() && stored == Ok(shown) { shown } else { &raw };
        let is_updating = self.folder.is_updating;
        let check = if is_updating && stored != Ok(compared) {
            None
        } else {
            Some(snapshot::check(&self.shown(), stored, compared, shown, &mask_with(self.gate)))
        };
        self.seen.push((step, if is_updating { raw } else { Section::default() }));
        check
    }

    /// Gives what is to be written, if anything. The pair has passed, so the gate has found nothing in its output.
    pub fn update(self, steps: &[StepRecord], events: Events) -> Result<Option<NewSnapshot>, StageError> {
        if !self.folder.is_updating || self.seen.is_empty() {
            if self.stored.is_some() && self.next_section().is_ok() {
                events
                    .note(&format!("{} records more steps than its scenario checks; --update trims it", self.shown()));
            }
            return Ok(None);
        }
        for (index, section) in &self.seen {
            if self.pair.scenario.steps()[*index].snapshot == Some(SnapshotKind::Tree) && section.stdout.is_empty() {
                events.note(&format!(
                    "step {} of {} changed nothing in its work folder, which is all that a tree snapshot covers",
                    index + 1,
                    self.pair.id
                ));
            }
        }
        let sections = self
            .seen
            .iter()
            .map(|(index, section)| (steps[*index].name.as_str(), steps[*index].command.clone(), section));
        let text = snapshot::render(self.format(), sections);
        if self.read()?.is_some_and(|stored| snapshot::is_same_text(&stored, &text)) {
            return Ok(None);
        }
        Ok(Some(NewSnapshot { path: self.path(), shown: self.shown(), text }))
    }
}
