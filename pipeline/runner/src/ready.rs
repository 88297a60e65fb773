//! The images that pairs run in, each prepared once by the engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use proofrun_image::{Image, with_programs_replaced};
use proofrun_model::{Digest, Pair, Problem};
use proofrun_sandbox::{Engine, Prepared};

use crate::build::Built;
use crate::pair::stubs;
use crate::stages::Inputs;
use crate::{Context, Halt, Result};

/// An image that is ready for sandboxes, with the subject in it.
pub(crate) struct Ready<'a> {
    pub image: Image,
    pub prepared: Box<dyn Prepared + 'a>,
    /// Of the source, for receipts.
    pub commit: Option<String>,
}

/// A declared image's name, and the programs that are replaced in it.
type Variant = (String, BTreeMap<String, String>);

/// An image that could not be prepared holds the cause.
pub(crate) struct ReadyImages<'a>(BTreeMap<Variant, Result<Arc<Ready<'a>>, String>>);

fn variant_for_steps(pair: &Pair) -> Variant {
    (pair.scenario.image.clone(), stubs::replacements(&pair.scenario))
}

/// A recipe has no stubs.
fn variant_for_recipe(pair: &Pair) -> Variant {
    (pair.scenario.image.clone(), BTreeMap::new())
}

impl<'a> ReadyImages<'a> {
    pub fn prepare(
        context: &Context,
        engine: &'a dyn Engine,
        pairs: &[&Pair],
        inputs: &Inputs,
    ) -> Result<ReadyImages<'a>> {
        let for_recipes = pairs.iter().filter(|pair| pair.recipe.is_some()).map(|pair| variant_for_recipe(pair));
        let (mut variants, mut by_digest) = (BTreeMap::new(), BTreeMap::<Digest, Arc<Ready>>::new());
        for variant in pairs.iter().map(|pair| variant_for_steps(pair)).chain(for_recipes) {
            if variants.contains_key(&variant) {
                continue;
            }
            let (name, replacements) = &variant;
            let mut prepare = || {
                let mut image = inputs.images[name].clone().map_err(|message| Halt::Blocked(Problem::new(message)))?;
                let about_image = |halt: Halt| halt.about_image(name);
                if !replacements.is_empty() {
                    image = with_programs_replaced(&context.cache, &image, replacements)
                        .map_err(|error| about_image(error.into()))?;
                }
                if let Some(ready) = by_digest.get(&image.digest) {
                    return Ok(ready.clone());
                }
                let announce = || context.working(&format!("preparing the image `{name}`"));
                let prepared = engine.prepare(&image, inputs.subject.as_ref().map(Built::for_engine), &announce);
                let prepared = prepared.map_err(|error| about_image(error.into()))?;
                let ready = Arc::new(Ready { prepared, image, commit: inputs.commit.clone() });
                by_digest.insert(ready.image.digest, ready.clone());
                Ok(ready)
            };
            let ready = context.needed(prepare())?;
            variants.insert(variant, ready);
        }
        Ok(ReadyImages(variants))
    }

    pub fn for_steps(&self, pair: &Pair) -> Result<&Ready<'a>, &String> {
        self.0[&variant_for_steps(pair)].as_deref()
    }

    pub fn for_recipe(&self, pair: &Pair) -> Result<&Ready<'a>, &String> {
        self.0[&variant_for_recipe(pair)].as_deref()
    }
}
