//! The `dockerfile` source: built by the Docker engine, and cached by its inputs.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use oci_spec::image::{ImageConfiguration, ImageManifest};
use proofrun_cache::Cache;
use proofrun_model::{Digest, Digester, Doing, inside};
use proofrun_source::ImageInputs;
use proofrun_system::{Stamp, TarWriter};
use serde_json::json;

use crate::compression::decompress;
use crate::{Image, ImageBuilder, Result, archive, layer, oci};

/// Lists the images that a Dockerfile starts stages from, without its own earlier stages.
pub fn bases_of(dockerfile: &Path) -> Result<Vec<String>> {
    let mut bases = Vec::new();
    rewrite_bases(&read(dockerfile)?, |base| {
        bases.push(base.to_owned());
        None
    });
    Ok(bases)
}

fn read(dockerfile: &Path) -> Result<String> {
    Ok(fs::read_to_string(dockerfile).doing("read", dockerfile)?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Returns the Dockerfile with each base image for which `replace` has another name changed to that name.
fn rewrite_bases(text: &str, mut replace: impl FnMut(&str) -> Option<String>) -> String {
    let mut stages: Vec<String> = Vec::new();
    let mut rewritten = String::new();
    for line in text.lines() {
        let mut line = line.to_owned();
        let mut words: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        if let Some(at) = position_of_base(&words) {
            let is_earlier_stage = stages.contains(&words[at].to_lowercase());
            // The line may go on with `AS NAME`.
            stages.extend(words.get(at + 2).map(|name| name.to_lowercase()));
            if !is_earlier_stage && let Some(replacement) = replace(&words[at]) {
                words[at] = replacement;
                line = words.join(" ");
            }
        }
        rewritten.push_str(&line);
        rewritten.push('\n');
    }
    rewritten
}

/// Returns which word of a `FROM` line names the base, or `None` for any other line.
fn position_of_base(words: &[String]) -> Option<usize> {
    if !words.first()?.eq_ignore_ascii_case("FROM") {
        return None;
    }
    (1..words.len()).find(|at| !words[*at].starts_with("--"))
}

/// Builds the Dockerfile at `path`, unless the cache has its image. `bases` holds the declared images that it builds
/// on.
pub(crate) fn image(
    builder: &ImageBuilder,
    path: &Path,
    inputs: &ImageInputs,
    bases: &BTreeMap<String, Image>,
) -> Result<Image> {
    let text = read(path)?;
    let context = inputs.context()?.unwrap_or_default();
    let mut key = Digester::new("dockerfile");
    key.field(&text).field(builder.platform).field(context.digest());
    for base in bases.values() {
        key.field(base.digest);
    }

    builder.find_or_remake(key.finish(), || {
        let names = bases.iter().map(|(name, base)| Ok((name.as_str(), builder.dockerfiles.name_base(base)?)));
        let names: BTreeMap<&str, String> = names.collect::<Result<_>>()?;
        let scratch = builder.cache.scratch()?;
        // It is named after its place, so that the daemon uses one build cache for it.
        let dockerfile = format!(".dockerfile-{:.12}", Digest::of(path.as_os_str().as_encoded_bytes()).hex());
        let pack = || {
            let mut tar = TarWriter::new(BufWriter::new(tempfile::tempfile_in(scratch.path())?), 0, inside::EPOCH);
            context.write(&mut tar, Path::new(""), |_| inside::EPOCH)?;
            tar.bytes(&dockerfile, rewrite_bases(&text, |base| names.get(base).cloned()))?;
            // Keeps both out of a `COPY .`.
            tar.bytes(".dockerignore", format!("{dockerfile}\n.dockerignore\n"))?;
            io::Result::Ok(tar.finish()?.into_inner()?)
        };
        let saved = scratch.path().join("saved.tar");
        builder.dockerfiles.build(pack().doing("pack the context of", path)?, &dockerfile, &saved)?;
        Ok((without_times(builder.cache, archive::import(builder.cache, &saved)?)?, Stamp::of([])))
    })
}

/// Stores the same image with no dates and no history, so that a build which writes the same files gives the same
/// digest.
fn without_times(cache: &Cache, image: Digest) -> Result<Digest> {
    let manifest: ImageManifest = oci::document(cache, image)?;
    let built: ImageConfiguration = oci::document(cache, oci::digest_of(manifest.config())?)?;
    let mut layers = Vec::new();
    for layer in manifest.layers() {
        let layer = oci::digest_of(layer)?;
        layers.push(cache.read_blob(layer, |blob| {
            let tar = decompress(blob)?;
            Result::<_>::Ok(cache.write_blob(|out| copy_without_times(tar, out))?)
        })?);
    }
    let settings = built.config().clone().unwrap_or_default();
    let configuration = json!({
        "architecture": built.architecture(),
        "config": { "Env": settings.env(), "User": settings.user(), "WorkingDir": settings.working_dir() },
        "os": built.os(),
        "rootfs": { "diff_ids": layers.iter().map(|(digest, _)| digest).collect::<Vec<_>>(), "type": "layers" },
    });
    oci::write_manifest(cache, oci::write_json(cache, &configuration)?, &layers)
}

fn copy_without_times(tar: impl io::Read, out: &mut dyn Write) -> io::Result<()> {
    layer::rewrite(tar, out, |entry, copy| {
        let path = entry.path()?.into_owned();
        let old = entry.header();
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(old.entry_type());
        header.set_mode(old.mode()?);
        header.set_uid(old.uid().unwrap_or(0));
        header.set_gid(old.gid().unwrap_or(0));
        header.set_size(entry.size());
        // Python trusts its compiled files only while their sources keep their times.
        header.set_mtime(if path.extension() == Some("py".as_ref()) { old.mtime()? } else { inside::EPOCH });
        match entry.link_name()?.map(PathBuf::from) {
            Some(target) => copy.append_link(&mut header, &path, target),
            None => copy.append_data(&mut header, &path, entry),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_bases_are_rewritten() {
        let text = "from --platform=x base AS tools\nFROM other AS base\nRUN echo FROM base\nFROM base\n";
        let rewritten = rewrite_bases(text, |base| (base == "base").then(|| "tag".into()));
        assert_eq!(rewritten, "from --platform=x tag AS tools\nFROM other AS base\nRUN echo FROM base\nFROM base\n");
    }
}
