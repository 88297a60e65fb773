//! Turns a fork of the template into a fresh sandbox.

use std::ffi::CString;
use std::fs;
use std::os::fd::AsFd;
use std::path::Path;

use proofrun_system::confinement::inode_limit;
use rustix::fs::{Gid, Uid};
use rustix::mount::{self, MountFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{self, CapabilitySet, UnshareFlags};

use crate::kernel_file::set;
use crate::sys::{self, SingleThreaded};
use crate::wire::{CellSpec, TemplateSpec};
use crate::{Operation, Result};

/// Where the main writable file system is mounted, until its own `/tmp` folder covers it.
pub(super) const SCRATCH: &str = "/tmp";
/// The folder for shared memory. Programs expect it to be a file system of its own.
pub(super) const SHM: &str = "/dev/shm";

/// Gives this process the sandbox's ids, namespaces and mounts. `owner` holds the template's user and group.
pub(super) fn enter(single: SingleThreaded, template: &TemplateSpec, cell: &CellSpec, owner: (Uid, Gid)) -> Result<()> {
    set("/proc/self/setgroups", "deny")?;
    set("/proc/self/uid_map", format_args!("{} {} 1", template.uid, owner.0.as_raw()))?;
    set("/proc/self/gid_map", format_args!("{} {} 1", template.uid, owner.1.as_raw()))?;
    // Closes /proc/1 to steps, though they have the same uid.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).to("hide pid 1")?;

    let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    namespaces.set(UnshareFlags::NEWNET, !cell.network);
    single.unshare(namespaces).to("make namespaces")?;
    rustix::system::sethostname(template.hostname.as_bytes()).to("set the host name")?;
    rustix::system::setdomainname(b"(none)").to("reset the domain name")?;

    mount_proc(Path::new("/proc"))?;
    let options = c"newinstance,ptmxmode=0666,mode=0620";
    mount::mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID | MountFlags::NOEXEC, options)
        .to("mount /dev/pts")?;
    mount_scratch(cell)?;

    if !cell.network {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None).to("bring up loopback")?;
        sys::bring_up_loopback(socket.as_fd()).to("bring up loopback")?;
        set("/proc/sys/net/ipv4/ip_unprivileged_port_start", 0)?;
    }
    if !cell.userns {
        set("/proc/sys/user/max_user_namespaces", 0)?;
    }
    // A step loses its capabilities at exec. An empty bounding set keeps it from gaining any.
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => break,
            other => other.to("drop capabilities")?,
        }
    }
    Ok(())
}

pub(crate) fn mount_proc(place: &Path) -> Result<()> {
    mount::mount("proc", place, "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)
        .to("mount /proc")
}

/// Mounts one tmpfs for `/dev/shm`, and one behind all other writable folders, so that those share the disk cap.
fn mount_scratch(cell: &CellSpec) -> Result<()> {
    let inodes = inode_limit(cell.disk);
    let options = CString::new(format!("size={},nr_inodes={inodes},mode=755", cell.disk)).to("mount a tmpfs")?;
    for place in [SCRATCH, SHM] {
        mount::mount("tmpfs", place, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options.as_c_str())
            .to("mount a tmpfs")?;
    }

    let backing = |place: &str| format!("{SCRATCH}/{}", place.replace('/', "-"));
    for (place, content) in &cell.replaced {
        fs::write(backing(place), content).to(format_args!("write {place}"))?;
        mount::mount_bind(backing(place), place).to(format_args!("mount {place}"))?;
    }
    let others = cell.writable.iter().map(String::as_str).filter(|place| ![SCRATCH, SHM].contains(place));
    for place in others.chain([SCRATCH]) {
        fs::create_dir(backing(place)).to(format_args!("create {place}"))?;
        mount::mount_bind(backing(place), place).to(format_args!("mount {place}"))?;
    }
    rustix::fs::chmod(SCRATCH, rustix::fs::Mode::from_raw_mode(0o1777)).to("open up /tmp")
}
