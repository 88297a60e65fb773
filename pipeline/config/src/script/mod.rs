//! Makes a shell script fail wherever one of its commands does.
//!
//! `sh -e` lets four kinds of failure pass: `a` in `a && b`, any `! a`, every member of a pipeline but the last, and a
//! command whose output is substituted into an argument. dash has no `pipefail`, and no shell has an option for the
//! others. So the script is parsed, and calls of the functions in `guard.sh` are inserted. Nothing of the user's text
//! is changed or moved to another line.

mod crashes;
mod editor;
mod guard;
mod idioms;
mod parse;
mod redirections;
mod spans;
mod syntax;

use proofrun_model::{Command, ExpectedExit, GuardedScript, Script, Shell};

/// Returns `command`, to be run by `shell` if it is a script. `Err` says why the script cannot be read.
pub(crate) fn with_shell(command: Command, shell: &Shell) -> Result<Command, String> {
    with_shell_expecting(command, shell, ExpectedExit::Code(0))
}

/// The same for a command that may be expected to fail. Its script is always parsed, because the shell's own complaint
/// about a script looks like the expected failure.
pub(crate) fn with_shell_expecting(command: Command, shell: &Shell, exit: ExpectedExit) -> Result<Command, String> {
    let Command::Script(Script { text, .. }) = command else { return Ok(command) };
    let can_hide_a_failure = ["|", "!", "&&", "$(", "`", "<("].iter().any(|sign| text.contains(sign));
    let guarded = match shell {
        Shell::Posix(_) if can_hide_a_failure || exit != ExpectedExit::Code(0) => guarded(&text, exit)?,
        Shell::Posix(_) | Shell::Other(_) => None,
    };
    Ok(Command::Script(Script { text, shell: shell.clone(), guarded }))
}

/// Returns `None` for a script in which `sh -e` sees every failure by itself.
fn guarded(text: &str, exit: ExpectedExit) -> Result<Option<GuardedScript>, String> {
    let (tokens, program) = parse::parse(text).map_err(|problem| {
        format!(
            "this is not a valid shell script: {problem}. To run it unchecked, give it as an array, such as [\"sh\", \"-ec\", \"...\"]"
        )
    })?;
    if exit == ExpectedExit::Nonzero && syntax::is_one_negation(&program) {
        return Err("`!` and `exit = \"nonzero\"` cancel each other, so the step would pass when the command succeeds; keep one of them".into());
    }
    Ok(guard::guard(text, &tokens, &program))
}

#[cfg(test)]
mod tests;
