//! The stages that come before the pairs: the engine, the source, the subject and the images.
//!
//! Whatever cannot be had blocks the pairs that need it, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proofrun_build::{
    BuildImage, BuildOutcome, BuildReuse, Builder, Built, Checkout, ImageResolver, Prebuilt, check_out, read_prebuilt,
    refused_build,
};

use proofrun_config::{Origin, Plan, Source};
use proofrun_evidence::BundlePart;
use proofrun_image::Image;
use proofrun_model::{Environment, Event, Events, RunRecord, Subject};
use proofrun_pair::{Fixtures, SnapshotFolder};
use proofrun_sandbox::{Engine, with_logging};
use proofrun_step::{BundleError, Executor, OrBlocked, ProjectNames, StageError, or_blocked};
use tracing::debug;

use crate::preflight::{self, Level};
use crate::record::{add_subject, source_record};
use crate::run::EngineOpener;
use crate::selection::Selection;

/// Takes a plan apart, and hands each stage's crate the pieces that it uses.
#[derive(Clone, Copy)]
pub(crate) struct Stages<'a> {
    pub plan: &'a Plan,
    pub canaries: &'a Environment,
    pub executor: Executor<'a>,
    pub events: Events<'a>,
    pub bundle: BundlePart<'a>,
    pub open_engine: EngineOpener<'a>,
}

/// What the pairs need, wherever they run.
pub(crate) struct Inputs {
    /// There is none where nothing is built or run on this machine.
    pub engine: Option<Box<dyn Engine>>,
    /// The source, where that is not the working tree.
    pub checkout: Option<Checkout>,
    pub subject: Option<Built>,
    /// The pairs' images by name, each with what the subject needs in it.
    pub images: BTreeMap<String, OrBlocked<Image>>,
    pub fixtures: Fixtures,
    /// The commit that a `receipt` check is held to.
    pub commit: Option<String>,
    /// The examples for the gate that another machine has found in a source which it did not send.
    pub names_elsewhere: BTreeSet<String>,
}

/// How a subject is to be built.
#[derive(Clone, Copy)]
pub(crate) struct BuildOptions {
    pub reuse: BuildReuse,
    pub leaves_cache_folders: bool,
}

impl BuildOptions {
    pub fn of(plan: &Plan) -> BuildOptions {
        let reuse = if plan.overrides.starts_from_nothing() {
            BuildReuse::Nothing
        } else if plan.overrides.fresh {
            BuildReuse::FreshBuilds
        } else {
            BuildReuse::CacheFolders
        };
        // A fresh build leaves its folders for the next quick one, unless that builds in another way.
        BuildOptions { reuse, leaves_cache_folders: !plan.has_quick_table }
    }

    pub fn without_cache_folders(self) -> BuildOptions {
        BuildOptions { reuse: self.reuse.min(BuildReuse::OlderFetches), ..self }
    }
}

impl<'a> Stages<'a> {
    /// Checks what must hold of the project and this machine before anything costly is done.
    pub fn check_project(self) -> Result<(), StageError> {
        debug!("stage: checking the project");
        let checks = preflight::project(self.plan);
        for check in &checks {
            if check.level == Level::Warning && self.plan.working_tree.commit.is_some() {
                self.events.note(&check.message);
            }
        }
        preflight::refuse_problems(checks)
    }

    /// Makes all that the selected pairs need, with the subject of `origin`. What each stage finds goes into `record`
    /// at once, so that it is there even if a later stage fails.
    pub fn prepare(
        self,
        origin: &Origin,
        options: BuildOptions,
        selection: &Selection,
        resolver: &mut ImageResolver,
        record: &mut RunRecord,
    ) -> Result<Inputs, StageError> {
        let inputs = self.run_stages(origin, options, selection, resolver, record);
        record.images.extend(resolver.resolved.iter().map(|(name, resolved)| (name.clone(), resolved.record())));
        inputs
    }

