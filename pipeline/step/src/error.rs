//! Why a stage could not find out. A failed check is data, and never one of these errors.

use proofrun_model::text::tail;
use proofrun_model::{IoFailure, Problem};
use proofrun_scan::Gate;
use proofrun_system::{Interrupt, Interrupted};

/// The bundle cannot be written. This is the only error that ends a run without a verdict.
pub type BundleError = proofrun_evidence::Error;

/// Something that pairs need, or the cause with which they are blocked. That cause has passed the gate.
pub type OrBlocked<T> = Result<T, String>;

pub enum StageError {
    Blocked(Problem),
    /// A command outside the sandbox failed. Its output has not passed the gate.
    Command {
        problem: Problem,
        output: Vec<u8>,
    },
    /// The files that were to be put into a sandbox do not fit.
    DiskFull(String),
    Interrupted,
    Fatal(BundleError),
}

impl StageError {
    /// An error with no remedy to suggest.
    pub fn blocked(message: impl Into<String>) -> StageError {
        StageError::Blocked(Problem::new(message))
    }

    /// Says which thing the error is about, such as the image `rust`.
    pub fn about(self, kind: &str, name: &str) -> StageError {
        let topic = format!("{kind} `{name}`");
        match self {
            StageError::Blocked(problem) => StageError::Blocked(problem.about(topic)),
            StageError::Command { problem, output } => StageError::Command { problem: problem.about(topic), output },
            other => other,
        }
    }

    /// The problem in words that have passed the gate, with the end of a failed command's output.
    pub fn into_problem(self, gate: &Gate) -> Problem {
        let mask = |text: &str| gate.mask_message(text).into_owned();
        let problem = match self {
            StageError::Blocked(problem) => problem,
            StageError::Command { problem, output } => {
                // The output is masked before it is cut, because the gate would not know the rest of a secret.
                let output = tail(mask(&String::from_utf8_lossy(&output)).as_bytes());
                Problem::new(format!("{problem}\n{output}"))
            }
            StageError::DiskFull(message) => Problem::new(message),
            StageError::Interrupted => Problem::new(Interrupted.to_string()),
            StageError::Fatal(error) => Problem::new(error.to_string()),
        };
        Problem { message: mask(problem.message.trim_end()), help: problem.help.as_deref().map(mask) }
    }

    /// The cause to record for what this blocks, unless it ends the whole run.
    pub fn into_cause(self, gate: &Gate, interrupt: &Interrupt) -> Result<String, BundleError> {
        if let StageError::Fatal(error) = self {
            return Err(error);
        }
        // Ctrl-C also reaches git and an image's script, whose complaints would only mislead.
        if interrupt.is_raised() {
            return Ok(Interrupted.to_string());
        }
        Ok(self.into_problem(gate).to_string())
    }
}

/// Parts the errors that only block some pairs from the one that ends the run.
pub fn or_blocked<T>(
    result: Result<T, StageError>,
    gate: &Gate,
    interrupt: &Interrupt,
) -> Result<OrBlocked<T>, BundleError> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => Ok(Err(error.into_cause(gate, interrupt)?)),
    }
}

impl From<Problem> for StageError {
    fn from(problem: Problem) -> StageError {
        StageError::Blocked(problem)
    }
}

impl From<Interrupted> for StageError {
    fn from(_: Interrupted) -> StageError {
        StageError::Interrupted
    }
}

impl From<BundleError> for StageError {
    fn from(error: BundleError) -> StageError {
        StageError::Fatal(error)
    }
}

impl From<proofrun_image::Error> for StageError {
    fn from(error: proofrun_image::Error) -> StageError {
        match error {
            proofrun_image::Error::Command { problem, output } => {
                StageError::Command { problem: Problem::new(problem), output }
            }
            other => StageError::Blocked(other.into()),
        }
    }
}

impl From<proofrun_sandbox::Error> for StageError {
    fn from(error: proofrun_sandbox::Error) -> StageError {
        match error {
            proofrun_sandbox::Error::DiskFull(message) => StageError::DiskFull(message),
            other => StageError::Blocked(other.into()),
        }
    }
}

impl From<proofrun_config::Error> for StageError {
    fn from(error: proofrun_config::Error) -> StageError {
        StageError::Blocked(error.into())
    }
}

impl From<proofrun_source::Error> for StageError {
    fn from(error: proofrun_source::Error) -> StageError {
        StageError::Blocked(error.into())
    }
}

impl From<IoFailure> for StageError {
    fn from(failure: IoFailure) -> StageError {
        StageError::blocked(failure.to_string())
    }
}
