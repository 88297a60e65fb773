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
    /// Decides whether what has changed since `revision` requires a proof. The inner `Err` names a file that requires
    /// the proof. `suite` holds the suite's files and folders.
    pub fn judge(&self, plan: &Plan, revision: &str, suite: &[PathBuf]) -> Result<Result<NotRequired, PathBuf>> {
        let here = &plan.working_tree;
        let (since, mut changed) =
            here.repository_for("--changed-since")?.changes_since(&here.commit_named("--changed-since", revision)?)?;
        changed.extend(here.changed.iter().cloned());
        changed.sort();
        changed.dedup();

        let [required, ignored] = [&self.require, &self.ignore].map(|list| list.as_ref().map(|list| &list.0[..]));
        let covers = |pattern: &PathPattern, path: &Path| covers(plan, pattern, path);
        // A misspelt pattern would otherwise wave every change through.
        let files = || here.tree.entries().iter().map(|entry| here.tree.root().join(&entry.path));
        let is_unused = |pattern: &&PathPattern| !files().any(|file| covers(pattern, &file));
        if let Some(pattern) = required.unwrap_or_default().iter().find(is_unused) {
            let problem = Problem::new(format!("no file of the source matches `{}`", pattern.as_str()))
                .with_help("mend or remove it");
            return Err(Error::Invalid(problem.about("`require` under [changes]").about(crate::PROJECT_FILE)));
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

/// Whether a pattern covers an absolute path. As in `.gitignore`, one with no slash matches in any folder of the
/// source.
fn covers(plan: &Plan, pattern: &PathPattern, path: &Path) -> bool {
    if pattern.as_str().contains('/') {
        return pattern.covers(&plan.places.project, path);
    }
    let root = plan.working_tree.tree.root();
    path.ancestors().skip(1).take_while(|folder| folder.starts_with(root)).any(|folder| pattern.covers(folder, path))
}

/// Returns the first of `changed` that an image is made from. A flake could read any file beside it, so for a flake
/// `is_ignored` decides about all but Nix's own files.
fn first_image_input(plan: &Plan, changed: &[PathBuf], is_ignored: impl Fn(&Path) -> bool) -> Result<Option<PathBuf>> {
    let written = plan.places.never_in_images();
    let is_of_nix = |path: &Path| path.ends_with("flake.lock") || path.extension() == Some("nix".as_ref());
    for image in plan.images.values() {
        let is_flake = matches!(image, ImageSource::Nix { .. });
        let inputs = ImageInputs::of(image, &plan.places.project, &written)?.among(changed, plan.root());
        if let Some(path) = inputs.into_iter().find(|path| !is_flake || is_of_nix(path) || !is_ignored(path)) {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}
