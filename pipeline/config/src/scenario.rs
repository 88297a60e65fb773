//! A scenario file.

use std::collections::{BTreeMap, BTreeSet};

use globset::Glob;
use proofrun_model::{Body, Prerequisites, Scenario, ScenarioFiles};

use crate::Result;
use crate::document::{Document, Spanned};
use crate::project::Project;
use crate::scan::OwnAllowTable;
use crate::script::with_shell;
use crate::shared::Shared;
use crate::step::{self, StepTable};
use crate::suggest::suggest;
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
    shell: Option<Interpreter>,
    tags: Option<Words>,
    stub: Option<Spanned<Stubs>>,
    normalize: Option<Normalizers>,
    live: Option<Name>,
    network: Option<bool>,
    secrets: Option<VariableNames>,
    requires: Option<RequiresTable>,
    optional: Option<bool>,
#[serde(default)]
allow: Vec<Spanned<OwnAllowTable>>,
    #[serde(default)]
    step: Vec<Spanned<StepTable>>,
});

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `tools`, `variables` or `probe`")]
struct RequiresTable {
    #[serde(default)]
    tools: BTreeMap<String, Version>,
    variables: Option<VariableNames>,
    probe: Option<Spanned<Run>>,
}

table_with_caps!(RecipeFile {
    shell: Option<Interpreter>,
    description: Option<String>,
    env: Option<Variables>,
    #[serde(default)]
    step: Vec<Spanned<StepTable>>,
});

/// Reads a recipe, which is the steps that make a fixture. It runs in the image of each pair that needs it.
pub(crate) fn read_recipe(name: String, document: &Document, project: &Project, shared: &Shared) -> Result<Scenario> {
    let file: RecipeFile = document.parse()?;
    let mut recipe = Scenario {
        name,
        limits: file.limits_over(project.limits),
        description: file.description,
        shell: file.shell.map_or(project.shell.clone(), |shell| shell.0),
        userns: project.userns,
        env: project.env.clone(),
        ..Scenario::default()
    };
    recipe.env.extend(file.env.into_iter().flat_map(|env| env.0));
    recipe.body = Body::Steps(step::read_all(document, file.step, &recipe, shared)?);
    refuse_misplaced_access(&recipe, document)?;
    if recipe.has_snapshot() {
        return Err(document.whole_error_with_help("a recipe has no snapshots", "check the fixture in a scenario"));
    }
    Ok(recipe)
}

/// Reads a scenario, and returns it with the fixtures that it runs on. `None` is the empty folder.
pub(crate) fn read(
    name: String,
    document: &Document,
    project: &Project,
    fixtures: &BTreeSet<String>,
    shared: &Shared,
) -> Result<(Scenario, Vec<Option<String>>)> {
    let file: ScenarioFile = document.parse()?;

    let limits = file.limits_over(project.limits);
    let ambiguous =
        || document.whole_error_with_help("there are several images", "set `image = \"NAME\"` here or under [run]");
    let mut env = project.env.clone();
    env.extend(file.env.into_iter().flat_map(|env| env.0));
    let stubs = match &file.stub {
        Some(stubs) => read_stubs(stubs, document, shared)?,
        None => BTreeMap::new(),
    };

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
    let RequiresTable { tools, variables, probe } = file.requires.unwrap_or_default();
    let shell = file.shell.map_or(project.shell.clone(), |shell| shell.0);
    let probe = probe
        .map(|probe| {
            with_shell(probe.get_ref().0.clone(), &shell).map_err(|problem| document.error(probe.span(), problem))
        })
        .transpose()?;
    let mut scenario = Scenario {
        name,
        shell,
        live: file.live.map(|label| label.0),
        network: file.network.unwrap_or(false),
        secrets: file.secrets.map(|names| names.0).unwrap_or_default(),
        requires: Prerequisites {
            tools: tools.into_iter().map(|(name, version)| (name, version.0)).collect(),
            variables: variables.map(|names| names.0).unwrap_or_default(),
            probe,
        },
        optional: file.optional.unwrap_or(false),
        file: String::new(),
        origin: ScenarioFiles::default(),
        description: file.description,
        image: project.image_named(document, file.image)?.ok_or_else(ambiguous)?,
        limits,
        userns: file.userns.unwrap_or(project.userns),
        env,
        files: file.files.map(|files| files.0).unwrap_or_default(),
        canaries: file.canaries.map(|names| names.into_inner().0).unwrap_or_default(),
        artifacts: file.artifacts.map(|patterns| patterns.into_inner().0).unwrap_or_default(),
        tags: file.tags.map(|tags| tags.0).unwrap_or_default(),
        allow: file
            .allow
            .into_iter()
            .map(|table| OwnAllowTable::read(table, document, &project.policy))
            .collect::<Result<_>>()?,
        stubs,
        normalize: file.normalize.map(|rules| rules.0).unwrap_or_default(),
        body: Body::default(),
    };
    scenario.body = Body::Steps(step::read_all(document, file.step, &scenario, shared)?);
    refuse_misplaced_access(&scenario, document)?;
    match file.fixtures {
        None => Ok((scenario, vec![None])),
        Some(patterns) => match matching_fixtures(&patterns.get_ref().0, fixtures) {
            Ok(names) => Ok((scenario, names.into_iter().cloned().map(Some).collect())),
            Err(problem) => Err(document.error(patterns.span(), problem)),
        },
    }
}

/// Returns the text of each stub's simulator, by the tool's name. A tool that must never be called has `None`.
fn read_stubs(
    stubs: &Spanned<Stubs>,
    document: &Document,
    shared: &Shared,
) -> Result<BTreeMap<String, Option<String>>> {
    let mut simulators = BTreeMap::new();
    for (tool, path) in &stubs.get_ref().0 {
        let text = match path {
            Some(path) => {
                let simulator = shared.open(path)?.map_err(|problem| document.error(stubs.span(), problem))?;
                Some(simulator.text().to_owned())
            }
            None => None,
        };
        simulators.insert(tool.clone(), text);
    }
    Ok(simulators)
}

/// Refuses a network or host variables outside a live scenario, and a secret whose name is invalid or taken.
fn refuse_misplaced_access(scenario: &Scenario, document: &Document) -> Result<()> {
    if scenario.live.is_none() && (scenario.network || scenario.host_variables().next().is_some()) {
        return Err(document.whole_error_with_help(
            "only a live scenario can have `network`, `secrets` or variables of the host",
            "add `live = \"LABEL\"`",
        ));
    }
    let is_taken = |name: &&String| {
        !is_identifier(name)
            || scenario.env.contains_key(*name)
            || scenario.canaries.contains(name)
            || scenario.requires.variables.contains(name)
    };
    match scenario.all_secrets().find(is_taken) {
        Some(name) => Err(document.whole_error(format!(
            "the secret `{name}` needs a name of letters, digits and `_` that no other variable has"
        ))),
        None => Ok(()),
    }
}

/// Returns the fixtures that the patterns select. Each pattern is a name or a glob, and must match something.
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
                "no fixture matches `{pattern}` (a fixture is a folder with at least one file, or a recipe); {hint}"
            ));
        }
        names.extend(matched);
    }
    Ok(names)
}

/// Whether the text has a step table, however it is written.
pub(crate) fn has_steps(text: &str) -> bool {
    text.lines().filter(|line| line.contains("step")).any(|line| {
        let line: String = line.split_whitespace().collect();
        line.starts_with("[[step]]") || line.starts_with("step=[")
    })
}
