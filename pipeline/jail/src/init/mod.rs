//! A sandbox's pid 1. It stays outside the capped cgroup, and keeps the capabilities that steps lose.

mod files;
mod setup;
mod spawn;
mod watchdog;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, Uid};
use rustix::io::Errno;

pub(crate) use self::setup::mount_proc;
use self::spawn::Spawner;
use self::watchdog::Watchdog;
use crate::sys::{self, SingleThreaded};
use crate::wire::{self, CHUNK, Command, Ended, Fork, Reply, Request, Tag, TemplateSpec};
use crate::{Operation, Result};

pub(crate) fn run(
    single: SingleThreaded,
    control: &UnixStream,
    template: &TemplateSpec,
    fork: &Fork,
    owner: (Uid, Gid),
    cgroup: Vec<OwnedFd>,
) -> Result<()> {
    setup::enter(single, template, &fork.cell, owner)?;
    sys::ignore_signal(libc::SIGCHLD, false);
    let init = Init {
        control,
        exits: sys::child_exits().to("watch for exits")?,
        spawner: Spawner { single, fork, cgroup },
        watchdog: Watchdog::new(&fork.cell),
        step: None,
        pipes: Vec::new(),
        buffer: Vec::new(),
    };
    init.reply(&Reply::Done)?;
    init.serve()
}

struct Init<'a> {
    control: &'a UnixStream,
    exits: OwnedFd,
    spawner: Spawner<'a>,
    watchdog: Watchdog<'a>,
    step: Option<Step>,
    pipes: Vec<Pipe>,
    buffer: Vec<u8>,
}

struct Step {
    pid: i32,
    /// What is left to feed it.
    stdin: Option<(PipeWriter, io::Cursor<String>)>,
}

struct Pipe {
    reader: PipeReader,
    /// `None` once its step has ended. It is still drained, so that a background process can go on writing.
    stream: Option<Tag>,
}

impl Init<'_> {
    fn serve(mut self) -> Result<()> {
        loop {
            let [asked, exited, readable @ ..] = &self.wait()?[..] else { unreachable!() };
            for index in (0..self.pipes.len()).rev().filter(|index| readable[*index]) {
                if self.forward(index, CHUNK)? == 0 {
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

    /// Whether each of the socket, the exits and the pipes is readable, in that order.
    fn wait(&self) -> Result<Vec<bool>> {
        let readers =
            [self.control.as_fd(), self.exits.as_fd()].into_iter().chain(self.pipes.iter().map(|p| p.reader.as_fd()));
        let mut watched: Vec<PollFd> = readers.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if let Some(Step { stdin: Some((pipe, _)), .. }) = &self.step {
            watched.push(PollFd::new(pipe, PollFlags::OUT));
        }
        let timeout = Timespec::try_from(self.watchdog.until_due()).ok();
        rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref())).to("wait for the step")?;
        Ok(watched.iter().map(|fd| !fd.revents().is_empty()).collect())
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        let done = |result: Result<()>| result.map_or_else(|error| Reply::Failed(error.to_string()), |()| Reply::Done);
        match request {
            Request::Put => self.reply(&done(wire::receive_body(self.control, files::unpack).to("receive files")?)),
            Request::Start(command) => self.start(command),
            Request::Stop => {
                sys::kill_all_others();
                let killed = self.reap(true)?;
                self.reply(&Reply::Stopped { killed })
            }
            Request::Read { path, limit } => files::send_file(self.control, &path, limit),
            Request::Export { path, limit } => {
                let sent = wire::send_body(self.control, |body| files::pack(body, &path, limit));
                self.reply(&done(sent.to(format_args!("read {path}"))))
            }
        }
    }

    fn start(&mut self, command: Command) -> Result<()> {
        let child = self.spawner.spawn(&command)?;
        self.pipes.push(Pipe { reader: child.stdout, stream: Some(Tag::Stdout) });
        self.pipes.push(Pipe { reader: child.stderr, stream: Some(Tag::Stderr) });
        self.step =
            Some(Step { pid: child.pid, stdin: child.stdin.map(|pipe| (pipe, io::Cursor::new(command.stdin))) });
        Ok(())
    }

    fn feed_stdin(&mut self) {
        let Some(Step { stdin, .. }) = &mut self.step else { return };
        let Some((pipe, text)) = stdin else { return };
        let rest = &text.get_ref().as_bytes()[text.position() as usize..];
        match rustix::io::write(pipe, rest) {
            Ok(written) if written < rest.len() => text.set_position(text.position() + written as u64),
            Err(Errno::AGAIN) => {}
            // All is written, or the step has closed its input, which is no error.
            _ => *stdin = None,
        }
    }

    /// Moves up to `limit` bytes from a readable pipe to the caller.
    fn forward(&mut self, index: usize, limit: usize) -> Result<usize> {
        self.buffer.clear();
        self.buffer.reserve(CHUNK);
        let pipe = &self.pipes[index];
        let (read, _) =
            rustix::io::read(&pipe.reader, &mut self.buffer.spare_capacity_mut()[..limit]).to("read output")?;
        if let Some(stream) = pipe.stream.filter(|_| !read.is_empty()) {
            wire::write_frame(self.control, stream, read).to("send output")?;
        }
        Ok(read.len())
    }

    /// Collects dead children, and counts those that are not the step.
    fn reap(&mut self, until_none_is_left: bool) -> Result<u32> {
        let mut others = 0;
        while let Some(child) = sys::reap(until_none_is_left) {
            self.watchdog.note_resident(child.peak_resident);
            match self.step.take_if(|step| step.pid == child.pid) {
                Some(_) => self.end_step(child.code)?,
                None => others += 1,
            }
        }
        Ok(others)
    }

    fn end_step(&mut self, code: i32) -> Result<()> {
        // All that the step wrote is in the pipes by now. What a background process adds later is not the step's.
        for index in 0..self.pipes.len() {
            let mut waiting = rustix::io::ioctl_fionread(&self.pipes[index].reader).to("read output")? as usize;
            while waiting > 0 {
                waiting -= self.forward(index, waiting.min(CHUNK))?;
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
