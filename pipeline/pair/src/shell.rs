//! A shell in a pair's sandbox, for `proofrun shell`.

use proofrun_model::{Command, ScreenSize};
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

/// Opens a shell in place of the process `next`, with its folder and its variables.
pub(crate) fn open(handler: &dyn ShellHandler, sandbox: &mut dyn Sandbox, next: Process) -> Result<(), StageError> {
    let mut process = Process { terminal: handler.screen(), ..next };
    let mut script = "exec sh";
    if process.terminal.is_some() {
        terminal::put_description(sandbox)?;
        process.env.extend(terminal::variables(sandbox.layout()));
        process.env.insert("PS1".into(), "proofrun:$PWD$ ".into());
        script = "command -v bash >/dev/null && exec bash --norc; exec sh";
    }
    process.argv = Command::sh(script).words();
    Ok(handler.run_shell(sandbox, process)?)
}
