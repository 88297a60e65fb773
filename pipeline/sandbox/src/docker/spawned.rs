//! Processes that run beside a container's steps.
//!
//! Each is the foreground child of a shell of its own, which reports its exit code. One more shell sends the signals,
//! because the others are busy waiting.

use std::time::Duration;

use proofrun_model::Problem;

use super::daemon::TIMEOUT;
use super::shell::{Heard, KILLED, Shell};
use crate::{Error, Handle, Process, Result};

/// The signal for which `kill` sends nothing, and only says whether the process is there.
const NO_SIGNAL: &str = "0";

/// The processes that have been spawned in one container.
pub(super) struct Spawned<'a> {
    /// The shell that sends the signals.
    messenger: Shell<'a>,
    children: Vec<Child<'a>>,
}

/// A spawned process, with the shell that waits for it.
struct Child<'a> {
    parent: Shell<'a>,
    pid: u64,
    exit: Option<i32>,
}

impl<'a> Spawned<'a> {
    pub fn new(messenger: Shell<'a>) -> Spawned<'a> {
        Spawned { messenger, children: Vec::new() }
    }

    /// Starts a process in `parent`, which must be a shell that has nothing else to do.
    pub fn spawn(&mut self, mut parent: Shell<'a>, process: Process, log: &str) -> Result<Handle> {
        parent.serve(process, log)?;
        let pid = match parent.finish(TIMEOUT, &mut |_, _| {}) {
            Heard::Facts(facts) => facts.number(&["pid"]),
            Heard::Nothing | Heard::End => None,
        };
        let pid = pid.ok_or_else(|| {
            Error::Unavailable(
                Problem::new("the container could not start a service").with_help("raise `pids` or `memory`"),
            )
        })?;
        parent.call("ended", &[])?;
        self.children.push(Child { parent, pid, exit: None });
        Ok(Handle(self.children.len() - 1))
    }

    pub fn exit_of(&mut self, Handle(index): Handle) -> Result<Option<i32>> {
        self.children[index].listen(Duration::ZERO);
        // The report of its end may still be on its way, so the kernel is asked.
        if self.children[index].exit.is_none() && !self.send(index, NO_SIGNAL) {
            self.children[index].listen(TIMEOUT);
            let lost = || Error::unavailable("the container did not say what became of a service");
            self.children[index].exit.ok_or_else(lost)?;
        }
        Ok(self.children[index].exit)
    }

    pub fn signal(&mut self, handle: Handle, name: &str) -> Result<()> {
        if self.exit_of(handle)?.is_none() {
            self.send(handle.0, name);
        }
        Ok(())
    }

    /// Sends a signal, and returns whether the process was there to get it.
    fn send(&mut self, index: usize, signal: &str) -> bool {
        let arguments = [self.children[index].pid.to_string(), signal.into()];
        if self.messenger.call("send", &arguments).is_err() {
            return false;
        }
        match self.messenger.finish(TIMEOUT, &mut |_, _| {}) {
            Heard::Facts(facts) => facts.number(&["there"]).is_some(),
            Heard::Nothing | Heard::End => false,
        }
    }
}

impl Child<'_> {
    /// Waits up to `timeout` for the exit code, unless that is known. If the shell itself is gone, the process counts
    /// as killed.
    fn listen(&mut self, timeout: Duration) {
        if self.exit.is_none() {
            self.exit = match self.parent.finish(timeout, &mut |_, _| {}) {
                Heard::Nothing => None,
                Heard::Facts(facts) => facts.number(&["exit"]).map(|code| code as i32),
                Heard::End => Some(KILLED),
            };
        }
    }
}