    fn run_stages(
        self,
        origin: &Origin,
        options: BuildOptions,
        selection: &Selection,
        resolver: &mut ImageResolver,
        record: &mut RunRecord,
    ) -> Result<Inputs, StageError> {
        let plan = self.plan;
        let to_build = self.subject_to_build(origin);
        let mut engine = None;
        let mut fixtures = Fixtures::default();
        if to_build.is_some() || !selection.here.is_empty() {
            let opened = engine.insert(self.engine()?);
            record.engine = Some(opened.record());
            resolver.platform = opened.platform();
            fixtures = Fixtures::pack(
                &selection.here,
                &plan.suite.fixtures,
                &plan.working_tree.tree,
                opened.layout(),
                self.executor.cache,
            )?;
        }
        let image_names = selection.image_names();
        self.check_pins_and_caps(
            image_names.iter().copied().chain(to_build.map(|subject| &subject.image)),
            resolver,
            record,
        )?;

        let checkout = self.source(origin, record)?;
        let source = checkout.as_ref().map_or(&plan.working_tree, |checkout| &checkout.source);
        debug!("stage: the subject");
        let (subject, built_in) = match (&plan.built, origin, to_build.zip(engine.as_deref())) {
            (Some(file), ..) => self.prebuilt_subject(file, source, record)?,
            (None, Origin::Candidate(folder), _) => (Some(self.candidate(folder, record)?), None),
            (None, _, Some((subject, engine))) => {
                (Some(self.build(subject, source, engine, options, resolver, record)?), None)
            }
            (None, _, None) => (None, None),
        };
        if let Some(subject) = &subject {
            add_subject(record, subject, source);
            if let Some(folder) = &plan.save_subject {
                subject.save_to(folder)?;
            }
        }

        let images = self.images(image_names, subject.as_ref(), resolver)?;
        if let Some(built_in) = built_in {
            built_in.check(plan, resolver)?;
        }
        let commit = source.commit.clone();
        Ok(Inputs { engine, checkout, subject, images, fixtures, commit, names_elsewhere: BTreeSet::new() })
    }

