//! The scenario and fixture folders, multiplied out into pairs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofrun_model::text::is_invisible;
use proofrun_model::{Digest, NO_FIXTURE, Pair, Problem, Scenario, ScenarioFiles};
use proofrun_source::{Entry, Frozen, Kind, Tree, is_stray};
use proofrun_system::in_parallel;

use crate::document::Document;
use crate::formats::{Format, ScenarioSource};
use crate::project::Project;
use crate::shared::Shared;
use crate::{Error, Places, Result, omissions, scenario};

const MAX_PAIRS: usize = 1_000_000;

/// Returns the names of the recipes, and of the folders that hold at least one input file.
fn fixture_names(fixtures: &Tree) -> BTreeSet<String> {
    // A link to a folder counts, so that a glob cannot pass over it unnoticed.
    let is_folder_link = |entry: &Entry| entry.kind == Kind::Link && !fixtures.root().join(&entry.path).is_file();
    let entries =
        || fixtures.entries().iter().filter(|entry| entry.path.components().count() > 1 || !is_stray(&entry.path));
    let in_folders = entries().filter(|entry| entry.path.components().count() > 1 || is_folder_link(entry));
    let recipes =
        entries().filter_map(|entry| entry.path.to_str()?.strip_suffix(".toml")).filter(|name| !name.contains('/'));
    in_folders.filter_map(|entry| entry.path.iter().next()?.to_str()).chain(recipes).map(str::to_owned).collect()
}

/// Reads every pair of the suite, in order of id.
pub(crate) fn pairs(
    project: &Project,
    places: &Places,
    scenarios: &Tree,
    fixtures: &Tree,
    frozen: &Frozen,
) -> Result<Vec<Pair>> {
    // An ignored fixture has a name too, so that a glob cannot pass over it unnoticed.
    let ignored = omissions::ignored_fixtures(frozen, fixtures);

    let reader =
        Reader { project, places, scenarios, fixtures, frozen, fixture_names: &fixture_names(fixtures) | &ignored };

    let mut pairs = Vec::new();
    for read in in_parallel(scenarios.entries(), |entry| reader.pairs_of(entry)) {
        pairs.extend(read?);
    }
    omissions::refuse_ignored_fixtures(&pairs, &ignored, places)?;

    let named = named_files(&pairs);
    omissions::refuse_misnamed(scenarios, fixtures, places, |file| named.contains_key(file))?;
    let folder = places.shown(&places.scenarios);
    if pairs.is_empty() {
        return Err(Error::Invalid(
            Problem::new(format!("there are no scenarios in {folder}")).with_help("add a NAME.toml or NAME.t there"),
        ));
    }
    if pairs.len() > MAX_PAIRS {
        return Err(Error::Invalid(
            Problem::new(format!("{folder} gives more than {MAX_PAIRS} pairs"))
                .with_help("narrow its `fixtures` globs"),
        ));
    }
    reader.attach_recipes(&mut pairs)?;
    pairs.sort_by(|a, b| a.id.cmp(&b.id));

    Ok(pairs)
}

/// Reads the files of the scenario and fixture folders.
struct Reader<'a> {
    project: &'a Project,
    places: &'a Places,
    scenarios: &'a Tree,
    fixtures: &'a Tree,
    frozen: &'a Frozen,
    fixture_names: BTreeSet<String>,
}

