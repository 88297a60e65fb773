//! A sandbox's pid 1. It stays outside the capped cgroup, and keeps the capabilities that steps lose.

mod files;
mod setup;
mod spawn;
mod streams;
mod watchdog;

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, Uid};
use rustix::io::Errno;

pub(crate) use self::setup::mount_proc;
use self::spawn::Spawner;
use self::streams::Streams;
use self::watchdog::Watchdog;
use crate::sys::{self, SingleThreaded};
use crate::wire::{self, CHUNK, Command, Ended, Fork, Join, Reply, Request, Tag, TemplateSpec};
use crate::{Error, Operation, Result};

/// More bytes than a terminal can hold. The exact number is unknown, because the kernel counts only the first of its
/// buffers.
const TERMINAL_BUFFERS: usize = 1 << 20;

/// Sets the sandbox up, and serves the caller's requests until it hangs up. `owner` holds the template's user and
/// group.
pub(crate) fn run(
    single: SingleThreaded,
    control: &UnixStream,
    template: &TemplateSpec,
    fork: &Fork,
    owner: (Uid, Gid),
    mut cgroup: Vec<OwnedFd>,
) -> Result<()> {
    setup::enter(single, template, &fork.cell, owner)?;
    sys::ignore_signal(libc::SIGCHLD, false);
    let kills = if fork.join == Join::Inherit { cgroup.pop() } else { None };
    let init = Init {
        control,
        exits: sys::child_exits().to("watch for exits")?,
        spawner: Spawner { single, fork, cgroup },
        watchdog: Watchdog::new(&fork.cell, kills),
        step: None,
        spawned: Vec::new(),
        pipes: Vec::new(),
        buffer: Vec::new(),
    };
    init.reply(&Reply::Done)?;
    init.serve()
}

/// The state of pid 1's event loop.
struct Init<'a> {
    control: &'a UnixStream,
    /// A descriptor that is readable when a child has exited.
    exits: OwnedFd,
    spawner: Spawner<'a>,
    watchdog: Watchdog<'a>,
    step: Option<Step>,
    spawned: Vec<Spawned>,
    pipes: Vec<Pipe>,
    buffer: Vec<u8>,
}

/// The step that is running.
struct Step {
    pid: i32,
    input: Option<OwnedFd>,
    /// The input that has not been written to it yet.
    unwritten: VecDeque<u8>,
    /// Whether its input is a terminal. That stays open for more input, whereas a pipe is closed.
    has_terminal: bool,
}

/// A process that runs beside the steps.
struct Spawned {
    pid: i32,
    exit: Option<i32>,
}

/// Pid 1's end of one of a step's outputs.
struct Pipe {
    reader: OwnedFd,
    /// The stream that it carries, or `None` once its step has ended. It is then still drained, so that a background
    /// process can go on writing.
    stream: Option<Tag>,
}

