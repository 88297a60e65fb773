//! Linux sandboxes made of namespaces, mounts, seccomp and cgroups. All of proofrun's `unsafe` code is in `sys`.
//!
//! Four processes take part:
//!
//! | role | module | job |
//! |---|---|---|
//! | caller | `client` | proofrun itself: threaded, so it never clones |
//! | helper | `helper` | the same program started again, with no environment; maps ids for the template |
//! | template | `template` | mounts one image once, and forks a pid 1 for each sandbox |
//! | pid 1 | `init` | sets up one sandbox, then starts steps and moves files for the caller |
//!
//! The template is pid 1 of a namespace that holds all its sandboxes, and it exits when its socket closes.
//! However the caller dies, the kernel therefore ends every process and drops every mount.
#![cfg(target_os = "linux")]

mod cgroup;
mod client;
mod helper;
mod init;
mod relay;
mod seccomp;
#[allow(unsafe_code)]
mod sys;
mod template;
mod wire;

use std::{fmt, io};

pub use cgroup::{Cgroup, CgroupCounters, CgroupLimits, Cgroups};
pub use client::{Cell, Output, Template};
pub use helper::run_helper_if_asked;
pub use relay::{OuterCaps, RELAY, Relay};
pub use sys::online_cpus;
pub use wire::{CellSpec, Command, Ended, Probed, TemplateSpec, Watch};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation}: {cause}")]
    System { operation: String, cause: io::Error },
    /// Raised in another process, and passed on as text.
    #[error("{0}")]
    Reported(String),
    /// The same for files that do not fit into the sandbox.
    #[error("{0}")]
    DiskFull(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

trait Operation<T> {
    fn to(self, operation: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Operation<T> for Result<T, E> {
    fn to(self, operation: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::System { operation: operation.to_string(), cause: cause.into() })
    }
}

/// Writes a kernel control file, which must exist.
fn set(path: impl AsRef<std::path::Path>, value: impl fmt::Display) -> Result<()> {
    use std::io::Write;
    let (path, value) = (path.as_ref(), value.to_string());
    let written = std::fs::File::options().write(true).open(path).and_then(|mut file| file.write_all(value.as_bytes()));
    written.to(format_args!("write {}", path.display()))
}
