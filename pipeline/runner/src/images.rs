//! Makes images and holds them to their pins. `run`, `lock` and `doctor` all ask here.

use std::collections::BTreeMap;

use proofrun_cache::Cache;
use proofrun_config::{Lock, Places};
use proofrun_image::{Image, ImageBuilder, bases_of};
use proofrun_model::{Digest, Event, ImageRecord, ImageSource, Problem, digest_in};
use proofrun_sandbox::DockerBuilder;
use proofrun_system::Interrupt;

use crate::halt::Halt;

pub(crate) struct Resolver<'a> {
    pub cache: &'a Cache,
    pub places: &'a Places,
    pub declared: &'a BTreeMap<String, ImageSource>,
    /// By name, the references that `--image` gave.
    pub instead: &'a BTreeMap<String, String>,
    pub lock: &'a Lock,
    pub platform: String,
    /// `None`: make nothing, and give only what the cache has.
    pub emit: Option<&'a (dyn Fn(&Event) + Sync)>,
    pub interrupt: &'a Interrupt,
    pub resolved: BTreeMap<String, Resolved>,
}

#[derive(Clone)]
pub(crate) struct Resolved {
    pub image: Image,
    pub pinned: bool,
}

impl Resolved {
    /// What a pin holds: the index where there is one, so that it serves every platform.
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

impl Resolver<'_> {
    pub fn source(&self, name: &str) -> ImageSource {
        self.instead.get(name).cloned().map_or_else(|| self.declared[name].clone(), ImageSource::Reference)
    }

    pub fn pin(&self, name: &str) -> Option<Digest> {
        let source = self.source(name);
        let own =
            if let ImageSource::Reference(reference) = &source { digest_in(reference).ok().flatten() } else { None };
        own.or_else(|| self.lock.pin(name, &source, &self.platform)).filter(|_| !source.is_pinned_by_flake())
    }

    /// `Ok(None)` only where nothing may be made.
    pub fn resolve(&mut self, name: &str) -> Result<Option<Resolved>, Halt> {
        self.resolve_within(name, &mut Vec::new())
    }

    fn resolve_within(&mut self, name: &str, waiting: &mut Vec<String>) -> Result<Option<Resolved>, Halt> {
        if let Some(resolved) = self.resolved.get(name) {
            return Ok(Some(resolved.clone()));
        }
        if self.interrupt.is_raised() {
            return Err(Halt::Interrupted);
        }
        if waiting.iter().any(|other| other == name) {
            return Err(Halt::Blocked(
                Problem::new(format!("the Dockerfiles of `{}` build on each other", waiting.join("`, `")))
                    .with_help("break the circle"),
            ));
        }
        let (source, pin) = (self.source(name), self.pin(name));
        let mut bases = BTreeMap::new();
        if let ImageSource::Dockerfile { path, .. } = &source {
            waiting.push(name.into());
            // `[image.debian]` may well start `FROM debian`, which then means the registry's.
            for base in bases_of(path)?.into_iter().filter(|base| base != name && self.declared.contains_key(base)) {
                let Some(resolved) = self.resolve_within(&base, waiting).map_err(|halt| halt.about_image(&base))?
                else {
                    return Ok(None);
                };
                bases.insert(base, resolved.image);
            }
            waiting.pop();
        }

        let emit = |event: &Event| self.emit.iter().for_each(|emit| emit(event));
        let verb = if matches!(source, ImageSource::Reference(_)) { "pulling" } else { "making" };
        let announce = || emit(&Event::Working { message: &format!("{verb} the image `{name}`") });
        let builder = ImageBuilder {
            cache: self.cache,
            project: &self.places.project,
            written: &self.places.never_in_images(),
            platform: &self.platform,
            dockerfiles: &DockerBuilder { cache: self.cache, interrupt: self.interrupt },
            announce: self.emit.map(|_| &announce as _),
            progress: &|done, total| emit(&Event::Progress { done, total }),
            interrupt: self.interrupt,
        };
        let resolved = match builder.image(&source, pin, &bases) {
            Err(proofrun_image::Error::NotMade) => return Ok(None),
            image => Resolved { image: image?, pinned: pin.is_some() || source.is_pinned_by_flake() },
        };
        if let Some(pin) = pin.filter(|pin| *pin != resolved.pin()) {
            let cure = "if it was meant to change, run `proofrun lock`";
            return Err(Halt::Blocked(
                Problem::new(format!("it is {}, but proofrun.lock pins {pin}", resolved.pin())).with_help(cure),
            ));
        }
        self.resolved.insert(name.into(), resolved.clone());
        Ok(Some(resolved))
    }
}
