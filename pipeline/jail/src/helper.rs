//! The helper: proofrun started again, single-threaded and with nothing of its caller's but one socket.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{self, Pid};
use rustix::thread::UnshareFlags;

use crate::sys::{self, SingleThreaded};
use crate::wire::{self, Reply, TemplateSpec};
use crate::{Operation, Result, set, template};

/// The helper's `argv[0]`, and so the name of every sandbox's pid 1.
pub(crate) const NAME: &str = "proofrun-init";

/// `nobody`. Host uid 0 may write to `/proc/sys` even without capabilities, so no sandbox runs as it.
const UNPRIVILEGED: u32 = 65534;

/// The host id that root's sandboxes run as. `None`: they run as the caller.
pub(crate) fn id_for_root() -> Option<u32> {
    let exists =
        |map: &str| id_ranges(map).iter().any(|(first, count)| (*first..first + count).contains(&UNPRIVILEGED.into()));
    (process::geteuid().is_root() && exists("uid_map") && exists("gid_map")).then_some(UNPRIVILEGED)
}

/// Call this first in `main`, before any thread starts. It does not return in a helper.
pub fn run_helper_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|flag| flag == crate::RELAY) {
        sys::exit(crate::relay::serve().map_or(1, |()| 0));
    }
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    // The socket is standard input. Opening a copy now would be undone by `close_inherited`.
    let single = SingleThreaded::check().and_then(|single| single.close_inherited().map(|()| single));
    let Ok(control) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { sys::exit(1) };
    sys::exit(report(&control, single.to("start the helper").and_then(|single| run(single, &control))))
}

/// Tells the caller why a process is giving up, and gives its exit code.
pub(crate) fn report(control: &UnixStream, result: Result<()>) -> i32 {
    let Err(error) = result else { return 0 };
    // If the caller is gone, there is nobody left to tell.
    let _ = wire::send(control, &Reply::Failed(error.to_string()));
    1
}

fn run(single: SingleThreaded, control: &UnixStream) -> Result<()> {
    // Out of the terminal's reach: Ctrl-C goes to proofrun, which then ends things in order.
    process::setsid().to("start a session")?;
    sys::default_signal_actions();
    sys::ignore_signal(libc::SIGPIPE, true);
    let null = fs::File::open("/dev/null").to("open /dev/null")?;
    rustix::stdio::dup2_stdin(null).to("close standard input")?;

    let spec: TemplateSpec = wire::receive(control).to("read the template's description")?;
    let drop_to = id_for_root();
    let (mut mapped, tell_mapped) = io::pipe().to("make a pipe")?;
    let mut tell_mapped = Some(tell_mapped);
    let namespaces = UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWPID;
    let template = single.fork(namespaces, None, || {
        drop(tell_mapped.take());
        match mapped.read_exact(&mut [0]) {
            Ok(()) => report(control, template::run(single, control, &spec, drop_to)),
            Err(_) => 1,
        }
    });
    map_ids(template.to("make a user namespace")?, drop_to.is_some())?;
    tell_mapped.map_or(Ok(()), |mut pipe| pipe.write_all(&[1])).to("start the template")?;
    // This returns once the template's whole pid namespace is gone.
    sys::reap(true);
    Ok(())
}

/// Ids keep their numbers in the template. Root maps them all, to keep its way to the cache until the mounts are made.
fn map_ids(template: Pid, as_root: bool) -> Result<()> {
    let file = |name: &str| format!("/proc/{}/{name}", template.as_raw_nonzero());
    if !as_root {
        set(file("setgroups"), "deny")?;
    }
    for (map, own) in [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())] {
        let ranges = if as_root { id_ranges(map) } else { vec![(own.into(), 1)] };
        set(file(map), ranges.iter().map(|(first, count)| format!("{first} {first} {count}\n")).collect::<String>())?;
    }
    Ok(())
}

/// The ids that exist in this process's own user namespace.
fn id_ranges(map: &str) -> Vec<(u64, u64)> {
    let range = |line: &str| {
        let mut numbers = line.split_whitespace().map(str::parse);
        Some((numbers.next()?.ok()?, numbers.nth(1)?.ok()?))
    };
    fs::read_to_string(format!("/proc/self/{map}")).unwrap_or_default().lines().filter_map(range).collect()
}
