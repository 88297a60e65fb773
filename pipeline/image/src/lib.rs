//! Images: where they come from, and the store that keeps them as OCI images named by content.

mod archive;
mod client;
mod compression;
mod dockerfile;
mod fittings;
mod homes;
mod host;
mod loadable;
mod nix;
mod oci;
mod on_host;
mod registry;
mod replaced;
mod script;
mod unpack;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, ImageSource, IoFailure, Problem};
use proofrun_source::ImageInputs;
use proofrun_system::{Interrupt, Stamp};
use serde::{Deserialize, Serialize};

pub use client::{choose_tls_provider, client_for, is_loopback, is_missing};
pub use dockerfile::{DockerfileBuilder, bases_of};
pub use homes::home_folders;
pub use host::runner_image;
pub use loadable::Loadable;
pub use nix::{Closure, Nix, NixBuild, NixOutput};
pub use oci::{Image, host_platform};
pub use registry::MANIFEST_TYPES;
pub use replaced::with_programs_replaced;
pub use unpack::Unpacker;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    #[error(transparent)]
    Source(#[from] proofrun_source::Error),
    /// Something is wrong with the image or its source.
    #[error("{0}")]
    Unusable(Problem),
    #[error("it has not been made yet")]
    NotMade,
    /// `output` is raw, and must pass the gate before any of it is shown.
    #[error("{problem}")]
    Command { problem: String, output: Vec<u8> },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::Unusable(problem) => problem,
            other => Problem::new(other.to_string()),
        }
    }
}

/// What an image is made with, beside its source.
pub struct ImageBuilder<'a> {
    pub cache: &'a Cache,
    /// The folder of `proofrun.toml`.
    pub project: &'a Path,
    /// What proofrun itself writes in the project, which is never an image's input.
    pub written: &'a [PathBuf],
    /// What to pick from a multi-platform image.
    pub platform: &'a str,
    pub dockerfiles: &'a (dyn DockerfileBuilder + Sync),
    /// Called before slow work. With `None`, only what the store has is given.
    pub announce: Option<&'a (dyn Fn() + Sync)>,
    /// Takes the bytes downloaded, and the total.
    pub progress: &'a (dyn Fn(u64, u64) + Sync),
    pub interrupt: &'a Interrupt,
}

/// Which image a source gave last time, and the host files that it was made from.
#[derive(Serialize, Deserialize)]
struct Made {
    image: Digest,
    stamp: Stamp,
}

impl ImageBuilder<'_> {
    /// Makes the image, unless the store has the one that this source gives.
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

    fn once(
        &self,
        key: &Key,
        known: impl Fn() -> Option<Image>,
        make: impl FnOnce() -> Result<Image>,
    ) -> Result<Image> {
        once(self.cache, self.announce, key, known, make)
    }

    fn remembered(&self, key: Digest, make: impl FnOnce() -> Result<(Digest, Stamp)>) -> Result<Image> {
        remembered(self.cache, self.announce, key, make)
    }
}

type Announce<'a> = Option<&'a (dyn Fn() + Sync)>;

fn once(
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

fn remembered(
    cache: &Cache,
    announce: Announce,
    key: Digest,
    make: impl FnOnce() -> Result<(Digest, Stamp)>,
) -> Result<Image> {
    let key = Key::new(EntryKind::Image, key);
    let known = || Image::load(cache, cache.record::<Made>(&key).filter(|made| made.stamp.is_current())?.image).ok();
    once(cache, announce, &key, known, || {
        let (image, stamp) = make()?;
        cache.write_record(&key, &Made { image, stamp })?;
        Image::load(cache, image)
    })
}

/// The image unpacked, with what every sandbox needs added. `None` gives an empty image, for probing.
pub fn root_file_system(cache: &Cache, image: Option<&Image>, announce: &dyn Fn()) -> Result<PathBuf> {
    let key =
        Key::new(EntryKind::RootFileSystem, fittings::digest_with(image.map_or(Digest::ZERO, |image| image.digest)));
    let place = cache.path(&key);
    // The manifest will name the image's digest, so files that have changed since they were unpacked must not run.
    let known =
        || cache.record::<Stamp>(&key).filter(|stamp| place.is_dir() && stamp.is_current()).map(|_| place.clone());
    cache.find_or_make(&key, known, || {
        announce();
        let scratch = cache.scratch()?;
        let mut unpacker = Unpacker::new(&scratch.path().join("root"))?;
        for layer in image.iter().flat_map(|image| &image.layers) {
            compression::read_ahead(cache, *layer, |tar| unpacker.layer(tar))?;
        }
        let fittings = fittings::layer(&fittings::ACCOUNT_FILES.map(|path| unpacker.read(path)));
        unpacker.layer(&fittings[..])?;
        cache.move_folder_in(&key, &unpacker.finish()?)?;
        let files = walkdir::WalkDir::new(&place).into_iter().flatten().map(walkdir::DirEntry::into_path);
        cache.write_record(&key, &Stamp::of(files))?;
        Ok(place.clone())
    })
}
