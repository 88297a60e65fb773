//! What every stage works with.

use std::collections::HashMap;

use proofrun_cache::Cache;
use proofrun_config::{Origin, Plan};
use proofrun_evidence::Staging;
use proofrun_model::{Environment, Event};
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

use crate::examples::ProjectNames;
use crate::halt::{self, Halt};
use crate::history::Latest;
use crate::reuse::Reusable;
use crate::{Result, Visitor};

#[derive(Clone)]
pub(crate) struct Context<'a> {
    /// Of this subject: the plan's own, or the base of a comparison.
    pub origin: &'a Origin,
    pub plan: &'a Plan,
    pub gate: &'a Gate,
    pub names: &'a ProjectNames,
    pub canaries: &'a Environment,
    pub cache: Cache,
    pub staging: &'a Staging,
    pub emit: &'a (dyn Fn(&Event) + Sync),
    pub interrupt: &'a Interrupt,
    pub latest: &'a HashMap<String, Latest>,
    pub reusable: &'a Reusable,
    pub visitor: Option<&'a dyn Visitor>,
}

impl Context<'_> {
    pub fn is_base(&self) -> bool {
        !std::ptr::eq(self.origin, &self.plan.origin)
    }

    /// Where this subject's evidence goes in the bundle.
    pub fn folder(&self) -> &'static str {
        if self.is_base() { proofrun_model::BASE_FOLDER } else { "" }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    pub fn note(&self, message: &str) {
        (self.emit)(&Event::Note { message });
    }

    pub fn working(&self, message: &str) {
        (self.emit)(&Event::Working { message });
    }

    pub fn mask(&self, bytes: &[u8]) -> Vec<u8> {
        self.gate.mask(bytes).into_owned()
    }

    /// The cause to record for what was blocked, or the error that ends the run.
    pub fn cause_of(&self, halt: Halt) -> Result<String> {
        match halt {
            Halt::Fatal(error) => Err(error),
            // Ctrl-C also reaches git and an image's script, whose complaints would only mislead.
            _ if self.is_interrupted() => Ok(halt::INTERRUPTED.into()),
            halt => Ok(halt.cause(self.gate)),
        }
    }

    /// Something that pairs need, or the cause that blocks them.
    pub fn needed<T>(&self, result: Result<T, Halt>) -> Result<Result<T, String>> {
        result.map_or_else(|halt| self.cause_of(halt).map(Err), |value| Ok(Ok(value)))
    }
}
