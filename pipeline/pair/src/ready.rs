//! The images that pairs run in, each prepared once by the engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use proofrun_cache::Cache;
use proofrun_image::{Image, with_programs_replaced};
use proofrun_model::{Events, Pair};
use proofrun_sandbox::{Engine, Prepared};
use proofrun_scan::Gate;
use proofrun_step::{BundleError, Executor, OrBlocked, StageError, or_blocked};

use crate::stubs;

/// An image that is ready for sandboxes, with the subject in it.
pub struct ReadyImage<'a> {
    pub image: Image,
    pub(crate) prepared: Box<dyn Prepared + 'a>,
}

/// A declared image's name, and the programs that stubs replace in it.
type Variant = (String, BTreeMap<String, String>);

/// Prepares each variant of an image the first time that a pair needs it.
pub struct ReadyImages<'a> {
    engine: &'a dyn Engine,
    subject: Option<proofrun_sandbox::Subject<'a>>,
    /// The declared images by name.
    images: &'a BTreeMap<String, OrBlocked<Image>>,
    variants: BTreeMap<Variant, OrBlocked<Arc<ReadyImage<'a>>>>,
}

impl<'a> ReadyImages<'a> {
    pub fn new(
        engine: &'a dyn Engine,
        subject: Option<proofrun_sandbox::Subject<'a>>,
        images: &'a BTreeMap<String, OrBlocked<Image>>,
    ) -> ReadyImages<'a> {
        ReadyImages { engine, subject, images, variants: BTreeMap::new() }
    }

    /// Prepares what the pair's steps and its recipe run in. An image that cannot be prepared only blocks its pairs.
    pub fn prepare_for(
        &mut self,
        pair: &Pair,
        executor: Executor,
        events: Events,
        gate: &Gate,
    ) -> Result<(), BundleError> {
        let mut needed = vec![self.variant_for_steps(pair)];
        if pair.recipe.is_some() {
            needed.push(variant_for_recipe(pair));
        }
        for variant in needed {
            if !self.variants.contains_key(&variant) {
                let ready = or_blocked(self.prepare(&variant, executor.cache, events), gate, executor.interrupt)?;
                self.variants.insert(variant, ready);
            }
        }
        Ok(())
    }

    pub fn for_steps(&self, pair: &Pair) -> Result<&ReadyImage<'a>, &String> {
        self.variants[&self.variant_for_steps(pair)].as_deref()
    }

    pub fn for_recipe(&self, pair: &Pair) -> Result<&ReadyImage<'a>, &String> {
        self.variants[&variant_for_recipe(pair)].as_deref()
    }

    fn variant_for_steps(&self, pair: &Pair) -> Variant {
        (pair.scenario.image.clone(), stubs::replacements(&pair.scenario, self.engine.layout()))
    }

    fn prepare(
        &self,
        (name, replacements): &Variant,
        cache: &Cache,
        events: Events,
    ) -> Result<Arc<ReadyImage<'a>>, StageError> {
        let about_image = |error: StageError| error.about("image", name);
        let mut image = self.images[name].clone().map_err(StageError::blocked)?;
        if !replacements.is_empty() {
            image = with_programs_replaced(cache, &image, replacements).map_err(|error| about_image(error.into()))?;
        }
        if let Some(same) = self.variants.values().flatten().find(|ready| ready.image.digest == image.digest) {
            return Ok(same.clone());
        }
        let announce = || events.working(&format!("preparing the image `{name}`"));
        let prepared =
            self.engine.prepare(&image, self.subject, &announce).map_err(|error| about_image(error.into()))?;
        Ok(Arc::new(ReadyImage { image, prepared }))
    }
}

/// A recipe has no stubs.
fn variant_for_recipe(pair: &Pair) -> Variant {
    (pair.scenario.image.clone(), BTreeMap::new())
}
