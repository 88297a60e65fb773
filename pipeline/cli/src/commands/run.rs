//! `proofrun run`, `compare` and `build`.

use std::path::PathBuf;

use proofrun_config::{Plan, Request};
use proofrun_model::{Exit, Overrides};

use crate::arguments;
use crate::execute::{catch_interrupts, command_to_repeat, execute};
use crate::failure::Failure;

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
    if watch {
        return super::watch::watch(request, json);
    }
    let again = command_to_repeat(&request);
    execute(Plan::new(request)?, again, json, &catch_interrupts()?, proofrun_runner::run)
}

pub fn compare(
    start: Option<PathBuf>,
    arguments::Compare { base, common }: arguments::Compare,
) -> Result<Exit, Failure> {
    let overrides = Overrides { base: Some(base), ..Overrides::default() };
    let (request, json) = with_common(Request { start, overrides, ..Request::default() }, common);
    let again = command_to_repeat(&request);
    execute(Plan::new(request)?, again, json, &catch_interrupts()?, |run, caller| {
        let base = run.plan().change.base.as_ref().expect("the plan has resolved the base");
        proofrun_runner::compare(run, caller, base)
    })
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
    let plan = Plan::for_build(Request { start, overrides, ..Request::default() }, &to)?;
    execute(plan, Vec::new(), false, &catch_interrupts()?, |run, caller| proofrun_runner::build(run, caller, &to))
}

/// Adds the flags that `run` and `compare` share to a request. Also returns whether to print JSON.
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
