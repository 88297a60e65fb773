//! The template: mounts what all sandboxes of one image share, then forks a pid 1 for each.
//!
//! Copying the host's mount table, `pivot_root` and compiling the seccomp filter are thus done once, not for each
//! sandbox.

use std::fs;
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::Path;

use proofrun_system::confinement::{RESOURCE_LIMITS, ResourceLimit};
use rustix::fs::{Gid, Mode, StatVfsMountFlags, Uid};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{self, DumpableBehavior, Rlimit};
use rustix::thread::{self, UnshareFlags};

use crate::sys::{self, SingleThreaded};
use crate::wire::{self, Fork, MAX_DESCRIPTORS, Reply, TemplateSpec, report};
use crate::{Operation, Result, init, seccomp};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// Sets the template up, and forks sandboxes until the caller is gone. `drop_to` is the id that root changes to.
pub(crate) fn run(
    single: SingleThreaded,
    control: &UnixStream,
    spec: &TemplateSpec,
    drop_to: Option<u32>,
) -> Result<()> {
    process::umask(Mode::from_raw_mode(0o022));
    enter_root(spec)?;
    if let Some(id) = drop_to {
        become_unprivileged(id)?;
    }
    for ResourceLimit { resource, soft, .. } in RESOURCE_LIMITS {
        let maximum = process::getrlimit(resource).maximum;
        let current = Some(maximum.map_or(soft, |maximum| maximum.min(soft)));
        process::setrlimit(resource, Rlimit { current, maximum }).to("set resource limits")?;
    }
    sys::leave_session_keyring();
    seccomp::install().to("install the seccomp filter")?;
    // The kernel then reaps each sandbox's pid 1.
    sys::ignore_signal(libc::SIGCHLD, true);
    wire::send(control, &Reply::Done).to("answer proofrun")?;

    let owner = (process::geteuid(), process::getegid());
    while let Some((fork, mut descriptors)) = next_request(control)? {
        let socket = UnixStream::from(descriptors.remove(0));
        // The child makes its other namespaces itself, so that sandboxes are set up side by side.
        let forked = single.fork(UnshareFlags::NEWUSER | UnshareFlags::NEWPID, None, || {
            report(&socket, init::run(single, &socket, spec, &fork, owner, descriptors))
        });
        report(&socket, forked.map(drop).to("make a user namespace"));
    }
    Ok(())
}

/// Receives a request for a sandbox, or `None` once the caller is gone. One byte carries the descriptors, and a message
/// follows.
fn next_request(control: &UnixStream) -> Result<Option<(Fork, Vec<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(control, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
        .to("read a request")?;
    let Some(RecvAncillaryMessage::ScmRights(descriptors)) = ancillary.drain().next() else { return Ok(None) };
    Ok(Some((wire::receive(control).to("read a request")?, descriptors.collect())))
}

/// Mounts the image read-only, makes it the root, and detaches the host's file system.
fn enter_root(spec: &TemplateSpec) -> Result<()> {
    let root = &spec.rootfs;
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).to("make mounts private")?;
    bind_read_only(root, root)?;
    for (folder, place) in &spec.read_only {
        bind_read_only(folder, &root.join(place.trim_start_matches('/')))?;
    }
    make_devices(&root.join("dev"))?;
    // The kernel lets a sandbox mount its own /proc only while a whole one is in view.
    init::mount_proc(&root.join("proc"))?;

    process::chdir(root).to("enter the image")?;
    process::pivot_root(".", ".").to("make the image the root")?;
    mount::unmount(".", UnmountFlags::DETACH).to("detach the host's file system")?;
    process::chdir("/").to("enter the image")
}

fn bind_read_only(folder: &Path, place: &Path) -> Result<()> {
    let operation = format_args!("mount {} read-only", folder.display());
    mount::mount_bind(folder, place).to(operation)?;
    if rustix::fs::statvfs(place).to(operation)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        let cause = std::io::Error::other("its file system is mounted noexec; point PROOFRUN_CACHE at another one");
        return Err(cause).to(format_args!("run programs from {}", folder.display()));
    }
    mount::mount_remount(place, MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV, "")
        .to(operation)
}

/// Mounts a read-only `/dev` that has only the harmless devices.
fn make_devices(dev: &Path) -> Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount("tmpfs", dev, "tmpfs", flags, c"mode=755,size=64k").to("mount /dev")?;
    for name in DEVICES {
        // A user namespace cannot make device nodes, but it can borrow the host's.
        fs::File::create(dev.join(name)).to("fill /dev")?;
        mount::mount_bind(Path::new("/dev").join(name), dev.join(name)).to(format_args!("mount /dev/{name}"))?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, dev.join(name)).to("fill /dev")?;
    }
    for name in ["pts", "shm"] {
        fs::create_dir(dev.join(name)).to("fill /dev")?;
    }
    mount::mount_remount(dev, flags | MountFlags::BIND | MountFlags::RDONLY, "").to("make /dev read-only")
}

fn become_unprivileged(id: u32) -> Result<()> {
    let uid = Uid::from_raw(id);
    let gid = Gid::from_raw(id);
    thread::set_thread_groups(&[]).to("drop root's groups")?;
    thread::set_thread_res_gid(gid, gid, gid).to("drop root's group")?;
    thread::set_thread_res_uid(uid, uid, uid).to("drop root")?;
    // Changing ids cleared this, and without it a child could not write its own id map.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable).to("drop root")
}
