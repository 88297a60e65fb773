//! The order of a run. Whatever cannot be had blocks the pairs that need it, and no others.

use std::collections::{BTreeMap, BTreeSet};

use proofrun_config::{Lock, Source};
use proofrun_image::Image;
use proofrun_model::{Event, ImageSource, InputRecord, Pair, PairEntry, RunRecord, Status};
use proofrun_sandbox::{Engine, Prepared};

use crate::halt::INTERRUPTED;
use crate::images::{Resolved, Resolver};
use crate::pair::{self, Fixtures, Outcome};
use crate::schedule::{self, Turn};
use crate::{Context, Halt, Result, build, checkup, origin};

/// An image that is ready for sandboxes, with the subject in it.
pub(crate) struct Ready<'a> {
    pub image: Image,
    pub prepared: Box<dyn Prepared + 'a>,
    /// Of the source, for receipts.
    pub commit: Option<String>,
}

/// All that pairs need. An image that could not be had holds the cause.
struct Stage<'a> {
    fixtures: Fixtures,
    images: BTreeMap<&'a str, Result<Ready<'a>, String>>,
}

/// Fills in `record`.
pub(crate) fn run(context: &Context, record: &mut RunRecord) -> Result<()> {
    let plan = context.plan;
    let not_run = |pair: &Pair, status, cause: &str| {
        let entry = PairEntry::not_run(&pair.id, status, cause);
        (context.emit)(&Event::Pair { entry: &entry, summary: None });
        Outcome { entry, scan: Default::default(), snapshot_written: None }
    };
    let (selected, others): (Vec<&Pair>, Vec<&Pair>) = plan.pairs.iter().partition(|pair| pair.selected);
    let mut outcomes: Vec<Outcome> = others.iter().map(|pair| not_run(pair, Status::Skip, "not selected")).collect();

    let engine = context.needed(open_engine(context, record))?;
    let mut resolver = Resolver {
        store: &context.store,
        places: &plan.places,
        declared: &plan.images,
        instead: &plan.overrides.images,
        lock: &plan.lock,
        platform: engine.as_ref().map(|engine| engine.platform()).unwrap_or_default(),
        emit: Some(context.emit),
        interrupted: &|| context.is_interrupted(),
        resolved: BTreeMap::new(),
    };
    let stage = match &engine {
        Ok(engine) => context.needed(set_stage(context, &**engine, &mut resolver, record))?,
        Err(cause) => Err(cause.clone()),
    };
    let run_pair = |pair: &Pair, turn: &mut Turn| match stage
        .as_ref()
        .and_then(|stage| Ok((stage, stage.images[&*pair.scenario.image].as_ref()?)))
    {
        _ if context.is_interrupted() => Ok(not_run(pair, Status::Blocked, INTERRUPTED)),
        Ok((stage, image)) => pair::run(context, pair, image, &stage.fixtures, turn),
        Err(cause) => Ok(not_run(pair, Status::Blocked, cause)),
    };
    let (memory, lookahead) = engine.as_ref().map_or((None, 0), |engine| (engine.memory(), engine.lookahead()));
    if context.is_base() {
        context.working("running the pairs");
    }
    outcomes.extend(schedule::run_all(
        &selected,
        schedule::Room { jobs: plan.overrides.jobs, lookahead, memory },
        run_pair,
    )?);

    outcomes.sort_by(|a, b| a.entry.id.cmp(&b.entry.id));

    for outcome in outcomes {
        record.pairs.push(outcome.entry);
        record.scan.absorb(outcome.scan);
        record.snapshots_changed.extend(outcome.snapshot_written);
    }
    if context.is_base() {
        return Ok(());
    }
    let removed = pair::prune_snapshots(context, record.pairs.iter().all(|pair| pair.status == Status::Pass));
    record.snapshots_changed.extend(removed);
    record.images = resolver.resolved.iter().map(|(name, resolved)| (name.clone(), resolved.record())).collect();
    pin_first_uses(context, &resolver);
    Ok(())
}

