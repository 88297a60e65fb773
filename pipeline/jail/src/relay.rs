//! Sandboxes inside a container. The relay is its first process: it holds a template, and passes the frames of one
//! sandbox after another between that sandbox and its own stdin and stdout.

use std::fs::File;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use crate::cgroup::OwnGroup;
use crate::client::{TALK, TIMEOUT};
use crate::wire::{self, CellSpec, Fork, Join, Tag, TemplateSpec};
use crate::{Cell, Error, Operation, Result, Template};

/// The argument that makes proofrun a relay.
pub const RELAY: &str = "--relay-sandboxes";

/// The container's own caps, as read from inside it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OuterCaps {
    pub memory: Option<u64>,
    pub pids: Option<u64>,
}

/// The caller's end of the connection to a relay.
pub struct Relay(UnixStream);

impl Relay {
    /// Has a relay start its template, and returns the caps of its container. `stream` leads to the relay's stdin and
    /// stdout.
    pub fn start(stream: UnixStream, spec: &TemplateSpec) -> Result<(Relay, OuterCaps)> {
        stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| wire::send(&stream, spec)).to(TALK)?;
        let answer: Result<OuterCaps, String> = wire::receive(&stream).to("start proofrun in the container")?;
        Ok((Relay(stream), answer.map_err(Error::Reported)?))
    }

    /// Makes the next sandbox. The one before must have been closed.
    pub fn fork(&self, cell: &CellSpec) -> Result<Cell> {
        wire::send(&self.0, cell).to(TALK)?;
        Cell::on(self.0.try_clone().to(TALK)?)
    }
}

/// Runs the relay until its standard input ends.
pub(crate) fn serve() -> io::Result<()> {
    let mut input = io::stdin().lock();
    // The standard library's own stdout would look for line breaks in every frame.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let spec: TemplateSpec = wire::receive(&mut input)?;
    let started = OwnGroup::find().and_then(|own| Ok((own, Template::start(&spec)?)));
    let caps = started.as_ref().map(|(own, _)| OuterCaps { memory: own.memory, pids: own.pids });
    wire::send(&output, &caps.map_err(Error::to_string))?;
    let Ok((own, template)) = started else { return Ok(()) };

    let kills = [OwnedFd::from(own.memory_kills)];
    while let Ok(cell) = wire::receive(&mut input) {
        let socket = template.connect(&Fork { cell, join: Join::Inherit }, &kills).map_err(io::Error::other)?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ =
                    pass_frames(&mut BufReader::new(&socket), |tag, payload| wire::write_frame(&output, tag, payload));
                wire::write_frame(&output, Tag::Closed, &[])
            });
            // A sandbox that has died takes no more, but the caller's frames must still be read up to its end.
            let passed = pass_frames(&mut input, |tag, payload| wire::write_frame(&socket, tag, payload).or(Ok(())));
            let _ = socket.shutdown(Shutdown::Write);
            passed
        })?;
    }
    Ok(())
}

/// Hands each frame to `to`, until a `Closed` one comes.
fn pass_frames(from: &mut dyn io::Read, mut to: impl FnMut(Tag, &[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut payload = Vec::new();
    loop {
        match wire::read_frame(&mut *from, &mut payload)? {
            Tag::Closed => return Ok(()),
            tag => to(tag, &payload)?,
        }
    }
}
