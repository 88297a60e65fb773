//! Snapshots on disk: read as they were frozen, and written only by `--update`, from a pair that passed.

use std::collections::HashSet;
use std::fs;

use std::path::PathBuf;

use proofrun_check::snapshot::{self, Section};
use proofrun_model::{CheckRecord, Doing, Pair, StepRecord};

use crate::{Context, Halt};

pub(super) struct Snapshots<'a> {
    context: &'a Context<'a>,
    /// Within the snapshot folder.
    name: PathBuf,
    /// Read at the first snapshot step. `Err` says why there is nothing to compare with.
    stored: Option<Result<Vec<Section>, String>>,
    /// With each step's index.
    seen: Vec<(usize, Section)>,
}

impl<'a> Snapshots<'a> {
    pub fn new(context: &'a Context<'a>, pair: &Pair) -> Snapshots<'a> {
        Snapshots { context, name: pair.snapshot_file(), stored: None, seen: Vec::new() }
    }

    fn shown(&self) -> String {
        self.context.plan.places.shown(&self.context.plan.places.snapshots.join(&self.name))
    }

    fn read(&self) -> Result<Option<Vec<u8>>, Halt> {
        let tree = &self.context.plan.snapshots;
        Ok(tree.get(&self.name).map(|entry| tree.read(entry)).transpose()?)
    }

    fn load(&mut self) -> Result<(), Halt> {
        if self.stored.is_none() {
            let parsed = self
                .read()?
                .map(|file| snapshot::parse(&file).map_err(|error| format!("a damaged snapshot ({error})")));
            self.stored = Some(parsed.unwrap_or(Err("no snapshot".into())));
        }
        Ok(())
    }

    /// The screens that are recorded for the next step that has a snapshot.
    pub fn next_screens(&mut self) -> Result<Vec<Vec<u8>>, Halt> {
        self.load()?;
        let next = self.stored.iter().flatten().flatten().nth(self.seen.len());
        Ok(next.map(|section| section.screens.clone()).unwrap_or_default())
    }

    /// Steps are matched with sections in order. Under `--update` a mismatch is no failure, and gives no check.
    pub fn check(&mut self, step: usize, seen: Section) -> Result<Option<CheckRecord>, Halt> {
        self.load()?;
        let stored = match &self.stored {
            Some(Err(why)) => Err(why.as_str()),
            stored => stored.iter().flatten().flatten().nth(self.seen.len()).ok_or("no snapshot of this step"),
        };

        let is_updating = self.context.plan.overrides.update;
        let check = (!is_updating || stored == Ok(&seen))
            .then(|| snapshot::check(&self.shown(), stored, &seen, &|bytes| self.context.mask(bytes)));
        self.seen.push((step, if is_updating { seen } else { Section::default() }));
        Ok(check)
    }

    /// Gives the file's name if it was written. The pair has passed, so the gate has cleared its output and its `steps`.
    pub fn update(self, steps: &[StepRecord]) -> Result<Option<String>, Halt> {
        if !self.context.plan.overrides.update || self.seen.is_empty() {
            if self.stored.iter().flatten().any(|sections| sections.len() > self.seen.len()) {
                self.context
                    .note(&format!("{} records more steps than its scenario checks; --update trims it", self.shown()));
            }
            return Ok(None);
        }
        let text = snapshot::render(
            self.seen
                .iter()
                .map(|(index, section)| (steps[*index].name.as_str(), steps[*index].command.clone(), section)),
        );
        if self.read()?.is_some_and(|stored| snapshot::is_same_text(&stored, &text)) {
            return Ok(None);
        }
        let path = self.context.plan.places.snapshots.join(&self.name);
        proofrun_source::replace_file(&path, text.as_bytes()).doing("write", self.shown())?;
        Ok(Some(self.shown()))
    }
}

/// Reports snapshots that no pair of the suite would read. `--update` removes them, once every pair has passed.
pub(crate) fn prune_snapshots(context: &Context, all_passed: bool) -> Vec<String> {
    let plan = context.plan;
    let live: HashSet<PathBuf> =
        plan.pairs.iter().filter(|pair| pair.scenario.has_snapshot()).map(Pair::snapshot_file).collect();
    // Another tool's .snap files may share the folder.
    let is_ours = |entry: &&_| plan.snapshots.read(entry).is_ok_and(|file| snapshot::is_snapshot(&file));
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
