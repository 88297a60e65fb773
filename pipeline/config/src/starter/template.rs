//! How to build one kind of project, and the text of the files that say so.

use proofrun_model::shell_words;

/// How to build one kind of project.
#[derive(Default)]
pub(super) struct Template {
    pub kind: &'static str,
    pub image_name: &'static str,
    pub image: String,
    pub env: &'static [(&'static str, &'static str)],
    pub fetch: Vec<String>,
    pub fetch_inputs: Vec<String>,
    pub build: Vec<String>,
    pub cache: Option<&'static str>,
    /// What a quick build runs in place of `build`, if there is something faster.
    pub quick_build: Vec<String>,
    /// What it installs, where that can be told without building.
    pub program: Option<String>,
    /// The highest exit code with which such programs end after printing their usage. A crash gives a higher one.
    pub usage_exit: u8,
    /// Where the suite goes, if new folders at the top would disturb the build.
    pub suite: Option<&'static str>,
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Writes the lines of a script as one TOML string.
fn script(lines: &[String]) -> String {
    quoted(&(lines.join("\n") + if lines.len() > 1 { "\n" } else { "" }))
}

impl Template {
    /// Returns the text of `proofrun.toml`.
    pub fn project(&self) -> String {
        let mut lines = vec![format!("[image.{}]\nref = {}\n\n[subject]", self.image_name, quoted(&self.image))];
        if !self.env.is_empty() {
            let variables: Vec<String> =
                self.env.iter().map(|(name, value)| format!("{name} = {}", quoted(value))).collect();
            lines.push(format!("env = {{ {} }}", variables.join(", ")));
        }
        if !self.fetch.is_empty() {
            lines.push(format!("# The one command that has a network.\nfetch = {}", script(&self.fetch)));
        }
        if !self.fetch_inputs.is_empty() {
            let paths: Vec<String> = self.fetch_inputs.iter().map(|path| quoted(path)).collect();
            lines.push(format!("fetch_inputs = [{}]", paths.join(", ")));
        }
        lines.push("# What it installs into $PREFIX/bin is on each scenario's PATH.".into());
        lines.push(format!("build = {}", script(&self.build)));
        if let Some(folder) = self.cache {
            lines.push(format!("cache = [{}]", quoted(folder)));
        }
        if !self.quick_build.is_empty() {
            lines.push("\n# A plain `run` builds this way, and `run --fresh` as above.".into());
            lines.push(format!("[subject.quick]\nbuild = {}", script(&self.quick_build)));
        }
        if let Some(suite) = self.suite {
            lines.push("\n[paths]".into());
            for key in ["scenarios", "fixtures", "snapshots"] {
                lines.push(format!("{key} = \"{suite}/{key}\""));
            }
        }
        lines.join("\n") + "\n"
    }

    /// Returns the text of the first scenario, which only checks that the program starts.
    pub fn scenario(&self) -> String {
        let ask = |program: &str| {
            let mut attempts = Vec::from(["--help", "--version", "-h"].map(|flag| format!("{program} {flag}")));
            if self.usage_exit > 0 {
                attempts.push(format!("[ $? -le {} ]", self.usage_exit));
            }
            attempts.join(" || ")
        };
        let run = match &self.program {
            Some(name) => ask(&shell_words(&[name])),
            None => format!("for program in /opt/subject/bin/*; do\n    {}\ndone\n", ask("\"$program\"")),
        };
        // A script that cannot be parsed exits with 2, as many a program does after printing its usage.
        let check = if self.usage_exit > 0 { "stderr.no_line = '(?i)syntax error'\n" } else { "" };
        format!(
            "description = \"the program starts, and does not crash when it is asked for help\"\n\n[[step]]\nrun = {}\n{check}\
             # Check more with `stdout.contains = \"...\"`, or with `snapshot = true` and `proofrun run --update`.\n",
            quoted(&run)
        )
    }
}
