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
mod spans;
mod syntax;

use proofrun_model::{Command, GuardedScript, Script, Shell};

/// Returns `command`, to be run by `shell` if it is a script. `Err` says why the script cannot be read.
pub(crate) fn with_shell(command: Command, shell: &Shell) -> Result<Command, String> {
    let Command::Script(Script { text, .. }) = command else { return Ok(command) };
    let guarded = match shell {
        Shell::Posix(_) => guarded(&text)?,
        Shell::Other(_) => None,
    };
    Ok(Command::Script(Script { text, shell: shell.clone(), guarded }))
}

/// Returns `None` for a script in which `sh -e` sees every failure by itself.
fn guarded(text: &str) -> Result<Option<GuardedScript>, String> {
    if !["|", "!", "&&", "$(", "`", "<("].iter().any(|sign| text.contains(sign)) {
        return Ok(None);
    }
    let (tokens, program) = parse::parse(text).map_err(|problem| {
        format!(
            "this is not a valid shell script: {problem}. To run it unchecked, give it as an array, such as [\"sh\", \"-ec\", \"...\"]"
        )
    })?;
    Ok(guard::guard(text, &tokens, &program))
}

#[cfg(test)]
mod tests;
