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

pub(crate) fn image(builder: &ImageBuilder, path: &Path) -> Result<Image> {
    let path = path.canonicalize().doing("read", path)?;
    let key = Digester::new("archive").field(path.as_os_str().as_encoded_bytes()).finish();
    builder.remembered(key, || {
        let stamp = Stamp::of([path.clone(), path.join("index.json")]);
        Ok((import(builder.cache, &path)?, stamp))
    })
}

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
    let not_a_tar =
        |problem: String| Error::Unusable(Problem::new(format!("{} is not a tar archive: {problem}", path.display())));
    // The tar library quotes the bytes that it could not parse, which would mean nothing here.
    let places = index_tar(&plain).map_err(|_| not_a_tar("it is damaged, cut short or something else".into()))?;
    if places.is_empty() {
        return Err(not_a_tar("it holds no file".into()));
    }
    let has = |name: &str| places.contains_key(Path::new(name));
    let (is_layout, is_saved) = (has("oci-layout") && has("index.json"), has("manifest.json"));
    let members = Members::Tar(&plain, places);
    if is_layout {
        return import_layout(cache, &members);
    }
    // A root file system may have a manifest.json of its own.
    match is_saved.then(|| members.document::<Vec<Saved>>("manifest.json").ok()).flatten().as_deref() {
        None => oci::keep_single_layer(
            cache,
            cache.write_blob(|out| io::copy(&mut File::open(&plain)?, out).map(drop))?,
            &oci::host_platform(),
        ),
        Some([saved]) => {
            let layers: Vec<_> = saved.layers.iter().map(|layer| members.keep(cache, layer)).collect::<Result<_>>()?;
            oci::keep_manifest(cache, members.keep(cache, &saved.config)?, &layers)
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

fn import_layout(cache: &Cache, members: &Members) -> Result<Digest> {
    let keep = |descriptor: &Descriptor| {
        let expected = oci::digest_of(descriptor)?;
        match members.keep(cache, &format!("blobs/sha256/{}", expected.hex()))? {
            (digest, _) if digest == expected => Ok(digest),
            _ => Err(Error::Unusable(
                Problem::new(format!("its blob {expected} is corrupt")).with_help("write the archive again"),
            )),
        }
    };
    let mut index: ImageIndex = members.document("index.json")?;
    for _ in 0..MAX_INDEX_DEPTH {
        let entry = oci::for_platform(&index, &oci::host_platform())?;
        let digest = keep(entry)?;
        if !oci::is_index(entry.media_type()) {
            let manifest: ImageManifest = oci::document(cache, digest)?;
            manifest.layers().iter().chain([manifest.config()]).try_for_each(|blob| keep(blob).map(drop))?;
            return Ok(digest);
        }
        index = oci::document(cache, digest)?;
    }
    Err(Error::Unusable(Problem::new(format!("its indexes are nested more than {MAX_INDEX_DEPTH} deep"))))
}

enum Members<'a> {
    Folder(&'a Path),
    /// With each member's offset and size.
    Tar(&'a Path, HashMap<PathBuf, (u64, u64)>),
}

impl Members<'_> {
    fn open(&self, name: &str) -> Result<io::Take<File>> {
        let missing = || {
            Error::Unusable(Problem::new(format!(
                "it has no {name}, so it is not a complete OCI layout or `docker save` archive"
            )))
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

    fn keep(&self, cache: &Cache, name: &str) -> Result<(Digest, u64)> {
        let mut member = self.open(name)?;
        Ok(cache.write_blob(|out| io::copy(&mut member, out).map(drop))?)
    }
}

fn index_tar(path: &Path) -> io::Result<HashMap<PathBuf, (u64, u64)>> {
    let length = fs::metadata(path)?.len();
    let (mut places, mut links) = (HashMap::new(), Vec::new());
    for entry in tar::Archive::new(File::open(path)?).entries_with_seek()? {
        let entry = entry?;
        let name = normal(&entry.path()?);
        if entry.raw_file_position() + entry.header().entry_size()? > length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match entry.link_name()?.filter(|_| entry.header().entry_type().is_symlink()) {
            // `docker save` stores a repeated layer as a link.
            Some(target) => links.push((normal(&name.with_file_name("").join(target)), name)),
            None => drop(places.insert(name, (entry.raw_file_position(), entry.size()))),
        }
    }
    for (target, name) in links {
        places.get(&target).copied().map(|place| places.insert(name, place));
    }
    Ok(places)
}

fn normal(path: &Path) -> PathBuf {
    proofrun_model::without_dots(path).components().filter(|part| matches!(part, Component::Normal(_))).collect()
}
