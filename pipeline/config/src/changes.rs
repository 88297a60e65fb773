//! `[changes]` and `--changed-since`: whether what has changed calls for a proof.

use std::path::{Path, PathBuf};

use proofrun_model::{ImageSource, NotRequired, PathPattern, Problem};
use proofrun_source::ImageInputs;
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
            true => pattern.covers(project, path),
            false => {
                let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(here.tree.root()));
                folders.any(|folder| pattern.covers(folder, path))
            }
        };
        // A misspelt pattern would otherwise wave every change through.
        let files = || here.tree.entries().iter().map(|entry| here.tree.root().join(&entry.path));
        let is_unused = |pattern: &&PathPattern| !files().any(|file| covers(pattern, &file));
        if let Some(pattern) = required.unwrap_or_default().iter().find(is_unused) {
            let problem = format!("no file of the source matches `{}`; mend or remove it", pattern.as_str());
            return Err(Error::Invalid(Problem::new(format!(
                "{}: `require` under [changes]: {problem}",
                crate::PROJECT_FILE
            ))));
        }

        // A link that requires a proof stands for what it leads to.
        let links = files().filter(|file| {
            required.unwrap_or_default().iter().any(|pattern| covers(pattern, file)) && file.is_symlink()
        });
        let link_targets: Vec<PathBuf> = links.flat_map(|link| proofrun_source::way_to(&link)).collect();

        let requires = |path: &&PathBuf| {
            let any = |patterns: &[PathPattern]| patterns.iter().any(|pattern| covers(pattern, path));
            // A submodule is listed as one path, and may hold anything.
            let touches = |place: &Path| path.starts_with(place) || place.starts_with(path);
            let is_required = required.is_none_or(any)
                || path.join(".git").exists()
                || link_targets.iter().any(|target| touches(target));
            suite.iter().any(|place| touches(place))
                || touches(here.tree.root()) && is_required && !ignored.is_some_and(any)
        };
        let is_ignored = |path: &Path| ignored.unwrap_or_default().iter().any(|pattern| covers(pattern, path));
        let required_by = match changed.iter().find(requires) {
            Some(path) => Some(path.clone()),
            None => first_image_input(plan, &changed, is_ignored)?,
        };
        Ok(required_by.map_or(Ok(NotRequired { since, changed: changed.len() }), Err))
    }
}

/// The first of `changed` that an image is made from. A flake could read any file beside it, so there `is_ignored` has
/// the last word on all but Nix's own files.
fn first_image_input(plan: &Plan, changed: &[PathBuf], is_ignored: impl Fn(&Path) -> bool) -> Result<Option<PathBuf>> {
    let (written, root) = (plan.places.never_in_images(), plan.root());
    let is_of_nix = |path: &Path| path.ends_with("flake.lock") || path.extension() == Some("nix".as_ref());
    for image in plan.images.values() {
        let is_flake = matches!(image, ImageSource::Nix { .. });
        let inputs = ImageInputs::of(image, &plan.places.project, &written)?.among(changed, root);
        if let Some(path) = inputs.into_iter().find(|path| !is_flake || is_of_nix(path) || !is_ignored(path)) {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}
