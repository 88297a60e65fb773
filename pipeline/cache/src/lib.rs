//! The cache folder. An entry is made aside and renamed into place, so it is there whole or not at all.
//!
//! ```text
//! blobs/sha256/HEX    as in an OCI layout
//! KIND/HEX            a folder or file, by the digest of what it was made from
//! KIND/HEX.json       a record
//! used/HEX            its time says when an entry was last asked for
//! tmp/                work in progress
//! ```

mod cache;
mod garbage;
mod key;
mod lease;
mod scratch;

pub use cache::Cache;
pub use garbage::{Collected, collect_garbage};
pub use key::{EntryKind, Key};
pub use scratch::{Scratch, remove_all};
