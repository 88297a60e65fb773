//! `${NAME}` in a step.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text_check::strings_in;
use crate::{Action, Command, Environment, Input, Step, TextCheck, Wait};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("it is valid"));

/// Replaces each `${NAME}` in `text`. A value is put in as it is, and never expanded again. A name that is not among
/// `variables` stays, and is passed to `unknown`.
pub fn expand(text: &mut String, variables: &Environment, mut unknown: impl FnMut(&str)) {
    let value = |found: &Captures| match found.get(1).map(|name| name.as_str()) {
        None => "${".to_owned(),
        Some(name) => variables.get(name).cloned().unwrap_or_else(|| {
            unknown(name);
            found[0].to_owned()
        }),
    };
    if text.contains("${") {
        *text = VARIABLE.replace_all(text, value).into_owned();
    }
}

impl Step {
    /// Returns a copy of the step with its variables replaced. `Err` holds a name that is not among `variables`.
    pub fn expanded(&self, variables: &Environment) -> Result<Step, String> {
        let mut step = self.clone();
        let mut unknown = None;
        for text in step.texts() {
            expand(text, variables, |name| unknown = Some(name.to_owned()));
        }
        unknown.map_or(Ok(step), Err)
    }

    /// Returns the texts in which variables are replaced. A shell command is not among them: it gets variables from its
    /// environment, where they stay text.
    fn texts(&mut self) -> Vec<&mut String> {
        let mut texts = vec![&mut self.cwd];
        texts.extend(self.env.values_mut());
        if let Action::Run(Command::Argv(argv)) | Action::Start { command: Command::Argv(argv), .. } = &mut self.action
        {
            texts.extend(argv);
        }
        if let Some(Wait::File(path)) = &mut self.wait {
            texts.push(path);
        }
        let mut checks: Vec<_> =
            self.stdout.iter_mut().chain(&mut self.stderr).chain(self.calls.values_mut().flatten()).collect();
        texts.extend(&mut self.screenshots);
        if let Some(terminal) = &mut self.terminal {
            checks.extend(&mut terminal.checks);
            for input in &mut terminal.input {
                match input {
                    Input::Wait(check) => checks.push(check),
                    Input::Send(text) => texts.push(text),
                    Input::Key(_) | Input::Snapshot | Input::Visual(_) => {}
                }
            }
        }
        for file in &mut self.files {
            texts.push(&mut file.path);
            checks.extend(&mut file.text);
        }
        texts.extend(checks.into_iter().flat_map(TextCheck::expandable_texts));
        for query in &mut self.sqlite {
            texts.push(&mut query.db);
            texts.extend(strings_in(&mut query.rows));
        }
        texts
    }
}
