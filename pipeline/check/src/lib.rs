//! Assertions and snapshots. Pure: it judges the bytes that it is handed.
//!
//! Checks see raw bytes, but whatever a record shows of them goes through a [`Mask`] before it is cut or compared.

mod assertions;
pub mod cram;
mod diff;
mod exit;
mod json;
mod normalize;
mod record;
mod search;
pub mod snapshot;

pub use assertions::{check_file, check_receipt, check_text, holds};
pub use diff::short_diff;
pub use exit::{check_exit, check_script_exit};
pub use json::{capture, check_rows, sorted_json};
pub use normalize::Placeholders;
pub use record::{Mask, record};
pub use search::find;
