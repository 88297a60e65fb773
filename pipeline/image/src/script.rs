//! The `script` source: a host command that writes an archive to `$OUT`.

use std::fs::{self, File};
use std::io;
use std::process::{Child, ExitStatus, Stdio};
use std::time::Duration;

use proofrun_model::{Command, Digester, Doing, PathPattern};
use proofrun_source::{Stamp, Tree};
use rustix::process::{Pid, Signal, kill_process};

use crate::{Error, Image, Result, Workshop, archive};

pub(crate) fn image(workshop: &Workshop, command: &Command, inputs: &[PathPattern]) -> Result<Image> {
    let argv = command.argv();
    let mut key = Digester::new("script");
    key.field(argv.join("\0"));
    for pattern in inputs {
        let tree = Tree::matching(workshop.project, pattern)?;
        if tree.entries().is_empty() {
            return Err(Error::Unusable(format!("no file matches its input `{}`", pattern.as_str())));
        }
        key.field(tree.digest());
    }
    // `./image.sh` is one thing here and another in the next project, and counts even where `inputs` forgets it.
    key.field(workshop.project.as_os_str().as_encoded_bytes());
    for word in argv.iter().flat_map(|argument| argument.split_whitespace()) {
        if let Some(file) =
            workshop.project.join(word).canonicalize().ok().filter(|file| file.is_file() && !word.starts_with('/'))
        {
            key.field(Tree::of_folder(&file)?.digest());
        }
    }

    workshop.remembered(key.finish(), || {
        let scratch = workshop.store.scratch()?;
        let (out, log) = (scratch.path().join("image.tar"), scratch.path().join("log"));
        let output = File::create(&log).doing("create", &log)?;
        let child = std::process::Command::new(&argv[0])
            .args(&argv[1..])
            .current_dir(workshop.project)
            .env("OUT", &out)
            .stdin(Stdio::null())
            .stderr(output.try_clone().doing("create", &log)?)
            .stdout(output)
            .spawn()
            .doing("start", &argv[0])?;
        let status = wait(child, workshop.interrupted).doing("run", &argv[0])?;
        let problem = match () {
            () if !status.success() => format!("its script failed ({status})"),
            () if !out.exists() => "its script wrote nothing to $OUT".to_owned(),
            () => return Ok((archive::import(workshop.store, &out)?, Stamp::of([]))),
        };
        Err(Error::Command { problem, output: fs::read(&log).doing("read", &log)? })
    })
}

/// The script shares proofrun's process group, so that it can ask for a password. So only Ctrl-C reaches it by itself.
fn wait(mut child: Child, interrupted: &dyn Fn() -> bool) -> io::Result<ExitStatus> {
    loop {
        match child.try_wait()? {
            Some(status) => return Ok(status),
            None if interrupted() => break,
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
