//! Runs one process in a sandbox, under its time and output caps.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proofrun_check::{check_exit, check_script_exit};
use proofrun_model::{
    CheckRecord, Command, ExpectedExit, Found, Limits, Problem, Reason, ScreenSize, VisualRecord, format_duration,
    format_size, inside, milliseconds,
};
use proofrun_sandbox::{Counters, Process, Sandbox, Stream};

use crate::captured::{Captured, Hold};
use crate::{Context, Halt};

/// How soon an interrupt is noticed.
const TICK: Duration = Duration::from_millis(25);
/// How long to wait for the margin that the gate reads past the output cap.
const MARGIN_WAIT: Duration = Duration::from_millis(250);

const MAX_SHELL_NOTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Ran {
    /// `None` where proofrun ended it.
    pub exit: Option<i32>,
    pub duration_ms: f64,
    pub peak_memory: Option<u64>,
    pub stdout: Captured,
    pub stderr: Captured,
    /// The cap that it reached.
    pub breach: Option<(Reason, String)>,
    pub interrupted: bool,
    pub shown: Shown,
    /// By name, the end of the log of each of the pair's services. They have passed the gate.
    pub service_logs: BTreeMap<String, String>,
}

/// What was made of a step's output for people to look at. It has passed the gate.
#[derive(Default)]
pub(crate) struct Shown {
    pub tty: Option<ScreenSize>,
    /// Stands for a terminal's raw bytes in reports.
    pub text: Option<String>,
    /// Those bytes would draw a secret, so they must not be stored.
    pub is_withheld: bool,
    pub cast: Option<String>,
    pub visuals: Vec<VisualRecord>,
}

pub(crate) fn execute(
    context: &Context,
    sandbox: &mut dyn Sandbox,
    process: Process,
    limits: Limits,
) -> Result<Ran, Halt> {
    converse(context, sandbox, process, (limits, Hold::Whole), &mut |_| String::new())
}

/// While the process runs, `react` is handed its stdout so far, at least once a tick, and gives what to type.
pub(crate) fn converse(
    context: &Context,
    sandbox: &mut dyn Sandbox,
    process: Process,
    (limits, hold): (Limits, Hold),
    react: &mut dyn FnMut(&[u8]) -> String,
) -> Result<Ran, Halt> {
    let mut streams = [(); 2].map(|()| Captured::capped(limits.output));
    let mut unkept = None;
    let mut push = |streams: &mut [Captured; 2], stream, bytes: &[u8]| {
        unkept =
            streams[usize::from(stream == Stream::Stderr)].push(bytes, hold, &context.cache).err().or(unkept.take());
    };
    let started = Instant::now();
    let mut deadline = started + limits.timeout;
    if context.is_interrupted() {
        return Err(Halt::Interrupted);
    }
    let shell_path = (process.argv[0] == "sh").then(|| process.env.get("PATH").cloned().unwrap_or_default());
    sandbox.start(process)?;
    let exit = loop {
        let typed = react(&streams[0].bytes);
        if !typed.is_empty() {
            sandbox.type_in(&typed)?;
        }
        let timeout = deadline.saturating_duration_since(Instant::now()).min(TICK);
        let exit = sandbox.wait(timeout, &mut |stream, bytes| push(&mut streams, stream, bytes))?;
        let now = Instant::now();
        if streams.iter().any(Captured::is_cut) {
            deadline = deadline.min(now + MARGIN_WAIT);
        }
        if exit.is_some() || now >= deadline || streams.iter().any(Captured::is_full) || context.is_interrupted() {
            break exit;
        }
    };
    let duration_ms = milliseconds(started.elapsed());
    if exit.is_none() {
        sandbox.stop(&mut |stream, bytes| push(&mut streams, stream, bytes))?;
    }
    let counters = sandbox.counters()?;
    if let Some(path) = shell_path.filter(|_| exit == Some(127)) {
        refuse_missing_shell(sandbox, &path)?;
    }
    let interrupted = exit.is_none() && context.is_interrupted();
    unkept.map_or(Ok(()), Err)?;
    streams.iter_mut().for_each(|stream| stream.unfinished = exit.is_none());
    let [stdout, stderr] = streams;

    let own_breach = if stdout.is_cut() || stderr.is_cut() {
        Some(breach(Reason::Output, format!("printed more than {}", format_size(limits.output))))
    } else if exit.is_none() && !interrupted {
        Some(breach(
            Reason::Timeout,
            format!("was still running after {}", format_duration(milliseconds(limits.timeout))),
        ))
    } else {
        None
    };
    let breach = reached_cap(counters, limits).or(own_breach);
    Ok(Ran {
        exit,
        duration_ms,
        peak_memory: counters.peak_memory,
        stdout,
        stderr,
        breach,
        interrupted,
        ..Ran::default()
    })
}

/// The cap that the sandbox's counters show to have been reached, with a sentence about it.
pub(crate) fn reached_cap(counters: Counters, limits: Limits) -> Option<(Reason, String)> {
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
pub(crate) fn judge_exit(
    sandbox: &mut dyn Sandbox,
    command: &Command,
    notes: &str,
    expected: ExpectedExit,
    code: i32,
) -> Result<CheckRecord, Halt> {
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
fn refuse_missing_shell(sandbox: &mut dyn Sandbox, path: &str) -> Result<(), Halt> {
    for folder in path.rsplit(':') {
        if sandbox.read(&inside::join(folder, "sh"), 0)?.exists() {
            return Ok(());
        }
    }
    Err(Halt::Blocked(
        Problem::new("the image has no `sh` on the step's PATH")
            .with_help("use an image with a shell, or give `run` as an array"),
    ))
}
