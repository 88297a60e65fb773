//! The stages of a run, and the commands that are made of them. This crate emits events, and never prints.
//!
//! Start with `commands.rs`, where each command calls the stages of `stages.rs` in order.

mod commands;
mod doctor;
mod fingerprint;
mod lock;
mod memory;
mod output;
mod pairs;
mod preflight;
mod project_files;
mod record;
mod reuse;
mod run;
mod secrets;
mod selection;
mod serve;
mod stages;
#[cfg(test)]
mod tests;

pub use commands::{build, compare, replay, run, shell};
pub use doctor::doctor;
pub use fingerprint::InputsFingerprint;
pub use lock::{Pinned, lock};
pub use preflight::{Check, Level};
pub use proofrun_pair::ShellHandler;
pub use run::{Caller, EngineOpener, Run};
pub use serve::serve;
