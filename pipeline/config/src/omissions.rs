//! Tests that would silently not run. Each is an error, because a run without them would look like a proof.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use proofrun_model::text::counted;
use proofrun_model::{Pair, Problem};
use proofrun_source::{Frozen, Kind, Tree, is_stray};
use proofrun_system::in_parallel;

use crate::formats::Format;
use crate::{Error, Places, Result};

/// The number of bytes that are read of a file in order to tell whether it is a test.
const HEAD: u64 = 256 << 10;

/// What merges, patches and cram add to the name of a file when they leave a copy of it.
const COPY_EXTENSIONS: [&str; 5] = ["orig", "bak", "rej", "err", "save"];

/// Refuses a suite whose folders lack files that the commit has.
pub(crate) fn refuse_absent(frozen: &Frozen, places: &Places, suite: &[&Path]) -> Result<()> {
    let submodules = frozen.absent_submodules(suite);
    if !submodules.is_empty() {
        return Err(Error::Invalid(Problem::new(format!(
            "a part of the suite is in a submodule that is not checked out: {}. Run `git submodule update --init --recursive`",
            places.listed(&submodules)
        ))));
    }
    let is_in_suite = |path: &&PathBuf| suite.iter().any(|place| path.starts_with(place));
    let sparse: Vec<PathBuf> = frozen.sparse.iter().filter(is_in_suite).cloned().collect();
    if !sparse.is_empty() {
        return Err(Error::Invalid(Problem::new(format!(
            "a sparse checkout has left out {} of the suite: {}. Add their folders with `git sparse-checkout add`",
            counted(sparse.len(), "file"),
            places.listed(&sparse)
        ))));
    }
    Ok(())
}

/// Refuses the scenarios that git ignores.
pub(crate) fn refuse_ignored_scenarios(frozen: &Frozen, places: &Places) -> Result<()> {
    let is_scenario = |file: &&PathBuf| Format::of(file).is_some_and(|format| format.recognises(&head_of(file)));
    let ignored: Vec<PathBuf> = ignored_in(frozen, &places.scenarios).filter(is_scenario).cloned().collect();
    match ignored.first() {
        None => Ok(()),
        Some(first) => Err(Error::Invalid(
            Problem::new(format!(
                "git ignores {}, which would never run: {}. `git check-ignore -v {}` shows the rule",
                counted(ignored.len(), "scenario"),
                places.listed(&ignored),
                places.shown(first)
            ))
            .with_help(format!("change it, or move the file out of {}", places.shown(&places.scenarios))),
        )),
    }
}

/// The fixtures that git hides: folders of which it ignores every file, and recipes.
pub(crate) fn ignored_fixtures(frozen: &Frozen, fixtures: &Tree) -> BTreeSet<String> {
    let name_of = |file: &PathBuf| {
        let path = file.strip_prefix(fixtures.root()).ok()?;
        let top = path.iter().next()?.to_str()?;
        if path.components().count() == 1 {
            top.strip_suffix(".toml").map(str::to_owned)
        } else if !top.starts_with('.') && fixtures.below(top.as_ref()).is_empty() {
            Some(top.to_owned())
        } else {
            None
        }
    };
    ignored_in(frozen, fixtures.root()).filter_map(name_of).collect()
}

/// Refuses a pair on one of the `ignored` fixtures.
pub(crate) fn refuse_ignored_fixtures(pairs: &[Pair], ignored: &BTreeSet<String>, places: &Places) -> Result<()> {
    for pair in pairs {
        if let Some(name) = pair.fixture.as_ref().filter(|name| ignored.contains(*name)) {
            return Err(Error::Invalid(Problem::new(format!(
                "git ignores the fixture `{name}` or its recipe, so `{}` would not run in a clone. Change that rule of .gitignore, or move the fixture out of {}",
                pair.id,
                places.shown(&places.fixtures)
            ))));
        }
    }
    Ok(())
}

/// Refuses a scenario or a recipe whose name keeps it from being taken for one. `is_named` says whether a scenario
/// names a file, as it does the steps that it includes.
pub(crate) fn refuse_misnamed(
    scenarios: &Tree,
    fixtures: &Tree,
    places: &Places,
    is_named: impl Fn(&Path) -> bool,
) -> Result<()> {
    let beside_fixtures = fixtures.entries().iter().filter(|entry| entry.path.components().count() == 1);
    let in_scenarios = scenarios.entries().iter().map(|entry| (scenarios.root().join(&entry.path), entry.kind));
    let files: Vec<PathBuf> = in_scenarios
        .chain(beside_fixtures.map(|entry| (fixtures.root().join(&entry.path), entry.kind)))
        .filter(|(file, kind)| *kind != Kind::Link && !is_stray(file) && !is_named(file))
        .map(|(file, _)| file)
        .collect();
    let endings = in_parallel(&files, |file| right_ending(file, file.parent() == Some(fixtures.root())));
    let misnamed = files.iter().zip(endings).filter_map(|(file, ending)| {
        Some(format!(
            "`{}` looks like a test, but would never run: its name must end in `{}`. Rename it, or move it to another folder",
            places.shown(file),
            ending?
        ))
    });
    let problems: Vec<String> = misnamed.take(20).collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Invalid(Problem::new(problems.join("\n")))) }
}

/// Returns the ending that a file should have, if it looks like a test and is not named like one.
fn right_ending(file: &Path, is_beside_fixtures: bool) -> Option<&'static str> {
    let name = file.file_name()?.to_string_lossy();
    let extension = extension_of(file);
    let is_taken = if is_beside_fixtures { name.ends_with(".toml") } else { Format::of(file).is_some() };
    if is_taken || COPY_EXTENSIONS.contains(&&*extension) {
        return None;
    }
    let text = head_of(file);
    let is_named_like_toml =
        extension.is_empty() || name.contains("toml") || strsim::osa_distance(&extension, "toml") <= 1;
    if Format::Toml.recognises(&text) && (is_named_like_toml || toml::de::DeTable::parse(&text).is_ok()) {
        return Some(".toml");
    }
    // A README shows commands in the same way, so here the name must point to cram as well.
    let is_named_like_cram = ["cram", "prysk", "tt", "t"].contains(&extension.trim())
        || name.contains(".t.")
        || extension.is_empty() && name.contains(char::is_lowercase) && !text.starts_with("#!");
    if !is_beside_fixtures && is_named_like_cram && Format::Cram.recognises(&text) { Some(".t") } else { None }
}

/// The ignored files in `folder` that a person may have written.
fn ignored_in<'a>(frozen: &'a Frozen, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
    let is_of_a_tool = |above: &Path| {
        ["node_modules", "__pycache__"].iter().any(|name| above.ends_with(name))
            || ["CACHEDIR.TAG", "pyvenv.cfg"]
                .iter()
                .any(|mark| frozen.left_out.binary_search(&above.join(mark)).is_ok())
    };
    frozen.left_out.iter().filter(move |file| {
        file.starts_with(folder)
            && !is_stray(file)
            && !file.ancestors().take_while(|above| *above != folder).any(is_of_a_tool)
    })
}

fn extension_of(file: &Path) -> String {
    file.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Returns the start of a file. One that cannot be read is taken for empty, and so is not a test.
fn head_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(HEAD).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}
