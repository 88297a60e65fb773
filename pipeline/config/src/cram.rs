//! A cram file: indented commands and their output, among comments.

use std::path::PathBuf;
use std::sync::LazyLock;

use proofrun_model::{Cram, CramCommand, Scenario, without_dots};
use regex::Regex;

use crate::Result;
use crate::document::Document;
use crate::project::Project;

/// `path` is within the project, and `place` within the sandbox.
pub(crate) fn read(
    name: String,
    document: &Document,
    project: &Project,
    path: String,
    place: String,
) -> Result<Scenario> {
    let lines: Vec<String> = document.text().lines().map(str::to_owned).collect();
    let (mut commands, mut offset) = (Vec::<CramCommand>::new(), 0);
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
    let ambiguous = || document.whole_error("there are several images; set `image = \"NAME\"` under [run]");
    Ok(Scenario {
        name,
        image: project.image_named(document, None)?.ok_or_else(ambiguous)?,
        limits: project.limits,
        userns: project.userns,
        shell: project.shell.clone(),
        env: project.env.clone(),
        cram: Some(Cram { path, place, lines, commands }),
        ..Scenario::default()
    })
}

/// For a line that would be taken for a comment: says so if it looks like a part of the test.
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
pub(crate) fn mentioned_places(scenario: &Scenario) -> Vec<PathBuf> {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\$\{?TESTDIR\}?"?/([\w./+@-]+)([*?\[${]?)"#).expect("it is valid"));
    let folder = scenario.origin.path.parent().unwrap_or(&scenario.origin.path);
    let scripts = scenario.cram.iter().flat_map(|cram| &cram.commands).map(|command| &command.script);
    let places = scripts.flat_map(|script| PATH.captures_iter(script)).map(|groups| {
        let (_, [path, wildcard]) = groups.extract();
        let fixed = if wildcard.is_empty() { path } else { path.rsplit_once('/').map_or("", |(folder, _)| folder) };
        without_dots(&folder.join(fixed))
    });
    // A folder above the file holds the whole project, and says nothing about what the test reads.
    places.filter(|place| !folder.starts_with(place)).collect()
}
