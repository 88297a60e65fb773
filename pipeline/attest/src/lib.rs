//! Signed in-toto statements about a proof: keys, DSSE envelopes, and what a statement does and does not establish.

mod claim;
mod envelope;
mod keys;
mod statement;

pub use claim::Claim;
pub use envelope::{open, seal};
pub use keys::{Algorithm, PrivateKey, PublicKey};
pub use statement::{Kind, Statement, attestable, checksums, statements};

/// The ending of a signed statement's file name.
pub const SUFFIX: &str = ".sigstore.json";
/// The file name of the packed bundle, which lies beside the statements.
pub const PACKED: &str = "proof.tar.gz";
