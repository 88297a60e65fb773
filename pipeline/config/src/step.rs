//! The steps of a scenario or a recipe, with what they include.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proofrun_model::{
    Action, Command, Environment, ExpectedExit, FileChecks, Input, Query, Scenario, SnapshotKind, Step, Terminal,
    TextCheck, UNNAMED_STEP,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::document::{Document, Spanned};
use crate::script::with_shell_expecting;
use crate::shared::Shared;
use crate::suggest::suggest;
use crate::values::*;

/// The most steps that a scenario may have. Includes that include others can multiply them.
const MAX_STEPS: usize = 10_000;
const MAX_NESTING: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[step]] table")]
pub(crate) struct StepTable {
    /// For reports and file names.
    name: Option<Word>,
    /// A string is a script for the shell, and fails where any of its commands does. An array is a program and its arguments.
    run: Option<Spanned<Run>>,
    /// What runs a string `run`: a name such as "bash", or an array such as ["pwsh", "-Command"].
    shell: Option<Interpreter>,
    /// A file of steps, relative to proofrun.toml, that stand in place of this one.
    include: Option<InnerPath>,
    /// With `run`, it goes on in the background under this name. With `signal`, the one to signal.
    service: Option<Name>,
    signal: Option<Signal>,
    /// What shows that the service is ready.
    wait: Option<Awaited>,
    stdin: Option<String>,
    cwd: Option<Word>,
    env: Option<Variables>,
    /// Variables of the host that only this step gets.
    secrets: Option<VariableNames>,
    timeout: Option<Timeout>,
    exit: Option<Exit>,
    stdout: Option<Spanned<TextTable>>,
    stderr: Option<Spanned<TextTable>>,
    /// Checks by path.
    file: Option<BTreeMap<String, Spanned<FileTable>>>,
    /// Checks by stub, on this step's calls: one line for each.
    calls: Option<BTreeMap<String, TextTable>>,
    sqlite: Option<Vec<QueryTable>>,
    /// Variables for later steps, each from a JSONPath or a regex on stdout.
    capture: Option<Captures>,
    receipt: Option<WholeLine>,
    snapshot: Option<Snapshot>,
    /// Runs it on a terminal of this size, such as "120x40".
    tty: Option<Tty>,
    /// What to wait for on the screen, and to type.
    input: Option<Inputs>,
    screen: Option<Spanned<TextTable>>,
    /// Pictures to draw of the screen or the output: NAME.svg, NAME.png or NAME.gif.
    visual: Option<Visuals>,
    /// Pictures that the step itself must write.
    screenshot: Option<Screenshots>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `db`, `query` and `rows`")]
struct QueryTable {
    db: Word,
    query: Word,
    rows: Rows,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepsFile {
    #[serde(default)]
    step: Vec<Spanned<StepTable>>,
}

/// Collects a scenario's steps, and remembers what the earlier ones have defined.
struct Reader<'a> {
    scenario: &'a Scenario,
    shared: &'a Shared<'a>,
    steps: Vec<Step>,
    /// The variables that earlier steps have made. Their values are not known yet.
    variables: Environment,
    services: BTreeSet<String>,
    /// The chain of files that are being included.
    including: Vec<String>,
}

/// Reads the steps of `scenario`, whose other fields are filled in already.
pub(crate) fn read_all(
    document: &Document,
    tables: Vec<Spanned<StepTable>>,
    scenario: &Scenario,
    shared: &Shared,
) -> Result<Vec<Step>> {
    let variables = scenario
        .canaries
        .iter()
        .chain(&scenario.requires.variables)
        .map(|name| (name.clone(), String::new()))
        .collect();
    let mut reader =
        Reader { scenario, shared, steps: Vec::new(), variables, services: BTreeSet::new(), including: Vec::new() };
    reader.read(document, tables)?;
    Ok(reader.steps)
}

impl Reader<'_> {
    fn read(&mut self, document: &Document, tables: Vec<Spanned<StepTable>>) -> Result<()> {
        if tables.is_empty() {
            return Err(document.whole_error_with_help("there are no steps", "add a [[step]] with a `run` command"));
        }
        for table in tables {
            let (span, mut table) = table.into_parts();
            if self.steps.len() == MAX_STEPS {
                return Err(document.error(span, format!("there are more than {MAX_STEPS} steps; split the scenario")));
            }
            match table.include.take() {
                Some(_) if !table.is_empty() => {
                    return Err(document.error(span, "a step with `include` can have no other key"));
                }
                Some(path) => self.include(document, span, path.0)?,
                None => {
                    let step = self.step(document, span.clone(), table)?;
                    self.add_step(step).map_err(|problem| document.error(span, problem))?;
                }
            }
        }
        Ok(())
    }

