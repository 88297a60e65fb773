//! An image in the form that Docker and Podman load: what `docker save` writes.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::{Component, Path, PathBuf};

use oci_spec::image::{History, ImageConfiguration, ImageManifest};
use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, Digester, Doing, Problem};
use proofrun_system::TarWriter;
use serde_json::json;
use tar::EntryType;

use crate::compression::{self, ZSTD_MAGIC};
use crate::{Image, Result, fittings, oci};

pub struct Loadable {
    /// Names it in the daemon.
    pub digest: Digest,
    /// The digests of its layers when they are not compressed.
    pub diff_ids: Vec<Digest>,
    layers: Vec<Digest>,
    configuration: Vec<u8>,
}

impl Loadable {
    /// For a Dockerfile to build on.
    pub fn as_it_is(cache: &Cache, image: &Image) -> Result<Loadable> {
        let blob = oci::digest_of(oci::document::<ImageManifest>(cache, image.digest)?.config())?;
        let mut configuration: ImageConfiguration = oci::document(cache, blob)?;
        let diff_ids = configuration
            .rootfs()
            .diff_ids()
            .iter()
            .map(|id| id.parse().map_err(|message| crate::Error::Unusable(Problem::new(message))));
        let diff_ids: Vec<Digest> = diff_ids.collect::<Result<_>>()?;
        // Podman builds only on an image whose history has an entry for each layer.
        configuration.set_history(Some(vec![History::default(); diff_ids.len()]));
        let configuration = json!(configuration).to_string().into_bytes();
        Ok(Loadable { digest: image.digest, diff_ids, layers: image.layers.clone(), configuration })
    }

    /// For sandboxes: with the fittings on top, and without the entry point, user, volumes and health check.
    pub fn fitted(cache: &Cache, image: &Image) -> Result<Loadable> {
        let digest = fittings::digest_with(image.digest);
        let key = Key::new(EntryKind::Overlay, digest);
        let known = || cache.record::<Digest>(&key).filter(|layer| cache.blob(*layer).exists());
        let top = cache.find_or_make(&key, known, || {
            let layer = fittings::layer(&account_files(cache, image)?);
            let (layer, _) = cache.write_blob(|out| out.write_all(&layer))?;
            cache.write_record(&key, &layer)?;
            Result::<_>::Ok(layer)
        })?;
        let Loadable { mut diff_ids, mut layers, .. } = Loadable::as_it_is(cache, image)?;
        diff_ids.push(top);
        layers.push(top);
        Ok(Loadable::bare(digest, &image.platform, diff_ids, layers))
    }

    /// `runner`, with the fitted `image` beneath the folder `place`.
    pub fn nested(cache: &Cache, runner: &Image, image: &Image, place: &str) -> Result<Loadable> {
        let (inner, outer) = (Loadable::fitted(cache, image)?, Loadable::fitted(cache, runner)?);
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

    fn bare(digest: Digest, platform: &str, diff_ids: Vec<Digest>, layers: Vec<Digest>) -> Loadable {
        let (os, architecture) = platform.split_once('/').unwrap_or_default();
        let configuration = json!({ "architecture": architecture, "config": {}, "os": os, "rootfs": { "diff_ids": diff_ids, "type": "layers" } });
        Loadable { digest, diff_ids, layers, configuration: configuration.to_string().into_bytes() }
    }

    /// The daemon checks each layer against its digest as it loads.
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

/// The same layer, uncompressed, with `place` before each name.
fn moved_layer(cache: &Cache, layer: Digest, place: &str) -> Result<Digest> {
    let key = Key::new(EntryKind::Moved, Digester::new("moved layer 1").field(layer).field(place).finish());
    let within = |name: &Path| {
        let name = proofrun_model::without_dots(&Path::new("/").join(name));
        Path::new(place)
            .components()
            .chain(name.components())
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect::<PathBuf>()
    };
    let copy = |from: &mut dyn Read, to: &mut dyn io::Write| {
        let mut tar = tar::Builder::new(to);
        for entry in tar::Archive::new(compression::decompress(from).map_err(io::Error::other)?).entries()? {
            let mut entry = entry?;
            let (mut header, name) = (entry.header().clone(), within(&entry.path()?));
            header.set_size(entry.size());
            match (header.entry_type(), entry.link_name()?.map(PathBuf::from)) {
                (EntryType::Link, Some(target)) => tar.append_link(&mut header, name, within(&target))?,
                (EntryType::Symlink, Some(target)) => tar.append_link(&mut header, name, target)?,
                (EntryType::Regular | EntryType::Directory, _) => tar.append_data(&mut header, name, &mut entry)?,
                _ => {}
            }
        }
        tar.finish()
    };
    cache.find_or_make(
        &key,
        || cache.record::<Digest>(&key).filter(|moved| cache.blob(*moved).exists()),
        || {
            let (moved, _) = cache.read_blob(layer, |from| cache.write_blob(|to| copy(from, to)))?;
            cache.write_record(&key, &moved)?;
            Ok(moved)
        },
    )
}

/// Docker before 23 cannot read zstd.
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

/// The image's own `/etc/passwd` and `/etc/group`, from the last layer that has each.
fn account_files(cache: &Cache, image: &Image) -> Result<fittings::Accounts> {
    let mut accounts = fittings::Accounts::default();
    for layer in &image.layers {
        cache.read_blob(*layer, |blob| {
            let mut search = |tar: &mut dyn Read| {
                for entry in tar::Archive::new(tar).entries()? {
                    let mut entry = entry?;
                    let name = proofrun_model::without_dots(&Path::new("/").join(entry.path()?));
                    if let Some(index) = fittings::ACCOUNT_FILES.iter().position(|file| name == Path::new(file)) {
                        let mut content = Vec::new();
                        entry.by_ref().take(oci::MAX_DOCUMENT).read_to_end(&mut content)?;
                        accounts[index] = entry.header().entry_type().is_file().then_some(content);
                    }
                }
                io::Result::Ok(())
            };
            search(&mut compression::decompress(blob)?)
                .map_err(|error| crate::Error::Unusable(Problem::new(format!("a layer is damaged: {error}"))))
        })?;
    }
    Ok(accounts)
}
