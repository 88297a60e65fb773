//! The helper: proofrun started again, single-threaded and with nothing of its caller's but one socket.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process;
use rustix::thread::UnshareFlags;

use crate::sys::{self, SingleThreaded};
use crate::wire::{self, HELPER_NAME, TemplateSpec, report};
use crate::{Operation, Result, ids, relay, template};

/// Becomes the helper or the relay, and never returns, if this process was started as one. Call it first in `main`,
/// before any thread starts.
pub fn run_helper_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|flag| flag == relay::RELAY) {
        sys::exit(relay::serve().map_or(1, |()| 0));
    }
    if std::env::args_os().next().is_none_or(|name| name != HELPER_NAME) {
        return;
    }
    // The socket is standard input. Opening a copy now would be undone by `close_inherited`.
    let single = SingleThreaded::check().and_then(|single| single.close_inherited().map(|()| single));
    let Ok(control) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { sys::exit(1) };
    sys::exit(report(&control, single.to("start the helper").and_then(|single| run(single, &control))))
}

/// Forks the template into new namespaces, maps its ids, and waits for it to end.
fn run(single: SingleThreaded, control: &UnixStream) -> Result<()> {
    // Out of the terminal's reach: Ctrl-C goes to proofrun, which then ends things in order.
    process::setsid().to("start a session")?;
    sys::default_signal_actions();
    sys::ignore_signal(libc::SIGPIPE, true);
    let null = fs::File::open("/dev/null").to("open /dev/null")?;
    rustix::stdio::dup2_stdin(null).to("close standard input")?;

    let spec: TemplateSpec = wire::receive(control).to("read the template's description")?;
    let drop_to = ids::id_for_root();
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
    ids::map_ids(template.to("make a user namespace")?, drop_to.is_some())?;
    if let Some(mut pipe) = tell_mapped {
        pipe.write_all(&[1]).to("start the template")?;
    }
    // This returns once the template's whole pid namespace is gone.
    sys::reap(true);
    Ok(())
}
