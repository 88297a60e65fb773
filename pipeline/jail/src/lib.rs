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
mod ids;
mod init;
mod kernel_file;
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

/// Why a sandbox could not be made or used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call of this process failed.
    #[error("cannot {operation}: {cause}")]
    System { operation: String, cause: io::Error },
    /// An error that is only text, such as one that another process has passed on.
    #[error("{0}")]
    Reported(String),
    /// Pid 1 has reported that the files which were sent do not fit into the sandbox.
    #[error("{0}")]
    DiskFull(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Adds to an I/O error what was being done, as in `io::pipe().to("make a pipe")`.
trait Operation<T> {
    fn to(self, operation: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Operation<T> for Result<T, E> {
    fn to(self, operation: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::System { operation: operation.to_string(), cause: cause.into() })
    }
}
