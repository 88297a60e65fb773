//! The formats in which a scenario can be written.
//!
//! A new format is a loader in a file of its own and a variant here. Its loader turns a file either into steps, or into
//! a [`proofrun_model::Session`] that runs as one process and judges its own output.

// A loader that no variant calls, or a variant that no ending leads to, must not compile.
#![deny(dead_code)]

mod cram;
mod source;

use std::path::Path;

use proofrun_model::Scenario;

pub(crate) use self::source::ScenarioSource;
use crate::{Result, scenario};

/// The format of a scenario file.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    Toml,
    Cram,
}

impl Format {
    /// The format that a file's ending stands for, in either case.
    pub fn of(file: &Path) -> Option<Format> {
        match file.extension()?.to_str()?.to_lowercase().as_str() {
            "toml" => Some(Format::Toml),
            "t" => Some(Format::Cram),
            _ => None,
        }
    }

    /// Whether the start of a file reads like a test in this format. It is asked of files that would never run.
    pub fn recognises(self, text: &str) -> bool {
        match self {
            Format::Toml => scenario::has_steps(text),
            Format::Cram => cram::has_command(text),
        }
    }

    /// Returns the scenario, and the fixtures that it runs on. `None` stands for the empty folder.
    pub fn read(self, file: &ScenarioSource) -> Result<(Scenario, Vec<Option<String>>)> {
        match self {
            Format::Toml => scenario::read(file.name.into(), file.document, file.project, file.fixtures, file.shared),
            Format::Cram => Ok((cram::read(file)?, vec![None])),
        }
    }
}
