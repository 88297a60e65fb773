//! Which engine makes the sandboxes, and how it enforces their caps.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The engine that a run used, as the manifest records it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineRecord {
    pub name: String,
    pub caps: Caps,
    /// The daemon's name and version, such as `Podman 4.3.1`.
    pub daemon: Option<String>,
}

impl fmt::Display for EngineRecord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let daemon = self.daemon.as_ref().map(|daemon| format!(" ({daemon})")).unwrap_or_default();
        write!(f, "{}{daemon}, with {} caps", self.name, self.caps)
    }
}

/// The engine that the user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineChoice {
    /// Uses the native engine where its probe succeeds, and otherwise docker.
    #[default]
    Auto,
    Native,
    Docker,
    Nested,
}

impl fmt::Display for EngineChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What enforces a sandbox's caps: the kernel's cgroups, or a watchdog that measures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Caps {
    Cgroup,
    Watchdog,
}

impl fmt::Display for Caps {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
