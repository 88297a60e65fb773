//! An image in which some programs are replaced, wherever it has them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, Digester, inside};
use tar::{EntryType, Header};

use crate::{Image, Result, compression, layer, oci};

/// Returns the image with some programs replaced. `programs` holds each one's name and its new content. An image that
/// has none of them is returned as it is.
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
            oci::write_with_layer(cache, image, cache.write_blob(|out| write_layer(out, &places))?)?
        };
        cache.write_record(&key, &digest)?;
        Image::load(cache, digest)
    })
}

/// Returns each path at which the image has one of `programs`, with the content to put there.
fn places_of<'a>(
    cache: &Cache,
    image: &Image,
    programs: &'a BTreeMap<String, String>,
) -> Result<BTreeMap<PathBuf, &'a str>> {
    let mut places: BTreeMap<PathBuf, &str> = BTreeMap::new();
    let mut shells: BTreeSet<OsString> = BTreeSet::new();
    for digest in &image.layers {
        let mut added = Vec::new();
        let mut removed = Vec::new();
        compression::read_ahead(cache, *digest, |tar| {
            layer::visit(tar, |entry| {
                let path = layer::path_in_image(&entry.path()?);
                let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
                if name == "sh"
                    && let Some(target) = entry.link_name()?
                {
                    shells.extend(target.file_name().map(OsStr::to_owned));
                }
                if let Some(hidden) = name.strip_prefix(".wh.") {
                    // An opaque whiteout hides all of its folder.
                    removed.push(path.with_file_name(if hidden == ".wh..opq" { "" } else { hidden }));
                } else if let Some(content) = programs.get(name)
                    && is_program(&path, entry.header())
                {
                    added.push((path, content.as_str()));
                }
                Ok(())
            })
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

/// Writes the layer that holds the replacements. It has no entries for folders, so their modes and owners stay the
/// image's.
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
