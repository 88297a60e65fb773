//! Runs a command on the host, until it ends or the run is interrupted.

use std::fs::{self, File};
use std::io;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use proofrun_cache::Cache;
use proofrun_model::Doing;
use proofrun_system::Interrupt;
use rustix::process::{Pid, Signal, kill_process};

use crate::Result;

pub(crate) fn run(command: &mut Command, cache: &Cache, interrupt: &Interrupt) -> Result<Output> {
    let (scratch, program) = (cache.scratch()?, command.get_program().to_owned());
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.path().join(name));
    let (create, read) = (|path| File::create(path).doing("create", path), |path| fs::read(path).doing("read", path));
    let child = command
        .stdin(Stdio::null())
        .stdout(create(&stdout)?)
        .stderr(create(&stderr)?)
        .spawn()
        .doing("start", &program)?;
    Ok(Output {
        status: wait(child, interrupt).doing("run", &program)?,
        stdout: read(&stdout)?,
        stderr: read(&stderr)?,
    })
}

/// It shares proofrun's process group, so that it can ask for a password. So only Ctrl-C reaches it by itself.
fn wait(mut child: Child, interrupt: &Interrupt) -> io::Result<ExitStatus> {
    loop {
        match child.try_wait()? {
            Some(status) => return Ok(status),
            None if interrupt.is_raised() => break,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    let mut doomed = vec![Pid::from_child(&child)];
    while let Some(pid) = doomed.pop() {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", pid.as_raw_nonzero())).unwrap_or_default();
        doomed.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
        let _ = kill_process(pid, Signal::TERM);
    }
    child.wait()
}
