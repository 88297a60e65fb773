//! An image in which some programs are replaced, wherever it has them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, Digester, Problem, inside, without_dots};
use tar::{EntryType, Header};

use crate::{Error, Image, Result, compression, oci};

/// `programs` holds each one's name and its new content. Where the image has none of them, it is given back as it is.
pub fn with_programs_replaced(cache: &Cache, image: &Image, programs: &BTreeMap<String, String>) -> Result<Image> {
    let mut key = Digester::new("replaced programs");
    key.field(image.digest);
    for (name, content) in programs {
        key.field(name).field(content);
    }
    let key = Key::new(EntryKind::Replaced, key.finish());
    let known = || Image::load(cache, cache.record::<Digest>(&key)?).ok();
    cache.find_or_make(&key, known, || {
        let places = places_of(cache, image, programs)?;
        let digest = if places.is_empty() {
            image.digest
        } else {
            oci::keep_with_layer(cache, image, cache.write_blob(|out| write_layer(out, &places))?)?
        };
        cache.write_record(&key, &digest)?;
        Image::load(cache, digest)
    })
}

/// Each path at which the image has one of `programs`, with the content to put there.
fn places_of<'a>(
    cache: &Cache,
    image: &Image,
    programs: &'a BTreeMap<String, String>,
) -> Result<BTreeMap<PathBuf, &'a str>> {
    let damaged = |error| Error::Unusable(Problem::new(format!("a layer is damaged: {error}")));
    let (mut places, mut shells) = (BTreeMap::<PathBuf, &str>::new(), BTreeSet::<OsString>::new());
    for layer in &image.layers {
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        compression::read_ahead(cache, *layer, |tar| {
            for entry in tar::Archive::new(tar).entries().map_err(damaged)? {
                let entry = entry.map_err(damaged)?;
                let path = without_dots(&Path::new("/").join(entry.path().map_err(damaged)?));
                let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
                if name == "sh" {
                    shells.extend(
                        entry.link_name().map_err(damaged)?.and_then(|target| Some(target.file_name()?.into())),
                    );
                }
                match (name.strip_prefix(".wh."), programs.get(name)) {
                    (Some(".wh..opq"), _) => removed.push(path.with_file_name("")),
                    (Some(hidden), _) => removed.push(path.with_file_name(hidden)),
                    (None, Some(content)) if is_program(&path, entry.header()) => added.push((path, content.as_str())),
                    (None, _) => {}
                }
            }
            Ok(())
        })?;
        places.retain(|place, _| !removed.iter().any(|gone| place.starts_with(gone)));
        places.extend(added);
    }
    // Where `sh` is a link to bash, replacing bash would leave nothing to run the replacement.
    places.retain(|place, _| !place.file_name().is_some_and(|name| shells.contains(name)));
    Ok(places)
}

fn is_program(path: &Path, header: &Header) -> bool {
    match header.entry_type() {
        // Elsewhere, a link with a program's name is likely to lead to its data or its manual.
        EntryType::Symlink => path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with("sbin")),
        EntryType::Regular | EntryType::Link => header.mode().is_ok_and(|mode| mode & 0o111 != 0),
        _ => false,
    }
}

/// The layer has no entries for folders, so they keep what the image says of them.
fn write_layer(out: &mut dyn io::Write, places: &BTreeMap<PathBuf, &str>) -> io::Result<()> {
    let mut layer = tar::Builder::new(out);
    for (place, content) in places {
        let mut header = Header::new_gnu();
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(inside::EPOCH);
        header.set_size(content.len() as u64);
        layer.append_data(&mut header, place.strip_prefix("/").unwrap_or(place), content.as_bytes())?;
    }
    layer.finish()
}
