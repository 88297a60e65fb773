//! Processes that outlive their step. Each has a log, a process id and, once it has ended, an exit code, all in files.

use std::time::{Duration, Instant};

use proofrun_check::record;
use proofrun_model::inside::{self, OWN};
use proofrun_model::{Action, CheckRecord, Found, Limits, Reason, Step, Wait, format_duration, milliseconds};
use proofrun_sandbox::{Process, Sandbox};

use crate::captured::Captured;
use crate::execute::{Ran, execute};
use crate::{Context, Halt};

const POLL: Duration = Duration::from_millis(10);

/// A shell makes what it runs in the background deaf to INT and QUIT, and only GNU `env` can undo that.
const START: &str = r#"own=$1; shift
env --default-signal=INT true 2>/dev/null && set -- env --default-signal=INT,QUIT "$@"
( "$@" >>"$own.log" 2>&1 & echo $! >"$own.pid"; wait $!; echo $? >"$own.exit" ) </dev/null >/dev/null 2>&1 &
until [ -s "$own.pid" ]; do :; done"#;
const SIGNAL: &str = r#"read -r pid <"$1.pid" && kill -s "$2" "$pid""#;
/// In the kernel's tables, 0A is the state of a socket that listens.
const LISTENS: &str = r#"for table in /proc/net/tcp /proc/net/tcp6; do
[ -r $table ] && while read -r _ near _ state _; do case $near/$state in *:"$1"/0A) exit 0 ;; esac; done <$table
done; exit 1"#;

pub(super) struct Service<'a> {
    pub name: &'a str,
    pub limits: Limits,
}

impl Service<'_> {
    fn file(&self, extension: &str) -> String {
        format!("{OWN}/services/{}{extension}", self.name)
    }

    /// `None` where it is gone, or past the output cap.
    pub fn log(&self, sandbox: &mut dyn Sandbox) -> Result<Option<Vec<u8>>, Halt> {
        Ok(match sandbox.read(&self.file(".log"), self.limits.output)? {
            Found::File { content, .. } => content,
            _ => None,
        })
    }

    fn exit(&self, sandbox: &mut dyn Sandbox) -> Result<Option<i32>, Halt> {
        Ok(match sandbox.read(&self.file(".exit"), 8)? {
            Found::File { content: Some(code), .. } => String::from_utf8_lossy(&code).trim().parse().ok(),
            _ => None,
        })
    }

    /// Starts or signals it, and waits. The step's output is the whole log, and its exit code the service's once that has ended.
    pub fn step(
        &self,
        context: &Context,
        sandbox: &mut dyn Sandbox,
        step: &Step,
        process: Process,
    ) -> Result<(Ran, Option<CheckRecord>), Halt> {
        let started = Instant::now();
        let shell = |sandbox: &mut dyn Sandbox, script: &str, arguments: &[String]| {
            let argv = [&["sh", "-c", script, "sh"].map(String::from), arguments].concat();
            execute(context, sandbox, Process { argv, ..process.clone() }, self.limits)
        };
        let (mut ran, earlier) = if let Action::Signal { signal, .. } = &step.action {
            if let Some(code) = self.exit(sandbox)? {
                let ran = Ran {
                    stdout: Captured::whole(self.log(sandbox)?.unwrap_or_default()),
                    ..shell(sandbox, ":", &[])?
                };
                return Ok((
                    ran,
                    Some(record("signal", false, "a running service", format!("it had ended with {code}"))),
                ));
            }
            let earlier = self.log(sandbox)?.map_or(0, |log| log.len());
            (shell(sandbox, SIGNAL, &[self.file(""), signal.name.into()])?, earlier)
        } else {
            sandbox.put_files(&[(&self.file(".log"), b"")])?;
            (shell(sandbox, START, &[&[self.file("")], &process.argv[..]].concat())?, 0)
        };
        if ran.exit != Some(0) || ran.breach.is_some() {
            return Ok((ran, None));
        }

        let awaited = match &step.wait {
            Some(Wait::Port(port)) => format!("a listener on port {port}"),
            Some(Wait::File(path)) => format!("the file {path}"),
            Some(Wait::Line(pattern)) => format!("a line with /{pattern}/"),
            None => "its end".into(),
        };
        let check = loop {
            // First, so that what it did just before its end still counts.
            let exit = self.exit(sandbox)?;
            let is_there = match &step.wait {
                Some(Wait::Port(port)) => shell(sandbox, LISTENS, &[format!("{port:04X}")])?.exit == Some(0),
                Some(Wait::File(path)) => sandbox.read(&inside::join(&process.cwd, path), 0)? != Found::Nothing,
                Some(Wait::Line(pattern)) => {
                    self.log(sandbox)?.is_some_and(|log| log.get(earlier..).is_some_and(|new| pattern.is_match(new)))
                }
                None if matches!(step.action, Action::Start { .. }) => break None,
                None => exit.is_some(),
            };
            ran.exit = exit.or(ran.exit);
            match exit {
                _ if is_there => break Some(record("wait", true, awaited, "it came")),
                Some(code) => break Some(record("wait", false, awaited, format!("the service ended with {code}"))),
                None if context.is_interrupted() => return Err(Halt::Interrupted),
                None if started.elapsed() >= self.limits.timeout => {
                    let time = format_duration(milliseconds(self.limits.timeout));
                    ran.breach = Some((
                        Reason::Timeout,
                        format!("was still waiting for {awaited} after {time}; if it needs more, raise `timeout`"),
                    ));
                    break None;
                }
                None => std::thread::sleep(POLL),
            }
        };
        ran.stdout = Captured::whole(self.log(sandbox)?.unwrap_or_default());
        ran.duration_ms = milliseconds(started.elapsed());
        Ok((ran, check))
    }
}
