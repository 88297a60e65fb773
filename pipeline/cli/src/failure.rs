//! Errors that end a command, and their exit codes.

use std::path::Path;

use proofrun_model::Exit;
use proofrun_scan::Gate;

use crate::terminal::{Terminal, gate_near};

const MAX_PROBLEMS: usize = 50;

pub struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl ToString) -> Failure {
        Failure { exit, message: message.to_string() }
    }

    /// For a failure that a run's own gate should see too.
    pub fn masked(self, gate: &Gate) -> Failure {
        Failure { message: gate.mask_message(&self.message).into_owned(), ..self }
    }

    pub fn report(self, start: Option<&Path>) -> Exit {
        Terminal::new(&gate_near(start)).error(&self.message);
        self.exit
    }
}

impl From<proofrun_config::Error> for Failure {
    fn from(error: proofrun_config::Error) -> Failure {
        Failure::new(Exit::Usage, error)
    }
}

impl From<proofrun_evidence::Error> for Failure {
    fn from(error: proofrun_evidence::Error) -> Failure {
        match error {
            proofrun_evidence::Error::Refused(_) => Failure::new(Exit::Usage, error),
            proofrun_evidence::Error::Io(_) => Failure::new(Exit::Blocked, error),
            proofrun_evidence::Error::Rejected(problems) => {
                let more = problems
                    .len()
                    .checked_sub(MAX_PROBLEMS)
                    .filter(|more| *more > 0)
                    .map(|more| format!("and {more} more"));
                let lines: Vec<&str> = problems.iter().take(MAX_PROBLEMS).chain(&more).map(String::as_str).collect();
                Failure::new(Exit::Failed, format!("the proof is refused:\n  {}", lines.join("\n  ")))
            }
        }
    }
}

impl From<proofrun_publish::Error> for Failure {
    fn from(error: proofrun_publish::Error) -> Failure {
        match error {
            proofrun_publish::Error::Bundle(error) => error.into(),
            proofrun_publish::Error::Target(_) => Failure::new(Exit::Blocked, error),
        }
    }
}

impl From<proofrun_source::Error> for Failure {
    fn from(error: proofrun_source::Error) -> Failure {
        Failure::new(Exit::Blocked, error)
    }
}

impl From<proofrun_model::IoFailure> for Failure {
    fn from(failure: proofrun_model::IoFailure) -> Failure {
        Failure::new(Exit::Blocked, failure)
    }
}

/// clap repeats what was typed, so its complaints pass the gate too.
pub fn report_arguments(error: &clap::Error) -> Exit {
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Passed;
    }
    let text = error.to_string();
    match text.strip_prefix("error: ") {
        Some(message) => Failure::new(Exit::Usage, message.trim_end()).report(None),
        None => error.print().map_or(Exit::Usage, |()| Exit::Usage),
    }
}
