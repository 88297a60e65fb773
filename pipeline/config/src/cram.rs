//! A cram file: indented commands and their output, among comments.

use proofrun_model::{Cram, CramCommand, Scenario};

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
            _ if !line.starts_with("  ") => {}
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
    // A file with no commands is skipped, which must not happen to one whose commands were only not recognised.
    if commands.is_empty() && document.text().split(['\n', '\r']).any(|line| line.trim_start().starts_with("$ ")) {
        return Err(document.whole_error(
            "it has no command; one starts with exactly two spaces and `$ `, and lines end in LF or CRLF",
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
