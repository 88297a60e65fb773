//! Forms that look like an unhandled failure, and are the usual way to write something else.

use brush_parser::ast::{Command, CompoundCommand, Pipeline};

/// The program or function that a simple command calls.
pub(super) fn name_of(command: &Command) -> Option<&str> {
    match command {
        Command::Simple(simple) => Some(&simple.word_or_name.as_ref()?.value),
        _ => None,
    }
}

fn calls_one_of(pipeline: &Pipeline, names: &[&str]) -> bool {
    matches!(&pipeline.seq[..], [only] if name_of(only).is_some_and(|name| names.contains(&name)))
}

/// Whether `a && b` is a short way to write `if`, as in `[ -d "$name" ] && continue` or `connect && break`.
pub(super) fn is_condition(pipelines: &[&Pipeline]) -> bool {
    is_test(pipelines[0]) || ends_in_jump(pipelines)
}

/// Whether it is `test`, `[`, or one of bash's own two forms of them.
pub(super) fn is_test(pipeline: &Pipeline) -> bool {
    calls_one_of(pipeline, &["[", "test"])
        || matches!(
            &pipeline.seq[..],
            [Command::ExtendedTest(..) | Command::Compound(CompoundCommand::Arithmetic(_), _)]
        )
}

/// Whether `a && b` ends in `break`, `continue`, `return` or `exit`.
pub(super) fn ends_in_jump(pipelines: &[&Pipeline]) -> bool {
    let jumps = |pipeline: &Pipeline| calls_one_of(pipeline, &["break", "continue", "return", "exit"]);
    let last = pipelines[pipelines.len() - 1];
    match &last.seq[..] {
        [Command::Compound(CompoundCommand::BraceGroup(group), _)] => {
            group.list.0.last().is_some_and(|item| jumps(&item.0.first))
        }
        _ => jumps(last),
    }
}

/// Whether the script does arithmetic, and means the same if the shell reads all of it before it runs any.
pub(super) fn needs_to_be_one_command(text: &str) -> bool {
    text.contains("((") && !text.contains("shopt") && !text.contains("alias")
}

/// Whether it asks if a program exists, as `command -v` does. In dash, the answer "no" is 127.
pub(super) fn looks_for_a_program(pipeline: &Pipeline) -> bool {
    let [Command::Simple(simple)] = &pipeline.seq[..] else { return false };
    let arguments = simple.suffix.iter().flat_map(|suffix| &suffix.0).map(ToString::to_string);
    let mut options = arguments.take_while(|argument| argument.starts_with('-'));
    calls_one_of(pipeline, &["type", "hash"])
        || calls_one_of(pipeline, &["command"]) && options.any(|option| option.contains(['v', 'V']))
}

/// Whether the text uses the array in which bash or zsh keeps the exit codes of the last pipeline's members.
pub(super) fn mentions_pipe_status(text: &str) -> bool {
    text.contains("PIPESTATUS") || text.contains("pipestatus")
}

/// The text of the command that comes first in `rest`, past any separators and comments.
pub(super) fn next_command(rest: &str) -> &str {
    let lines = rest.lines().map(|line| line.trim_start_matches([' ', '\t', ';']));
    let line = lines.into_iter().find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    line.split(';').next().unwrap_or_default()
}

/// Whether the script hands its functions on to other shells, which then need those of the guard too.
pub(super) fn exports_functions(text: &str) -> bool {
    ["export -f", "declare -f", "declare -xf", "typeset -f"].iter().any(|command| text.contains(command))
}
