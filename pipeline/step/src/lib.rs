//! Runs one command in a sandbox, and records it in the bundle. The build and the pairs are both made of such steps.

mod captured;
mod environment;
mod error;
mod examples;
mod execute;
mod export;
mod network;
mod recorder;
mod saved_folder;

pub use captured::{Captured, Hold, IN_MEMORY, spool};
pub use environment::compose_environment;
pub use error::{BundleError, OrBlocked, StageError, or_blocked};
pub use examples::{OwnExamples, ProjectNames};
pub use execute::{Execution, Executor, Shown, in_sandbox, judge_exit, reached_cap};
pub use export::{each_entry, place_of};
pub use network::{lend_network_settings, proxy_passwords, with_logins};
pub use recorder::{Ending, StepRecorder, mask_with, text_of};
pub use saved_folder::{restore_folders, save_folders};
