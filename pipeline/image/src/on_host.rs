//! Runs a command on the host, until it ends or the run is interrupted.

use std::fs::{self, File};
use std::process::{Command, Output, Stdio};

use proofrun_cache::Cache;
use proofrun_model::{Doing, IoFailure};
use proofrun_system::{Interrupt, wait_for_child};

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
        status: wait_for_child(child, interrupt).doing("run", &program)?.status,
        stdout: fs::read(&stdout).doing("read", &stdout)?,
        stderr: fs::read(&stderr).doing("read", &stderr)?,
    })
}
