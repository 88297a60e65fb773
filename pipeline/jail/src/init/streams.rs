//! The three streams of a process: pipes, one terminal, or a log file.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use crate::wire::{Command, Tag};

pub(super) struct Streams {
    /// The step's stdin, stdout and stderr.
    pub theirs: [OwnedFd; 3],
    /// This and `outputs` never block.
    pub input: Option<OwnedFd>,
    pub outputs: Vec<(Tag, OwnedFd)>,
}

impl Streams {
    pub fn of(command: &Command) -> io::Result<Streams> {
        let streams = command.terminal.map_or_else(|| Streams::pipes(!command.stdin.is_empty()), Streams::terminal)?;
        let mut ours = streams.input.iter().chain(streams.outputs.iter().map(|(_, output)| output));
        ours.try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        Ok(streams)
    }

    /// No input, and both outputs at the end of an existing file.
    pub fn to_file(path: &str) -> io::Result<Streams> {
        // A step could have put a link or a FIFO there.
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::open(path, flags, Mode::empty())?;
        Ok(Streams {
            theirs: [File::open("/dev/null")?.into(), file.try_clone()?, file],
            input: None,
            outputs: Vec::new(),
        })
    }

    fn pipes(has_input: bool) -> io::Result<Streams> {
        let (stdin, input) = match has_input.then(io::pipe).transpose()? {
            Some((reader, writer)) => (reader.into(), Some(writer.into())),
            None => (File::open("/dev/null")?.into(), None),
        };
        let ((output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?);
        let outputs = vec![(Tag::Stdout, output.into()), (Tag::Stderr, errors.into())];
        Ok(Streams { theirs: [stdin, stdout.into(), stderr.into()], input, outputs })
    }

    fn terminal((columns, rows): (u16, u16)) -> io::Result<Streams> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = pty::openpt(flags)?;
        pty::unlockpt(&ours)?;
        termios::tcsetwinsize(&ours, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })?;
        let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
        Ok(Streams {
            theirs: [theirs.try_clone()?, theirs.try_clone()?, theirs],
            input: Some(ours.try_clone()?),
            outputs: vec![(Tag::Stdout, ours)],
        })
    }
}
