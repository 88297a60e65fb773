//! Shares on the hosts of `[host.NAME]`, through the user's own ssh.

use std::collections::BTreeMap;
use std::process::Command;

use proofrun_model::{HostRecord, Pair, SshHost, shell_words};
use proofrun_step::BundleError;

use crate::connection::Connection;
use crate::payload::Payload;
use crate::share::{Sender, Share, side_by_side};

/// Sends each pair to the host that the plan has given it.
pub(crate) fn run(
    sender: Sender,
    payload: &Payload,
    pairs: &[&Pair],
    hosts: &BTreeMap<String, SshHost>,
) -> Result<Vec<Share>, BundleError> {
    let mut by_host: BTreeMap<&str, Vec<&Pair>> = BTreeMap::new();
    for pair in pairs {
        by_host.entry(pair.host.as_deref().unwrap_or_default()).or_default().push(pair);
    }
    side_by_side(by_host, |(name, pairs)| {
        let host = &hosts[name];
        let connection = Connection { sender, payload, name, worker: &host.worker, pairs: &pairs };
        let mut record = HostRecord::default();
        let received =
            connection.script().and_then(|script| Ok(connection.run(&mut command(host, &script), &mut record)?));
        Share::new(sender, name, &pairs, record, received)
    })
}

/// A call of ssh that runs `script`. It never asks, forwards nothing, and notices a silent host within 20 s.
fn command(host: &SshHost, script: &str) -> Command {
    let options = [
        "BatchMode=yes",
        "ConnectTimeout=15",
        "ServerAliveInterval=5",
        "ServerAliveCountMax=3",
        "ForwardAgent=no",
        "ClearAllForwardings=yes",
    ];
    let mut ssh = Command::new("ssh");
    ssh.arg("-T")
        .args(options.iter().flat_map(|option| ["-o", option]))
        .args(host.port.map(|port| format!("-p{port}")));
    // Through `sh`, whatever the account's own shell is.
    ssh.args(["--", &host.destination, &shell_words(&["sh", "-c", script])]);
    ssh
}
