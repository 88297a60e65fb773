//! The order of a run. Whatever cannot be had blocks the pairs that need it, and no others.

use std::collections::{BTreeMap, BTreeSet};

use proofrun_image::{Image, Workshop};
use proofrun_model::{Event, ImageRecord, Pair, PairEntry, PairSummary, RunRecord, Status};
use proofrun_sandbox::{Engine, Prepared};

use crate::pair::{self, Fixtures, Outcome};
use crate::{Context, Halt, INTERRUPTED, Result, build, schedule};

/// Something that pairs need, or the cause that blocks them.
type Needed<T> = Result<T, String>;

/// Fills in `record`, and gives the summaries of the pairs that started and did not pass.
pub(crate) fn run(context: &Context, record: &mut RunRecord) -> Result<Vec<PairSummary>> {
    let not_run = |pair: &Pair, status, cause: &str| {
        let entry = PairEntry::not_run(&pair.id, status, cause);
        (context.emit)(&Event::Pair { entry: &entry, summary: None });
        Outcome { entry, failure: None, scan: Default::default(), snapshot_written: None }
    };
    let (selected, others): (Vec<&Pair>, Vec<&Pair>) = context.plan.pairs.iter().partition(|pair| pair.selected);
    let mut outcomes: Vec<Outcome> = others.iter().map(|pair| not_run(pair, Status::Skip, "not selected")).collect();

    let engine = needed(context, proofrun_sandbox::open_engine(&context.store, &|message| context.note(message)))?;
    let engine = engine.as_deref().map_err(Clone::clone);
    let (fixtures, prepared) = match &engine {
        Ok(engine) => (needed(context, Fixtures::freeze(context.plan))?, prepare(context, *engine, record)?),
        Err(cause) => (Err(cause.clone()), BTreeMap::new()),
    };
    let run_pair = |pair: &Pair| match fixtures
        .as_ref()
        .and_then(|fixtures| Ok((fixtures, prepared[&*pair.scenario.image].as_ref()?)))
    {
        _ if context.is_interrupted() => Ok(not_run(pair, Status::Blocked, INTERRUPTED)),
        Ok((fixtures, image)) => pair::run(context, pair, image, fixtures),
        Err(cause) => Ok(not_run(pair, Status::Blocked, cause)),
    };
    let memory = engine.ok().and_then(|engine| engine.memory());
    outcomes.extend(schedule::run_all(&selected, context.plan.overrides.jobs, memory, run_pair)?);

    outcomes.sort_by(|a, b| a.entry.id.cmp(&b.entry.id));
    let mut failures = Vec::new();
    for outcome in outcomes {
        record.pairs.push(outcome.entry);
        record.scan.absorb(outcome.scan);
        record.snapshots_changed.extend(outcome.snapshot_written);
        failures.extend(outcome.failure);
    }
    let removed = pair::prune_snapshots(context, record.pairs.iter().all(|pair| pair.status == Status::Pass));
    record.snapshots_changed.extend(removed);
    Ok(failures)
}

fn needed<T>(context: &Context, result: Result<T, impl Into<Halt>>) -> Result<Needed<T>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(halt) => Ok(Err(context.cause_of(halt.into())?)),
    }
}

/// An image that is ready for sandboxes, with the subject in it.
pub(crate) struct Ready<'a> {
    pub image: Image,
    pub prepared: Box<dyn Prepared + 'a>,
}

/// Makes the images and builds the subject. The result has an entry for each image of a selected pair.
fn prepare<'a>(
    context: &Context<'a>,
    engine: &'a dyn Engine,
    record: &mut RunRecord,
) -> Result<BTreeMap<&'a str, Needed<Ready<'a>>>> {
    let plan = context.plan;
    record.engine = Some(engine.record());
    (context.emit)(&Event::Engine(&engine.record()));

    let for_pairs: BTreeSet<&str> = plan.selected().map(|pair| pair.scenario.image.as_str()).collect();
    let wanted: BTreeSet<&str> =
        for_pairs.iter().copied().chain(plan.subject.iter().map(|subject| subject.image.as_str())).collect();
    let mut images = BTreeMap::new();
    for name in wanted {
        images.insert(name, image(context, name, record)?);
    }
    let subject = match &plan.subject {
        None => Ok(None),
        Some(subject) => match &images[subject.image.as_str()] {
            Ok(image) => build::run(context, engine, subject, image, record)?.map(Some),
            Err(cause) => Err(cause.clone()),
        },
    };

    let ready = |name: &str| match (&images[name], &subject) {
        (Err(cause), _) | (_, Err(cause)) => Result::<_>::Ok(Err(cause.clone())),
        (Ok(image), Ok(subject)) => {
            let prepared = needed(context, engine.prepare(image, subject.as_ref().map(build::Built::for_engine)))?;
            Ok(prepared
                .map(|prepared| Ready { image: image.clone(), prepared })
                .map_err(|cause| about_image(name, &cause)))
        }
    };
    for_pairs.into_iter().map(|name| Ok((name, ready(name)?))).collect()
}

fn image(context: &Context, name: &str, record: &mut RunRecord) -> Result<Needed<Image>> {
    if context.is_interrupted() {
        return Ok(Err(INTERRUPTED.into()));
    }
    let announce = || context.working(&format!("making the image `{name}`"));
    let workshop = Workshop { store: &context.store, project: &context.plan.places.project, announce: &announce };
    let image = needed(context, workshop.image(&context.plan.images[name]))?.map_err(|cause| about_image(name, &cause));
    if let Ok(image) = &image {
        let image = ImageRecord { digest: image.digest, platform: image.platform.clone(), pinned: false };
        (context.emit)(&Event::Image { name, image: &image });
        record.images.insert(name.into(), image);
    }
    Ok(image)
}

fn about_image(name: &str, cause: &str) -> String {
    format!("image `{name}`: {cause}")
}
