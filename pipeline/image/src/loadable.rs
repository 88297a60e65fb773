//! An image in the form that Docker and Podman load: what `docker save` writes.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::{Component, Path, PathBuf};

use oci_spec::image::{History, ImageConfiguration, ImageManifest};
use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, Digester, Doing};
use proofrun_system::TarWriter;
use serde_json::json;
use tar::EntryType;

use crate::compression::{self, ZSTD_MAGIC};
use crate::{Error, Image, Result, layer, oci, overlay};

/// An image that is ready to be packed for a daemon.
pub struct Loadable {
    /// The digest that names it in the daemon.
    pub digest: Digest,
    /// The digests of its layers when they are not compressed.
    pub diff_ids: Vec<Digest>,
    layers: Vec<Digest>,
    configuration: Vec<u8>,
}

impl Loadable {
    /// Returns the image with its own settings, for a Dockerfile to build on.
    pub fn as_it_is(cache: &Cache, image: &Image) -> Result<Loadable> {
        let blob = oci::digest_of(oci::document::<ImageManifest>(cache, image.digest)?.config())?;
        let mut configuration: ImageConfiguration = oci::document(cache, blob)?;
        let diff_ids = configuration.rootfs().diff_ids().iter().map(|id| id.parse::<Digest>().map_err(Error::unusable));
        let diff_ids: Vec<Digest> = diff_ids.collect::<Result<_>>()?;
        // Podman builds only on an image whose history has an entry for each layer.
        configuration.set_history(Some(vec![History::default(); diff_ids.len()]));
        let configuration = json!(configuration).to_string().into_bytes();
        Ok(Loadable { digest: image.digest, diff_ids, layers: image.layers.clone(), configuration })
    }

    /// Returns the image for sandboxes: with the overlay layer on top, and without the entry point, user, volumes and
    /// health check.
    pub fn with_overlay(cache: &Cache, image: &Image) -> Result<Loadable> {
        let digest = overlay::digest_with(image.digest);
        let key = Key::new(EntryKind::Overlay, digest);
        let known = || cache.record::<Digest>(&key).filter(|layer| cache.blob(*layer).exists());
        let top = cache.find_or_make(&key, known, || {
            let layer = overlay::layer(&account_files(cache, image)?);
            let (layer, _) = cache.write_blob(|out| out.write_all(&layer))?;
            cache.write_record(&key, &layer)?;
            Result::<_>::Ok(layer)
        })?;
        let Loadable { mut diff_ids, mut layers, .. } = Loadable::as_it_is(cache, image)?;
        diff_ids.push(top);
        layers.push(top);
        Ok(Loadable::bare(digest, &image.platform, diff_ids, layers))
    }

    /// Returns `runner` with all of `image` beneath the folder `place`. Each of the two has its overlay layer.
    pub fn nested(cache: &Cache, runner: &Image, image: &Image, place: &str) -> Result<Loadable> {
        let inner = Loadable::with_overlay(cache, image)?;
        let outer = Loadable::with_overlay(cache, runner)?;
        let moved =
            inner.layers.iter().map(|layer| moved_layer(cache, *layer, place)).collect::<Result<Vec<Digest>>>()?;
        let digest = Digester::new("nested image").field(outer.digest).field(inner.digest).field(place).finish();
        Ok(Loadable::bare(
            digest,
            &runner.platform,
            [&moved[..], &outer.diff_ids].concat(),
            [moved, outer.layers].concat(),
        ))
    }

    /// Returns an image of these layers that has no settings.
    fn bare(digest: Digest, platform: &str, diff_ids: Vec<Digest>, layers: Vec<Digest>) -> Loadable {
        let (os, architecture) = platform.split_once('/').unwrap_or_default();
        let configuration = json!({
            "architecture": architecture,
            "config": {},
            "os": os,
            "rootfs": { "diff_ids": diff_ids, "type": "layers" },
        });
        Loadable { digest, diff_ids, layers, configuration: configuration.to_string().into_bytes() }
    }

