//! A shell in a pair's sandbox, for `proofrun shell`.

use proofrun_model::{Command, ScreenSize, Shell, shell_words};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_step::StageError;

use crate::terminal;

/// Connects a shell to the person who asked for it.
pub trait ShellHandler: Sync {
    /// The size of their terminal, if they have one.
    fn screen(&self) -> Option<ScreenSize>;

    /// Starts `shell`, and returns when it has ended.
    fn run_shell(&self, sandbox: &mut dyn Sandbox, shell: Process) -> proofrun_sandbox::Result<()>;
}

/// Opens a shell in place of the process `next`, with its folder and its variables. On a terminal it is bash, if the
/// image has that, and otherwise the scenario's own `shell`.
pub(crate) fn open(
    handler: &dyn ShellHandler,
    sandbox: &mut dyn Sandbox,
    next: Process,
    shell: &Shell,
) -> Result<(), StageError> {
    let mut process = Process { terminal: handler.screen(), ..next };
    let mut script = match shell {
        Shell::Posix(program) => format!("exec {}", shell_words(&[program])),
        Shell::Other(_) => "exec sh".into(),
    };
    if process.terminal.is_some() {
        terminal::put_description(sandbox)?;
        process.env.extend(terminal::variables(sandbox.layout()));
        process.env.insert("PS1".into(), "proofrun:$PWD$ ".into());
        script.insert_str(0, "command -v bash >/dev/null && exec bash --norc; ");
    }
    process.argv = Command::sh(script).words();
    Ok(handler.run_shell(sandbox, process)?)
}
