//! `proofrun shell`.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use proofrun_config::{Plan, Request};
use proofrun_model::{Doing, Event, Exit, Overrides, ScreenSize, Status};
use proofrun_runner::{Run, Visitor};
use proofrun_sandbox::{Process, Sandbox};
use rustix::termios::{self, OptionalActions, Termios};

use crate::arguments::Shell;
use crate::failure::Failure;
use crate::reporter::Reporter;
use crate::terminal::Terminal;

const TICK: Duration = Duration::from_millis(5);
/// Of output that is held back until the shell ends, so that the gate sees it whole.
const MAX_HELD: usize = 64 << 20;

struct Person<'a> {
    terminal: Terminal<'a>,
    reporter: &'a Reporter<'a>,
    interrupt: &'a AtomicBool,
    /// Standard input, where that is no terminal.
    script: Option<String>,
    exit: OnceLock<i32>,
}

pub fn shell(start: Option<PathBuf>, Shell { pair, before, live, engine }: Shell) -> Result<Exit, Failure> {
    // The project's latest proof stays as it is.
    let aside = tempfile::tempdir().doing("create", std::env::temp_dir())?;
    let overrides = Overrides { filters: vec![pair], live: live.then(Vec::new), engine, ..Overrides::default() };
    let run = Run::new(Plan::new(Request {
        start,
        out: Some(aside.path().join("proof")),
        shell: Some(before),
        overrides,
        ..Request::default()
    })?)?;
    let script = (!io::stdin().is_terminal())
        .then(|| io::read_to_string(io::stdin()))
        .transpose()
        .doing("read", "standard input")?;
    let (interrupt, reporter) = (super::run::catch_interrupts()?, Reporter::without_pairs(Terminal::new(run.gate())));
    let person = Person {
        terminal: Terminal::new(run.gate()),
        reporter: &reporter,
        interrupt: &interrupt,
        script,
        exit: OnceLock::new(),
    };
    let show = |event: &Event| match event {
        Event::Pair { entry, .. }
            if entry.status != Status::Skip || entry.path.is_some() && person.exit.get().is_none() =>
        {
            reporter.show(event)
        }
        Event::Build { build, .. } if build.status != Status::Pass => reporter.show(event),
        Event::Note { .. } | Event::Working { .. } | Event::Progress { .. } if person.script.is_none() => {
            reporter.show(event)
        }
        _ => {}
    };
    let exit =
        run.execute(&show, &interrupt, Some(&person)).map_err(|error| Failure::from(error).masked(run.gate()))?;
    match person.exit.get() {
        _ if exit == Exit::Interrupted => Ok(exit),
        Some(0) => Ok(Exit::Passed),
        Some(_) => Ok(Exit::Failed),
        None => {
            let exit = if exit == Exit::Passed { Exit::Blocked } else { exit };
            Err(Failure::new(exit, "the pair did not get as far as the shell, for the reason above"))
        }
    }
}

impl Visitor for Person<'_> {
    fn screen(&self) -> Option<ScreenSize> {
        let size = termios::tcgetwinsize(io::stdin()).ok()?;
        Some(if size.ws_col == 0 { ScreenSize::USUAL } else { ScreenSize { columns: size.ws_col, rows: size.ws_row } })
    }

    fn visit(&self, sandbox: &mut dyn Sandbox, shell: Process) -> proofrun_sandbox::Result<()> {
        self.reporter.step_aside();
        sandbox.start(Process { stdin: self.script.clone().unwrap_or_default(), ..shell })?;
        let raw = self.script.is_none().then(|| (RawMode::enter(), keys()));
        let (mut output, mut exit) = (Vec::new(), None);
        while exit.is_none() && !self.interrupt.load(Ordering::Relaxed) && output.len() < MAX_HELD {
            raw.iter().flat_map(|(_, keys)| keys.try_iter()).try_for_each(|typed| sandbox.type_in(&typed))?;
            let before = output.len();
            exit = sandbox.wait(TICK, &mut |_, bytes| output.extend_from_slice(bytes))?;
            // At a pause, so that the gate is not handed half of a secret.
            if raw.is_some()
                && (output.len() == before || exit.is_some() || output.len() > 1 << 20)
                && !output.is_empty()
            {
                self.terminal.pass_through(&std::mem::take(&mut output));
            }
        }
        if !output.is_empty() {
            self.terminal.line(String::from_utf8_lossy(&output).trim_end_matches('\n'));
        }
        if output.len() >= MAX_HELD {
            self.terminal.error("the shell printed more than 64 MiB, and was stopped");
        }
        self.exit.get_or_init(|| exit.unwrap_or(1));
        Ok(())
    }
}

/// What is typed, in whole characters.
fn keys() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut buffer, mut pending) = ([0; 4096], Vec::new());
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
            pending.extend(&buffer[..count]);
            let is_cut = str::from_utf8(&pending).is_err_and(|error| error.error_len().is_none());
            if !is_cut && sender.send(String::from_utf8_lossy(&std::mem::take(&mut pending)).into_owned()).is_err() {
                return;
            }
        }
    });
    receiver
}

/// The terminal's settings from before, which are put back when this is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<RawMode> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok().map(|()| RawMode(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
