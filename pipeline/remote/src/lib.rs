//! Pairs on other machines. Wherever that is, `proofrun serve` runs a share of the plan there, and its bundle is merged.

mod connection;
mod dispatch;
mod kubernetes;
mod payload;
pub mod protocol;
mod share;
mod ssh;

pub use dispatch::run_elsewhere;
pub use payload::RemoteInputs;
pub use share::{Sender, Share};
