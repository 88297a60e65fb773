//! Asks systemd for a scope that holds this process alone, with its subtree delegated.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use super::mounts;
use crate::{Error, Operation, Result};

const ASK: &str = "get a scope from systemd";

/// Has systemd move this process into a new scope, and waits until it is there.
pub(super) fn enter_scope() -> Result<()> {
    if !Path::new("/run/systemd/system").exists() {
        return Err(Error::Reported("systemd is not running".into()));
    }
    let pid = std::process::id().to_string();
    let unit = format!("proofrun-{pid}-{}.scope", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos());
    // `systemd-run --scope` makes the same call, but only for a command that it starts.
    let output = Command::new("busctl")
        .arg(if rustix::process::geteuid().is_root() { "--system" } else { "--user" })
        .args(["--quiet", "--timeout=10", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
        .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", &unit, "fail"])
        .args(["3", "PIDs", "au", "1", &pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"])
        .stdin(Stdio::null())
        .output()
        .to(ASK)?;
    if !output.status.success() {
        return Err(std::io::Error::other(String::from_utf8_lossy(&output.stderr).trim())).to(ASK);
    }
    // The call only queues the move.
    let deadline = Instant::now() + Duration::from_secs(10);
    while !mounts::own_group(None)?.is_some_and(|group| group.ends_with(&unit)) {
        if Instant::now() > deadline {
            return Err(std::io::ErrorKind::TimedOut).to(ASK);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