    fn include(&mut self, document: &Document, span: Range<usize>, path: String) -> Result<()> {
        if self.including.contains(&path) || self.including.len() == MAX_NESTING {
            let chain = self.including.join(" -> ");
            return Err(
                document.error(span, format!("these includes form a cycle, or nest too deep: {chain} -> {path}"))
            );
        }
        let included = self.shared.open(&path)?.map_err(|problem| document.error(span, problem))?;
        self.including.push(path);
        self.read(&included, included.parse::<StepsFile>()?.step)?;
        self.including.pop();
        Ok(())
    }

    /// Turns one `[[step]]` table into a step, and refuses keys that do not go together.
    fn step(&self, document: &Document, span: Range<usize>, table: StepTable) -> Result<Step> {
        let refuse = |problem: &str| document.error(span.clone(), problem);
        if let Some(key) = table.key_with_no_checks() {
            return Err(refuse(&format!("`{key}` is empty, so it checks nothing; fill it, or remove it")));
        }
        let is_script = table.run.as_ref().is_some_and(|run| matches!(run.get_ref().0, Command::Script(_)));
        if table.shell.is_some() && !is_script {
            return Err(refuse("`shell` needs a `run` that is a string"));
        }
        let shell = table.shell.as_ref().map_or(&self.scenario.shell, |shell| &shell.0);
        let exit = table.exit.map_or(ExpectedExit::Code(0), |exit| exit.0);
        let run = table.run.map(|run| {
            let span = run.span();
            with_shell_expecting(run.into_inner().0, shell, exit).map_err(|problem| document.error(span, problem))
        });
        let action = match (run.transpose()?, table.service, table.signal) {
            (Some(run), None, None) if table.wait.is_none() => Action::Run(run),
            (Some(_), Some(_), None) if table.stdin.is_some() => return Err(refuse("a service takes no `stdin`")),
            (Some(run), Some(service), None) => Action::Start { service: service.0, command: run },
            (None, Some(service), Some(signal)) => Action::Signal { service: service.0, signal: signal.0 },
            (None, None, None) => return Err(refuse("missing key `run`")),
            _ => return Err(refuse("`service` goes with either `run` or `signal`, and `wait` and `signal` need it")),
        };
        if table.stderr.is_some() && !matches!(action, Action::Run(_)) {
            return Err(refuse("a service's streams are merged; check `stdout`"));
        }
        let size = table.tty.and_then(|size| size.0);
        let snapshot = table.snapshot.and_then(|kind| kind.0);
        if size.is_none() && (table.input.is_some() || table.screen.is_some()) {
            return Err(refuse("`input` and `screen` need a terminal; add `tty = \"80x24\"`"));
        }
        let terminal_conflicts = [
            (!matches!(action, Action::Run(_)), "a service has no terminal"),
            (table.stdin.is_some(), "a terminal takes `input`, not `stdin`"),
            (table.stderr.is_some(), "a terminal merges both streams; check `screen`, or its raw bytes in `stdout`"),
            (snapshot == Some(SnapshotKind::Json), "a snapshot of a terminal is of its screen; use `snapshot = true`"),
        ];
        if size.is_some()
            && let Some((_, problem)) = terminal_conflicts.iter().find(|(applies, _)| *applies)
        {
            return Err(refuse(problem));
        }
        let stream = |table| stream_checks(document, table);
        let calls =
            table.calls.into_iter().flatten().map(|(tool, checks)| Ok((tool, checks.into_checks().map_err(refuse)?)));
        let input = table.input.map(|input| input.0).unwrap_or_default();
        let checks = for_a_screen(stream(table.screen)?).map_err(|problem| refuse(&problem))?;
        let queries = table.sqlite.into_iter().flatten();
        let mut stdout = stream(table.stdout)?;
        if size.is_some() {
            stdout.extend(stdout.iter().filter_map(as_a_terminal_sends_it).collect::<Vec<_>>());
        }
        Ok(Step {
            name: table.name.map_or_else(|| UNNAMED_STEP.into(), |name| name.0),
            action,
            wait: table.wait.map(|wait| wait.0),
            stdin: table.stdin.unwrap_or_default(),
            secrets: table.secrets.map(|names| names.0).unwrap_or_default(),
            cwd: table.cwd.map(|cwd| cwd.0).unwrap_or_default(),
            env: table.env.map_or_else(Environment::new, |env| env.0),
            timeout: table.timeout.map_or(self.scenario.limits.timeout, |timeout| timeout.0),
            exit,
            stdout,
            stderr: stream(table.stderr)?,
            files: table
                .file
                .into_iter()
                .flatten()
                .map(|(path, table)| file_checks(document, path, table))
                .collect::<Result<_>>()?,
            calls: calls.collect::<Result<_>>()?,
            sqlite: queries.map(|query| Query { db: query.db.0, sql: query.query.0, rows: query.rows.0 }).collect(),
            capture: table.capture.map(|all| all.0).unwrap_or_default(),
            receipt: table.receipt.map(|pattern| pattern.0),
            snapshot,
            terminal: size.map(|size| Terminal { size, input, checks }),
            visuals: table.visual.map(|all| all.0).unwrap_or_default(),
            screenshots: table.screenshot.map(|all| all.0).unwrap_or_default(),
        })
    }

