//! Runs one process in a sandbox, under its time and output caps.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proofrun_cache::Cache;
use proofrun_check::{check_exit, check_script_exit};
use proofrun_model::{
    CheckRecord, Command, ExpectedExit, Found, IoFailure, Limits, Problem, Reason, ScreenSize, VisualRecord,
    format_duration, format_size, inside, milliseconds,
};
use proofrun_sandbox::{Counters, Prepared, Process, Sandbox, Spec, Stream};
use proofrun_system::Interrupt;

use crate::captured::{Captured, Hold};
use crate::error::StageError;

/// How long to wait for the margin that the gate reads past the output cap.
const MARGIN_WAIT: Duration = Duration::from_millis(250);

const MAX_SHELL_NOTES: u64 = 1 << 20;

/// What became of one process.
#[derive(Default)]
pub struct Execution {
    /// The exit code, or `None` where proofrun ended the process.
    pub exit: Option<i32>,
    pub duration_ms: f64,
    pub peak_memory: Option<u64>,
    pub stdout: Captured,
    pub stderr: Captured,
    /// The cap that it reached, with the end of a sentence that says so.
    pub breach: Option<(Reason, String)>,
    pub interrupted: bool,
    pub shown: Shown,
    /// The end of the log of each of the pair's services, by name. They have passed the gate.
    pub service_logs: BTreeMap<String, String>,
}

impl Execution {
    /// The exit code, if the process ended by itself and within its caps. Otherwise its output is not what it meant to say.
    pub fn own_exit(&self) -> Option<i32> {
        if self.breach.is_some() { None } else { self.exit }
    }
}

/// What was made of a step's output for people to look at. It has passed the gate.
#[derive(Default)]
pub struct Shown {
    pub tty: Option<ScreenSize>,
    /// The text that stands for a terminal's raw bytes in reports.
    pub text: Option<String>,
    /// Whether those bytes would draw a secret, so that they must not be stored.
    pub is_withheld: bool,
    pub cast: Option<String>,
    pub visuals: Vec<VisualRecord>,
}

/// Runs processes, and ends them at their caps or on an interrupt.
#[derive(Clone, Copy)]
pub struct Executor<'a> {
    /// Holds the streams that are too long for memory.
    pub cache: &'a Cache,
    pub interrupt: &'a Interrupt,
}

impl Executor<'_> {
    /// Runs a process that needs no input beyond its `stdin`, and holds its output whole.
    pub fn run(self, sandbox: &mut dyn Sandbox, process: Process, limits: Limits) -> Result<Execution, StageError> {
        self.converse(sandbox, process, limits, Hold::Whole, &mut |_| String::new())
    }

    /// Runs a process. At least once a tick, `react` is handed its stdout so far, and returns what to type.
    pub fn converse(
        self,
        sandbox: &mut dyn Sandbox,
        process: Process,
        limits: Limits,
        hold: Hold,
        react: &mut dyn FnMut(&[u8]) -> String,
    ) -> Result<Execution, StageError> {
        self.interrupt.check()?;
        let mut output = Output {
            stdout: Captured::capped(limits.output),
            stderr: Captured::capped(limits.output),
            hold,
            cache: self.cache,
            failure: None,
        };
        let shell_path =
            if process.argv[0] == "sh" { Some(process.env.get("PATH").cloned().unwrap_or_default()) } else { None };
        let started = Instant::now();
        sandbox.start(process)?;
        let exit = self.wait(sandbox, started + limits.timeout, &mut output, react)?;
        let duration_ms = milliseconds(started.elapsed());
        if exit.is_none() {
            sandbox.stop(&mut |stream, bytes| output.push(stream, bytes))?;
        }
        let counters = sandbox.counters()?;
        if exit == Some(127)
            && let Some(path) = shell_path
        {
            refuse_missing_shell(sandbox, &path)?;
        }
        let Output { mut stdout, mut stderr, failure, .. } = output;
        if let Some(failure) = failure {
            return Err(failure.into());
        }
        stdout.unfinished = exit.is_none();
        stderr.unfinished = exit.is_none();

        let interrupted = exit.is_none() && self.interrupt.is_raised();
        let own_breach = if stdout.is_cut() || stderr.is_cut() {
            Some(breach(Reason::Output, format!("printed more than {}", format_size(limits.output))))
        } else if exit.is_none() && !interrupted {
            let time = format_duration(milliseconds(limits.timeout));
            Some(breach(Reason::Timeout, format!("was still running after {time}")))
        } else {
            None
        };
        let breach = reached_cap(counters, limits).or(own_breach);
        Ok(Execution {
            exit,
            duration_ms,
            peak_memory: counters.peak_memory,
            stdout,
            stderr,
            breach,
            interrupted,
            ..Execution::default()
        })
    }

    /// Returns the exit code, or `None` if the process is still running when it has to be stopped.
    fn wait(
        self,
        sandbox: &mut dyn Sandbox,
        mut deadline: Instant,
        output: &mut Output,
        react: &mut dyn FnMut(&[u8]) -> String,
    ) -> Result<Option<i32>, StageError> {
        loop {
            let typed = react(&output.stdout.bytes);
            if !typed.is_empty() {
                sandbox.type_in(&typed)?;
            }
            let timeout = deadline.saturating_duration_since(Instant::now()).min(Interrupt::TICK);
            let exit = sandbox.wait(timeout, &mut |stream, bytes| output.push(stream, bytes))?;
            let now = Instant::now();
            if output.stdout.is_cut() || output.stderr.is_cut() {
                deadline = deadline.min(now + MARGIN_WAIT);
            }
            let is_full = output.stdout.is_full() || output.stderr.is_full();
            if exit.is_some() || now >= deadline || is_full || self.interrupt.is_raised() {
                return Ok(exit);
            }
        }
    }
}

