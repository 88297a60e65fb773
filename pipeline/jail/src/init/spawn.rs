//! Starts one step: in the cgroup, in a session of its own, with only its three streams and its variables.

use std::ffi::{CString, NulError};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{CpuSet, UnshareFlags};

use super::streams::Streams;
use crate::kernel_file::set;
use crate::sys::{self, SingleThreaded};
use crate::wire::{Command, Fork, Join};
use crate::{Error, Operation, Result};

/// A shell's codes for a program that is there but cannot start, and for one that is not there.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// Starts processes under the caps of one sandbox.
pub(super) struct Spawner<'a> {
    pub single: SingleThreaded,
    pub fork: &'a Fork,
    /// The descriptors through which a process enters the sandbox's cgroup.
    pub cgroup: Vec<OwnedFd>,
}

impl Spawner<'_> {
    /// Starts a process and returns its id. A program that cannot start is the step's failure, and shows as its exit
    /// code. `Err` means that it could not be capped.
    pub fn spawn(&self, command: &Command, streams: &Streams) -> Result<i32> {
        let (mut complaints, complain) = io::pipe().to("make a pipe")?;

        // Being born in a v2 group avoids a lock that costs milliseconds to take for moving into one.
        let born_in = if self.fork.join == Join::CloneInto { self.cgroup.first().map(AsFd::as_fd) } else { None };
        let pid = self.single.fork(UnshareFlags::empty(), born_in, || match self.confine(command, &streams.theirs) {
            Ok(()) => execute(command),
            Err(error) => {
                let _ = (&complain).write_all(error.to_string().as_bytes());
                1
            }
        });
        drop(complain);
        let pid = pid.to("start a process in the sandbox")?.as_raw_nonzero().get();
        // The pipe closes at exec.
        let mut complaint = String::new();
        complaints.read_to_string(&mut complaint).to("start a process in the sandbox")?;
        if complaint.is_empty() { Ok(pid) } else { Err(Error::Reported(complaint)) }
    }

    /// Puts the new child under the caps, and gives it its session and its streams.
    fn confine(&self, command: &Command, streams: &[OwnedFd; 3]) -> Result<()> {
        let [input, output, errors] = streams;
        if self.fork.join == Join::WriteTasks {
            for tasks in &self.cgroup {
                rustix::io::write(tasks, b"0").to("join the cgroup")?;
            }
        }
        if self.fork.join == Join::Inherit {
            // The container's cap covers pid 1 and the relay too, and the kernel must pick the step instead.
            process::set_dumpable_behavior(process::DumpableBehavior::Dumpable).to("open /proc/self")?;
            set("/proc/self/oom_score_adj", 1000)?;
        }
        self.single.unshare(UnshareFlags::NEWCGROUP).to("hide the host's cgroups")?;
        if let Some(watch) = self.fork.cell.watch {
            // Counted for each user namespace. It lies a little above the cap, so that a sample can show the excess.
            let limit = u64::from(watch.pids) + 16;
            let limit = Some(process::getrlimit(Resource::Nproc).maximum.map_or(limit, |host| host.min(limit)));
            process::setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit }).to("cap processes")?;
        }
        if let Some(cpus) = &self.fork.cell.affinity {
            let mut allowed = CpuSet::new();
            for cpu in cpus {
                allowed.set(*cpu);
            }
            rustix::thread::sched_setaffinity(None, &allowed).to("cap CPUs")?;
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

/// Enters the command's folder and runs its program. It returns only on failure, with the exit code.
fn execute(command: &Command) -> i32 {
    let program = command.argv.first().map_or("", String::as_str);
    let (code, message) = match std::env::set_current_dir(&command.cwd) {
        Err(error) => (CANNOT_EXECUTE, format!("cannot enter {}: {error}", command.cwd)),
        Ok(()) => {
            let error = search_and_execute(program, command);
            if error.kind() == io::ErrorKind::NotFound {
                (NOT_FOUND, format!("{program}: not found"))
            } else {
                (CANNOT_EXECUTE, format!("{program}: {error}"))
            }
        }
    };
    eprintln!("proofrun: {message}");
    code
}

/// Tries `program` in each folder of the command's own `PATH`, as `execvp` would. It returns only on failure. The
/// `which` crate does not fit here: looking first costs every step more system calls, and cannot tell a program that
/// may not be run from one that is missing.
fn search_and_execute(program: &str, command: &Command) -> io::Error {
    let path = command.env.iter().find(|(name, _)| name == "PATH").map_or("", |(_, value)| value);
    let candidates = if program.contains('/') {
        c_strings([program.to_owned()])
    } else {
        let folders = path.split(':').map(|folder| if folder.is_empty() { "." } else { folder });
        c_strings(folders.map(|folder| format!("{folder}/{program}")))
    };
    let argv = c_strings(command.argv.iter().cloned());
    let env = c_strings(command.env.iter().map(|(name, value)| format!("{name}={value}")));
    let (Ok(candidates), Ok(argv), Ok(env)) = (candidates, argv, env) else {
        return io::Error::other("an argument or variable holds a NUL byte");
    };

    let mut failure = io::ErrorKind::NotFound.into();
    for candidate in candidates {
        let error = sys::execute(&candidate, &argv, &env);
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {}
            io::ErrorKind::PermissionDenied => failure = error,
            _ => return error,
        }
    }
    failure
}

fn c_strings(texts: impl IntoIterator<Item = String>) -> Result<Vec<CString>, NulError> {
    texts.into_iter().map(CString::new).collect()
}
