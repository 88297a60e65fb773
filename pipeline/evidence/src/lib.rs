//! Proof bundles: writing one through the gate, sealing it, and checking it again. No network is used here.

mod differences;
mod inventory;
mod late;
mod merge;
mod output;
mod publishable;
pub mod report;
mod seal;
mod sealed;
mod staged;
mod verify;
mod writer;

use proofrun_model::{IoFailure, Problem};

pub use differences::{Absent, differing_inputs, differing_pairs};
pub use inventory::is_packed_bundle;
pub use output::{Staging, make_state_folder, remove_bundle, stranger_in};
pub use publishable::{Publishable, allow_as_recorded};
pub use sealed::Sealed;
pub use verify::{Demands, Verified, verify};
pub use writer::{BundlePart, BundleWriter, findings_in_name, placed};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    /// The call itself is wrong. The message says what to do.
    #[error("{0}")]
    Refused(Problem),
    /// The bundle is not what its manifest says, or not what was demanded. One line for each problem.
    #[error("{}", .0.join("\n"))]
    Rejected(Vec<String>),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
