//! The order of a run. Whatever cannot be had blocks the pairs that need it, and no others.

use std::collections::{BTreeMap, BTreeSet};

use proofrun_config::{Lock, Source};
use proofrun_image::Image;
use proofrun_model::{
    Event, ImageSource, InputRecord, IoFailure, KnownCause, LOCAL, LeftOut, Pair, PairEntry, Problem, RunRecord, Status,
};
use proofrun_sandbox::Engine;

use crate::build::Built;
use crate::fingerprint::{ImageFingerprint, PairFingerprints};
use crate::halt::INTERRUPTED;
use crate::images::{Resolved, Resolver};
use crate::pair::{self, Fixtures, Outcome, prerequisites};
use crate::ready::ReadyImages;
use crate::schedule::{self, Turn};
use crate::{Context, Halt, Result, build, checkup, origin, remote, repeat};

/// Pairs that are faster stay in order of id.
const NOTICEABLE_MS: f64 = 100.0;

/// What pairs need wherever they run. An image that could not be had holds the cause.
pub(crate) struct Inputs {
    pub subject: Option<Built>,
    /// Each with what the subject needs in it.
    pub images: BTreeMap<String, Result<Image, String>>,
    pub commit: Option<String>,
    fixtures: Fixtures,
}

/// Fills in `record`. Gives the failure to write a snapshot, if there was one, which must not cost the run its bundle.
pub(crate) fn run(context: &Context, record: &mut RunRecord) -> Result<Option<IoFailure>> {
    let plan = context.plan;
    let (mut outcomes, mut here, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
    for pair in &plan.pairs {
        let is_here = pair.host.as_ref().is_none_or(|host| host == LOCAL) && plan.overrides.kubernetes.is_none();
        match left_out(context, pair) {
            Some(outcome) => outcomes.push(outcome),
            None if is_here => here.push(pair),
            None => elsewhere.push(pair),
        }
    }

    let needs_engine = !here.is_empty() || build::image_name(context).is_some();
    let engine = context.needed(open_engine(context, needs_engine, record))?;
    let mut resolver = Resolver {
        cache: &context.cache,
        places: &plan.places,
        declared: &plan.images,
        instead: &plan.overrides.images,
        lock: &plan.lock,
        platform: engine.iter().flatten().next().map_or_else(proofrun_image::host_platform, |engine| engine.platform()),
        emit: Some(context.emit),
        interrupt: context.interrupt,
        resolved: BTreeMap::new(),
    };
    let (engine, inputs) = match &engine {
        Ok(engine) => {
            let pairs = [&here[..], &elsewhere].concat();
            (engine.as_deref(), context.needed(gather(context, engine.as_deref(), &pairs, &mut resolver, record))?)
        }
        Err(cause) => (None, Err(cause.clone())),
    };
    record.images.extend(resolver.resolved.iter().map(|(name, resolved)| (name.clone(), resolved.record())));

    match inputs {
        Err(cause) if plan.build_to.is_some() => {
            outcomes = plan
                .pairs
                .iter()
                .map(|pair| Outcome::of(PairEntry::not_run(&pair.id, Status::Blocked, &cause)))
                .collect();
            context.note(&cause);
        }
        Err(cause) => outcomes.extend(here.iter().chain(&elsewhere).map(|pair| blocked(context, pair, &cause))),
        Ok(ref inputs) if let Some((built, file)) = inputs.subject.as_ref().zip(plan.build_to.as_ref()) => {
            context
                .needed(build::handed::write(context, built, record, &resolver, file))?
                .map_err(|message| crate::Error::Refused(Problem::new(message)))?;
            context.note(&format!("wrote {}; give it to `run --built`", file.display()));
        }
        Ok(ref inputs) => std::thread::scope(|scope| {
            let others = (!elsewhere.is_empty()).then(|| scope.spawn(|| remote::run(context, &elsewhere, inputs)));
            outcomes.extend(
                engine
                    .map(|engine| run_here(context, engine, &here, inputs, record))
                    .transpose()?
                    .into_iter()
                    .flatten(),
            );
            let shares = others.map(|others| others.join().expect("a worker panicked")).transpose()?;
            for share in shares.into_iter().flatten() {
                share.adopt(context)?;
                record.scan.absorb(share.scan);
                record.hosts.extend(share.name.map(|name| (name, share.host)));
                outcomes.extend(share.outcomes);
            }
            Result::<()>::Ok(())
        })?,
    }

    outcomes.sort_by(|a, b| a.entry.id.cmp(&b.entry.id));
    let mut recordings = Vec::new();
    for outcome in outcomes {
        record.pairs.push(outcome.entry);
        record.scan.absorb(outcome.scan);
        recordings.extend(outcome.recording);
    }
    let mut unwritten = None;
    for recording in recordings {
        let (shown, written) = (recording.shown.clone(), recording.write(context));
        // One that is missing must keep the run from being proven, which a finding does too.
        if !matches!(written, Ok(false)) || record.scan.findings.is_empty() {
            record.snapshots_changed.push(shown);
        }
        unwritten = unwritten.or(written.err());
    }
    if !context.is_base() && plan.handover.is_none() && plan.shell.is_none() {
        let has_passed = |pair: &PairEntry| pair.status == Status::Pass || pair.excused;
        record.snapshots_changed.extend(pair::prune_snapshots(context, record.pairs.iter().all(has_passed)));
        pair::note_outdated_snapshots(context);
        pin_first_uses(context, &resolver);
    }
    Ok(unwritten)
}

/// The outcome of a pair that is not to start.
fn left_out(context: &Context, pair: &Pair) -> Option<Outcome> {
    let skip = |cause: &str| PairEntry::not_run(&pair.id, Status::Skip, cause);
    let entry = match pair.left_out {
        _ if context.plan.build_to.is_some() => return Some(Outcome::of(skip("only the subject was built"))),
        Some(LeftOut::OtherShard) => return Some(Outcome::of(skip(KnownCause::OtherShard.as_str()))),
        Some(LeftOut::NotSelected) => skip(KnownCause::NotSelected.as_str()),
        Some(LeftOut::NotLive) => {
            PairEntry { excused: true, ..skip(&format!("live: it needs --live={}", pair.scenario.live.as_deref()?)) }
        }
        None => prerequisites::lacking_variable(context, pair)?,
    };
    Some(Outcome::not_run(context, entry))
}

pub(crate) fn blocked(context: &Context, pair: &Pair, cause: &str) -> Outcome {
    Outcome::not_run(context, PairEntry::not_run(&pair.id, Status::Blocked, cause))
}

fn open_engine(context: &Context, is_needed: bool, record: &mut RunRecord) -> Result<Option<Box<dyn Engine>>, Halt> {
    // Whoever hands a share over has checked the project.
    let checks = if context.plan.handover.is_none() { checkup::project(context.plan) } else { Vec::new() };
    let dirty = checks
        .iter()
        .filter(|check| check.level == checkup::Level::Warning && context.plan.working_tree.commit.is_some());
    dirty.for_each(|check| context.note(&check.message));
    checkup::verdict_on(checks)?;
    if !is_needed {
        return Ok(None);
    }
    let choice = context.plan.overrides.engine.unwrap_or_default();
    let mut engine = proofrun_sandbox::open_engine(choice, &context.cache, &|message| context.note(message))?;
    engine.reap_leftovers();
    (context.emit)(&Event::Engine(record.engine.insert(engine.record())));
    Ok(Some(engine))
}

fn gather(
    context: &Context,
    engine: Option<&dyn Engine>,
    pairs: &[&Pair],
    resolver: &mut Resolver,
    record: &mut RunRecord,
) -> Result<Inputs, Halt> {
    let (plan, strict) = (context.plan, context.plan.overrides.strict);
    let for_pairs: BTreeSet<&str> = pairs.iter().map(|pair| pair.scenario.image.as_str()).collect();
    let for_build = build::image_name(context);
    let unsettled = for_pairs.iter().chain(&for_build).filter(|_| plan.handover.is_none()).collect::<BTreeSet<_>>();
    let pins = unsettled.into_iter().map(|name| checkup::pin(resolver, name, strict));
    checkup::verdict_on(pins.chain(engine.map(|engine| checkup::caps(&engine.record(), strict))))?;
    let fixtures = Fixtures::freeze(context)?;

    let checkout = origin::check_out(context)?;
    let source = checkout.as_ref().map_or(&plan.working_tree, |checkout| &checkout.source);
    record.source = source_record(source);
    if checkout.is_some() {
        context.names.with_source(plan, &source.tree);
    }
    if let Some(mismatch) = checkout.as_ref().and_then(|checkout| checkout.mismatch.clone()) {
        return Err(build::refuse(context, mismatch, record));
    }

    let mut image = |name: &str| {
        if let Some(digest) = plan.handover.as_ref().and_then(|handover| handover.images.get(name)) {
            let image = Image::load(&context.cache, *digest)?;
            resolver.resolved.insert(name.into(), Resolved { image, pinned: true });
        }
        let is_new = !resolver.resolved.contains_key(name);
        let resolved: Resolved =
            resolver.resolve(name).map_err(|halt| halt.about_image(name))?.expect("it may be made");
        if is_new {
            (context.emit)(&Event::Image { name, image: &resolved.record() });
        }
        Ok::<_, Halt>(resolved.image)
    };
    let subject = build::subject(context, engine, &mut image, source, record)?;
    let mut images = BTreeMap::new();
    for name in for_pairs {
        let fitted = image(name).and_then(|image| {
            subject.as_ref().map_or(Ok(image.clone()), |subject| subject.image(&context.cache, &image))
        });
        images.insert(name.into(), context.needed(fitted)?);
    }
    if let Some(maker) = subject.as_ref().and_then(|subject| subject.maker.as_ref()) {
        maker.check(context, resolver)?;
    }
    let commit = plan.handover.as_ref().map_or(&source.commit, |handover| &handover.commit).clone();
    Ok(Inputs { subject, images, commit, fixtures })
}

fn run_here(
    context: &Context,
    engine: &dyn Engine,
    pairs: &[&Pair],
    inputs: &Inputs,
    record: &mut RunRecord,
) -> Result<Vec<Outcome>> {
    let (mut outcomes, mut pairs) = context.reusable.take(context, &engine.record(), pairs, inputs)?;
    context.staging.start_clearing();
    // The slowest first, so that none is left to run alone at the end. A new pair may be any.
    let time_of = |pair: &Pair| context.latest.get(&pair.id).and_then(|latest| latest.duration_ms).unwrap_or(f64::MAX);
    pairs.sort_by_cached_key(|pair| std::cmp::Reverse((time_of(pair) / NOTICEABLE_MS) as u64));
    let images = ReadyImages::prepare(context, engine, &pairs, inputs)?;
    let mut fingerprints = PairFingerprints::new(context.plan, inputs.subject.as_ref(), inputs.commit.as_deref());
    for (pair, recipe) in pairs.iter().filter_map(|pair| Some((pair, pair.recipe.as_ref()?))) {
        if inputs.fixtures.made(pair).is_none() {
            let made =
                images.for_recipe(pair).map_err(|cause| Halt::Blocked(Problem::new(cause.clone()))).and_then(|ready| {
                    let fingerprint = fingerprints.of_fixture(pair, ImageFingerprint::of(&ready.image));
                    pair::recipes::make(context, pair, recipe, (ready, fingerprint), &inputs.fixtures, &mut record.scan)
                });
            inputs.fixtures.keep_made(pair, context.needed(made)?);
        }
    }

    let run_pair = |context: &Context, pair: &Pair, turn: &mut Turn| match images.for_steps(pair) {
        _ if context.is_interrupted() => Ok(blocked(context, pair, INTERRUPTED)),
        Ok(ready) => pair::run(context, pair, ready, &inputs.fixtures, turn),
        Err(cause) => Ok(blocked(context, pair, cause)),
    };
    if context.is_base() {
        context.working("running the pairs");
    }
    let room =
        schedule::Room { jobs: context.plan.overrides.jobs, lookahead: engine.lookahead(), memory: engine.memory() };
    outcomes.extend(match context.plan.overrides.repeat {
        Some(times) => repeat::run_all(context, &pairs, (times, room), run_pair)?,
        None => schedule::run_all(&pairs, room, |pair, turn| run_pair(context, pair, turn))?,
    });
    Ok(outcomes)
}

pub(crate) fn source_record(source: &Source) -> InputRecord {
    let dirty = source.commit.as_ref().map(|_| !source.is_clean());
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