    fn subject_to_build(self, origin: &Origin) -> Option<&'a Subject> {
        if self.plan.built.is_some() || matches!(origin, Origin::Candidate(_)) {
            None
        } else {
            self.plan.subject.as_ref()
        }
    }

    fn engine(self) -> Result<Box<dyn Engine>, StageError> {
        debug!("stage: the engine");
        let choice = self.plan.overrides.engine.unwrap_or_default();
        let mut engine =
            with_logging((self.open_engine)(choice, self.executor.cache, &|message| self.events.note(message))?);
        engine.reap_leftovers();
        self.events.emit(&Event::Engine(&engine.record()));
        Ok(engine)
    }

    /// Under `--strict`, refuses an image that is not pinned, and an engine whose caps the kernel does not enforce.
    fn check_pins_and_caps(
        self,
        images: impl Iterator<Item = &'a String>,
        resolver: &ImageResolver,
        record: &RunRecord,
    ) -> Result<(), StageError> {
        let strict = self.plan.overrides.strict;
        let unresolved: BTreeSet<&String> = images.filter(|name| !resolver.resolved.contains_key(*name)).collect();
        let pins = unresolved.into_iter().map(|name| preflight::pin(resolver, name, strict));
        preflight::refuse_problems(pins.chain(record.engine.as_ref().map(|engine| preflight::caps(engine, strict))))
    }

    /// Checks out the source, unless it is the working tree.
    fn source(self, origin: &Origin, record: &mut RunRecord) -> Result<Option<Checkout>, StageError> {
        debug!("stage: the source");
        let Some(checkout) = check_out(origin, &self.plan.working_tree, self.executor, self.events)? else {
            return Ok(None);
        };
        record.source = source_record(&checkout.source);
        if let Some(mismatch) = &checkout.mismatch {
            self.accept(refused_build(mismatch, self.bundle.gate), record)?;
        }
        Ok(Some(checkout))
    }

    fn build(
        self,
        subject: &Subject,
        source: &Source,
        engine: &dyn Engine,
        options: BuildOptions,
        resolver: &mut ImageResolver,
        record: &mut RunRecord,
    ) -> Result<Built, StageError> {
        let no_names = BTreeSet::new();
        let builder = Builder {
            engine,
            executor: self.executor,
            events: self.events,
            bundle: self.bundle,
            names: &ProjectNames::new(&self.plan.suite, &source.tree, &no_names),
            places: &self.plan.places,
            reuse: options.reuse,
            leaves_cache_folders: options.leaves_cache_folders,
            builds_twice: self.plan.overrides.reproducible,
        };
        self.accept(builder.build(subject, source, resolver)?, record)
    }

    fn candidate(self, folder: &Path, record: &mut RunRecord) -> Result<Built, StageError> {
        Built::copy_of(self.executor.cache, folder)?.or_else(|problem| {
            self.accept(
                refused_build(&format!("the candidate is no usable subject: {problem}"), self.bundle.gate),
                record,
            )
        })
    }

    /// Returns the subject of `--built`, and the image that it was built in.
    fn prebuilt_subject(
        self,
        file: &Path,
        source: &Source,
        record: &mut RunRecord,
    ) -> Result<(Option<Built>, Option<BuildImage>), StageError> {
        let Prebuilt { subject, build, image } = read_prebuilt(file, source, self.plan, self.executor.cache)?;
        if let Some(built_in) = &image {
            record.images.insert(built_in.name.clone(), built_in.image.clone());
        }
        if let Some(build) = &build {
            self.events.emit(&Event::Build { build, findings: &[] });
        }
        record.build = build;
        Ok((Some(subject), image))
    }

    /// Records and reports a build. Returns its subject, or the error that blocks the pairs.
    fn accept(self, outcome: BuildOutcome, record: &mut RunRecord) -> Result<Built, StageError> {
        self.events.emit(&Event::Build { build: &outcome.record, findings: &outcome.scan.findings });
        record.build = Some(outcome.record);
        record.scan.absorb(outcome.scan);
        outcome.subject.map_err(StageError::blocked)
    }

    fn images(
        self,
        names: BTreeSet<&String>,
        subject: Option<&Built>,
        resolver: &mut ImageResolver,
    ) -> Result<BTreeMap<String, OrBlocked<Image>>, BundleError> {
        debug!("stage: the images");
        let mut images = BTreeMap::new();
        for name in names {
            let image = resolver.image(name).and_then(|image| match subject {
                Some(subject) => subject.image(self.executor.cache, &image),
                None => Ok(image),
            });
            images.insert(name.clone(), self.or_blocked(image)?);
        }
        Ok(images)
    }

    pub fn image_resolver(self) -> ImageResolver<'a> {
        ImageResolver {
            events: Some(self.events),
            ..ImageResolver::new(self.plan, self.executor.cache, self.executor.interrupt)
        }
    }

    pub fn snapshots(self) -> SnapshotFolder<'a> {
        SnapshotFolder {
            places: &self.plan.places,
            files: &self.plan.suite.snapshots,
            is_updating: self.plan.overrides.update,
        }
    }

    pub fn or_blocked<T>(self, result: Result<T, StageError>) -> Result<OrBlocked<T>, BundleError> {
        or_blocked(result, self.bundle.gate, self.executor.interrupt)
    }
}

impl Inputs {
    /// The examples for the gate in the suite and in the source that the subject was built from.
    pub fn project_names<'a>(&'a self, plan: &'a Plan) -> ProjectNames<'a> {
        let source = self.checkout.as_ref().map_or(&plan.working_tree, |checkout| &checkout.source);
        ProjectNames::new(&plan.suite, &source.tree, &self.names_elsewhere)
    }
}
