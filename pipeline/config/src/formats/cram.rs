//! A cram file: indented commands and their output, among comments.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use brush_parser::Token;
use proofrun_check::Mask;
use proofrun_check::cram::{self, Cram, CramCommand};
use proofrun_model::{
    Body, Command, Layout, Scenario, Session, SessionResult, SessionStart, Shell, inside, shell_words, without_dots,
};
use regex::Regex;

use super::source::ScenarioSource;
use crate::Result;
use crate::document::Document;

/// A cram file, ready to run.
#[derive(Debug)]
struct CramSession {
    file: Cram,
    /// Its path within the source.
    place: String,
    /// The POSIX shell that `[run]` names, if that is not `sh`.
    shell: Option<String>,
    mentioned_paths: Vec<PathBuf>,
}

/// Whether any line of the text is a cram command.
pub(super) fn has_command(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("  $ "))
}

/// Turns a cram file into a scenario.
pub(super) fn read(file: &ScenarioSource) -> Result<Scenario> {
    let ScenarioSource { document, project, places, path, .. } = *file;
    let within = |folder: &Path| Some(path.strip_prefix(folder).ok()?.to_string_lossy().into_owned());
    let Some(place) = within(&places.source) else {
        return Err(
            document.whole_error_with_help("a cram file must lie in the source", "widen `source` under [paths]")
        );
    };
    let cram = parse(document, within(&places.project).unwrap_or_else(|| place.clone()))?;
    let shell = match &project.shell {
        Shell::Posix(program) if program != "sh" => Some(program.clone()),
        // A cram file is written in the shell's language, whatever `[run]` names for TOML scenarios.
        _ => None,
    };
    let session = CramSession { mentioned_paths: mentioned_paths(&cram, path), file: cram, place, shell };
    let ambiguous = || document.whole_error_with_help("there are several images", "set `image = \"NAME\"` under [run]");
    Ok(Scenario {
        name: file.name.into(),
        image: project.image_named(document, None)?.ok_or_else(ambiguous)?,
        limits: project.limits,
        userns: project.userns,
        shell: project.shell.clone(),
        env: project.env.clone(),
        body: Body::Session(Arc::new(session)),
        ..Scenario::default()
    })
}

fn tmp_folder(layout: &Layout) -> String {
    inside::join(layout.session, "tmp")
}

impl Session for CramSession {
    fn format_name(&self) -> &'static str {
        "cram"
    }

    fn path(&self) -> &str {
        &self.file.path
    }

    fn mentioned_paths(&self) -> &[PathBuf] {
        &self.mentioned_paths
    }

    fn start(&self, layout: &Layout, mark: &str) -> SessionStart {
        let place = inside::join(layout.source, &self.place);
        let (folder, name) = place.rsplit_once('/').unwrap_or_default();
        let cwd = inside::join(layout.session, name);
        let tmp = tmp_folder(layout);
        let shell = self.shell.as_deref().unwrap_or("/bin/sh");
        let variables = [
            ("TMPDIR", &*tmp),
            ("TEMP", &tmp),
            ("TMP", &tmp),
            ("LANG", "C"),
            ("LC_ALL", "C"),
            ("LANGUAGE", "C"),
            ("CDPATH", ""),
            ("GREP_OPTIONS", ""),
            ("CRAMTMP", layout.session),
            ("PRYSK_TEMP", layout.session),
            ("TZ", "GMT"),
            ("COLUMNS", "80"),
            ("TESTDIR", folder),
            ("TESTFILE", name),
            ("TESTSHELL", shell),
        ];
        SessionStart {
            variables: variables.map(|(name, value)| (name, value.to_owned())).into(),
            command: Command::sh(format!("exec {} - 2>&1", shell_words(&[shell]))),
            shown: Command::sh(format!("{} < {}", self.shell.as_deref().unwrap_or("sh"), self.file.path)),
            stdin: cram::script(&self.file, mark),
            folders: vec![cwd.clone(), tmp],
            cwd,
        }
    }

    fn judge(&self, layout: &Layout, mark: &str, stdout: &[u8], exit: i32, mask: Mask) -> SessionResult {
        let replies = cram::replies(stdout, mark, exit);
        let (checks, updated) = cram::judge(&self.file, &replies, &tmp_folder(layout), mask);
        let skipped = if self.file.commands.is_empty() {
            Some("it has no commands")
        } else if cram::asks_to_skip(&replies) {
            Some("it exited with 80")
        } else {
            None
        };
        let output = replies.iter().flat_map(|reply| reply.output).copied().collect();
        SessionResult { checks, output, skipped, updated }
    }

    fn patch(&self, updated: &str) -> String {
        cram::patch(&self.file, updated)
    }
}

