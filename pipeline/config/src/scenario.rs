//! A scenario file.

use std::collections::{BTreeMap, BTreeSet};

use globset::Glob;
use proofrun_model::{Environment, ExpectedExit, FileChecks, Limits, Scenario, Step, UNNAMED_STEP, inside};
use serde::Deserialize;
use toml::Spanned;

use crate::Result;
use crate::document::{Document, suggest};
use crate::project::Project;
use crate::values::*;

table_with_caps!(ScenarioFile {
    description: Option<String>,
    fixtures: Option<Spanned<Words>>,
    files: Option<Files>,
    canaries: Option<Spanned<VariableNames>>,
    artifacts: Option<Spanned<Patterns>>,
    image: Option<Spanned<String>>,
    env: Option<Variables>,
    userns: Option<bool>,
    #[serde(default)]
    step: Vec<StepTable>,
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[step]] table")]
struct StepTable {
    name: Option<Word>,
    run: Run,
    #[serde(default)]
    stdin: String,
    cwd: Option<Word>,
    env: Option<Variables>,
    timeout: Option<Timeout>,
    exit: Option<Exit>,
    #[serde(default)]
    stdout: TextTable,
    #[serde(default)]
    stderr: TextTable,
    #[serde(default)]
    file: BTreeMap<String, Spanned<FileTable>>,
    receipt: Option<WholeLine>,
    #[serde(default)]
    snapshot: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of checks, such as { contains = \"text\" }")]
struct FileTable {
    exists: Option<bool>,
    min_size: Option<Size>,
    equals: Option<String>,
    contains: Option<Needles>,
    excludes: Option<Needles>,
    matches: Option<Regexes>,
}

/// The scenario, and the fixtures that it runs on. `None` is the empty folder.
pub(crate) fn read(
    name: String,
    document: &Document,
    project: &Project,
    fixtures: &BTreeSet<String>,
) -> Result<(Scenario, Vec<Option<String>>)> {
    let file: ScenarioFile = document.parse()?;
    if file.step.is_empty() {
        return Err(document.whole_error("there are no steps; add a [[step]] with a `run` command"));
    }
    let limits = file.limits_over(project.limits);
    let ambiguous = || document.whole_error("there are several images; set `image = \"NAME\"` here or under [run]");
    let mut env = project.env.clone();
    env.extend(file.env.into_iter().flat_map(|env| env.0));
    let steps: Vec<Step> = file.step.into_iter().map(|table| step(document, table, limits)).collect::<Result<_>>()?;

    if let Some(canaries) = &file.canaries
        && let Some(name) = canaries.get_ref().0.iter().find(|name| env.contains_key(*name))
    {
        return Err(
            document.error(canaries.span(), format!("`{name}` is both a canary and in `env`; remove one of them"))
        );
    }
    if let Some(artifacts) = &file.artifacts
        && artifacts.get_ref().0.iter().any(|pattern| pattern.as_str().split('/').any(|part| part == ".."))
    {
        return Err(document.error(artifacts.span(), "an artifact pattern cannot hold `..`; use an absolute path"));
    }
    let scenario = Scenario {
        name,
        description: file.description,
        image: project.image_named(document, file.image)?.ok_or_else(ambiguous)?,
        limits,
        userns: file.userns.unwrap_or(project.userns),
        env,
        files: file.files.map(|files| files.0).unwrap_or_default(),
        canaries: file.canaries.map(|names| names.into_inner().0).unwrap_or_default(),
        artifacts: file.artifacts.map(|patterns| patterns.into_inner().0).unwrap_or_default(),
        steps,
    };
    match file.fixtures {
        None => Ok((scenario, vec![None])),
        Some(patterns) => match matching_fixtures(&patterns.get_ref().0, fixtures) {
            Ok(names) => Ok((scenario, names.into_iter().cloned().map(Some).collect())),
            Err(problem) => Err(document.error(patterns.span(), problem)),
        },
    }
}

/// Each pattern is a name or a glob, and must match something.
pub(crate) fn matching_fixtures<'a>(
    patterns: &[String],
    fixtures: &'a BTreeSet<String>,
) -> Result<BTreeSet<&'a String>, String> {
    if patterns.is_empty() {
        return Err("with no fixture this would never run; leave `fixtures` out to run in an empty folder".into());
    }
    let mut names = BTreeSet::new();
    for pattern in patterns {
        let matched: Vec<&String> = match fixtures.get(pattern) {
            Some(exact) => vec![exact],
            None => {
                let glob = Glob::new(pattern).map_err(|error| error.to_string())?.compile_matcher();
                fixtures.iter().filter(|name| glob.is_match(name)).collect()
            }
        };
        if matched.is_empty() {
            let hint = suggest(pattern, fixtures.iter().map(String::as_str), "fixtures");
            return Err(format!(
                "no fixture matches `{pattern}` (a fixture is a folder with at least one file); {hint}"
            ));
        }
        names.extend(matched);
    }
    Ok(names)
}

fn step(document: &Document, table: StepTable, limits: Limits) -> Result<Step> {
    Ok(Step {
        name: table.name.map_or_else(|| UNNAMED_STEP.into(), |name| name.0),
        run: table.run.0,
        stdin: table.stdin,
        cwd: inside::join(inside::WORK, table.cwd.as_ref().map_or("", |cwd| &cwd.0)),
        env: table.env.map_or_else(Environment::new, |env| env.0),
        timeout: table.timeout.map_or(limits.timeout, |timeout| timeout.0),
        exit: table.exit.map_or(ExpectedExit::Code(0), |exit| exit.0),
        stdout: table.stdout.into_checks(),
        stderr: table.stderr.into_checks(),
        files: table.file.into_iter().map(|(path, table)| file_checks(document, path, table)).collect::<Result<_>>()?,
        receipt: table.receipt.map(|pattern| pattern.0),
        snapshot: table.snapshot,
    })
}

fn file_checks(document: &Document, path: String, table: Spanned<FileTable>) -> Result<FileChecks> {
    let span = table.span();
    let FileTable { exists, min_size, equals, contains, excludes, matches } = table.into_inner();
    let text = TextTable { equals, contains, excludes, matches }.into_checks();
    if path.is_empty() || path.contains('\0') {
        return Err(document.error(span, "this is not a path"));
    }
    if exists == Some(false) && (min_size.is_some() || !text.is_empty()) {
        return Err(document.error(span, "a file that must not exist can have no other check"));
    }
    // Nothing is ever at such a path, so the check could not fail.
    if exists == Some(false) && (path.starts_with("~/") || path.contains(['*', '$'])) {
        return Err(
            document.error(span, "a checked path is literal, with no `~`, `$` or `*`; the home folder is /home/user")
        );
    }
    Ok(FileChecks { path, exists: exists.unwrap_or(true), min_size: min_size.map(|size| size.0), text })
}
