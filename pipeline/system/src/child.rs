//! Ends a command on the host when the run is interrupted.

use std::fs;
use std::io;
use std::process::{Child, Output};
use std::sync::mpsc::{self, RecvTimeoutError};

use rustix::process::{Pid, Signal, kill_process};

use crate::interrupt::Interrupt;

/// Waits for a command and collects its piped output. On an interrupt, it terminates the command and its descendants.
///
/// The command shares proofrun's process group, so that it can ask for a password. Ctrl-C therefore reaches it by
/// itself, but no other interrupt does.
pub fn wait_for_child(child: Child, interrupt: &Interrupt) -> io::Result<Output> {
    let process = Pid::from_child(&child);
    let (finished, is_finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while is_finished.recv_timeout(Interrupt::TICK) == Err(RecvTimeoutError::Timeout) {
                if interrupt.is_raised() {
                    return terminate_with_descendants(process);
                }
            }
        });
        let output = child.wait_with_output();
        drop(finished);
        output
    })
}

fn terminate_with_descendants(process: Pid) {
    let mut pending = vec![process];
    while let Some(pid) = pending.pop() {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", pid.as_raw_nonzero())).unwrap_or_default();
        pending.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
        let _ = kill_process(pid, Signal::TERM);
    }
}
