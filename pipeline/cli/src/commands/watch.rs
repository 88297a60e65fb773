//! `proofrun run --watch`.
//!
//! It looks at file times, and asks the kernel for no events. Those do not cross the shared folders of a virtual machine
//! or a network file system, and a large tree can use up inotify's watches. A missed edit would leave a stale verdict on show.

use std::collections::BTreeSet;
use std::path::PathBuf;

use std::time::{Duration, Instant};

use proofrun_config::{Plan, Request};
use proofrun_model::Exit;
use proofrun_runner::InputsFingerprint;
use proofrun_system::{Interrupt, Stamp};

use crate::execute::{catch_interrupts, command_to_repeat, execute};
use crate::failure::Failure;
use crate::terminal::{Terminal, has_lost_reader, shown};

const TICK: Duration = Duration::from_millis(100);
/// How often the plan is made anew even though no watched file has changed. A commit, or a file in a folder that held
/// no input, changes nothing that is watched.
const REPLAN: Duration = Duration::from_secs(2);

/// Runs the plan again whenever its inputs change, until it is interrupted. File times only say when to look. Whether
/// to run is decided by the inputs' fingerprint.
pub(super) fn watch(request: Request, json: bool) -> Result<Exit, Failure> {
    let interrupt = catch_interrupts()?;
    let mut watched = BTreeSet::new();
    let mut last = None;
    while !interrupt.is_raised() && !has_lost_reader() {
        let started = Instant::now();
        let stamp = Stamp::of(watched.iter().cloned());
        let plan = match Plan::new(request.clone()) {
            Err(error) if last.is_none() => return Err(error.into()),
            plan => plan,
        };
        let cost = started.elapsed();
        if last.is_none()
            && let Ok(plan) = &plan
            && let Some(log) = own_log_among_inputs(plan)
        {
            let message =
                format!("--watch: its own output, {}, is an input, so every run would start another", shown(&log));
            return Err(Failure::new(Exit::Usage, message).with_help("have git ignore that file"));
        }
        let (state, paths) = match &plan {
            Ok(plan) => {
                let (fingerprint, others) = InputsFingerprint::of(plan);
                let paths: BTreeSet<PathBuf> = plan.input_paths().into_iter().chain(others).collect();
                (Ok(fingerprint), Some(paths).filter(|paths| *paths != watched))
            }
            Err(error) => (Err(error.to_string()), None),
        };
        if last.replace(state.clone()) != Some(state) {
            let ran = plan
                .map_err(Failure::from)
                .and_then(|plan| execute(plan, command_to_repeat(&request), json, &interrupt, proofrun_runner::run));
            ran.unwrap_or_else(|failure| failure.report(request.start.as_deref()));
            if !json && !interrupt.is_raised() {
                Terminal::new(&Default::default()).line("watching for changes; Ctrl-C ends it\n");
            }
        }
        if let Some(paths) = paths {
            watched = paths;
            continue;
        }
        // A large tree is planned less often, so that watching stays cheap.
        wait_for_change(&stamp, REPLAN.max(cost * 30), &interrupt);
    }
    Ok(Exit::Interrupted)
}

/// Waits until a watched file changes, the timeout has passed or the run is interrupted.
fn wait_for_change(stamp: &Stamp, timeout: Duration, interrupt: &Interrupt) {
    let deadline = Instant::now() + timeout;
    let mut next_look = Instant::now();
    while Instant::now() < deadline && !interrupt.is_raised() {
        let looked = Instant::now();
        let has_changed = looked >= next_look && !stamp.is_current();
        // A large tree is looked at less often, so that watching stays cheap.
        next_look = next_look.max(looked + looked.elapsed() * 10);
        // It sleeps after a change too, because an editor may save in several steps.
        if interrupt.sleep(TICK).is_err() || has_changed {
            return;
        }
    }
}

/// Returns the input file that standard output or standard error is redirected to, if there is one.
fn own_log_among_inputs(plan: &Plan) -> Option<PathBuf> {
    let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    let streams = [rustix::fs::fstat(std::io::stdout()), rustix::fs::fstat(std::io::stderr())]
        .map(|file| file.ok().map(identity));
    plan.input_paths()
        .into_iter()
        .find(|path| rustix::fs::lstat(path).is_ok_and(|file| streams.contains(&Some(identity(file)))))
}
