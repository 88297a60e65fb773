//! An OCI image in the cache: a manifest, a configuration and layers.

use oci_spec::image::{Arch, Descriptor, ImageConfiguration, ImageIndex, ImageManifest, MediaType, Os};
use proofrun_cache::Cache;
use proofrun_model::{Digest, Environment, Problem};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{Error, Result};

/// The most that a manifest, an index or a configuration may hold.
pub(crate) const MAX_DOCUMENT: u64 = 16 << 20;

/// An image whose blobs are all in the cache.
#[derive(Clone, Debug)]
pub struct Image {
    /// The digest of its manifest.
    pub digest: Digest,
    /// The multi-platform index that it was picked from.
    pub index: Option<Digest>,
    pub platform: String,
    pub env: Environment,
    /// The digests of its layers, lowest first.
    pub layers: Vec<Digest>,
}

/// Returns the Linux platform that this machine's processor runs, such as `linux/amd64`.
pub fn host_platform() -> String {
    format!("{}/{}", Os::Linux, Arch::default())
}

impl Image {
    /// Lists the blobs that another cache needs in order to have this image.
    pub fn blobs(&self, cache: &Cache) -> Result<Vec<Digest>> {
        let configuration = digest_of(document::<ImageManifest>(cache, self.digest)?.config())?;
        Ok([&[self.digest, configuration], &self.layers[..]].concat())
    }

    /// Reads the image whose manifest has this digest. It fails if the cache lacks any part of it.
    pub fn load(cache: &Cache, digest: Digest) -> Result<Image> {
        let manifest: ImageManifest = document(cache, digest)?;
        let configuration: ImageConfiguration = document(cache, digest_of(manifest.config())?)?;
        let layers: Vec<Digest> = manifest.layers().iter().map(digest_of).collect::<Result<_>>()?;
        if let Some(missing) = layers.iter().find(|layer| !cache.blob(**layer).exists()) {
            return Err(Error::unusable(format!("the image's layer {missing} is missing")));
        }
        let variables = configuration.config().iter().flat_map(|config| config.env().iter().flatten());
        let env =
            variables.filter_map(|variable| variable.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        let platform = format!("{}/{}", configuration.os(), configuration.architecture());
        Ok(Image { digest, index: None, platform, env: env.collect(), layers })
    }
}

/// Reads a manifest, an index or a configuration from the cache.
pub(crate) fn document<T: DeserializeOwned>(cache: &Cache, digest: Digest) -> Result<T> {
    cache.read_blob(digest, |blob| parse(blob, &digest.to_string()))
}

/// Parses one of an image's JSON documents. `name` is what an error calls it.
pub(crate) fn parse<T: DeserializeOwned>(reader: impl std::io::Read, name: &str) -> Result<T> {
    let parsed = serde_json::from_reader(std::io::BufReader::new(reader.take(MAX_DOCUMENT)));
    parsed.map_err(|error| Error::unusable(format!("the image's {name} is not valid: {error}")))
}

pub(crate) fn digest_of(descriptor: &Descriptor) -> Result<Digest> {
    descriptor.digest().as_ref().parse().map_err(Error::unusable)
}

pub(crate) fn is_index(media_type: &MediaType) -> bool {
    matches!(
        media_type.as_ref(),
        "application/vnd.oci.image.index.v1+json" | "application/vnd.docker.distribution.manifest.list.v2+json"
    )
}

/// Picks the one entry of an index that is for `platform`.
pub(crate) fn for_platform<'a>(index: &'a ImageIndex, platform: &str) -> Result<&'a Descriptor> {
    let name = |entry: &Descriptor| {
        entry.platform().as_ref().map(|platform| format!("{}/{}", platform.os(), platform.architecture()))
    };
    let mut candidates: Vec<&Descriptor> =
        index.manifests().iter().filter(|entry| name(entry).is_none_or(|name| name == platform)).collect();
    candidates.dedup_by_key(|entry| entry.digest());
    // Where there are variants of one architecture, the oldest runs everywhere.
    let variant = |entry: &&Descriptor| entry.platform().as_ref().and_then(|platform| platform.variant().clone());
    candidates.sort_by_key(variant);
    match candidates[..] {
        [only] => Ok(only),
        [first, second, ..] if variant(&first) != variant(&second) => Ok(first),
        [] => {
            let others: Vec<String> = index.manifests().iter().filter_map(name).collect();
            Err(Error::unusable(format!("there is no image for {platform}, only for: {}", others.join(", "))))
        }
        _ => Err(Error::Unusable(
            Problem::new(format!("it holds {} images", candidates.len())).with_help("save only the one that you want"),
        )),
    }
}

/// Stores an image of one uncompressed layer. Pins depend on these bytes, so they are spelt out and have no date.
pub(crate) fn write_single_layer(cache: &Cache, layer: (Digest, u64), platform: &str) -> Result<Digest> {
    let (os, architecture) = platform.split_once('/').unwrap_or_default();
    let configuration = json!({
        "architecture": architecture,
        "config": {},
        "os": os,
        "rootfs": { "diff_ids": [layer.0], "type": "layers" },
    });
    write_manifest(cache, write_json(cache, &configuration)?, &[layer])
}

/// Stores `image` with one more uncompressed layer.
pub(crate) fn write_with_layer(cache: &Cache, image: &Image, layer: (Digest, u64)) -> Result<Digest> {
    let manifest: ImageManifest = document(cache, image.digest)?;
    let mut configuration: ImageConfiguration = document(cache, digest_of(manifest.config())?)?;
    configuration.rootfs_mut().diff_ids_mut().push(layer.0.to_string());
    let below = manifest.layers().iter().map(|below| Ok((digest_of(below)?, below.size())));
    write_manifest(
        cache,
        write_json(cache, &json!(configuration))?,
        &below.chain([Ok(layer)]).collect::<Result<Vec<_>>>()?,
    )
}

/// Stores a manifest of blobs that the cache has, each given by its digest and size. Returns the manifest's digest.
pub(crate) fn write_manifest(cache: &Cache, configuration: (Digest, u64), layers: &[(Digest, u64)]) -> Result<Digest> {
    let descriptor =
        |kind: MediaType, blob: (Digest, u64)| json!({ "digest": blob.0, "mediaType": kind, "size": blob.1 });
    let manifest = json!({
        "config": descriptor(MediaType::ImageConfig, configuration),
        "layers": layers.iter().map(|layer| descriptor(MediaType::ImageLayer, *layer)).collect::<Vec<_>>(),
        "mediaType": MediaType::ImageManifest,
        "schemaVersion": 2,
    });
    Ok(write_json(cache, &manifest)?.0)
}

pub(crate) fn write_json(cache: &Cache, value: &serde_json::Value) -> Result<(Digest, u64)> {
    Ok(cache.write_blob(|out| Ok(serde_json::to_writer(out, value)?))?)
}
