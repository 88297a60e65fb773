//! `proofrun run`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use proofrun_config::{Plan, Request};
use proofrun_model::{Event, Exit, Overrides};
use proofrun_runner::Run;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::arguments;
use crate::failure::Failure;
use crate::reporter::Reporter;
use crate::terminal::Terminal;

pub fn run(start: Option<PathBuf>, arguments: arguments::Run) -> Result<Exit, Failure> {
    let mut again = vec!["proofrun".to_owned()];
    again.extend(start.iter().flat_map(|start| ["-C".into(), start.display().to_string()]));
    again.push("run".into());
    again.extend(arguments.engine.iter().flat_map(|engine| ["--engine".into(), engine.clone()]));

    let overrides = Overrides {
        filters: arguments.selection.filters,
        fixtures: arguments.selection.fixtures,
        engine: arguments.engine,
        jobs: arguments.jobs.map(usize::from),
        update: arguments.update,
    };
    let run = Run::new(Plan::new(Request { start, out: arguments.out, overrides })?)?;
    let interrupt =
        catch_interrupts().map_err(|error| Failure::new(Exit::Blocked, format!("cannot catch signals: {error}")))?;
    let terminal = Terminal::new(run.gate());
    let exit = if arguments.json {
        run.execute(&|event: &Event| terminal.json(serde_json::to_value(event).unwrap_or_default()), &interrupt)
    } else {
        let reporter = Reporter::new(terminal, run.plan(), again);
        run.execute(&|event| reporter.show(event), &interrupt)
    };
    exit.map_err(|error| Failure::from(error).masked(run.gate()))
}

/// The first signal asks the run to wind down. A second Ctrl-C ends it at once, which leaves no bundle.
fn catch_interrupts() -> std::io::Result<Arc<AtomicBool>> {
    let interrupt = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGINT, Exit::Interrupted as i32, interrupt.clone())?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupt.clone())?;
    }
    Ok(interrupt)
}
