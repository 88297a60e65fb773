//! The `dockerfile` source: built by the Docker engine, and cached by its inputs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use oci_spec::image::{ImageConfiguration, ImageManifest};
use proofrun_cache::Cache;
use proofrun_model::{Digest, Digester, Doing, inside};
use proofrun_source::ImageInputs;
use proofrun_system::{Stamp, TarWriter};
use serde_json::json;

use crate::compression::decompress;
use crate::{Image, ImageBuilder, Result, archive, oci};

/// What can run a Dockerfile.
pub trait DockerfileBuilder {
    /// Makes an image available, and gives the name by which `FROM` finds it.
    fn name_base(&self, image: &Image) -> Result<String>;

    /// Builds the Dockerfile of this name in the tar `context`, and writes the image to `saved` as `docker save` would.
    fn build(&self, context: File, dockerfile: &str, saved: &Path) -> Result<()>;
}

/// The images that a Dockerfile starts stages from, less its own earlier stages.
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

fn rewrite_bases(text: &str, mut replace: impl FnMut(&str) -> Option<String>) -> String {
    let mut stages: Vec<String> = Vec::new();
    let rewrite = |line: &str| {
        let mut words: Vec<&str> = line.split_whitespace().collect();
        let is_from = words.first().is_some_and(|word| word.eq_ignore_ascii_case("FROM"));
        let Some(at) =
            words.iter().skip(1).position(|word| !word.starts_with("--")).map(|at| at + 1).filter(|_| is_from)
        else {
            return format!("{line}\n");
        };
        let replacement = (!stages.contains(&words[at].to_lowercase())).then(|| replace(words[at])).flatten();
        stages.extend(words.get(at + 2).map(|name| name.to_lowercase()));
        let Some(replacement) = replacement else { return format!("{line}\n") };
        words[at] = &replacement;
        format!("{}\n", words.join(" "))
    };
    text.lines().map(rewrite).collect()
}

/// `bases` holds the declared images that it builds on.
pub(crate) fn image(
    builder: &ImageBuilder,
    path: &Path,
    inputs: &ImageInputs,
    bases: &BTreeMap<String, Image>,
) -> Result<Image> {
    let (text, context) = (read(path)?, inputs.context()?.unwrap_or_default());
    let mut key = Digester::new("dockerfile");
    key.field(&text).field(builder.platform).field(context.digest());
    bases.values().for_each(|base| _ = key.field(base.digest));

    builder.remembered(key.finish(), || {
        let names = bases.iter().map(|(name, base)| Ok((name.as_str(), builder.dockerfiles.name_base(base)?)));
        let names: BTreeMap<&str, String> = names.collect::<Result<_>>()?;
        let scratch = builder.cache.scratch()?;
        // Named after its place, so that the builder can keep one cache for it.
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

/// The same image with no dates and no history, so that a build which writes the same files gives the same digest.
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
    oci::keep_manifest(cache, oci::keep_json(cache, &configuration)?, &layers)
}

fn copy_without_times(tar: impl io::Read, out: &mut dyn Write) -> io::Result<()> {
    let mut copy = tar::Builder::new(out);
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let (path, old) = (entry.path()?.into_owned(), entry.header());
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(old.entry_type());
        header.set_mode(old.mode()?);
        header.set_uid(old.uid().unwrap_or(0));
        header.set_gid(old.gid().unwrap_or(0));
        header.set_size(entry.size());
        // Python trusts its compiled files only while their sources keep their times.
        header.set_mtime(if path.extension() == Some("py".as_ref()) { old.mtime()? } else { inside::EPOCH });
        match entry.link_name()?.map(PathBuf::from) {
            Some(target) => copy.append_link(&mut header, &path, target)?,
            None => copy.append_data(&mut header, &path, &mut entry)?,
        }
    }
    copy.finish()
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
