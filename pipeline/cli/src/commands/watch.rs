//! `proofrun run --watch`.
//!
//! It looks at file times, and asks the kernel for no events. Those do not cross the shared folders of a virtual machine
//! or a network file system, and a large tree can use up inotify's watches. A missed edit would leave a stale verdict on show.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use proofrun_config::{Plan, Request};
use proofrun_model::Exit;
use proofrun_runner::InputsFingerprint;
use proofrun_system::Stamp;

use crate::execute::{catch_interrupts, command_to_repeat, execute};
use crate::failure::Failure;
use crate::terminal::{Terminal, has_lost_reader, shown};

const TICK: Duration = Duration::from_millis(100);
/// A file in a folder that held no input, or a commit, changes nothing that is watched. So the plan is also made anew this often.
const REPLAN: Duration = Duration::from_secs(2);

/// File times only say when to look. Whether to run is decided by the inputs' fingerprint.
pub(super) fn watch(request: Request, json: bool) -> Result<Exit, Failure> {
    let (interrupt, mut watched, mut last) = (catch_interrupts()?, BTreeSet::new(), None);
    while !interrupt.is_raised() && !has_lost_reader() {
        let (started, stamp) = (Instant::now(), Stamp::of(watched.iter().cloned()));
        let plan = match Plan::new(request.clone()) {
            Err(error) if last.is_none() => return Err(error.into()),
            plan => plan,
        };
        let cost = started.elapsed();
        if let Some(log) = plan.as_ref().ok().filter(|_| last.is_none()).and_then(own_log_among_inputs) {
            let problem = format!(
                "--watch: its own output, {}, is an input, so it would never rest; have git ignore that file",
                shown(&log)
            );
            return Err(Failure::new(Exit::Usage, problem));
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
        // A large tree is looked at less often, so that watching stays cheap.
        let (deadline, mut next_look) = (Instant::now() + REPLAN.max(cost * 30), Instant::now());
        while Instant::now() < deadline && !interrupt.is_raised() {
            let looked = Instant::now();
            let has_changed = looked >= next_look && !stamp.is_current();
            next_look = next_look.max(looked + looked.elapsed() * 10);
            // After a change too: an editor may save in several steps.
            sleep(TICK);
            if has_changed {
                break;
            }
        }
    }
    Ok(Exit::Interrupted)
}

fn own_log_among_inputs(plan: &Plan) -> Option<PathBuf> {
    let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    let streams = [rustix::fs::fstat(std::io::stdout()), rustix::fs::fstat(std::io::stderr())]
        .map(|file| file.ok().map(identity));
    plan.input_paths()
        .into_iter()
        .find(|path| rustix::fs::lstat(path).is_ok_and(|file| streams.contains(&Some(identity(file)))))
}
