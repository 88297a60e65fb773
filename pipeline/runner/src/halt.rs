//! Why a stage could not find out. A failed check is data, and never one of these.

use proofrun_model::text::tail;
use proofrun_model::{IoFailure, Problem};
use proofrun_scan::Gate;

use crate::Error;

pub(crate) const INTERRUPTED: &str = "the run was interrupted";

pub(crate) enum Halt {
    Blocked(Problem),
    /// A command outside the sandbox failed. Its output is raw.
    Command {
        problem: String,
        output: Vec<u8>,
    },
    DiskFull(String),
    Interrupted,
    /// The bundle cannot be written.
    Fatal(Error),
}

impl Halt {
    pub fn about_image(self, name: &str) -> Halt {
        self.about("image", name)
    }

    pub fn about(self, kind: &str, name: &str) -> Halt {
        let about = |problem: String| format!("{kind} `{name}`: {problem}");
        match self {
            Halt::Blocked(problem) => Halt::Blocked(problem.about(format!("{kind} `{name}`"))),
            Halt::Command { problem, output } => Halt::Command { problem: about(problem), output },
            other => other,
        }
    }

    /// In words that have passed the gate.
    pub fn cause(self, gate: &Gate) -> String {
        let (problem, output) = match self {
            Halt::Blocked(problem) => (problem.to_string(), Vec::new()),
            Halt::Command { problem, output } => (problem, output),
            Halt::DiskFull(problem) => (problem, Vec::new()),
            Halt::Interrupted => (INTERRUPTED.into(), Vec::new()),
            Halt::Fatal(error) => (error.to_string(), Vec::new()),
        };
        format!(
            "{}\n{}",
            gate.mask_message(&problem),
            tail(gate.mask_message(&String::from_utf8_lossy(&output)).as_bytes())
        )
        .trim_end()
        .to_owned()
    }
}

impl From<proofrun_image::Error> for Halt {
    fn from(error: proofrun_image::Error) -> Halt {
        match error {
            proofrun_image::Error::Command { problem, output } => Halt::Command { problem, output },
            other => Halt::Blocked(other.into()),
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Fatal(error)
    }
}

macro_rules! blocks {
    ($($error:ty),*) => {$(
        impl From<$error> for Halt {
            fn from(error: $error) -> Halt {
                Halt::Blocked(Problem::new(error.to_string()))
            }
        }
    )*};
}

impl From<proofrun_sandbox::Error> for Halt {
    fn from(error: proofrun_sandbox::Error) -> Halt {
        match error {
            proofrun_sandbox::Error::DiskFull(message) => Halt::DiskFull(message),
            other => Halt::Blocked(other.into()),
        }
    }
}

blocks!(proofrun_source::Error, proofrun_config::Error, IoFailure);