impl Reader<'_> {
    /// Returns the pairs of one file of the scenario folder. A file that is not a scenario has none.
    fn pairs_of(&self, entry: &Entry) -> Result<Vec<Pair>> {
        let Reader { project, places, scenarios, fixtures, frozen, .. } = *self;
        let shown = places.shown(&scenarios.root().join(&entry.path));
        let invalid = |problem: &str, help: &str| Error::Invalid(Problem::new(problem).with_help(help).about(&shown));
        let path = scenarios.root().join(&entry.path);
        if is_stray(&entry.path) {
            return Ok(Vec::new());
        }
        // Passing over either kind of link would let a suite go green without its scenarios.
        if entry.kind == Kind::Link && path.is_dir() {
            return Err(invalid("a scenario folder cannot be a link", "use a copy"));
        }
        let Some(format) = Format::of(&entry.path) else { return Ok(Vec::new()) };
        if entry.kind == Kind::Link {
            return Err(invalid("a scenario cannot be a link", "use a copy"));
        }
        if path == places.project_file() {
            return Ok(Vec::new());
        }
        let name = entry
            .path
            .with_extension("")
            .to_str()
            .filter(|name| is_valid_name(name) && !name.contains('@'))
            .map(str::to_owned);
        let name =
            name.ok_or_else(|| invalid("a scenario's name must be plain text with no `@` or `\\`", "rename it"))?;
        let document = Document::new(shown.clone(), entry.size, || Ok(scenarios.read(entry)?))?;
        let shared = Shared::new(frozen, places);
        let source = ScenarioSource {
            name: &name,
            path: &path,
            document: &document,
            project,
            places,
            fixtures: &self.fixture_names,
            shared: &shared,
        };
        let (scenario, runs_on) = format.read(&source)?;
        for fixture in runs_on.iter().flatten() {
            if fixture == NO_FIXTURE || !is_valid_name(fixture) {
                return Err(invalid(&format!("`{fixture}` cannot be the name of a fixture"), "rename its folder"));
            }
            if fixtures.get(fixture).is_some() {
                return Err(invalid(
                    &format!("the fixture `{fixture}` is a link"),
                    "make it a folder, or move `fixtures` under [paths]",
                ));
            }
        }
        let in_repository = frozen.repository.as_ref().and_then(|repository| path.strip_prefix(&repository.root).ok());
        let file = in_repository.map_or(shown.clone(), |path| path.to_string_lossy().into_owned());
        let origin = ScenarioFiles { path, digest: entry.digest, named: shared.into_opened() };
        let scenario = Arc::new(Scenario { file, origin, ..scenario });
        Ok(runs_on.into_iter().map(|fixture| Pair::new(scenario.clone(), fixture)).collect())
    }

    /// Gives each pair the recipe of its fixture, if that has one. Each recipe is read once.
    fn attach_recipes(&self, pairs: &mut [Pair]) -> Result<()> {
        let Reader { project, places, fixtures, frozen, .. } = *self;
        let mut recipes = BTreeMap::new();
        for name in pairs.iter().filter_map(|pair| pair.fixture.clone()).collect::<BTreeSet<_>>() {
            let Some(entry) = fixtures.get(format!("{name}.toml")) else { continue };
            let path = fixtures.root().join(&entry.path);
            let shared = Shared::new(frozen, places);
            let document = Document::new(places.shown(&path), entry.size, || Ok(fixtures.read(entry)?))?;
            let recipe = scenario::read_recipe(name.clone(), &document, project, &shared)?;
            let origin = ScenarioFiles { path, digest: entry.digest, named: shared.into_opened() };
            recipes.insert(name, Arc::new(Scenario { origin, ..recipe }));
        }
        for pair in pairs {
            pair.recipe = pair.fixture.as_ref().and_then(|name| recipes.get(name)).cloned();
        }
        Ok(())
    }
}

/// Returns the included steps and the simulators of all pairs.
pub(crate) fn named_files(pairs: &[Pair]) -> BTreeMap<PathBuf, Digest> {
    let definitions = pairs.iter().flat_map(Pair::definitions);
    definitions.flat_map(|scenario| &scenario.origin.named).map(|(path, digest)| (path.clone(), *digest)).collect()
}

fn is_valid_name(name: &str) -> bool {
    !name.contains(|character| is_invisible(character) || character == '\\')
        && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Refuses two pairs whose evidence would go into the same folder. Case is ignored, so that a bundle also unpacks on
/// macOS.
pub(crate) fn refuse_shared_folders(pairs: &[Pair]) -> Result<()> {
    let mut folders: Vec<(String, &Pair)> = pairs.iter().map(|pair| (pair.folder().to_lowercase(), pair)).collect();
    folders.sort_by_key(|(folder, _)| folder.len());
    let mut taken: BTreeMap<&Path, &Pair> = BTreeMap::new();
    for (folder, pair) in &folders {
        if let Some(other) = Path::new(folder).ancestors().find_map(|folder| taken.get(folder)) {
            let (first, second) = (&other.id, &pair.id);
            return Err(Error::Invalid(
                Problem::new(format!("`{first}` and `{second}` would share the folder {}", other.folder()))
                    .with_help("rename one"),
            ));
        }
        taken.insert(Path::new(folder), pair);
    }
    Ok(())
}
