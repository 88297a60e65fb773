//! The first files of a project, from what its build system says of it.

mod kinds;
mod template;

use std::path::{Path, PathBuf};

use proofrun_model::Problem;

use crate::{Error, PROJECT_FILE, Result};

const WORKFLOW: &str = ".github/workflows/proofrun.yml";

/// The files that `proofrun init` offers to write.
pub struct Starter {
    /// The build system, such as `Cargo`.
    pub kind: &'static str,
    pub project: StarterFile,
    pub scenario: StarterFile,
    pub workflow: Option<StarterFile>,
}

/// A file to write, with its text.
pub struct StarterFile {
    pub path: PathBuf,
    pub text: String,
}

impl Starter {
    /// Makes the files for the project in `folder`. `image` takes the place of the language's usual one.
    pub fn for_project(folder: &Path, image: Option<String>) -> Result<Starter> {
        let mut template = kinds::recognise(folder)?;
        template.image = image.unwrap_or(template.image);
        proofrun_model::digest_in(&template.image)
            .map_err(|problem| Error::Invalid(Problem::new(format!("--image: {problem}"))))?;
        let suite = folder.join(template.suite.unwrap_or_default());
        Ok(Starter {
            kind: template.kind,
            project: StarterFile { path: folder.join(PROJECT_FILE), text: template.project() },
            scenario: StarterFile { path: suite.join("scenarios/starts.toml"), text: template.scenario() },
            workflow: None,
        })
    }

    /// Adds a GitHub workflow that uses `action`, which is `OWNER/REPOSITORY@COMMIT`. `root` is the repository's root,
    /// and `folder` is the project's folder within it.
    pub fn add_workflow(&mut self, action: &str, root: &Path, folder: &Path) -> Result<()> {
        let is_plain = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte))
        };
        let parts = action
            .split_once('@')
            .filter(|(repository, commit)| repository.contains('/') && is_plain(repository) && is_plain(commit));
        let (repository, commit) =
            parts.ok_or_else(|| Error::Invalid(Problem::new("--workflow: expected OWNER/REPOSITORY@COMMIT")))?;
        let directory = serde_json::Value::from(folder.to_string_lossy());
        let text =
            include_str!("workflow.yml").replace("ACTION", &format!("{repository}/.github/actions/proof@{commit}"));
        let text = format!("{text}          directory: {directory}\n");
        self.workflow = Some(StarterFile { path: root.join(WORKFLOW), text });
        Ok(())
    }
}
