//! The `archive` source: a root file system tar, an OCI layout (a folder or a tar), or `docker save` output.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use oci_spec::image::{Descriptor, ImageIndex, ImageManifest};
use proofrun_cache::Cache;
use proofrun_model::{Digest, Digester, Doing, Problem};
use proofrun_system::Stamp;
use serde::Deserialize;

use crate::compression::decompress;
use crate::unpack::{MAX_BYTES, too_large};
use crate::{Error, Image, ImageBuilder, Result, oci};

const MAX_INDEX_DEPTH: usize = 4;

/// Imports the archive at `path`, unless it is unchanged since the last time.
pub(crate) fn image(builder: &ImageBuilder, path: &Path) -> Result<Image> {
    let path = path.canonicalize().doing("read", path)?;
    let key = Digester::new("archive").field(path.as_os_str().as_encoded_bytes()).finish();
    builder.find_or_remake(key, || {
        let stamp = Stamp::of([path.clone(), path.join("index.json")]);
        Ok((import(builder.cache, &path)?, stamp))
    })
}

/// Copies the image in an archive or an OCI folder into the cache, and returns its manifest's digest.
pub(crate) fn import(cache: &Cache, path: &Path) -> Result<Digest> {
    if path.is_dir() {
        return import_layout(cache, &Members::Folder(path));
    }
    let scratch = cache.scratch()?;
    let plain = scratch.path().join("plain.tar");
    let mut stream = decompress(File::open(path).doing("read", path)?)?.take(MAX_BYTES + 1);
    let size =
        File::create(&plain).and_then(|file| io::copy(&mut stream, &mut io::BufWriter::with_capacity(1 << 18, file)));
    if size.doing("read", path)? > MAX_BYTES {
        return Err(too_large());
    }
    let not_a_tar = |problem: String| Error::unusable(format!("{} is not a tar archive: {problem}", path.display()));
    // The tar library quotes the bytes that it could not parse, which would mean nothing here.
    let places = index_tar(&plain).map_err(|_| not_a_tar("it is damaged, cut short or something else".into()))?;
    if places.is_empty() {
        return Err(not_a_tar("it holds no file".into()));
    }
    let has = |name: &str| places.contains_key(Path::new(name));
    let is_layout = has("oci-layout") && has("index.json");
    let has_manifest = has("manifest.json");
    let members = Members::Tar(&plain, places);
    if is_layout {
        return import_layout(cache, &members);
    }
    // A root file system may have a manifest.json of its own.
    let saved: Option<Vec<Saved>> = if has_manifest { members.document("manifest.json").ok() } else { None };
    match saved.as_deref() {
        None => oci::write_single_layer(
            cache,
            cache.write_blob(|out| io::copy(&mut File::open(&plain)?, out).map(drop))?,
            &oci::host_platform(),
        ),
        Some([saved]) => {
            let layers: Vec<_> =
                saved.layers.iter().map(|layer| members.import(cache, layer)).collect::<Result<_>>()?;
            oci::write_manifest(cache, members.import(cache, &saved.config)?, &layers)
        }
        Some(all) => Err(Error::Unusable(
            Problem::new(format!("it holds {} images", all.len())).with_help("save only the one that you want"),
        )),
    }
}

/// An entry of the `manifest.json` that `docker save` writes.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    layers: Vec<String>,
}

/// Imports the image that an OCI layout has for this machine's platform.
fn import_layout(cache: &Cache, members: &Members) -> Result<Digest> {
    let mut index: ImageIndex = members.document("index.json")?;
    for _ in 0..MAX_INDEX_DEPTH {
        let entry = oci::for_platform(&index, &oci::host_platform())?;
        let digest = members.import_blob(cache, entry)?;
        if !oci::is_index(entry.media_type()) {
            let manifest: ImageManifest = oci::document(cache, digest)?;
            for blob in manifest.layers().iter().chain([manifest.config()]) {
                members.import_blob(cache, blob)?;
            }
            return Ok(digest);
        }
        index = oci::document(cache, digest)?;
    }
    Err(Error::unusable(format!("its indexes are nested more than {MAX_INDEX_DEPTH} deep")))
}

/// The files of an archive, which can be opened by name.
enum Members<'a> {
    Folder(&'a Path),
    /// An uncompressed tar, with each member's offset and size.
    Tar(&'a Path, HashMap<PathBuf, (u64, u64)>),
}

impl Members<'_> {
    fn open(&self, name: &str) -> Result<io::Take<File>> {
        let missing = || {
            Error::unusable(format!("it has no {name}, so it is not a complete OCI layout or `docker save` archive"))
        };
        let (path, (offset, size)) = match self {
            Members::Folder(folder) => {
                (folder.join(name), (0, fs::metadata(folder.join(name)).map_err(|_| missing())?.len()))
            }
            Members::Tar(file, places) => {
                (file.to_path_buf(), *places.get(&normal(Path::new(name))).ok_or_else(missing)?)
            }
        };
        let mut file = File::open(&path).doing("read", &path)?;
        file.seek(SeekFrom::Start(offset)).doing("read", &path)?;
        Ok(file.take(size))
    }

    fn document<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        oci::parse(self.open(name)?, name)
    }

    /// Copies a blob of an OCI layout into the cache. It fails if the blob does not match its digest.
    fn import_blob(&self, cache: &Cache, descriptor: &Descriptor) -> Result<Digest> {
        let expected = oci::digest_of(descriptor)?;
        let (digest, _) = self.import(cache, &format!("blobs/sha256/{}", expected.hex()))?;
        if digest != expected {
            return Err(Error::Unusable(
                Problem::new(format!("its blob {expected} is corrupt")).with_help("write the archive again"),
            ));
        }
        Ok(digest)
    }

    /// Copies a member into the cache as a blob, and returns its digest and size.
    fn import(&self, cache: &Cache, name: &str) -> Result<(Digest, u64)> {
        let mut member = self.open(name)?;
        Ok(cache.write_blob(|out| io::copy(&mut member, out).map(drop))?)
    }
}

/// Returns the offset and size of each member of a tar.
fn index_tar(path: &Path) -> io::Result<HashMap<PathBuf, (u64, u64)>> {
    let length = fs::metadata(path)?.len();
    let mut places = HashMap::new();
    let mut links = Vec::new();
    for entry in tar::Archive::new(File::open(path)?).entries_with_seek()? {
        let entry = entry?;
        let name = normal(&entry.path()?);
        if entry.raw_file_position() + entry.header().entry_size()? > length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(target) = entry.link_name()?
            && entry.header().entry_type().is_symlink()
        {
            // `docker save` stores a repeated layer as a link.
            links.push((normal(&name.with_file_name("").join(target)), name));
        } else {
            places.insert(name, (entry.raw_file_position(), entry.size()));
        }
    }
    for (target, name) in links {
        if let Some(place) = places.get(&target).copied() {
            places.insert(name, place);
        }
    }
    Ok(places)
}

/// Returns a member's name without dots or a leading slash.
fn normal(path: &Path) -> PathBuf {
    proofrun_model::without_dots(path).components().filter(|part| matches!(part, Component::Normal(_))).collect()
}
