//! Images: where they come from, and the store that keeps them as OCI images named by content.

mod archive;
mod compression;
mod fittings;
mod host;
mod oci;
mod script;
mod store;
mod unpack;

use std::path::{Path, PathBuf};

use proofrun_model::{Digest, ImageSource, IoFailure};
use proofrun_source::Stamp;
use serde::{Deserialize, Serialize};

pub use oci::{Image, host_platform};
pub use store::{Key, Scratch, Store};
pub use unpack::Unpacker;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] IoFailure),
    #[error(transparent)]
    Source(#[from] proofrun_source::Error),
    /// The message says what is wrong with the image or its source, and what to do.
    #[error("{0}")]
    Unusable(String),
    /// `output` is raw, and must pass the gate before any of it is shown.
    #[error("{problem}")]
    Command { problem: String, output: Vec<u8> },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an image is made with, beside its source.
pub struct Workshop<'a> {
    pub store: &'a Store,
    /// The folder of `proofrun.toml`.
    pub project: &'a Path,
    /// Called before slow work.
    pub announce: &'a dyn Fn(),
}

/// Which image a source gave last time, and the host files that it was made from.
#[derive(Serialize, Deserialize)]
struct Made {
    image: Digest,
    stamp: Stamp,
}

impl Workshop<'_> {
    /// Makes the image, unless the store has the one that this source gives.
    pub fn image(&self, source: &ImageSource) -> Result<Image> {
        match source {
            ImageSource::Host { tools, paths } => host::image(self, tools, paths),
            ImageSource::Archive(path) => archive::image(self, path),
            ImageSource::Script { command, inputs } => script::image(self, command, inputs),
        }
    }

    fn remembered(&self, key: Digest, make: impl FnOnce() -> Result<(Digest, Stamp)>) -> Result<Image> {
        let key = Key::new("images", key);
        let known = || {
            let made = self.store.record::<Made>(&key).filter(|made| made.stamp.is_current())?;
            Image::load(self.store, made.image).ok()
        };
        self.store.once(&key, known, || {
            (self.announce)();
            let (image, stamp) = make()?;
            self.store.keep_record(&key, &Made { image, stamp })?;
            Image::load(self.store, image)
        })
    }
}

/// The image unpacked, with what every sandbox needs added. `None` gives an empty image, for probing.
pub fn root_file_system(store: &Store, image: Option<&Image>) -> Result<PathBuf> {
    let key = Key::new("rootfs", fittings::digest_with(image.map_or(Digest::ZERO, |image| image.digest)));
    let place = store.path(&key);
    let known = || place.is_dir().then(|| place.clone());
    store.once(&key, known, || {
        let scratch = store.scratch()?;
        let mut unpacker = Unpacker::new(&scratch.path().join("root"))?;
        for layer in image.iter().flat_map(|image| &image.layers) {
            store.read_blob(*layer, |blob| unpacker.layer(compression::decompress(blob)?))?;
        }
        let fittings = fittings::layer(|path| unpacker.read(path));
        unpacker.layer(&fittings[..])?;
        store.keep_folder(&key, &unpacker.finish()?)?;
        Ok(place.clone())
    })
}
