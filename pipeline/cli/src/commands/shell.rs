//! `proofrun shell`.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use proofrun_config::{Plan, Request};
use proofrun_model::{Doing, Event, Events, Exit, Overrides, ScreenSize, Status};
use proofrun_runner::{Caller, Run, ShellHandler};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_system::Interrupt;
use rustix::termios::{self, OptionalActions, Termios};

use crate::arguments::Shell;
use crate::failure::Failure;
use crate::reporter::Reporter;
use crate::terminal::{Terminal, print};

const TICK: Duration = Duration::from_millis(5);
/// How long a word that is not finished waits for its end.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// Output that never pauses is shown in blocks of this size.
const MOST_UNSHOWN: usize = 1 << 20;
/// The most output that a script may print. It is held back until the shell ends, so that the gate sees it whole.
const MAX_HELD: usize = 64 << 20;

/// Connects the shell in a sandbox to the user's terminal, or feeds it a script.
struct UserShell<'a> {
    terminal: Terminal<'a>,
    reporter: &'a Reporter<'a>,
    interrupt: &'a Interrupt,
    /// All of standard input, where that is not a terminal.
    script: Option<String>,
    exit: OnceLock<i32>,
}

/// Runs a pair up to a step, and then opens a shell in its sandbox.
pub fn shell(start: Option<PathBuf>, Shell { pair, before, live, engine }: Shell) -> Result<Exit, Failure> {
    // The project's latest proof stays as it is.
    let aside = tempfile::tempdir().doing("create", std::env::temp_dir())?;
    let live = if live { Some(Vec::new()) } else { None };
    let overrides = Overrides { filters: vec![pair], live, engine, ..Overrides::default() };
    let request = Request { start, out: Some(aside.path().join("proof")), overrides, ..Request::default() };
    let (plan, step) = Plan::for_shell(request, &before)?;
    let run = Run::new(plan)?;
    crate::log::use_gate(run.gate());
    let script = if io::stdin().is_terminal() {
        None
    } else {
        Some(io::read_to_string(io::stdin()).doing("read", "standard input")?)
    };
    let interrupt = crate::execute::catch_interrupts()?;
    let reporter = Reporter::without_pairs(Terminal::new(run.gate()));
    let user_shell = UserShell {
        terminal: Terminal::new(run.gate()),
        reporter: &reporter,
        interrupt: &interrupt,
        script,
        exit: OnceLock::new(),
    };
    let show = |event: &Event| match event {
        Event::Pair { entry, .. }
            if entry.status != Status::Skip || entry.path.is_some() && user_shell.exit.get().is_none() =>
        {
            reporter.show(event)
        }
        Event::Build { build, .. } if build.status != Status::Pass => reporter.show(event),
        Event::Note { .. } | Event::Working { .. } | Event::Progress { .. } if user_shell.script.is_none() => {
            reporter.show(event)
        }
        _ => {}
    };
    let exit = proofrun_runner::shell(&run, Caller::new(Events(&show), &interrupt), step, &user_shell)
        .map_err(|error| Failure::from(error).masked(run.gate()))?;
    reporter.show_details();
    if exit == Exit::Interrupted {
        return Ok(exit);
    }
    match user_shell.exit.get() {
        Some(0) => Ok(Exit::Passed),
        Some(_) => Ok(Exit::Failed),
        None => {
            let exit = if exit == Exit::Passed { Exit::Blocked } else { exit };
            Err(Failure::new(exit, "the pair did not get as far as the shell, for the reason above"))
        }
    }
}

impl ShellHandler for UserShell<'_> {
    fn screen(&self) -> Option<ScreenSize> {
        let size = termios::tcgetwinsize(io::stdin()).ok()?;
        Some(if size.ws_col == 0 { ScreenSize::USUAL } else { ScreenSize { columns: size.ws_col, rows: size.ws_row } })
    }

    fn run_shell(&self, sandbox: &mut dyn Sandbox, shell: Process) -> proofrun_sandbox::Result<()> {
        self.reporter.end_progress();
        sandbox.start(Process { stdin: self.script.clone().unwrap_or_default(), ..shell })?;
        let exit = if self.script.is_some() {
            self.run_script(sandbox)?
        } else {
            let _raw_mode = RawMode::enter();
            self.run_interactively(sandbox, &keys())?
        };
        self.exit.get_or_init(|| exit.unwrap_or(1));
        Ok(())
    }
}

impl UserShell<'_> {
    /// Passes keys in and output out until the shell ends. Returns its exit code, or `None` on an interrupt.
    fn run_interactively(
        &self,
        sandbox: &mut dyn Sandbox,
        keys: &mpsc::Receiver<String>,
    ) -> proofrun_sandbox::Result<Option<i32>> {
        let mut output = self.terminal.live();
        let mut exit = None;
        let mut last_output = Instant::now();
        // The number of bytes typed on this line whose echo has not been shown yet.
        let mut echo = 0;
        while exit.is_none() && !self.interrupt.is_raised() {
            for typed in keys.try_iter() {
                echo = if typed.contains(['\r', '\n']) { 0 } else { echo + typed.len() };
                sandbox.type_in(&typed)?;
            }
            let before = output.pending();
            exit = sandbox.wait(TICK, &mut |_, bytes| output.push(bytes))?;
            if output.pending() > before {
                last_output = Instant::now();
            }
            if output.pending() > before && output.pending() < MOST_UNSHOWN {
                continue;
            }
            // What is typed must show at once, also in the middle of a word.
            let is_due = echo > 0 || last_output.elapsed() >= LONGEST_HOLD;
            if output.pending() > 0 {
                echo = 0;
                print(&if is_due { output.take_all() } else { output.take_finished() });
            }
        }
        print(&output.take_all());
        Ok(exit)
    }

    /// Waits for the shell to end, and then prints its output. Returns its exit code, or `None` if it was stopped.
    fn run_script(&self, sandbox: &mut dyn Sandbox) -> proofrun_sandbox::Result<Option<i32>> {
        let mut output = Vec::new();
        let mut exit = None;
        while exit.is_none() && !self.interrupt.is_raised() && output.len() < MAX_HELD {
            exit = sandbox.wait(TICK, &mut |_, bytes| output.extend_from_slice(bytes))?;
        }
        if !output.is_empty() {
            // Taken as one block, so that the gate has learnt each secret before it masks the copies.
            let mut whole = self.terminal.live();
            whole.push(&output);
            self.terminal.line(whole.take_all().into_text().trim_end_matches('\n'));
        }
        if output.len() >= MAX_HELD {
            self.terminal.error("the shell printed more than 64 MiB, and was stopped");
        }
        Ok(exit)
    }
}

/// Starts a thread that reads what is typed, and sends it on in whole characters.
fn keys() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        let mut pending = Vec::new();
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