    /// Returns a variable that a JSONPath or an SQL query of the step names. It would stay as it is there, and so match
    /// nothing.
    fn variable_in_a_query(&self, step: &Step) -> Option<&String> {
        let paths = text_checks(step)
            .filter_map(|check| if let TextCheck::Json(selector, _) = check { Some(&selector.text) } else { None });
        let queries: Vec<&String> = paths.chain(step.sqlite.iter().map(|query| &query.sql)).collect();
        self.variables.keys().find(|name| queries.iter().any(|query| query.contains(&format!("${{{name}}}"))))
    }

    /// Returns a variable that an `excludes` of the step names as `$NAME`. Only `${NAME}` is replaced.
    fn variable_without_braces(&self, step: &Step) -> Option<&String> {
        let excluded =
            text_checks(step).filter_map(|check| if let TextCheck::Excludes(text) = check { Some(text) } else { None });
        let mut after_dollars = excluded.flat_map(|text| text.split('$').skip(1));
        after_dollars.find_map(|rest| {
            let name = rest.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next()?;
            self.variables.get_key_value(name).map(|(name, _)| name)
        })
    }

    /// Adds a step, after checking the names that it uses against what comes before it.
    fn add_step(&mut self, step: Step) -> Result<(), String> {
        if let Err(name) = step.expanded(&self.variables) {
            if self.scenario.secrets.iter().chain(&step.secrets).any(|secret| *secret == name) {
                return Err(format!(
                    "the secret `{name}` reaches a step only in its environment; read it there, as `${name}` in a shell command"
                ));
            }
            let hint = suggest(&name, self.variables.keys().map(String::as_str), "variables");
            return Err(format!(
                "no earlier step captures `{name}` (for the text itself, write `$${{{name}}}`); {hint}"
            ));
        }
        if let Some(name) = self.variable_in_a_query(&step) {
            return Err(format!(
                "`${{{name}}}` is not replaced in a JSONPath or in SQL; select more, and put it in the expected value"
            ));
        }
        if let Some(name) = self.variable_without_braces(&step) {
            return Err(format!(
                "`${name}` is not replaced in a check; write `${{{name}}}`, or use `no_line` for the text itself"
            ));
        }
        if let Some(tool) = step.calls.keys().find(|tool| !self.scenario.stubs.contains_key(*tool)) {
            return Err(format!(
                "`{tool}` is no stub; {}",
                suggest(tool, self.scenario.stubs.keys().map(String::as_str), "stubs")
            ));
        }
        match &step.action {
            Action::Start { service, .. } if !self.services.insert(service.clone()) => {
                return Err(format!("an earlier step starts the service `{service}`; give this one another name"));
            }
            Action::Signal { service, .. } if !self.services.contains(service) => {
                return Err(format!(
                    "no earlier step starts `{service}`; {}",
                    suggest(service, self.services.iter().map(String::as_str), "services")
                ));
            }
            _ => {}
        }
        refuse_pictures_of_one_name(&step)?;
        self.variables.extend(step.capture.keys().map(|name| (name.clone(), String::new())));
        self.steps.push(step);
        Ok(())
    }
}

