//! The docker engine: a fresh container for each sandbox, on Docker or Podman. It mounts no host path, and puts no
//! program of proofrun's into the container, so the daemon may be remote or of another architecture.

mod api_error;
mod container;
mod daemon;
mod engine;
mod facts;
mod files;
mod images;
mod leftovers;
mod marked;
#[cfg(target_os = "linux")]
mod nested;
mod role;
mod sandbox;
mod seccomp;
mod settings;
mod shell;
mod spawned;
mod tasks;

pub(crate) use self::engine::Docker;
pub use self::images::DockerBuilder;
#[cfg(target_os = "linux")]
pub(crate) use self::nested::Nested;
