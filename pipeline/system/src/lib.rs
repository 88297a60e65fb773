//! What proofrun's crates share of the operating system: files, streams, locks, threads, the limits of a sandbox, and
//! the way to interrupt a wait.

mod child;
pub mod confinement;
mod interrupt;
mod lock;
mod machine_lock;
mod parallel;
mod runtime;
mod stamp;
mod streams;
mod tar_writer;

pub use child::wait_for_child;
pub use interrupt::{Interrupt, Interrupted};
pub use lock::{Access, lock, lock_announcing};
pub use machine_lock::MachineLock;
pub use parallel::in_parallel;
pub use runtime::{block_on, runtime};
pub use stamp::Stamp;
pub use streams::{Tee, pour, replace_file, sync_file_system};
pub use tar_writer::TarWriter;