fn open_engine(context: &Context, record: &mut RunRecord) -> Result<Box<dyn Engine>, Halt> {
    let checks = checkup::project(context.plan);
    let dirty = checks
        .iter()
        .filter(|check| check.level == checkup::Level::Warning && context.plan.working_tree.commit.is_some());
    dirty.for_each(|check| context.note(&check.message));
    checkup::verdict_on(checks)?;

    let choice = context.plan.overrides.engine.unwrap_or_default();
    let mut engine = proofrun_sandbox::open_engine(choice, &context.store, &|message| context.note(message))?;
    engine.reap_leftovers();
    (context.emit)(&Event::Engine(record.engine.insert(engine.record())));
    Ok(engine)
}

fn set_stage<'a>(
    context: &Context<'a>,
    engine: &'a dyn Engine,
    resolver: &mut Resolver,
    record: &mut RunRecord,
) -> Result<Stage<'a>, Halt> {
    let (plan, strict) = (context.plan, context.plan.overrides.strict);
    let for_pairs: BTreeSet<&str> = plan.selected().map(|pair| pair.scenario.image.as_str()).collect();
    let for_build = build::image_name(context);
    let pins = for_pairs
        .iter()
        .chain(&for_build)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|name| checkup::pin(resolver, name, strict));
    checkup::verdict_on(pins.chain([checkup::caps(&engine.record(), strict)]))?;
    let mut fixtures = Fixtures::freeze(context)?;

    let checkout = origin::check_out(context)?;
    let source = checkout.as_ref().map_or(&plan.working_tree, |checkout| &checkout.source);
    record.source = source_record(source);
    if let Some(mismatch) = checkout.as_ref().and_then(|checkout| checkout.mismatch.clone()) {
        return Err(build::refuse(context, mismatch, record));
    }

    let mut image = |name: &str| {
        let is_new = !resolver.resolved.contains_key(name);
        let resolved: Resolved =
            resolver.resolve(name).map_err(|halt| halt.about_image(name))?.expect("it may be made");
        if is_new {
            (context.emit)(&Event::Image { name, image: &resolved.record() });
        }
        Ok::<_, Halt>(resolved.image)
    };
    let subject = build::subject(context, engine, source, for_build.map(&mut image).transpose()?.as_ref(), record)?;
    let mut images = BTreeMap::new();
    for name in for_pairs {
        let ready = image(name).and_then(|image| {
            let announce = || context.working(&format!("preparing the image `{name}`"));
            let fitted =
                subject.as_ref().map_or_else(|| Ok(image.clone()), |subject| subject.image(&context.store, &image))?;
            let prepared = engine.prepare(&fitted, subject.as_ref().map(build::Built::for_engine), &announce);
            Ok(Ready {
                prepared: prepared.map_err(|error| Halt::from(error).about_image(name))?,
                image,
                commit: source.commit.clone(),
            })
        });
        images.insert(name, context.needed(ready)?);
    }
    for (pair, recipe) in plan.selected().filter_map(|pair| Some((pair, pair.recipe.as_ref()?))) {
        let key = (recipe.name.clone(), pair.scenario.image.clone());
        if let (Ok(ready), false) = (&images[&*key.1], fixtures.made.contains_key(&key)) {
            let subject = subject.as_ref().map(|subject| subject.digest);
            let made = pair::recipes::make(context, pair, recipe, (ready, subject), &fixtures, &mut record.scan);
            fixtures.made.insert(key, context.needed(made)?);
        }
    }
    Ok(Stage { fixtures, images })
}

pub(crate) fn source_record(source: &Source) -> InputRecord {
    let dirty = source.commit.as_ref().map(|_| !source.changed.is_empty());
    InputRecord { commit: source.commit.clone(), dirty, digest: Some(source.tree.digest()) }
}

/// Last of all, because the lock file is one of the frozen inputs.
fn pin_first_uses(context: &Context, resolver: &Resolver) {
    let plan = context.plan;
    let is_new = |(name, resolved): &(&String, &Resolved)| {
        !resolved.pinned
            && !resolver.instead.contains_key(*name)
            && matches!(plan.images[*name], ImageSource::Reference(_))
    };
    for (name, resolved) in resolver.resolved.iter().filter(is_new) {
        let pin = |lock: &mut Lock| lock.set(name, &plan.images[name], &resolver.platform, resolved.pin());
        context.note(&match Lock::update(&plan.places.lock_file(), &plan.images, pin) {
            Ok(()) => format!("pinned the image `{name}` in proofrun.lock; commit that file"),
            Err(error) => format!("could not pin the image `{name}`: {error}"),
        });
    }
}
