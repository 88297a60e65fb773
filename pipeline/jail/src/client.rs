//! The caller's side: handles on a template and on its sandboxes.

use std::io::{self, BufReader, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::wire::{
    self, CellSpec, Command, Ended, Fork, HELPER_NAME, Join, MAX_DESCRIPTORS, Probed, Reply, Request, Tag, TemplateSpec,
};
use crate::{Cgroup, Error, Operation, Result};

/// How long to wait for pid 1. It answers at once unless the kernel has a process stuck, and that must not hang the
/// run.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);
/// The operation that an error of the connection names.
pub(crate) const TALK: &str = "talk to the sandbox";

/// A handle on a template: a process that has one image mounted, and forks sandboxes from it.
pub struct Template {
    helper: Child,
    control: Mutex<UnixStream>,
}

impl Template {
    /// Starts a template. The running program's `main` must begin with [`crate::run_helper_if_asked`].
    pub fn start(spec: &TemplateSpec) -> Result<Template> {
        let (control, theirs) = UnixStream::pair().to("make a socket")?;
        let mut command = std::process::Command::new("/proc/self/exe");
        command.arg0(HELPER_NAME).env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let helper = command.spawn().to("start the sandbox helper")?;
        drop(command);
        // If the helper has given up already, its answer says why.
        let _ = wire::send(&control, spec);
        let answer = wire::receive(&control).to("start the sandbox helper");
        let template = Template { helper, control: Mutex::new(control) };
        expect_done(answer?)?;
        Ok(template)
    }

    /// Makes a sandbox, and returns while that is still being set up. Its first use waits for the set-up, and reports a
    /// failure.
    pub fn fork(&self, cell: CellSpec, cgroup: Option<&Cgroup>) -> Result<Cell> {
        let (join, entrances) = cgroup.map(Cgroup::entrances).transpose()?.unwrap_or((Join::WriteTasks, Vec::new()));
        Cell::on(self.connect(&Fork { cell, join }, &entrances)?)
    }

    /// Asks the template for a sandbox, and returns the socket of its pid 1.
    pub(crate) fn connect(&self, fork: &Fork, entrances: &[OwnedFd]) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair().to("make a socket")?;
        let descriptors: Vec<_> = [theirs.as_fd()].into_iter().chain(entrances.iter().map(AsFd::as_fd)).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
        let mut request = vec![0];
        wire::send(&mut request, fork).to(TALK)?;

        let mut control = self.control.lock().expect("sending does not panic");
        let mut send =
            || rustix::net::sendmsg(&*control, &[IoSlice::new(&request)], &mut ancillary, SendFlags::NOSIGNAL);
        let sent = rustix::io::retry_on_intr(&mut send).to("ask for a sandbox")?;
        control.write_all(&request[sent..]).to("ask for a sandbox")?;
        Ok(ours)
    }
}

impl Drop for Template {
    /// Waits until every process of every sandbox is gone.
    fn drop(&mut self) {
        if let Ok(control) = self.control.get_mut() {
            let _ = control.shutdown(Shutdown::Both);
        }
        let _ = self.helper.wait();
    }
}

/// A handle on one sandbox. Dropping it kills all that is in the sandbox.
pub struct Cell {
    stream: BufReader<UnixStream>,
    ready: bool,
    payload: Vec<u8>,
}

/// A piece of a step's output, or its end.
pub enum Output<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    Ended(Ended),
}

impl Cell {
    /// Wraps a socket that leads to a sandbox's pid 1.
    pub(crate) fn on(stream: UnixStream) -> Result<Cell> {
        stream.set_read_timeout(Some(TIMEOUT)).and(stream.set_write_timeout(Some(TIMEOUT))).to("make a socket")?;
        Ok(Cell { stream: BufReader::new(stream), ready: false, payload: Vec::new() })
    }

    /// Ends a sandbox that is behind a relay, whose socket must stay open for the next sandbox.
    pub fn close(mut self) -> Result<()> {
        wire::write_frame(self.stream.get_ref(), Tag::Closed, &[]).to(TALK)?;
        while wire::read_frame(&mut self.stream, &mut self.payload).to(TALK)? != Tag::Closed {}
        Ok(())
    }

