//! Processes that run beside a container's steps.
//!
//! Each is the foreground child of a shell of its own, which reports its exit code. One more shell sends the signals,
//! because the others are busy waiting.

use std::time::Duration;

use proofrun_model::Problem;

use super::daemon::PATIENCE;
use super::shell::{Heard, Shell};
use crate::{Error, Handle, Process, Result};

/// The exit code of a process whose shell was killed, as happens when memory runs out.
const KILLED: i32 = 137;
/// `kill` sends nothing for this, and only says whether the process is there.
const NO_SIGNAL: &str = "0";

pub(super) struct Spawned<'a> {
    messenger: Shell<'a>,
    children: Vec<Child<'a>>,
}

struct Child<'a> {
    parent: Shell<'a>,
    pid: u64,
    exit: Option<i32>,
}

impl<'a> Spawned<'a> {
    pub fn new(messenger: Shell<'a>) -> Spawned<'a> {
        Spawned { messenger, children: Vec::new() }
    }

    pub fn spawn(&mut self, mut parent: Shell<'a>, process: Process, log: &str) -> Result<Handle> {
        parent.serve(process, log)?;
        let pid = match parent.finish(PATIENCE, &mut |_, _| {}) {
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
            self.children[index].listen(PATIENCE);
            let lost = || Error::Unavailable(Problem::new("the container did not say what became of a service"));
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

    /// Says whether the process was there to get the signal.
    fn send(&mut self, index: usize, signal: &str) -> bool {
        let arguments = [self.children[index].pid.to_string(), signal.into()];
        self.messenger.call("send", &arguments).is_ok()
            && matches!(self.messenger.finish(PATIENCE, &mut |_, _| {}), Heard::Facts(facts) if facts.number(&["there"]).is_some())
    }
}

impl Child<'_> {
    fn listen(&mut self, patience: Duration) {
        if self.exit.is_none() {
            self.exit = match self.parent.finish(patience, &mut |_, _| {}) {
                Heard::Nothing => None,
                Heard::Facts(facts) => facts.number(&["exit"]).map(|code| code as i32),
                Heard::End => Some(KILLED),
            };
        }
    }
}
