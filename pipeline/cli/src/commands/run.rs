//! `proofrun run`, `compare` and `build`.

use std::path::PathBuf;

use proofrun_config::{Plan, Request};
use proofrun_model::{Doing, Exit, Overrides};
use proofrun_runner::Run;
use proofrun_system::Interrupt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::arguments;
use crate::events::Events;
use crate::failure::Failure;
use crate::reporter::Reporter;
use crate::terminal::Terminal;

pub fn run(start: Option<PathBuf>, arguments: arguments::Run) -> Result<Exit, Failure> {
    let arguments::Run {
        common,
        update,
        expect,
        from,
        candidate,
        reproducible,
        save_subject,
        shard,
        built,
        hosts,
        kubernetes,
        failed,
        reuse,
        watch,
        repeat,
        keep,
    } = arguments;
    let overrides = Overrides {
        update,
        expect,
        from,
        reproducible,
        candidate: candidate.is_some(),
        shard,
        built: built.is_some(),
        hosts,
        kubernetes: kubernetes.map(usize::from),
        failed,
        reuse: reuse || watch,
        repeat,
        keep,
        ..Overrides::default()
    };
    let (request, json) =
        with_common(Request { start, candidate, save_subject, built, overrides, ..Request::default() }, common);
    if watch { super::watch::watch(request, json) } else { execute(request, json) }
}

pub fn compare(
    start: Option<PathBuf>,
    arguments::Compare { base, common }: arguments::Compare,
) -> Result<Exit, Failure> {
    let overrides = Overrides { base: Some(base), ..Overrides::default() };
    let (request, json) = with_common(Request { start, overrides, ..Request::default() }, common);
    execute(request, json)
}

pub fn build(
    start: Option<PathBuf>,
    arguments::Build { to, engine, images, strict, reproducible }: arguments::Build,
) -> Result<Exit, Failure> {
    let overrides = Overrides {
        engine,
        images: images.into_iter().collect(),
        fresh: true,
        strict,
        reproducible,
        ..Overrides::default()
    };
    execute(Request { start, build_to: Some(to), overrides, ..Request::default() }, false)
}

/// Also gives whether to print JSON.
fn with_common(request: Request, common: arguments::Common) -> (Request, bool) {
    let overrides = Overrides {
        filters: common.selection.filters,
        fixtures: common.selection.fixtures,
        tags: common.selection.tags,
        live: common.selection.live,
        engine: common.workers.engine,
        jobs: common.workers.jobs.map(usize::from),
        strict: common.strict,
        fresh: common.fresh,
        images: common.images.into_iter().collect(),
        rev: common.rev,
        changed_since: common.changed_since,
        ..request.overrides
    };
    (Request { out: common.out, overrides, ..request }, common.json)
}

pub(super) fn execute(request: Request, json: bool) -> Result<Exit, Failure> {
    let again = command_to_repeat(&request);
    let plan = Plan::new(request)?;
    execute_plan(plan, again, json, &catch_interrupts()?)
}

pub(super) fn execute_plan(plan: Plan, again: Vec<String>, json: bool, interrupt: &Interrupt) -> Result<Exit, Failure> {
    let run = Run::new(plan)?;
    let terminal = Terminal::new(run.gate());
    let exit = if json {
        let events = Events::new(terminal);
        run.execute(&|event| events.show(event), interrupt, None)
    } else {
        let reporter = Reporter::new(terminal, run.plan(), again);
        run.execute(&|event| reporter.show(event), interrupt, None)
    };
    exit.map_err(|error| Failure::from(error).masked(run.gate()))
}

/// With the flags that decide what a pair runs on, and without its id.
pub(super) fn command_to_repeat(Request { start, candidate, overrides, .. }: &Request) -> Vec<String> {
    let flag = |name: &str, value: Option<String>| value.map(|value| vec![name.to_owned(), value]).unwrap_or_default();
    let engine = overrides.engine.and_then(|engine| Some(serde_json::to_value(engine).ok()?.as_str()?.to_owned()));
    let mut words = [
        vec!["proofrun".into()],
        flag("-C", start.as_ref().map(|start| start.display().to_string())),
        vec!["run".into()],
    ]
    .concat();
    words.extend(flag("--engine", engine));
    words.extend((overrides.is_fresh() || overrides.built).then(|| "--fresh".into()));
    words.extend(overrides.live.as_ref().map(|_| "--live".into()));
    words.extend(
        overrides.images.iter().flat_map(|(name, reference)| flag("--image", Some(format!("{name}={reference}")))),
    );
    words.extend(flag("--from", overrides.from.as_deref().map(proofrun_config::without_login)));
    words.extend(flag("--expect", overrides.expect.clone()));
    words.extend(flag("--rev", overrides.rev.clone()));
    words.extend(flag("--candidate", candidate.as_ref().map(|folder| folder.display().to_string())));
    words
}

/// The first signal asks the run to wind down. A second Ctrl-C ends it at once, which leaves no bundle.
pub(super) fn catch_interrupts() -> Result<Interrupt, Failure> {
    let interrupt = Interrupt::default();
    signal_hook::flag::register_conditional_shutdown(SIGINT, Exit::Interrupted as i32, interrupt.flag())
        .doing("catch", "signals")?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupt.flag()).doing("catch", "signals")?;
    }
    Ok(interrupt)
}
