//! The commands. Each claims the output folder, calls the stages that it needs in order, and seals the bundle.

use std::path::Path;

use proofrun_build::{ResolvedImage, forget_quick_builds, write_prebuilt};
use proofrun_config::{Origin, Plan, RemotePlan};
use proofrun_evidence::BundlePart;
use proofrun_image::Image;
use proofrun_model::{
    BASE_FOLDER, Base, Event, Events, Exit, InputRecord, PairEntry, Problem, RunRecord, Status, conclude,
};
use proofrun_pair::ShellHandler;
use proofrun_step::{BundleError, StageError};

use crate::memory::Memory;
use crate::output::Output;
use crate::pairs::{run_here, run_pairs};
use crate::project_files::{pin_first_uses, update_snapshots};
use crate::record::{add_outcomes, new_record};
use crate::run::{Caller, Run};
use crate::selection::Selection;
use crate::stages::{BuildOptions, Inputs, Stages};

/// `proofrun run`.
pub fn run(run: &Run, caller: Caller) -> Result<Exit, BundleError> {
    let Some(output) = Output::claim(run, caller)? else { return Ok(Exit::Interrupted) };
    let record = new_record(&run.plan, run.gate());
    if run.plan.change.not_required.is_some() {
        return skip_everything(output, record);
    }
    let memory = Memory::open(&run.plan, &output.cache, caller.events, caller.interrupt);
    prove(output, record, BuildOptions::of(&run.plan), memory)
}

/// `proofrun replay`, which is a run in a clone. It neither uses nor adds to what the project remembers.
pub fn replay(run: &Run, caller: Caller) -> Result<Exit, BundleError> {
    let Some(output) = Output::claim(run, caller)? else { return Ok(Exit::Interrupted) };
    prove(output, new_record(&run.plan, run.gate()), BuildOptions::of(&run.plan), Memory::none())
}

/// `proofrun compare`, which first runs today's suite on the subject of the commit `base`.
pub fn compare(run: &Run, caller: Caller, base: &Origin) -> Result<Exit, BundleError> {
    let Some(output) = Output::claim(run, caller)? else { return Ok(Exit::Interrupted) };
    let mut record = new_record(&run.plan, run.gate());
    if run.plan.change.not_required.is_some() {
        return skip_everything(output, record);
    }
    // The base cannot have the working tree's `cache` folders, and both sides must be built alike.
    let options = BuildOptions::of(&run.plan).without_cache_folders();
    let memory = Memory::open(&run.plan, &output.cache, caller.events, caller.interrupt);
    record.base = Some(run_base(output.stages(), base, options, &memory, &record)?);
    prove(output, record, options, memory)
}

/// A whole run, from top to bottom.
fn prove(
    output: Output,
    mut record: RunRecord,
    options: BuildOptions,
    mut memory: Memory,
) -> Result<Exit, BundleError> {
    let stages = output.stages();
    let plan = stages.plan;
    let mut images = stages.image_resolver();
    let mut selection = Selection::of(plan, stages.events);
    if plan.overrides.fresh {
        forget_quick_builds(stages.executor.cache, &plan.places.project)?;
    }

    let inputs = stages
        .check_project()
        .and_then(|()| stages.prepare(&plan.origin, options, &selection, &mut images, &mut record));
    if let Ok(inputs) = &inputs {
        memory.reuse_passed(inputs, &mut selection, stages.bundle, stages.events)?;
    }
    stages.bundle.staging.start_removal();
    memory.put_slowest_first(&mut selection.here);
    let outcomes = run_pairs(stages, selection, inputs, &mut record)?;
    memory.exclude_unsure(&outcomes);
    let new_snapshots = add_outcomes(&mut record, outcomes);
    for pair in &mut record.pairs {
        pair.edited = plan.change.edited_pairs.contains(&pair.id);
    }

    // A snapshot that cannot be written must not cost the run its bundle, so that error waits until the end.
    let written = update_snapshots(
        stages.snapshots(),
        &plan.pairs,
        new_snapshots,
        &mut record,
        stages.bundle.gate,
        stages.events,
    );
    pin_first_uses(plan, &images, stages.events);
    let sealed = output.seal(record)?;
    memory.remember(&sealed.manifest);
    let exit = sealed.announce();
    written?;
    Ok(exit)
}

/// Runs the suite on another commit's subject, into the base's folder of the bundle. `own` is the run's record so far.
fn run_base(
    stages: Stages,
    base: &Origin,
    options: BuildOptions,
    memory: &Memory,
    own: &RunRecord,
) -> Result<Base, BundleError> {
    // Its results come with the comparison, where nobody can take them for the run's own.
    let only_progress = |event: &Event| match event {
        Event::Working { message } => stages.events.working(&format!("the base: {message}")),
        Event::Progress { .. } => stages.events.emit(event),
        _ => {}
    };
    let stages = Stages {
        events: Events(&only_progress),
        bundle: BundlePart { prefix: BASE_FOLDER, ..stages.bundle },
        ..stages
    };
    let options = BuildOptions { leaves_cache_folders: false, ..options };
    let mut record = RunRecord { source: InputRecord::default(), ..own.clone() };
    let mut selection = Selection::of(stages.plan, stages.events);

    let inputs = stages
        .check_project()
        .and_then(|()| stages.prepare(base, options, &selection, &mut stages.image_resolver(), &mut record));
    memory.put_slowest_first(&mut selection.here);
    stages.events.working("running the pairs");
    let outcomes = run_pairs(stages, selection, inputs, &mut record)?;
    add_outcomes(&mut record, outcomes);
    let RunRecord { source, subject, build, pairs, scan, .. } = record;
    Ok(Base { source, subject, build, pairs, scan })
}