/// Both streams of a running process.
struct Output<'a> {
    stdout: Captured,
    stderr: Captured,
    hold: Hold,
    cache: &'a Cache,
    /// Why a long stream could not be written to its file.
    failure: Option<IoFailure>,
}

impl Output<'_> {
    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let captured = match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        };
        if let Err(failure) = captured.push(bytes, self.hold, self.cache) {
            self.failure = Some(failure);
        }
    }
}

/// Creates a sandbox, lets `work` use it, and destroys it. A sandbox that cannot be cleaned up is an error.
pub fn in_sandbox<T>(
    prepared: &dyn Prepared,
    spec: &Spec,
    work: impl FnOnce(&mut dyn Sandbox) -> Result<T, StageError>,
) -> Result<T, StageError> {
    let mut sandbox = prepared.create(spec)?;
    let value = work(&mut *sandbox)?;
    sandbox.destroy()?;
    Ok(value)
}

/// The cap that the sandbox's counters show to have been reached, with a sentence about it.
pub fn reached_cap(counters: Counters, limits: Limits) -> Option<(Reason, String)> {
    if counters.out_of_memory {
        Some(breach(Reason::Memory, format!("ran out of memory at {}", format_size(limits.memory))))
    } else if counters.out_of_pids {
        Some(breach(Reason::Pids, format!("wanted more than {} processes and threads", limits.pids)))
    } else if counters.out_of_disk {
        Some(breach(Reason::Disk, format!("filled the disk of {}", format_size(limits.disk))))
    } else {
        None
    }
}

fn breach(reason: Reason, what: String) -> (Reason, String) {
    (reason, format!("{what}; if it needs more, raise `{reason}`"))
}

/// Checks the exit code of `command`, and says which part of a script is to blame. `notes` is what it was started with.
pub fn judge_exit(
    sandbox: &mut dyn Sandbox,
    command: &Command,
    notes: &str,
    expected: ExpectedExit,
    code: i32,
) -> Result<CheckRecord, StageError> {
    if code == 0 || command.guarded_sites().is_empty() {
        return Ok(check_exit(expected, code));
    }
    let notes = match sandbox.read(notes, MAX_SHELL_NOTES)? {
        Found::File { content: Some(notes), .. } => notes,
        _ => Vec::new(),
    };
    Ok(check_script_exit(expected, code, command.guarded_sites(), &String::from_utf8_lossy(&notes)))
}

/// Exit code 127 is the step's own failure, unless there was no shell to run it.
fn refuse_missing_shell(sandbox: &mut dyn Sandbox, path: &str) -> Result<(), StageError> {
    for folder in path.rsplit(':') {
        if sandbox.read(&inside::join(folder, "sh"), 0)?.exists() {
            return Ok(());
        }
    }
    Err(StageError::Blocked(
        Problem::new("the image has no `sh` on the step's PATH")
            .with_help("use an image with a shell, or give `run` as an array"),
    ))
}
