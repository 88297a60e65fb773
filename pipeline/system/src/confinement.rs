//! The limits that every engine puts on a sandbox, so that a scenario behaves alike on all of them.
//!
//! They describe a Linux sandbox, whatever system proofrun itself runs on.

use rustix::process::Resource;

/// A Linux system call. A container's seccomp profile needs its name, and the native filter needs its number.
pub struct SystemCall {
    pub name: &'static str,
    #[cfg(target_os = "linux")]
    pub number: libc::c_long,
}

macro_rules! system_call {
    ($name:literal, $number:ident) => {
        SystemCall {
            name: $name,
            #[cfg(target_os = "linux")]
            number: libc::$number,
        }
    };
}

/// The calls that a sandbox refuses, because they reach past its namespaces.
///
/// Calls that need a capability are not listed, because steps have none.
pub const REFUSED_CALLS: [SystemCall; 10] = [
    system_call!("add_key", SYS_add_key),
    system_call!("keyctl", SYS_keyctl),
    system_call!("request_key", SYS_request_key),
    system_call!("bpf", SYS_bpf),
    system_call!("perf_event_open", SYS_perf_event_open),
    system_call!("userfaultfd", SYS_userfaultfd),
    system_call!("syslog", SYS_syslog),
    // io_uring can open sockets without the `socket` call.
    system_call!("io_uring_setup", SYS_io_uring_setup),
    system_call!("io_uring_enter", SYS_io_uring_enter),
    system_call!("io_uring_register", SYS_io_uring_register),
];

/// The socket families that a sandbox may use: Linux's numbers for Unix, IPv4, IPv6 and netlink, in rising order.
///
/// Other families, such as vsock, ignore network namespaces or load kernel modules.
pub const SOCKET_FAMILIES: [u64; 4] = [1, 2, 10, 16];

/// A limit on each process of a sandbox, as `ulimit` sets it.
pub struct ResourceLimit {
    pub resource: Resource,
    /// The name by which Docker and Podman know the resource.
    pub name: &'static str,
    pub soft: u64,
    /// The hard limit in a container. A native sandbox inherits the host's instead.
    pub hard: u64,
}

/// The limits with which every step starts.
pub const RESOURCE_LIMITS: [ResourceLimit; 3] = [
    ResourceLimit { resource: Resource::Core, name: "core", soft: 0, hard: 0 },
    ResourceLimit { resource: Resource::Nofile, name: "nofile", soft: 4096, hard: 16384 },
    ResourceLimit { resource: Resource::Stack, name: "stack", soft: 8 << 20, hard: 8 << 20 },
];

/// The period of a CPU quota, in microseconds.
pub const CPU_PERIOD: u64 = 100_000;

/// Returns how many microseconds of each [`CPU_PERIOD`] a cap of `cpus` allows.
pub fn cpu_quota(cpus: f64) -> u64 {
    (cpus * CPU_PERIOD as f64) as u64
}

/// Returns how many files a tmpfs of `disk` bytes may hold. Empty files take no blocks, so they need a cap of their
/// own.
pub fn inode_limit(disk: u64) -> u64 {
    (disk / 1024).max(1024)
}
