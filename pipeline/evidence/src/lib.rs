//! Proof bundles: writing one through the gate, sealing it, and checking it again. No network is used here.

mod differences;
mod files;
mod findings;
mod inventory;
mod late;
mod merge;
mod output;
mod publishable;
pub mod report;
mod seal;
mod sealed;
mod staged;
mod stranger;
mod verify;
mod writer;

use proofrun_model::{IoFailure, Problem};

pub use differences::{Absent, differing_inputs, differing_pairs};
pub use findings::{findings_in_name, placed};
pub use inventory::is_packed_bundle;
pub use output::{Staging, make_state_folder};
pub use publishable::{Publishable, allow_as_recorded};
pub use sealed::Sealed;
pub use stranger::{remove_bundle, stranger_in};
pub use verify::{Demands, Verified, verify};
pub use writer::{BundlePart, BundleWriter};

/// Why a bundle could not be written or read, or was not accepted.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    /// The request itself is wrong, and the problem says what to do instead.
    #[error("{0}")]
    Refused(Problem),
    /// The bundle is not what its manifest says, or not what was demanded. There is one line for each problem.
    #[error("{}", .0.join("\n"))]
    Rejected(Vec<String>),
}

impl Error {
    /// The error for a bundle that is rejected for one problem.
    pub fn rejected(problem: Problem) -> Error {
        Error::Rejected(vec![problem.to_string()])
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
