//! Hands each kind of image source to the module that makes it.

use std::collections::BTreeMap;

use proofrun_model::{Digest, ImageSource};
use proofrun_source::ImageInputs;

use crate::{Image, ImageBuilder, Result, archive, dockerfile, host, nix, registry, script};

impl ImageBuilder<'_> {
    /// Makes the image, unless the cache has the one that this source gives.
    ///
    /// `pin` says which image a registry's tag stands for. `bases` holds the declared images that a Dockerfile names.
    pub fn image(&self, source: &ImageSource, pin: Option<Digest>, bases: &BTreeMap<String, Image>) -> Result<Image> {
        let inputs = || ImageInputs::of(source, self.project, self.written);
        match source {
            ImageSource::Reference(reference) => registry::image(self, reference, pin),
            ImageSource::Dockerfile { path, .. } => dockerfile::image(self, path, &inputs()?, bases),
            ImageSource::Nix { output, .. } => nix::image(self, output),
            ImageSource::Host { tools, paths } => host::image(self, tools, paths),
            ImageSource::Archive(path) => archive::image(self, path),
            ImageSource::Script { command, .. } => script::image(self, command, &inputs()?),
        }
    }
}
