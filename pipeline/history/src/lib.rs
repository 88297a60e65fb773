//! What earlier runs of a project found. No verdict depends on it.

mod database;
mod history;

pub use database::{Database, DatabaseError};
pub use history::{History, Latest, PastResult, PastRun};