/// Seals a run in which no change requires a proof.
fn skip_everything(output: Output, mut record: RunRecord) -> Result<Exit, BundleError> {
    record.pairs = none_run(output.stages().plan, Status::Skip, "not required");
    Ok(output.seal(record)?.announce())
}

/// `proofrun build`, which writes the subject to `file` and runs no pair.
pub fn build(run: &Run, caller: Caller, file: &Path) -> Result<Exit, BundleError> {
    let Some(output) = Output::claim(run, caller)? else { return Ok(Exit::Interrupted) };
    let stages = output.stages();
    let plan = &run.plan;
    let mut record = new_record(plan, run.gate());
    let mut images = stages.image_resolver();

    let inputs = stages.check_project().and_then(|()| {
        stages.prepare(&plan.origin, BuildOptions::of(plan), &Selection::default(), &mut images, &mut record)
    });
    let subject =
        stages.or_blocked(inputs)?.map(|inputs| inputs.subject.expect("the plan has checked that there is one"));
    match &subject {
        Ok(subject) => {
            let written = stages.or_blocked(write_prebuilt(file, subject, &record, plan, &images))?;
            written.map_err(|cause| BundleError::Refused(Problem::new(cause)))?;
            caller.events.note(&format!("wrote {}; give it to `run --built`", file.display()));
            record.pairs = none_run(plan, Status::Skip, "only the subject was built");
        }
        Err(cause) => {
            caller.events.note(cause);
            record.pairs = none_run(plan, Status::Blocked, cause);
        }
    }
    pin_first_uses(plan, &images, caller.events);
    let sealed = output.seal(record)?;
    // The bundle proves nothing, so its verdict is only worth telling where something went wrong.
    let has_gone_wrong = subject.is_err() || matches!(sealed.conclusion.exit, Exit::Failed | Exit::Interrupted);
    Ok(if has_gone_wrong { sealed.announce() } else { Exit::Passed })
}

/// `proofrun shell`, which runs the one selected pair up to the step with this `number`. It leaves no bundle.
pub fn shell(run: &Run, caller: Caller, number: usize, handler: &dyn ShellHandler) -> Result<Exit, BundleError> {
    let Some(output) = Output::claim(run, caller)? else { return Ok(Exit::Interrupted) };
    let stages = output.stages();
    let plan = &run.plan;
    let mut record = new_record(plan, run.gate());
    let selection = Selection::of(plan, stages.events);

    let inputs = stages.check_project().and_then(|()| {
        stages.prepare(&plan.origin, BuildOptions::of(plan), &selection, &mut stages.image_resolver(), &mut record)
    });
    let outcomes = match stages.or_blocked(inputs)? {
        Ok(mut inputs) => {
            let fixtures = std::mem::take(&mut inputs.fixtures);
            run_here(stages, &inputs, fixtures, &selection.here, &mut record.scan, &|runner, pair, image, turn| {
                runner.open_shell(pair, image, turn, number, handler)
            })?
        }
        Err(cause) => selection.block_all(&cause, stages.events),
    };
    add_outcomes(&mut record, outcomes);
    record.interrupted = caller.interrupt.is_raised();
    Ok(conclude(&record).exit)
}

/// Runs a share of another machine's plan, for `proofrun serve`. That machine has checked the project and made the images.
pub(crate) fn run_share(run: &Run, caller: Caller, remote: &RemotePlan) -> Result<(), StageError> {
    let output = Output::claim(run, caller)?.ok_or(StageError::Interrupted)?;
    let stages = output.stages();
    let plan = &run.plan;
    let mut record = new_record(plan, run.gate());
    let selection = Selection::of(plan, stages.events);
    let mut images = stages.image_resolver();
    for (name, digest) in &remote.images {
        images
            .resolved
            .insert(name.clone(), ResolvedImage { image: Image::load(&output.cache, *digest)?, pinned: true });
    }

    let inputs = stages.prepare(&plan.origin, BuildOptions::of(plan), &selection, &mut images, &mut record);
    let inputs =
        inputs.map(|inputs| Inputs { commit: remote.commit.clone(), names_elsewhere: remote.names.clone(), ..inputs });
    let outcomes = run_pairs(stages, selection, inputs, &mut record)?;
    add_outcomes(&mut record, outcomes);
    output.seal(record)?;
    Ok(())
}

fn none_run(plan: &Plan, status: Status, cause: &str) -> Vec<PairEntry> {
    plan.pairs.iter().map(|pair| PairEntry::not_run(&pair.id, status, cause)).collect()
}
