//! What every image source works with, and how it finds its image in the cache again.

use std::fs::File;
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::Digest;
use proofrun_system::{Interrupt, Stamp};
use serde::{Deserialize, Serialize};

use crate::{Error, Image, Result};

/// Something that can build a Dockerfile, such as a Docker daemon.
pub trait DockerfileBuilder {
    /// Makes an image available, and gives the name by which `FROM` finds it.
    fn name_base(&self, image: &Image) -> Result<String>;

    /// Builds the Dockerfile of this name in the tar `context`, and writes the image to `saved` as `docker save` would.
    fn build(&self, context: File, dockerfile: &str, saved: &Path) -> Result<()>;
}

/// Makes images from their sources.
pub struct ImageBuilder<'a> {
    pub cache: &'a Cache,
    /// The folder of `proofrun.toml`.
    pub project: &'a Path,
    /// What proofrun itself writes in the project, which is never an image's input.
    pub written: &'a [PathBuf],
    /// The platform to pick from a multi-platform image.
    pub platform: &'a str,
    pub dockerfiles: &'a (dyn DockerfileBuilder + Sync),
    /// A function to call before slow work. With `None`, nothing is made, and only images in the cache are returned.
    pub announce: Option<&'a (dyn Fn() + Sync)>,
    /// A function that is told the bytes downloaded so far, and their total.
    pub progress: &'a (dyn Fn(u64, u64) + Sync),
    pub interrupt: &'a Interrupt,
}

/// Which image a source gave last time, and the host files that it was made from.
#[derive(Serialize, Deserialize)]
struct ImageRecord {
    image: Digest,
    stamp: Stamp,
}

impl ImageBuilder<'_> {
    /// Returns the image that `known` finds, or else makes it, if this builder may make images.
    pub(crate) fn find_or_make(
        &self,
        key: &Key,
        known: impl Fn() -> Option<Image>,
        make: impl FnOnce() -> Result<Image>,
    ) -> Result<Image> {
        find_or_make(self.cache, self.announce, key, known, make)
    }

    /// Returns the image that was last made for `key`, or makes it again if the files that `make` stamped have changed.
    pub(crate) fn find_or_remake(&self, key: Digest, make: impl FnOnce() -> Result<(Digest, Stamp)>) -> Result<Image> {
        find_or_remake(self.cache, self.announce, key, make)
    }
}

/// The type of [`ImageBuilder::announce`].
type Announce<'a> = Option<&'a (dyn Fn() + Sync)>;

fn find_or_make(
    cache: &Cache,
    announce: Announce,
    key: &Key,
    known: impl Fn() -> Option<Image>,
    make: impl FnOnce() -> Result<Image>,
) -> Result<Image> {
    let Some(announce) = announce else { return known().ok_or(Error::NotMade) };
    cache.find_or_make(key, known, || {
        announce();
        make()
    })
}

/// Does the work of [`ImageBuilder::find_or_remake`], for a caller that has no builder.
pub(crate) fn find_or_remake(
    cache: &Cache,
    announce: Announce,
    key: Digest,
    make: impl FnOnce() -> Result<(Digest, Stamp)>,
) -> Result<Image> {
    let key = Key::new(EntryKind::Image, key);
    let known =
        || Image::load(cache, cache.record::<ImageRecord>(&key).filter(|record| record.stamp.is_current())?.image).ok();
    find_or_make(cache, announce, &key, known, || {
        let (image, stamp) = make()?;
        cache.write_record(&key, &ImageRecord { image, stamp })?;
        Image::load(cache, image)
    })
}
