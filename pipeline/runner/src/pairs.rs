//! The stage that runs the pairs, on this machine and on others at the same time.

use proofrun_build::{Built, ImageFingerprint};
use proofrun_model::{Pair, RunRecord, ScanRecord};
use proofrun_pair::{
    Capacity, Demand, Fixtures, GivenValues, Outcome, PairRunner, ReadyImage, ReadyImages, Turn, make_fixture,
    run_repeatedly, run_side_by_side,
};
use proofrun_remote::{RemoteInputs, Sender, Share, run_elsewhere};
use proofrun_sandbox::Engine;
use proofrun_step::{BundleError, Executor, ProjectNames, StageError};
use tracing::debug;

use crate::fingerprint::PairFingerprints;
use crate::selection::Selection;
use crate::stages::{Inputs, Stages};

/// What to do with one pair once its image is ready.
pub(crate) type PairAction<'a> =
    &'a (dyn Fn(&PairRunner, &Pair, &ReadyImage, &mut Turn) -> Result<Outcome, BundleError> + Sync);

/// Returns an outcome for every pair of the suite. If there are no `inputs`, all that were to run are blocked.
pub(crate) fn run_pairs(
    stages: Stages,
    selection: Selection,
    inputs: Result<Inputs, StageError>,
    record: &mut RunRecord,
) -> Result<Vec<Outcome>, BundleError> {
    debug!("stage: the pairs");
    let mut inputs = match stages.or_blocked(inputs)? {
        Ok(inputs) => inputs,
        Err(cause) => return Ok(selection.block_all(&cause, stages.events)),
    };
    let fixtures = std::mem::take(&mut inputs.fixtures);
    let Selection { settled: mut outcomes, here, elsewhere } = selection;
    let shares = std::thread::scope(|scope| {
        let mut others = None;
        if !elsewhere.is_empty() {
            others = Some(scope.spawn(|| send(stages, &inputs, &elsewhere)));
        }
        outcomes.extend(run_here(stages, &inputs, fixtures, &here, &mut record.scan, &|runner, pair, image, turn| {
            runner.run(pair, image, turn)
        })?);
        others.map_or(Ok(Vec::new()), |others| others.join().expect("a worker panicked"))
    })?;
    for share in shares {
        outcomes.extend(share.merge_into(stages.bundle, record)?);
    }
    Ok(outcomes)
}

fn send(stages: Stages, inputs: &Inputs, pairs: &[&Pair]) -> Result<Vec<Share>, BundleError> {
    let Stages { plan, executor: Executor { cache, interrupt }, events, bundle, .. } = stages;
    let names = inputs.project_names(plan);
    let inputs = RemoteInputs {
        subject: inputs.subject.as_ref(),
        images: &inputs.images,
        commit: inputs.commit.as_deref(),
        names: &names,
    };
    run_elsewhere(Sender { cache, interrupt, events, bundle, policy: &plan.policy }, plan, pairs, inputs)
}

/// Prepares the images and makes the fixtures of `pairs`, and then does `action` with each on this machine.
///
/// What the gate finds in a recipe's output is added to `scan`.
pub(crate) fn run_here(
    stages: Stages,
    inputs: &Inputs,
    mut fixtures: Fixtures,
    pairs: &[&Pair],
    scan: &mut ScanRecord,
    action: PairAction,
) -> Result<Vec<Outcome>, BundleError> {
    let Some(engine) = inputs.engine.as_deref() else { return Ok(Vec::new()) };
    let plan = stages.plan;
    let names = inputs.project_names(plan);
    let mut images = ReadyImages::new(engine, inputs.subject.as_ref().map(Built::for_engine), &inputs.images);
    for pair in pairs {
        images.prepare_for(pair, stages.executor, stages.events, stages.bundle.gate)?;
    }

    let mut fingerprints = PairFingerprints::new(plan, inputs.subject.as_ref(), inputs.commit.as_deref());
    for pair in pairs {
        if fixtures.needs_making(pair) {
            let made = images.for_recipe(pair).map_err(StageError::blocked).and_then(|image| {
                let runner = pair_runner(stages, inputs, engine, &names, &fixtures);
                let fingerprint = fingerprints.of_fixture(pair, ImageFingerprint::of(&image.image));
                make_fixture(&runner, pair, image, fingerprint.into(), !plan.overrides.starts_from_nothing(), scan)
            });
            fixtures.add_made(pair, stages.or_blocked(made)?);
        }
    }

    let run_pair = |runner: &PairRunner, pair: &Pair, turn: &mut Turn| {
        if let Err(interrupted) = stages.executor.interrupt.check() {
            return Ok(Outcome::blocked(pair, &interrupted.to_string(), runner.events));
        }
        match images.for_steps(pair) {
            Ok(image) => action(runner, pair, image, turn),
            Err(cause) => Ok(Outcome::blocked(pair, cause, runner.events)),
        }
    };
    let runner = pair_runner(stages, inputs, engine, &names, &fixtures);
    let capacity = Capacity { jobs: plan.overrides.jobs, lookahead: engine.lookahead(), memory: engine.memory() };
    match plan.overrides.repeat {
        Some(times) => run_repeatedly(&runner, pairs, times, capacity, run_pair),
        None => run_side_by_side(pairs, capacity, |pair, turn| run_pair(&runner, pair, turn)),
    }
}

fn pair_runner<'a>(
    stages: Stages<'a>,
    inputs: &'a Inputs,
    engine: &dyn Engine,
    names: &'a ProjectNames<'a>,
    fixtures: &'a Fixtures,
) -> PairRunner<'a> {
    let Stages { plan, canaries, executor, events, bundle, .. } = stages;
    PairRunner {
        layout: engine.layout(),
        executor,
        events,
        bundle,
        names,
        fixtures,
        snapshots: stages.snapshots(),
        given: GivenValues { host_variables: &plan.host_variables, canaries, commit: inputs.commit.as_deref() },
        demand: Demand { strict: plan.overrides.strict, expectation: plan.expectation.as_ref() },
        keeps_files_in: if plan.overrides.keep { Some(&plan.places) } else { None },
    }
}