    /// Packs the image as `docker save` would, into a file that has no name. The layers are not checked here, because
    /// the daemon checks each against its digest as it loads.
    pub fn write_archive(&self, cache: &Cache, tag: &str) -> Result<File> {
        let scratch = cache.scratch()?;
        let write = || {
            let mut tar =
                TarWriter::new(BufWriter::with_capacity(1 << 18, tempfile::tempfile_in(scratch.path())?), 0, 0);
            let names: Vec<String> = (0..self.layers.len()).map(|index| format!("{index}.tar")).collect();
            for (name, layer) in names.iter().zip(&self.layers) {
                let layer = without_zstd(File::open(cache.blob(*layer))?, scratch.path())?;
                tar.file(Path::new(name), false, layer.metadata()?.len(), layer)?;
            }
            let configuration = format!("{}.json", Digest::of(&self.configuration).hex());
            tar.bytes(&configuration, &self.configuration)?;
            tar.bytes(
                "manifest.json",
                json!([{ "Config": configuration, "RepoTags": [tag], "Layers": names }]).to_string(),
            )?;
            io::Result::Ok(tar.finish()?.into_inner()?)
        };
        Ok(write().doing("pack the image in", scratch.path())?)
    }
}

/// Returns the digest of the same layer, uncompressed, with `place` before each name.
fn moved_layer(cache: &Cache, original: Digest, place: &str) -> Result<Digest> {
    let key = Key::new(EntryKind::Moved, Digester::new("moved layer 1").field(original).field(place).finish());
    let known = || cache.record::<Digest>(&key).filter(|moved| cache.blob(*moved).exists());
    cache.find_or_make(&key, known, || {
        let (moved, _) = cache.read_blob(original, |from| cache.write_blob(|to| copy_beneath(place, from, to)))?;
        cache.write_record(&key, &moved)?;
        Ok(moved)
    })
}

/// Copies a layer's files, folders and links, with `place` before each name.
fn copy_beneath(place: &str, from: &mut dyn Read, to: &mut dyn io::Write) -> io::Result<()> {
    let tar = compression::decompress(from).map_err(io::Error::other)?;
    layer::rewrite(tar, to, |entry, copy| {
        let name = beneath(place, &entry.path()?);
        let mut header = entry.header().clone();
        header.set_size(entry.size());
        match (header.entry_type(), entry.link_name()?.map(PathBuf::from)) {
            (EntryType::Link, Some(target)) => copy.append_link(&mut header, name, beneath(place, &target)),
            (EntryType::Symlink, Some(target)) => copy.append_link(&mut header, name, target),
            (EntryType::Regular | EntryType::Directory, _) => copy.append_data(&mut header, name, entry),
            _ => Ok(()),
        }
    })
}

/// Returns the name that a layer's entry has once it is moved beneath `place`.
fn beneath(place: &str, name: &Path) -> PathBuf {
    let name = layer::path_in_image(name);
    Path::new(place).components().chain(name.components()).filter(|part| matches!(part, Component::Normal(_))).collect()
}

/// Decompresses a zstd layer into a file in `spool`, because Docker before 23 cannot read zstd. Any other layer is
/// returned as it is.
fn without_zstd(mut layer: File, spool: &Path) -> io::Result<File> {
    let mut magic = [0; 4];
    let is_zstd = layer.read_exact(&mut magic).is_ok() && magic == ZSTD_MAGIC;
    layer.rewind()?;
    if is_zstd {
        let packed = std::mem::replace(&mut layer, tempfile::tempfile_in(spool)?);
        zstd::stream::copy_decode(packed, &mut layer)?;
        layer.rewind()?;
    }
    Ok(layer)
}

/// Reads the image's own `/etc/passwd` and `/etc/group`, from the last layer that has each.
fn account_files(cache: &Cache, image: &Image) -> Result<overlay::Accounts> {
    let mut accounts = overlay::Accounts::default();
    for digest in &image.layers {
        cache.read_blob(*digest, |blob| {
            layer::visit(compression::decompress(blob)?, |entry| {
                let name = layer::path_in_image(&entry.path()?);
                if let Some(index) = overlay::ACCOUNT_FILES.iter().position(|file| name == Path::new(file)) {
                    let mut content = Vec::new();
                    entry.by_ref().take(oci::MAX_DOCUMENT).read_to_end(&mut content)?;
                    accounts[index] = if entry.header().entry_type().is_file() { Some(content) } else { None };
                }
                Ok(())
            })
        })?;
    }
    Ok(accounts)
}
