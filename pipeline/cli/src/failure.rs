//! Errors that end a command, and their exit codes.

use std::path::Path;

use proofrun_model::{Exit, Problem};
use proofrun_scan::Gate;

use crate::terminal::{Terminal, gate_near};

const MAX_PROBLEMS: usize = 50;

/// An error that ends a command, with the exit code that it gives.
pub struct Failure {
    exit: Exit,
    problem: Problem,
}

impl Failure {
    pub fn new(exit: Exit, message: impl ToString) -> Failure {
        Failure::of(exit, Problem::new(message.to_string()))
    }

    pub fn of(exit: Exit, problem: Problem) -> Failure {
        Failure { exit, problem }
    }

    /// Adds what the user can do about it.
    pub fn with_help(self, help: impl Into<String>) -> Failure {
        Failure { problem: self.problem.with_help(help), ..self }
    }

    /// Redacts the text with a run's own gate, which knows that run's secrets.
    pub fn masked(self, gate: &Gate) -> Failure {
        // The gate sees the text as it is printed, so the help becomes part of the message.
        Failure::new(self.exit, gate.mask_message(&self.problem.to_string()))
    }

    /// Prints the error, and returns its exit code. `start` is the folder of `-C`.
    pub fn report(self, start: Option<&Path>) -> Exit {
        Terminal::new(&gate_near(start)).error(&self.problem.to_string());
        self.exit
    }
}

impl From<proofrun_config::Error> for Failure {
    fn from(error: proofrun_config::Error) -> Failure {
        Failure::of(Exit::Usage, error.into())
    }
}

impl From<proofrun_evidence::Error> for Failure {
    fn from(error: proofrun_evidence::Error) -> Failure {
        match error {
            proofrun_evidence::Error::Refused(problem) => Failure::of(Exit::Usage, problem),
            proofrun_evidence::Error::Io(_) => Failure::new(Exit::Blocked, error),
            proofrun_evidence::Error::Rejected(mut lines) => {
                if lines.len() > MAX_PROBLEMS {
                    let more = lines.len() - MAX_PROBLEMS;
                    lines.truncate(MAX_PROBLEMS);
                    lines.push(format!("and {more} more"));
                }
                Failure::new(Exit::Failed, format!("the proof is refused:\n  {}", lines.join("\n  ")))
            }
        }
    }
}

impl From<proofrun_publish::Error> for Failure {
    fn from(error: proofrun_publish::Error) -> Failure {
        match error {
            proofrun_publish::Error::Bundle(error) => error.into(),
            proofrun_publish::Error::Target(problem) => Failure::of(Exit::Blocked, problem),
        }
    }
}

impl From<proofrun_source::Error> for Failure {
    fn from(error: proofrun_source::Error) -> Failure {
        Failure::new(Exit::Blocked, error)
    }
}

impl From<proofrun_history::DatabaseError> for Failure {
    fn from(error: proofrun_history::DatabaseError) -> Failure {
        Failure::new(Exit::Blocked, error)
    }
}

impl From<proofrun_model::IoFailure> for Failure {
    fn from(failure: proofrun_model::IoFailure) -> Failure {
        Failure::new(Exit::Blocked, failure)
    }
}

/// Prints clap's help or error. clap repeats what was typed, so its errors pass the gate too.
pub fn report_arguments(error: &clap::Error) -> Exit {
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Passed;
    }
    let text = error.to_string();
    match text.strip_prefix("error: ") {
        Some(message) => Failure::new(Exit::Usage, message.trim_end()).report(None),
        None => {
            let _ = error.print();
            Exit::Usage
        }
    }
}