impl StepTable {
    /// Returns a key that is present but empty, and so checks nothing.
    fn key_with_no_checks(&self) -> Option<&'static str> {
        let is_blank =
            |table: &Option<Spanned<TextTable>>| table.as_ref().is_some_and(|table| table.get_ref().is_empty());
        let keys = [
            ("stdout", is_blank(&self.stdout)),
            ("stderr", is_blank(&self.stderr)),
            ("screen", is_blank(&self.screen)),
            ("file", self.file.as_ref().is_some_and(BTreeMap::is_empty)),
            (
                "calls",
                self.calls.as_ref().is_some_and(|calls| calls.is_empty() || calls.values().any(TextTable::is_empty)),
            ),
            ("sqlite", self.sqlite.as_ref().is_some_and(Vec::is_empty)),
            ("capture", self.capture.as_ref().is_some_and(|captures| captures.0.is_empty())),
        ];
        keys.into_iter().find(|(_, is_empty)| *is_empty).map(|(key, _)| key)
    }

    fn is_empty(&self) -> bool {
        matches!(
            self,
            StepTable {
                name: None,
                run: None,
                shell: None,
                include: None,
                service: None,
                signal: None,
                wait: None,
                stdin: None,
                cwd: None,
                env: None,
                secrets: None,
                timeout: None,
                exit: None,
                stdout: None,
                stderr: None,
                file: None,
                calls: None,
                sqlite: None,
                capture: None,
                receipt: None,
                snapshot: None,
                tty: None,
                input: None,
                screen: None,
                visual: None,
                screenshot: None
            }
        )
    }
}

/// Every check that the step makes on a text.
fn text_checks(step: &Step) -> impl Iterator<Item = &TextCheck> {
    let of_files = step.files.iter().flat_map(|file| &file.text);
    let of_screen = step.terminal.iter().flat_map(|terminal| &terminal.checks);
    step.stdout.iter().chain(&step.stderr).chain(of_files).chain(of_screen).chain(step.calls.values().flatten())
}

/// Reads the checks of `stdout`, `stderr` or `screen`.
fn stream_checks(document: &Document, table: Option<Spanned<TextTable>>) -> Result<Vec<TextCheck>> {
    let Some(table) = table else { return Ok(Vec::new()) };
    let span = table.span();
    table.into_inner().into_checks().map_err(|problem| document.error(span, problem))
}

/// Refuses a step two of whose pictures would be stored under the same name.
fn refuse_pictures_of_one_name(step: &Step) -> Result<(), String> {
    let midway =
        step.input().iter().filter_map(|input| if let Input::Visual(visual) = input { Some(visual) } else { None });
    let drawn = step.visuals.iter().chain(midway).map(|visual| visual.name.as_str());
    let written = step.screenshots.iter().filter_map(|path| path.rsplit('/').next());
    let mut names = BTreeSet::new();
    for name in drawn.chain(written) {
        if !names.insert(name.to_lowercase()) {
            return Err(format!("this step has two pictures named `{name}`; rename one"));
        }
    }
    Ok(())
}

/// Reads the checks on one path.
fn file_checks(document: &Document, path: String, table: Spanned<FileTable>) -> Result<FileChecks> {
    let (span, table) = table.into_parts();
    let exists = table.exists;
    let min_size = table.min_size.as_ref().map(|size| size.0);
    let text = table.into_text_table().into_checks().map_err(|problem| document.error(span.clone(), problem))?;
    if path.is_empty() || path.contains('\0') {
        return Err(document.error(span, "this is not a path"));
    }
    if exists == Some(false) && (min_size.is_some() || !text.is_empty()) {
        return Err(document.error(span, "a file that must not exist can have no other check"));
    }
    // Nothing is ever at such a path, so the check could never pass, or never fail.
    let is_in_home = path == "~" || path.starts_with("~/");
    if is_in_home || exists == Some(false) && path.replace("${", "").contains(['*', '$']) {
        return Err(
            document.error(span, "a checked path is literal, with no `~`, `$` or `*`; the home folder is /home/user")
        );
    }
    Ok(FileChecks { path, exists: exists.unwrap_or(true), min_size, text })
}