/// Splits a cram file into its commands and their expected output.
fn parse(document: &Document, path: String) -> Result<Cram> {
    let lines: Vec<String> = document.text().lines().map(str::to_owned).collect();
    let mut commands: Vec<CramCommand> = Vec::new();
    let mut offset = 0;
    for (index, line) in lines.iter().enumerate() {
        match (line.strip_prefix("  $ "), line.strip_prefix("  > "), commands.last_mut()) {
            (Some(script), ..) => commands.push(CramCommand {
                script: format!("{script}\n"),
                lines: index..index + 1,
                expected: Vec::new(),
            }),
            (_, Some(more), Some(command)) if command.lines.end == index => {
                command.script += &format!("{more}\n");
                command.lines.end += 1;
            }
            (.., last) if !line.starts_with("  ") => {
                let follows_command = last
                    .is_some_and(|command| command.lines.end == index || command.expected.last() == Some(&(index - 1)));
                if let Some(problem) = wrong_indent(line, follows_command) {
                    return Err(document.error(offset..offset + line.len(), problem));
                }
            }
            (.., Some(command)) => command.expected.push(index),
            (.., None) => {
                return Err(document.error(
                    offset..offset + line.len(),
                    "this output follows no command; a command starts with two spaces and `$ `",
                ));
            }
        }
        offset += line.len() + 1;
    }
    if document.text().split('\r').skip(1).any(|rest| rest.trim_start().starts_with("$ ")) {
        return Err(document.whole_error(
            "a command starts with exactly two spaces and `$ `, and its line must end in LF or CRLF, not in CR",
        ));
    }
    if let Some(command) = commands.iter().find(|command| is_unfinished(&command.script)) {
        let start: usize = lines[..command.lines.end - 1].iter().map(|line| line.len() + 1).sum();
        let problem = "this command is not finished; go on with a line that starts with `> `, or remove its last sign";
        return Err(document.error(start..start + lines[command.lines.end - 1].len(), problem));
    }
    Ok(Cram { path, lines, commands })
}

/// Whether a command ends in `\`, `&&` or `|`. The shell would join it with what comes next, and lose its exit code.
fn is_unfinished(script: &str) -> bool {
    let text = script.strip_suffix('\n').unwrap_or(script);
    // The tokenizer recurses into each substitution.
    let may_nest_deeply = text.matches('$').count() > 200;
    if may_nest_deeply || !text.trim_end().ends_with(['\\', '&', '|']) {
        return false;
    }
    // A word is added, because only the tokens tell an operator from a sign that is quoted or in a comment.
    let Ok(tokens) = brush_parser::tokenize_str(&format!("{text}\nnext")) else { return false };
    let mut last = tokens.iter().rev().skip(1);
    let is_line_break = |token: &Token| token.to_str() == "\n";
    match (last.next(), last.next()) {
        (Some(token), Some(Token::Operator(operator, _))) if is_line_break(token) => {
            ["&&", "||", "|", "|&"].contains(&operator.as_str())
        }
        (Some(token), _) => !is_line_break(token),
        (None, _) => true,
    }
}

/// Describes the mistake in a line that would be taken for a comment, but looks like a part of the test.
fn wrong_indent(line: &str, follows_command: bool) -> Option<&'static str> {
    let text = line.trim_start();
    if text.strip_prefix('$').is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
        Some(
            "this command would never run; indent it by exactly two spaces, or start the line with `#` if it is a comment",
        )
    } else if follows_command && !text.is_empty() && (text.starts_with("> ") || text.len() < line.len()) {
        Some(
            "this line would be passed over; indent it by exactly two spaces, or put an empty line before it if it is a comment",
        )
    } else {
        None
    }
}

/// The files and folders that a cram file names by their way from `$TESTDIR`, such as an expected output.
fn mentioned_paths(cram: &Cram, file: &Path) -> Vec<PathBuf> {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\$\{?TESTDIR\}?"?/([\w./+@-]+)([*?\[${]?)"#).expect("it is valid"));
    let folder = file.parent().unwrap_or(file);
    let scripts = cram.commands.iter().map(|command| &command.script);
    let places = scripts.flat_map(|script| PATH.captures_iter(script)).map(|groups| {
        let (_, [path, wildcard]) = groups.extract();
        let fixed = if wildcard.is_empty() { path } else { path.rsplit_once('/').map_or("", |(folder, _)| folder) };
        without_dots(&folder.join(fixed))
    });
    // A folder above the file holds the whole project, and says nothing about what the test reads.
    places.filter(|place| !folder.starts_with(place)).collect()
}
