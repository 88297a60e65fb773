//! Runs a command on the host, until it ends or the run is interrupted.

use std::fs::{self, File};
use std::io;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use proofrun_cache::Cache;
use proofrun_model::{Doing, IoFailure};
use proofrun_system::Interrupt;
use rustix::process::{Pid, Signal, kill_process};

/// How often to look whether the command has ended.
const POLL: Duration = Duration::from_millis(10);

/// Why a command gave no exit status.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HostError {
    /// The program could not be started, most likely because it is not installed.
    #[error(transparent)]
    NotStarted(IoFailure),
    #[error(transparent)]
    Io(#[from] IoFailure),
}

impl From<HostError> for crate::Error {
    fn from(error: HostError) -> crate::Error {
        match error {
            HostError::NotStarted(failure) | HostError::Io(failure) => crate::Error::Io(failure),
        }
    }
}

/// Runs `command` with no input, and returns its exit status and its output.
pub(crate) fn run(command: &mut Command, cache: &Cache, interrupt: &Interrupt) -> Result<Output, HostError> {
    let scratch = cache.scratch()?;
    let program = command.get_program().to_owned();
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.path().join(name));
    command.stdin(Stdio::null());
    command.stdout(File::create(&stdout).doing("create", &stdout)?);
    command.stderr(File::create(&stderr).doing("create", &stderr)?);
    let child = command.spawn().doing("start", &program).map_err(HostError::NotStarted)?;
    Ok(Output {
        status: wait(child, interrupt).doing("run", &program)?,
        stdout: fs::read(&stdout).doing("read", &stdout)?,
        stderr: fs::read(&stderr).doing("read", &stderr)?,
    })
}

/// Waits for the command, and ends it if the run is interrupted.
///
/// The command shares proofrun's process group, so that it can ask for a password. Ctrl-C therefore reaches it by
/// itself, but no other interrupt does.
fn wait(mut child: Child, interrupt: &Interrupt) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if interrupt.sleep(POLL).is_err() {
            terminate_with_descendants(Pid::from_child(&child));
            return child.wait();
        }
    }
}

fn terminate_with_descendants(process: Pid) {
    let mut pending = vec![process];
    while let Some(pid) = pending.pop() {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", pid.as_raw_nonzero())).unwrap_or_default();
        pending.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
        let _ = kill_process(pid, Signal::TERM);
    }
}
