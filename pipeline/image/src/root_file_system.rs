//! An image as a folder of the cache, which the native engine mounts.

use std::path::PathBuf;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::Digest;
use proofrun_system::Stamp;

use crate::{Image, Result, Unpacker, compression, overlay};

/// Returns the folder in which the image is unpacked, with the overlay layer on top. `None` stands for an empty image,
/// with which an engine can be probed.
pub fn root_file_system(cache: &Cache, image: Option<&Image>, announce: &dyn Fn()) -> Result<PathBuf> {
    let key =
        Key::new(EntryKind::RootFileSystem, overlay::digest_with(image.map_or(Digest::ZERO, |image| image.digest)));
    let place = cache.path(&key);
    // The manifest will name the image's digest, so files that have changed since they were unpacked must not run.
    let known = || {
        let stamp: Stamp = cache.record(&key)?;
        if place.is_dir() && stamp.is_current() { Some(place.clone()) } else { None }
    };
    cache.find_or_make(&key, known, || {
        announce();
        let scratch = cache.scratch()?;
        let mut unpacker = Unpacker::new(&scratch.path().join("root"))?;
        for layer in image.iter().flat_map(|image| &image.layers) {
            compression::read_ahead(cache, *layer, |tar| unpacker.layer(tar))?;
        }
        let top = overlay::layer(&overlay::ACCOUNT_FILES.map(|path| unpacker.read(path)));
        unpacker.layer(&top[..])?;
        cache.move_folder_in(&key, &unpacker.finish()?)?;
        let files = walkdir::WalkDir::new(&place).into_iter().flatten().map(walkdir::DirEntry::into_path);
        cache.write_record(&key, &Stamp::of(files))?;
        Ok(place.clone())
    })
}
