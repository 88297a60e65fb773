//! Makes images and holds them to their pins. `run`, `lock` and `doctor` all ask here.

use std::collections::BTreeMap;

use proofrun_cache::Cache;
use proofrun_config::{Lock, Places, Plan};
use proofrun_image::{Image, ImageBuilder, bases_of, host_platform};
use proofrun_model::{Digest, Event, Events, ImageRecord, ImageSource, Problem, digest_in};
use proofrun_sandbox::DockerBuilder;
use proofrun_step::StageError;
use proofrun_system::Interrupt;

/// Finds or makes each declared image once.
pub struct ImageResolver<'a> {
    pub cache: &'a Cache,
    pub places: &'a Places,
    pub declared: &'a BTreeMap<String, ImageSource>,
    /// The references that `--image` gave, by the name of the image that each replaces.
    pub instead: &'a BTreeMap<String, String>,
    pub lock: &'a Lock,
    pub platform: String,
    /// Where to say what is being made. Without it, nothing is made, and only what the cache has is found.
    pub events: Option<Events<'a>>,
    pub interrupt: &'a Interrupt,
    pub resolved: BTreeMap<String, ResolvedImage>,
}

#[derive(Clone)]
pub struct ResolvedImage {
    pub image: Image,
    pub pinned: bool,
}

impl ResolvedImage {
    /// The digest to pin: that of the index where there is one, so that it serves every platform.
    pub fn pin(&self) -> Digest {
        self.image.index.unwrap_or(self.image.digest)
    }

    pub fn record(&self) -> ImageRecord {
        ImageRecord {
            digest: self.image.digest,
            platform: self.image.platform.clone(),
            pinned: self.pinned,
            index: self.image.index,
        }
    }
}

impl<'a> ImageResolver<'a> {
    /// A resolver for the images of a plan, on this machine's platform. It makes nothing until it has `events`.
    pub fn new(plan: &'a Plan, cache: &'a Cache, interrupt: &'a Interrupt) -> ImageResolver<'a> {
        ImageResolver {
            cache,
            places: &plan.places,
            declared: &plan.images,
            instead: &plan.overrides.images,
            lock: &plan.lock,
            platform: host_platform(),
            events: None,
            interrupt,
            resolved: BTreeMap::new(),
        }
    }

    /// Returns the image of this name, and tells the user of it the first time. It needs `events`.
    pub fn image(&mut self, name: &str) -> Result<Image, StageError> {
        let is_new = !self.resolved.contains_key(name);
        let resolved = self.resolve(name).map_err(|error| error.about("image", name))?;
        let (resolved, events) = resolved.zip(self.events).expect("a resolver with events makes what it lacks");
        if is_new {
            events.emit(&Event::Image { name, image: &resolved.record() });
        }
        Ok(resolved.image)
    }

    /// Where the image of this name comes from in this run.
    pub fn source(&self, name: &str) -> ImageSource {
        self.instead.get(name).cloned().map_or_else(|| self.declared[name].clone(), ImageSource::Reference)
    }

    /// The digest that the image must have: the one in its reference, or else the one in the lock file.
    pub fn pin(&self, name: &str) -> Option<Digest> {
        let source = self.source(name);
        if source.is_pinned_by_flake() {
            return None;
        }
        if let ImageSource::Reference(reference) = &source
            && let Ok(Some(digest)) = digest_in(reference)
        {
            return Some(digest);
        }
        self.lock.pin(name, &source, &self.platform)
    }

    /// Returns `None` if the cache lacks the image and this resolver may make nothing.
    pub fn resolve(&mut self, name: &str) -> Result<Option<ResolvedImage>, StageError> {
        self.resolve_within(name, &mut Vec::new())
    }

    /// `waiting` holds the images whose Dockerfiles are waiting for this one as their base.
    fn resolve_within(&mut self, name: &str, waiting: &mut Vec<String>) -> Result<Option<ResolvedImage>, StageError> {
        if let Some(resolved) = self.resolved.get(name) {
            return Ok(Some(resolved.clone()));
        }
        self.interrupt.check()?;
        if waiting.iter().any(|other| other == name) {
            return Err(StageError::Blocked(
                Problem::new(format!("the Dockerfiles of `{}` build on each other", waiting.join("`, `")))
                    .with_help("break the circle"),
            ));
        }
        let source = self.source(name);
        let pin = self.pin(name);
        let mut bases = BTreeMap::new();
        if let ImageSource::Dockerfile { path, .. } = &source {
            waiting.push(name.into());
            // `[image.debian]` may well start `FROM debian`, which then means the registry's.
            for base in bases_of(path)?.into_iter().filter(|base| base != name && self.declared.contains_key(base)) {
                let Some(resolved) =
                    self.resolve_within(&base, waiting).map_err(|error| error.about("image", &base))?
                else {
                    return Ok(None);
                };
                bases.insert(base, resolved.image);
            }
            waiting.pop();
        }

        let events = self.events.unwrap_or(Events(&|_| {}));
        let verb = if matches!(source, ImageSource::Reference(_)) { "pulling" } else { "making" };
        let announce = || events.working(&format!("{verb} the image `{name}`"));
        let builder = ImageBuilder {
            cache: self.cache,
            project: &self.places.project,
            written: &self.places.never_in_images(),
            platform: &self.platform,
            dockerfiles: &DockerBuilder { cache: self.cache, interrupt: self.interrupt },
            announce: self.events.map(|_| &announce as _),
            progress: &|done, total| events.emit(&Event::Progress { done, total }),
            interrupt: self.interrupt,
        };
        let resolved = match builder.image(&source, pin, &bases) {
            Err(proofrun_image::Error::NotMade) => return Ok(None),
            image => ResolvedImage { image: image?, pinned: pin.is_some() || source.is_pinned_by_flake() },
        };
        if let Some(pin) = pin.filter(|pin| *pin != resolved.pin()) {
            let help = "if it was meant to change, run `proofrun lock`";
            return Err(StageError::Blocked(
                Problem::new(format!("it is {}, but proofrun.lock pins {pin}", resolved.pin())).with_help(help),
            ));
        }
        self.resolved.insert(name.into(), resolved.clone());
        Ok(Some(resolved))
    }
}
