//! Runs one of the runner's commands, and shows its events.

use proofrun_config::{Plan, Request};
use proofrun_model::{Doing, Events, Exit};
use proofrun_runner::{Caller, Run};
use proofrun_system::Interrupt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::failure::Failure;
use crate::json_events::JsonEvents;
use crate::reporter::Reporter;
use crate::terminal::Terminal;

/// Runs `command` on the plan, and prints its events as text or as JSON. `again` is the command line that runs a failed
/// pair again, without its id.
pub fn execute(
    plan: Plan,
    again: Vec<String>,
    json: bool,
    interrupt: &Interrupt,
    command: impl FnOnce(&Run, Caller) -> proofrun_evidence::Result<Exit>,
) -> Result<Exit, Failure> {
    let run = Run::new(plan)?;
    crate::log::use_gate(run.gate());
    let terminal = Terminal::new(run.gate());
    let exit = if json {
        let lines = JsonEvents::new(terminal);
        command(&run, Caller::new(Events(&|event| lines.show(event)), interrupt))
    } else {
        let reporter = Reporter::new(terminal, run.plan(), again);
        command(&run, Caller::new(Events(&|event| reporter.show(event)), interrupt))
    };
    exit.map_err(|error| Failure::from(error).masked(run.gate()))
}

/// Returns the command line that runs a pair again. It has the flags that decide what a pair runs on, and lacks the
/// pair's id.
pub fn command_to_repeat(Request { start, candidate, overrides, .. }: &Request) -> Vec<String> {
    let mut words = vec!["proofrun".to_owned()];
    if let Some(start) = start {
        words.extend(["-C".into(), start.display().to_string()]);
    }
    words.push("run".into());
    if let Some(engine) = overrides.engine {
        words.extend(["--engine".into(), engine.to_string()]);
    }
    if overrides.is_fresh() || overrides.built {
        words.push("--fresh".into());
    }
    if overrides.live.is_some() {
        words.push("--live".into());
    }
    for (name, reference) in &overrides.images {
        words.extend(["--image".into(), format!("{name}={reference}")]);
    }
    let with_values = [
        ("--from", overrides.from.as_deref().map(proofrun_config::without_login)),
        ("--expect", overrides.expect.clone()),
        ("--rev", overrides.rev.clone()),
        ("--candidate", candidate.as_ref().map(|folder| folder.display().to_string())),
    ];
    for (flag, value) in with_values {
        if let Some(value) = value {
            words.extend([flag.into(), value]);
        }
    }
    words
}

/// Returns a token that signals raise. The first signal asks the run to wind down. A second Ctrl-C ends it at once,
/// which leaves no bundle.
pub fn catch_interrupts() -> Result<Interrupt, Failure> {
    let interrupt = Interrupt::default();
    signal_hook::flag::register_conditional_shutdown(SIGINT, Exit::Interrupted as i32, interrupt.flag())
        .doing("catch", "signals")?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupt.flag()).doing("catch", "signals")?;
    }
    crate::stalling::give_up_on(&interrupt);
    Ok(interrupt)
}