    /// Waits until the sandbox is set up, and fails if it could not be.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.ready, true) {
            expect_done(self.reply()?)?;
        }
        Ok(())
    }

    /// Unpacks the tar that `produce` writes at the root.
    pub fn put(&mut self, produce: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.request(&Request::Put)?;
        let sent = wire::send_body(self.stream.get_ref(), produce).to("copy files into the sandbox");
        let reply = self.reply();
        sent.and(reply).and_then(expect_done)
    }

    /// Starts a step, whose output and end come from [`Self::next`].
    pub fn start(&mut self, command: Command) -> Result<()> {
        self.request(&Request::Start(command))
    }

    /// Starts a process beside the steps, and gives the number by which [`Self::poll`] names it.
    pub fn spawn(&mut self, command: Command, log: &str) -> Result<usize> {
        self.request(&Request::Spawn { command, log: log.into() })?;
        match self.reply()? {
            Reply::Spawned(process) => Ok(process),
            other => Err(unexpected(other)),
        }
    }

    /// Returns the exit code of a spawned process and pid 1's samples. If the process still runs, it is sent `signal`,
    /// unless that is 0. Call it between steps.
    pub fn poll(&mut self, process: usize, signal: u8) -> Result<(Option<i32>, Ended)> {
        self.request(&Request::Poll { process, signal })?;
        match self.reply()? {
            Reply::Polled { exit, sampled } => Ok((exit, sampled)),
            other => Err(unexpected(other)),
        }
    }

    /// Types into the running step's terminal.
    pub fn type_in(&mut self, text: &str) -> Result<()> {
        self.request(&Request::Type(text.into()))
    }

    /// Returns the running step's next output, or `None` if there is none within `timeout`.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Output<'_>>> {
        if self.stream.buffer().is_empty() {
            let timeout = Timespec::try_from(timeout).ok();
            match poll(&mut [PollFd::new(self.stream.get_ref(), PollFlags::IN)], timeout.as_ref()) {
                Ok(0) | Err(rustix::io::Errno::INTR) => return Ok(None),
                other => other.to(TALK)?,
            };
        }
        match wire::read_frame(&mut self.stream, &mut self.payload).to(TALK)? {
            Tag::Stdout => Ok(Some(Output::Stdout(&self.payload))),
            Tag::Stderr => Ok(Some(Output::Stderr(&self.payload))),
            _ => match serde_json::from_slice(&self.payload).to(TALK)? {
                Reply::Ended(ended) => Ok(Some(Output::Ended(ended))),
                other => Err(unexpected(other)),
            },
        }
    }

    /// Kills every process, hands on what the running step still had to say, and counts the other processes.
    pub fn stop(&mut self, mut rest: impl FnMut(Output)) -> Result<u32> {
        self.request(&Request::Stop)?;
        loop {
            match wire::read_frame(&mut self.stream, &mut self.payload).to("stop the sandbox's processes")? {
                Tag::Stdout => rest(Output::Stdout(&self.payload)),
                Tag::Stderr => rest(Output::Stderr(&self.payload)),
                _ => match serde_json::from_slice(&self.payload).to(TALK)? {
                    Reply::Ended(ended) => rest(Output::Ended(ended)),
                    Reply::Stopped { killed } => return Ok(killed),
                    other => return Err(unexpected(other)),
                },
            }
        }
    }

    /// Returns what is at `path`, following links, with the content if it is a file of at most `limit` bytes.
    pub fn read(&mut self, path: &str, limit: u64) -> Result<(Probed, Option<Vec<u8>>)> {
        self.request(&Request::Read { path: path.into(), limit })?;
        match self.reply()? {
            Reply::Probed(probed @ Probed::File { size }) if size <= limit => {
                let mut content = Vec::with_capacity(size as usize);
                wire::receive_body(&mut self.stream, |body| body.read_to_end(&mut content)).flatten().to(TALK)?;
                Ok((probed, Some(content)))
            }
            Reply::Probed(probed) => Ok((probed, None)),
            other => Err(unexpected(other)),
        }
    }

    /// Hands `consume` a tar of `path`. It ends at the header of the file that takes it past `limit` bytes.
    pub fn export(&mut self, path: &str, limit: u64, consume: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        self.request(&Request::Export { path: path.into(), limit })?;
        wire::receive_body(&mut self.stream, |mut body| consume(&mut body)).to(TALK)?;
        expect_done(self.reply()?)
    }

    fn request(&mut self, request: &Request) -> Result<()> {
        self.wait_until_ready()?;
        wire::send(self.stream.get_ref(), request).to(TALK)
    }

    fn reply(&mut self) -> Result<Reply> {
        wire::receive(&mut self.stream).to(TALK)
    }
}

fn expect_done(reply: Reply) -> Result<()> {
    match reply {
        Reply::Done => Ok(()),
        other => Err(unexpected(other)),
    }
}

/// Turns a reply that is not the one that was hoped for into an error.
fn unexpected(reply: Reply) -> Error {
    match reply {
        Reply::Failed(message) => Error::Reported(message),
        Reply::DiskFull(message) => Error::DiskFull(message),
        _ => Error::System { operation: TALK.into(), cause: wire::out_of_step() },
    }
}
