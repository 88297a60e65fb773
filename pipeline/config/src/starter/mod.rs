//! The first files of a project, from what its build system says of it.

mod kinds;

use std::path::{Path, PathBuf};

use proofrun_model::{Problem, shell_words};

use crate::{Error, PROJECT_FILE, Result};

const WORKFLOW: &str = ".github/workflows/proofrun.yml";

pub struct Starter {
    /// Such as `Cargo`.
    pub kind: &'static str,
    /// Each with its text.
    pub files: Vec<(PathBuf, String)>,
}

/// How to build one kind of project.
#[derive(Default)]
struct Recipe {
    kind: &'static str,
    image_name: &'static str,
    image: String,
    env: &'static [(&'static str, &'static str)],
    fetch: Vec<String>,
    fetch_inputs: Vec<String>,
    build: Vec<String>,
    cache: Option<&'static str>,
    /// What a quick build runs in place of `build`, if there is something faster.
    quick_build: Vec<String>,
    /// What it installs, where that can be told without building.
    program: Option<String>,
    /// Such programs often end their usage with a code up to this one, which a crash does not give.
    usage_exit: u8,
    /// Where the suite goes, if new folders at the top would disturb the build.
    suite: Option<&'static str>,
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn script(lines: &[String]) -> String {
    quoted(&(lines.join("\n") + if lines.len() > 1 { "\n" } else { "" }))
}

impl Starter {
    /// `image` takes the place of the language's usual one.
    pub fn for_project(folder: &Path, image: Option<String>) -> Result<Starter> {
        let mut recipe = kinds::recognise(folder)?;
        recipe.image = image.unwrap_or(recipe.image);
        proofrun_model::digest_in(&recipe.image)
            .map_err(|problem| Error::Invalid(Problem::new(format!("--image: {problem}"))))?;
        let files = vec![
            (folder.join(PROJECT_FILE), recipe.project()),
            (folder.join(recipe.suite.unwrap_or_default()).join("scenarios/starts.toml"), recipe.scenario()),
        ];
        Ok(Starter { kind: recipe.kind, files })
    }

    /// `action` is `OWNER/REPOSITORY@COMMIT`. `root` is the repository's, and `folder` the project's within it.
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
        self.files.push((root.join(WORKFLOW), format!("{text}          directory: {directory}\n")));
        Ok(())
    }
}

impl Recipe {
    fn project(&self) -> String {
        let list = |items: Vec<String>| items.join(", ");
        let lines = [
            Some(format!("[image.{}]\nref = {}\n\n[subject]", self.image_name, quoted(&self.image))),
            (!self.env.is_empty()).then(|| {
                format!(
                    "env = {{ {} }}",
                    list(self.env.iter().map(|(name, value)| format!("{name} = {}", quoted(value))).collect())
                )
            }),
            (!self.fetch.is_empty())
                .then(|| format!("# The one command that has a network.\nfetch = {}", script(&self.fetch))),
            (!self.fetch_inputs.is_empty()).then(|| {
                format!("fetch_inputs = [{}]", list(self.fetch_inputs.iter().map(|path| quoted(path)).collect()))
            }),
            Some(format!(
                "# What it installs into $PREFIX/bin is on each scenario's PATH.\nbuild = {}",
                script(&self.build)
            )),
            self.cache.map(|folder| format!("cache = [{}]", quoted(folder))),
            (!self.quick_build.is_empty()).then(|| {
                format!(
                    "\n# A plain `run` builds this way, and `run --fresh` as above.\n[subject.quick]\nbuild = {}",
                    script(&self.quick_build)
                )
            }),
            self.suite.map(|suite| {
                ["scenarios", "fixtures", "snapshots"]
                    .iter()
                    .fold("\n[paths]".into(), |table, key| format!("{table}\n{key} = \"{suite}/{key}\""))
            }),
        ];
        lines.into_iter().flatten().map(|line| line + "\n").collect()
    }

    fn scenario(&self) -> String {
        let ask = |program: &str| {
            let usage = (self.usage_exit > 0).then(|| format!("[ $? -le {} ]", self.usage_exit));
            ["--help", "--version", "-h"]
                .map(|flag| format!("{program} {flag}"))
                .into_iter()
                .chain(usage)
                .collect::<Vec<_>>()
                .join(" || ")
        };
        let run = match &self.program {
            Some(name) => ask(&shell_words(&[name])),
            None => format!("for program in /opt/subject/bin/*; do\n    {}\ndone\n", ask("\"$program\"")),
        };
        format!(
            "description = \"the program starts, and does not crash when it is asked for help\"\n\n[[step]]\nrun = {}\n\
             # Check more with `stdout.contains = \"...\"`, or with `snapshot = true` and `proofrun run --update`.\n",
            quoted(&run)
        )
    }
}