impl Init<'_> {
    fn serve(mut self) -> Result<()> {
        loop {
            let [asked, exited, readable @ ..] = &self.wait()?[..] else { unreachable!() };
            for index in (0..self.pipes.len()).rev().filter(|index| readable[*index]) {
                if self.forward(index, CHUNK)? == Some(0) {
                    self.pipes.remove(index);
                }
            }
            self.feed_stdin();
            if *exited {
                // One read empties it: SIGCHLD does not queue.
                let _ = rustix::io::read(&self.exits, &mut [0; 128]);
                self.reap(false)?;
            }
            if self.watchdog.sample_if_due() {
                sys::kill_all_others();
            }
            if *asked {
                match wire::receive(self.control) {
                    Ok(request) => self.handle(request)?,
                    // The caller has hung up. When pid 1 exits, the kernel kills the rest.
                    Err(_) => return Ok(()),
                }
            }
        }
    }

    /// Waits for an event or the next sample. Returns whether each of the socket, the exits and the pipes is readable,
    /// in that order.
    fn wait(&self) -> Result<Vec<bool>> {
        let readers =
            [self.control.as_fd(), self.exits.as_fd()].into_iter().chain(self.pipes.iter().map(|p| p.reader.as_fd()));
        let mut watched: Vec<PollFd> = readers.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if let Some(step) = &self.step
            && !step.unwritten.is_empty()
            && let Some(pipe) = &step.input
        {
            watched.push(PollFd::new(pipe, PollFlags::OUT));
        }
        let timeout = Timespec::try_from(self.watchdog.until_due()).ok();
        rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref())).to("wait for the step")?;
        Ok(watched.iter().map(|fd| !fd.revents().is_empty()).collect())
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Put => {
                self.reply(&reply_for(wire::receive_body(self.control, files::unpack).to("receive files")?))
            }
            Request::Start(command) => self.start(command),
            Request::Spawn { command, log } => {
                let spawned = self.spawn(&command, &log);
                self.reply(&spawned.map_or_else(|error| Reply::Failed(error.to_string()), Reply::Spawned))
            }
            Request::Poll { process, signal } => {
                self.reap(false)?;
                let Spawned { pid, exit } =
                    *self.spawned.get(process).ok_or_else(wire::out_of_step).to("find a service")?;
                // Its id cannot have gone to another process, because it has not been reaped.
                if exit.is_none() {
                    sys::send_signal(pid, signal);
                }
                let sampled = self.watchdog.report();
                self.reply(&Reply::Polled { exit, sampled })
            }
            Request::Type(text) => {
                if let Some(step) = &mut self.step {
                    step.unwritten.extend(text.bytes());
                }
                Ok(())
            }
            Request::Stop => {
                sys::kill_all_others();
                let killed = self.reap(true)?;
                self.reply(&Reply::Stopped { killed })
            }
            Request::Read { path, limit } => {
                files::send_file(self.control, path.as_ref(), limit).to(format_args!("read {path}"))
            }
            Request::Export { path, limit } => {
                let sent = wire::send_body(self.control, |body| files::pack(body, &path, limit));
                self.reply(&reply_for(sent.to(format_args!("read {path}"))))
            }
        }
    }

    fn start(&mut self, command: Command) -> Result<()> {
        let streams = Streams::of(&command).to("make the step's streams")?;
        let pid = self.spawner.spawn(&command, &streams)?;
        self.pipes.extend(streams.outputs.into_iter().map(|(tag, reader)| Pipe { reader, stream: Some(tag) }));
        let unwritten = command.stdin.into_bytes().into();
        let has_terminal = command.terminal.is_some();
        self.step = Some(Step { pid, input: streams.input, unwritten, has_terminal });
        Ok(())
    }

    fn spawn(&mut self, command: &Command, log: &str) -> Result<usize> {
        let streams = Streams::to_file(log).to(format_args!("write {log}"))?;
        self.spawned.push(Spawned { pid: self.spawner.spawn(command, &streams)?, exit: None });
        Ok(self.spawned.len() - 1)
    }

    /// Writes as much of the step's input as it takes without blocking.
    fn feed_stdin(&mut self) {
        let Some(Step { input, unwritten, has_terminal, .. }) = &mut self.step else { return };
        let Some(pipe) = input else { return };
        if unwritten.is_empty() {
            return;
        }
        match rustix::io::write(pipe, unwritten.as_slices().0) {
            Ok(written) => drop(unwritten.drain(..written)),
            Err(Errno::AGAIN) => {}
            // The step has closed its input, which is no error.
            Err(_) => unwritten.clear(),
        }
        if unwritten.is_empty() && !*has_terminal {
            *input = None;
        }
    }

    /// Moves up to `limit` bytes from a pipe to the caller. Returns their number, which is 0 at the pipe's end, or
    /// `None` where it has none for now.
    fn forward(&mut self, index: usize, limit: usize) -> Result<Option<usize>> {
        self.buffer.clear();
        self.buffer.reserve(CHUNK);
        let pipe = &self.pipes[index];
        let read = match rustix::io::read(&pipe.reader, &mut self.buffer.spare_capacity_mut()[..limit]) {
            Err(Errno::AGAIN) => return Ok(None),
            // A terminal gives this error once nobody has it open.
            Err(Errno::IO) => return Ok(Some(0)),
            other => other.to("read output")?.0,
        };
        if let Some(stream) = pipe.stream
            && !read.is_empty()
        {
            wire::write_frame(self.control, stream, read).to("send output")?;
        }
        Ok(Some(read.len()))
    }

    /// Collects dead children, and counts those that are not the step.
    fn reap(&mut self, until_none_is_left: bool) -> Result<u32> {
        let mut others = 0;
        while let Some(child) = sys::reap(until_none_is_left) {
            self.watchdog.note_resident(child.peak_resident);
            if let Some(spawned) = self.spawned.iter_mut().find(|own| own.pid == child.pid && own.exit.is_none()) {
                spawned.exit = Some(child.code);
            }
            match self.step.take_if(|step| step.pid == child.pid) {
                Some(step) => self.end_step(child.code, step.has_terminal)?,
                None => others += 1,
            }
        }
        Ok(others)
    }

    /// Sends the rest of the step's output, and then its end.
    fn end_step(&mut self, code: i32, has_terminal: bool) -> Result<()> {
        // All that the step wrote is in the pipes by now. What a background process adds later is not the step's.
        for index in 0..self.pipes.len() {
            let counted = || rustix::io::ioctl_fionread(&self.pipes[index].reader).to("read output");
            let mut waiting = if has_terminal { TERMINAL_BUFFERS } else { counted()? as usize };
            while waiting > 0 {
                let Some(moved @ 1..) = self.forward(index, waiting.min(CHUNK))? else { break };
                waiting -= moved;
            }
            self.pipes[index].stream = None;
        }
        let ended = Ended { code, ..self.watchdog.report() };
        self.reply(&Reply::Ended(ended))
    }

    fn reply(&self, reply: &Reply) -> Result<()> {
        wire::send(self.control, reply).to("answer proofrun")
    }
}

/// Returns the reply to a request that moves files.
fn reply_for(result: Result<()>) -> Reply {
    match &result {
        Ok(()) => Reply::Done,
        Err(error @ Error::System { cause, .. }) if cause.kind() == std::io::ErrorKind::StorageFull => {
            Reply::DiskFull(error.to_string())
        }
        Err(error) => Reply::Failed(error.to_string()),
    }
}
