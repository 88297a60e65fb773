//! Tells which hosts are private, so that their names or addresses would reveal a network.

use std::net::{Ipv4Addr, Ipv6Addr};

/// The top-level domains of private networks. The first three also count under a public domain.
const PRIVATE_DOMAINS: [&str; 8] = ["internal", "corp", "intranet", "local", "lan", "svc", "consul", "localdomain"];
/// Private names that are the same everywhere, and so say nothing about a network.
const WELL_KNOWN_HOSTS: [&str; 7] = [
    ".docker.internal",
    "host.containers.internal",
    "metadata.google.internal",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    "localhost.localdomain",
    "proofrun.local",
];

/// Quickly rules out nearly all public hosts, which most hosts are.
pub(super) fn may_be_private_host(text: &[u8]) -> bool {
    let head = |label: &[u8]| label.first_chunk().map(|[a, b, c]| u32::from_le_bytes([*a, *b, *c, 0]) | 0x20_2020);
    let may_be_private =
        |label: &[u8]| PRIVATE_DOMAINS.iter().chain(&["arpa"]).any(|name| head(name.as_bytes()) == head(label));
    matches!(text.first(), Some(b'1' | b'[')) || text.split(|byte| *byte == b'.').any(may_be_private)
}

/// Whether a host, which may have a port, is a private address or a name in a private domain.
pub(super) fn is_private_host(text: &[u8]) -> bool {
    if !may_be_private_host(text) {
        return false;
    }
    let Ok(text) = str::from_utf8(text) else { return false };
    if let Some(rest) = text.strip_prefix('[') {
        let address = rest.split(']').next().unwrap_or_default();
        return address.parse::<Ipv6Addr>().is_ok_and(|address| address.is_unique_local());
    }
    let host = text.split(':').next().unwrap_or_default().trim_end_matches('.');
    if host.starts_with('1')
        && let Ok(address) = host.parse::<Ipv4Addr>()
    {
        // The second range is the carrier-grade one that overlay networks use.
        return address.is_private() || address.octets()[0] == 100 && address.octets()[1] & 0xc0 == 64;
    }
    let mut labels = host.rsplit('.');
    let is_among = |label: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(label));
    let is_private = labels.next().is_some_and(|last| is_among(last, &PRIVATE_DOMAINS))
        || labels.any(|label| is_among(label, &PRIVATE_DOMAINS[..3]));
    (is_private && host.contains('.') || host.ends_with(".home.arpa"))
        && !WELL_KNOWN_HOSTS.iter().any(|known| host.to_lowercase().ends_with(known))
}
