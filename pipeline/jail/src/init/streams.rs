//! The three streams of a process: pipes, one terminal, or a log file.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use crate::wire::{Command, Tag};

/// Both ends of a process's streams. Pid 1's ends never block.
pub(super) struct Streams {
    /// The step's stdin, stdout and stderr.
    pub theirs: [OwnedFd; 3],
    /// Pid 1's end of the input.
    pub input: Option<OwnedFd>,
    /// Pid 1's ends of the outputs.
    pub outputs: Vec<(Tag, OwnedFd)>,
}

impl Streams {
    /// Makes the pipes or the terminal that a step needs.
    pub fn of(command: &Command) -> io::Result<Streams> {
        let streams = match command.terminal {
            Some((columns, rows)) => Streams::terminal(columns, rows)?,
            None => Streams::pipes(!command.stdin.is_empty())?,
        };
        let outputs = streams.outputs.iter().map(|(_, output)| output);
        for end in streams.input.iter().chain(outputs) {
            rustix::io::ioctl_fionbio(end, true)?;
        }
        Ok(streams)
    }

    /// Makes streams with no input, whose two outputs go to the end of an existing file.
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
        let (stdin, input) = if has_input {
            let (reader, writer) = io::pipe()?;
            (reader.into(), Some(writer.into()))
        } else {
            (File::open("/dev/null")?.into(), None)
        };
        let (output, stdout) = io::pipe()?;
        let (errors, stderr) = io::pipe()?;
        let outputs = vec![(Tag::Stdout, output.into()), (Tag::Stderr, errors.into())];
        Ok(Streams { theirs: [stdin, stdout.into(), stderr.into()], input, outputs })
    }

    fn terminal(columns: u16, rows: u16) -> io::Result<Streams> {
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
