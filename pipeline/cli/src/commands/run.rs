//! `proofrun run`.

use std::path::{Path, PathBuf};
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
    let again = command_to_repeat(start.as_deref(), &arguments);
    let overrides = Overrides {
        filters: arguments.selection.filters,
        fixtures: arguments.selection.fixtures,
        tags: arguments.selection.tags,
        expect: arguments.expect,
        engine: arguments.engine,
        jobs: arguments.jobs.map(usize::from),
        update: arguments.update,
        strict: arguments.strict,
        images: arguments.images.into_iter().collect(),
        rev: arguments.rev,
        from: arguments.from,
        candidate: arguments.candidate.is_some(),
    };
    let run = Run::new(Plan::new(Request { start, out: arguments.out, candidate: arguments.candidate, overrides })?)?;
    let interrupt =
        catch_interrupts().map_err(|error| Failure::new(Exit::Blocked, format!("cannot catch signals: {error}")))?;
    let terminal = Terminal::new(run.gate());
    let exit = if arguments.json {
        let print = |event: &Event| match event {
            Event::Progress { .. } => {}
            event => terminal.json(serde_json::to_value(event).unwrap_or_default()),
        };
        run.execute(&print, &interrupt)
    } else {
        let reporter = Reporter::new(terminal, run.plan(), again);
        run.execute(&|event| reporter.show(event), &interrupt)
    };
    exit.map_err(|error| Failure::from(error).masked(run.gate()))
}

/// With the flags that decide what a pair runs on, and without its id.
fn command_to_repeat(start: Option<&Path>, arguments: &arguments::Run) -> Vec<String> {
    let flag = |name: &str, value: Option<String>| value.map(|value| vec![name.to_owned(), value]).unwrap_or_default();
    let engine = arguments.engine.and_then(|engine| Some(serde_json::to_value(engine).ok()?.as_str()?.to_owned()));
    let mut words =
        [vec!["proofrun".into()], flag("-C", start.map(|start| start.display().to_string())), vec!["run".into()]]
            .concat();
    words.extend(flag("--engine", engine));
    words.extend(
        arguments.images.iter().flat_map(|(name, reference)| flag("--image", Some(format!("{name}={reference}")))),
    );
    words.extend(flag("--from", arguments.from.as_deref().map(proofrun_config::without_login)));
    words.extend(flag("--expect", arguments.expect.clone()));
    words.extend(flag("--rev", arguments.rev.clone()));
    words.extend(flag("--candidate", arguments.candidate.as_ref().map(|folder| folder.display().to_string())));
    words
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
