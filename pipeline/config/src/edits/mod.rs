//! How the suite differs from that of an earlier commit. A change can always pass by weakening its tests, so a reviewer
//! must be told.

mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proofrun_model::{Edit, Pair, SuiteEdit, SuiteEdits, SuitePart};
use proofrun_source::{Frozen, Repository};

use crate::formats::Format;
use crate::{Plan, Result};

/// The differences between the plan's suite and that of an earlier commit.
pub(crate) struct Edits<'a> {
    plan: &'a Plan,
    since: String,
    /// The edited files by absolute path. `proofrun.toml` is not among them.
    files: BTreeMap<PathBuf, Edit>,
    settings: Vec<SuiteEdit>,
    /// What each scenario that was removed used to say.
    removed_scenarios: Vec<String>,
    /// Whether a setting has changed on which every pair's expectations rest.
    affects_every_pair: bool,
}

impl<'a> Edits<'a> {
    /// Finds the edits since `commit`. `suite` holds the suite's files and folders, and `project_text` is the text of
    /// today's `proofrun.toml`.
    pub fn since(
        plan: &'a Plan,
        repository: &Repository,
        commit: String,
        suite: &[PathBuf],
        project_text: &str,
    ) -> Result<Edits<'a>> {
        let file = plan.places.project_file();
        let file = file.canonicalize().unwrap_or(file);
        let places: Vec<&Path> =
            suite.iter().map(PathBuf::as_path).filter(|place| place.starts_with(&repository.root)).collect();
        let mut files = Frozen::edits_since(repository, &commit, &places, &plan.places.written())?;
        let (settings, affects_every_pair) = match files.remove(&file) {
            Some(_) => settings::edits(repository.file_at(&commit, &file)?.as_deref(), project_text),
            None => (Vec::new(), false),
        };
        let mut removed_scenarios = Vec::new();
        for (path, edit) in &files {
            if *edit == Edit::Removed && path.starts_with(&plan.places.scenarios) {
                removed_scenarios.extend(repository.file_at(&commit, path)?);
            }
        }
        Ok(Edits { plan, since: commit, files, settings, removed_scenarios, affects_every_pair })
    }

    /// Lists the edits as the manifest stores them.
    pub fn record(&self) -> SuiteEdits {
        let of_files = self.files.iter().map(|(path, edit)| self.describe(path, *edit));
        let mut edits: Vec<SuiteEdit> = of_files.collect();
        // A fixture is named once, however many of its files were edited.
        edits.dedup_by(|a, b| (a.part, &a.name) == (b.part, &b.name));
        for fixture in edits.iter_mut().filter(|edit| edit.part == SuitePart::Fixture) {
            fixture.edit = self.edit_of_fixture(&fixture.name).unwrap_or(fixture.edit);
        }
        edits.extend(self.settings.iter().cloned());
        edits.sort();
        edits.dedup();
        SuiteEdits { since: self.since.clone(), edits }
    }

    /// The ids of the pairs that expect something else than they did. A new pair is not among them: it is the test that
    /// comes with a fix.
    pub fn edited_pairs(&self) -> BTreeSet<String> {
        let is_edited = |pair: &&Pair| self.affects_every_pair || self.is_edited(pair);
        self.plan.pairs.iter().filter(is_edited).map(|pair| pair.id.clone()).collect()
    }

    fn is_edited(&self, pair: &Pair) -> bool {
        let scenario = &pair.scenario.origin;
        match self.files.get(&scenario.path) {
            Some(Edit::Added) => return self.is_renamed(&scenario.path),
            Some(_) => return true,
            None => {}
        }
        let has_edit = |place: &Path| self.under(place).next().is_some();
        if pair.definitions().flat_map(|definition| definition.origin.named.keys()).any(|file| has_edit(file)) {
            return true;
        }
        // A cram file may compare its output with any file beside it, or one that it names.
        if pair.scenario.sees_source() {
            let folder = scenario.path.parent().unwrap_or(&scenario.path);
            return self.under(folder).any(|(path, edit)| self.describe(path, *edit).part == SuitePart::File)
                || pair.scenario.mentioned_paths().iter().any(|place| has_edit(place));
        }
        match pair.fixture.as_deref().and_then(|name| self.edit_of_fixture(name)) {
            Some(edit) => edit != Edit::Added,
            None => has_edit(&self.plan.places.snapshots.join(pair.snapshot_file())),
        }
    }

    /// Whether a new scenario has more than half the lines of one that was removed.
    fn is_renamed(&self, scenario: &Path) -> bool {
        let lines = |text: &str| {
            text.lines().map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect::<BTreeSet<_>>()
        };
        let own = lines(&std::fs::read_to_string(scenario).unwrap_or_default());
        self.removed_scenarios.iter().map(|text| lines(text)).any(|old| 2 * old.intersection(&own).count() > old.len())
    }

    /// Returns the edits of the files at or under `place`.
    fn under(&self, place: &Path) -> impl Iterator<Item = (&PathBuf, &Edit)> {
        self.files.range(place.to_owned()..).take_while(move |(path, _)| path.starts_with(place))
    }

    /// Returns what happened to a fixture, taking its folder and its recipe together.
    fn edit_of_fixture(&self, name: &str) -> Option<Edit> {
        let fixtures = &self.plan.suite.fixtures;
        let parts = [name.to_owned(), format!("{name}.toml")];
        let present: usize = parts.iter().map(|part| fixtures.below(part.as_ref()).len()).sum();
        let places = parts.map(|part| fixtures.root().join(part));
        let edits: Vec<Edit> = places.iter().flat_map(|place| self.under(place)).map(|(_, edit)| *edit).collect();
        if edits.is_empty() {
            None
        } else if present == 0 {
            Some(Edit::Removed)
        } else if edits.len() == present && edits.iter().all(|edit| *edit == Edit::Added) {
            Some(Edit::Added)
        } else {
            Some(Edit::Changed)
        }
    }

    /// Says which part of the suite an edited file is.
    fn describe(&self, path: &Path, edit: Edit) -> SuiteEdit {
        let places = &self.plan.places;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem_in =
            |folder: &Path| Some(path.strip_prefix(folder).ok()?.with_extension("").to_string_lossy().into_owned());
        let fixture = path.strip_prefix(&places.fixtures).ok().and_then(|within| within.iter().next()?.to_str());
        let (part, name) = if extension == "snap"
            && let Some(stem) = stem_in(&places.snapshots)
        {
            let (scenario, fixture) = stem.rsplit_once('/').unwrap_or((&stem, proofrun_model::NO_FIXTURE));
            let id = if fixture == proofrun_model::NO_FIXTURE {
                scenario.to_owned()
            } else {
                format!("{scenario}@{fixture}")
            };
            (SuitePart::Snapshot, id)
        } else if let Some(top) = fixture {
            (SuitePart::Fixture, top.strip_suffix(".toml").unwrap_or(top).to_owned())
        } else if Format::of(path).is_some()
            && let Some(stem) = stem_in(&places.scenarios)
        {
            (SuitePart::Scenario, stem)
        } else {
            (SuitePart::File, places.shown(path))
        };
        SuiteEdit { edit, part, name }
    }
}
