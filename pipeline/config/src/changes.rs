//! `[changes]` and `--changed-since`: whether what has changed calls for a proof.

use std::path::{Path, PathBuf};

use proofrun_model::{ImageSource, NotRequired, PathPattern, without_dots};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::values::Patterns;
use crate::{Error, Plan, Result};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ChangesTable {
    /// Only these paths of the source require a proof. Default: all.
    require: Option<Patterns>,
    /// These never do, unless they are part of the suite.
    ignore: Option<Patterns>,
}

impl ChangesTable {
    /// The inner `Err` names a file that requires the proof. `suite` holds the suite's files and folders.
    pub fn judge(&self, plan: &Plan, revision: &str, suite: &[PathBuf]) -> Result<Result<NotRequired, PathBuf>> {
        let (here, project) = (&plan.working_tree, &plan.places.project);
        let (since, mut changed) =
            here.repository_for("--changed-since")?.changes_since(&here.commit_named("--changed-since", revision)?)?;
        changed.extend(here.changed.iter().cloned());
        changed.sort();
        changed.dedup();

        let [required, ignored] = [&self.require, &self.ignore].map(|list| list.as_ref().map(|list| &list.0[..]));
        let covers = |pattern: &PathPattern, path: &Path| match pattern.as_str().contains('/') {
            true => is_below(project, pattern, path),
            false => {
                let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(here.tree.root()));
                folders.any(|folder| is_below(folder, pattern, path))
            }
        };
        // A misspelt pattern would otherwise wave every change through.
        let files = || here.tree.entries().iter().map(|entry| here.tree.root().join(&entry.path));
        let is_unused = |pattern: &&PathPattern| !files().any(|file| covers(pattern, &file));
        if let Some(pattern) = required.unwrap_or_default().iter().find(is_unused) {
            let problem = format!("no file of the source matches `{}`; mend or remove it", pattern.as_str());
            return Err(Error::Invalid(format!("{}: `require` under [changes]: {problem}", crate::PROJECT_FILE)));
        }

        let requires = |path: &&PathBuf| {
            let any = |patterns: &[PathPattern]| patterns.iter().any(|pattern| covers(pattern, path));
            // A submodule is listed as one path, and may hold anything.
            let touches = |place: &Path| path.starts_with(place) || place.starts_with(path);
            let is_required = required.is_none_or(any) || path.join(".git").exists();
            suite.iter().any(|place| touches(place))
                || plan.images.values().any(|image| is_made_from(image, project, path))
                || touches(here.tree.root()) && is_required && !ignored.is_some_and(any)
        };
        Ok(changed.iter().find(requires).cloned().map_or(Ok(NotRequired { since, changed: changed.len() }), Err))
    }
}

fn is_below(folder: &Path, pattern: &PathPattern, path: &Path) -> bool {
    path.strip_prefix(without_dots(&folder.join(pattern.base()))).is_ok_and(|below| pattern.matches_below_base(below))
}

fn is_made_from(image: &ImageSource, project: &Path, path: &Path) -> bool {
    let is = |place: &Path| path.starts_with(without_dots(place));
    let is_input = |inputs: &[PathPattern]| inputs.iter().any(|pattern| is_below(project, pattern, path));
    match image {
        ImageSource::Reference(_) => false,
        ImageSource::Nix(_) => {
            path.ends_with("flake.lock") || path.extension().is_some_and(|extension| extension == "nix")
        }
        ImageSource::Dockerfile { path: file, inputs } => is(file) || is_input(inputs),
        ImageSource::Host { paths, .. } => paths.iter().any(|place| is(place)),
        ImageSource::Archive(archive) => is(archive),
        ImageSource::Script { command, inputs } => {
            let is_named = |word: &str| without_dots(&project.join(word)) == path;
            command.words().iter().flat_map(|argument| argument.split_whitespace()).any(is_named) || is_input(inputs)
        }
    }
}
