//! Starts one step: in the cgroup, in a session of its own, with only its three streams and its variables.

use std::ffi::CString;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{CpuSet, UnshareFlags};

use super::streams::Streams;
use crate::sys::{self, SingleThreaded};
use crate::wire::{Command, Fork, Join};
use crate::{Error, Operation, Result};

/// A shell's codes for a program that is there but cannot start, and for one that is not there.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

pub(super) struct Spawner<'a> {
    pub single: SingleThreaded,
    pub fork: &'a Fork,
    pub cgroup: Vec<OwnedFd>,
}

impl Spawner<'_> {
    /// A program that cannot start is the step's failure, and shows as its exit code. `Err` means that it could not be capped.
    pub fn spawn(&self, command: &Command, streams: &Streams) -> Result<i32> {
        let (mut complaints, complain) = io::pipe().to("make a pipe")?;

        // Being born in a v2 group avoids a lock that costs milliseconds to take for moving into one.
        let born_in = self.cgroup.first().filter(|_| self.fork.join == Join::CloneInto).map(AsFd::as_fd);
        let pid = self.single.fork(UnshareFlags::empty(), born_in, || match self.confine(command, &streams.theirs) {
            Ok(()) => execute(command),
            Err(error) => (&complain).write_all(error.to_string().as_bytes()).map_or(1, |()| 1),
        });
        drop(complain);
        let pid = pid.to("start a process in the sandbox")?.as_raw_nonzero().get();
        // The pipe closes at exec.
        let mut complaint = String::new();
        complaints.read_to_string(&mut complaint).to("start a process in the sandbox")?;
        if complaint.is_empty() { Ok(pid) } else { Err(Error::Reported(complaint)) }
    }

    fn confine(&self, command: &Command, [input, output, errors]: &[OwnedFd; 3]) -> Result<()> {
        if self.fork.join == Join::WriteTasks {
            self.cgroup.iter().try_for_each(|tasks| rustix::io::write(tasks, b"0").map(drop)).to("join the cgroup")?;
        }
        if self.fork.join == Join::Inherit {
            // The container's cap covers pid 1 and the relay too, and the kernel must pick the step instead.
            process::set_dumpable_behavior(process::DumpableBehavior::Dumpable).to("open /proc/self")?;
            crate::set("/proc/self/oom_score_adj", 1000)?;
        }
        self.single.unshare(UnshareFlags::NEWCGROUP).to("hide the host's cgroups")?;
        if let Some(watch) = self.fork.cell.watch {
            // Counted for each user namespace. It lies a little above the cap, so that a sample can show the excess.
            let limit = u64::from(watch.pids) + 16;
            let limit = Some(process::getrlimit(Resource::Nproc).maximum.map_or(limit, |host| host.min(limit)));
            process::setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit }).to("cap processes")?;
        }
        if let Some(cpus) = &self.fork.cell.affinity {
            let mut set = CpuSet::new();
            cpus.iter().for_each(|cpu| set.set(*cpu));
            rustix::thread::sched_setaffinity(None, &set).to("cap CPUs")?;
        }
        process::setsid().to("start a session")?;
        if command.terminal.is_some() {
            process::ioctl_tiocsctty(input).to("give the step its terminal")?;
        }
        sys::ignore_signal(libc::SIGPIPE, false);
        sys::block_only(&[]);
        let streams = rustix::stdio::dup2_stdin(input).and(rustix::stdio::dup2_stdout(output));
        streams.and(rustix::stdio::dup2_stderr(errors)).to("connect the step's streams")
    }
}

/// Returns only on failure, with the exit code.
fn execute(command: &Command) -> i32 {
    let program = command.argv.first().map_or("", String::as_str);
    let (code, message) = match std::env::set_current_dir(&command.cwd) {
        Err(error) => (CANNOT_EXECUTE, format!("cannot enter {}: {error}", command.cwd)),
        Ok(()) => match search_and_execute(program, command) {
            error if error.kind() == io::ErrorKind::NotFound => (NOT_FOUND, format!("{program}: not found")),
            error => (CANNOT_EXECUTE, format!("{program}: {error}")),
        },
    };
    eprintln!("proofrun: {message}");
    code
}

fn search_and_execute(program: &str, command: &Command) -> io::Error {
    let strings = |texts: &mut dyn Iterator<Item = String>| texts.map(CString::new).collect::<Result<Vec<_>, _>>();
    let path = command.env.iter().find(|(name, _)| name == "PATH").map_or("", |(_, value)| value);
    let mut candidates: Box<dyn Iterator<Item = String>> = match program.contains('/') {
        true => Box::new([program.to_owned()].into_iter()),
        false => Box::new(
            path.split(':').map(|folder| format!("{}/{program}", if folder.is_empty() { "." } else { folder })),
        ),
    };
    let mut variables = command.env.iter().map(|(name, value)| format!("{name}={value}"));
    let (Ok(candidates), Ok(argv), Ok(env)) =
        (strings(&mut candidates), strings(&mut command.argv.iter().cloned()), strings(&mut variables))
    else {
        return io::Error::other("an argument or variable holds a NUL byte");
    };

    let mut failure = io::ErrorKind::NotFound.into();
    for candidate in candidates {
        match sys::execute(&candidate, &argv, &env) {
            error if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            error if error.kind() == io::ErrorKind::PermissionDenied => failure = error,
            error => return error,
        }
    }
    failure
}
