//! A built subject as one file: `proofrun build` writes it, and each shard takes it with `--built`.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};

use proofrun_cache::Cache;
use proofrun_config::{Plan, Source};
use proofrun_image::Closure;
use proofrun_model::{BuildRecord, Digest, Doing, ImageRecord, ImageSource, Problem, RunRecord, inside};
use proofrun_source::ImageInputs;
use proofrun_step::StageError;
use proofrun_system::TarWriter;
use serde::{Deserialize, Serialize};

use crate::built::Built;
use crate::fingerprint::{SourceFingerprint, SubjectFingerprint};
use crate::images::ImageResolver;

const RECORD: &str = "proofrun-build.json";
const CLOSURE: &str = "closure.tar";
const FILES: &str = "subject";

/// The first member of the file, which says what the subject was built from.
#[derive(Serialize, Deserialize)]
struct Record {
    /// The version of proofrun that wrote it.
    proofrun: String,
    source: SourceFingerprint,
    suite: Option<Digest>,
    /// The digest of `proofrun.toml`, which says how the subject is built.
    project: Digest,
    strict: bool,
    image: Option<BuildImage>,
    subject: SubjectFingerprint,
    build: Option<BuildRecord>,
}

/// The image that a subject was built in.
#[derive(Clone, Serialize, Deserialize)]
pub struct BuildImage {
    pub name: String,
    pub image: ImageRecord,
    /// The digest of its reference, where it comes from a registry.
    reference: Option<Digest>,
    /// The digest of the project's files that it was made from, where there are any.
    inputs: Option<Digest>,
}

impl BuildImage {
    fn describe(
        plan: &Plan,
        resolver: &ImageResolver,
        name: &str,
        image: ImageRecord,
    ) -> Result<BuildImage, StageError> {
        let source = resolver.source(name);
        let written = plan.places.never_in_images();
        // Another machine has another umask, so only the mode that git keeps counts.
        let inputs = ImageInputs::of(&source, &plan.places.project, &written)?.digest(plan.root(), 0o100)?;
        let reference =
            if let ImageSource::Reference(reference) = &source { Some(Digest::of(reference)) } else { None };
        Ok(BuildImage { name: name.into(), image, reference, inputs })
    }

    /// Refuses a subject that this run would have built in another image. An image that only the build needs is not made
    /// for this: it is known by its reference, its pin and the files that it is made from.
    pub fn check(&self, plan: &Plan, resolver: &ImageResolver) -> Result<(), StageError> {
        let here = BuildImage::describe(plan, resolver, &self.name, self.image.clone())?;
        let is_same = match resolver.resolved.get(&self.name) {
            Some(resolved) => resolved.image.digest == self.image.digest,
            None => {
                here.reference == self.reference
                    && here.inputs.is_none_or(|inputs| Some(inputs) == self.inputs)
                    && resolver.pin(&self.name).is_none_or(|pin| pin == self.image.index.unwrap_or(self.image.digest))
            }
        };
        if is_same {
            return Ok(());
        }
        Err(StageError::Blocked(
            Problem::new(format!("--built: the subject was built in another image `{}` than this run has", self.name))
                .with_help("run `proofrun build` again, with the same --image if there is one"),
        ))
    }
}

/// Writes the subject to `file`, with the record of the `run` that has built it.
pub fn write_prebuilt(
    file: &Path,
    built: &Built,
    run: &RunRecord,
    plan: &Plan,
    resolver: &ImageResolver,
) -> Result<(), StageError> {
    if File::open(file).is_ok_and(|existing| first_name_in(existing).is_none_or(|name| name != Path::new(RECORD))) {
        let problem =
            Problem::new(format!("will not replace {}, which `proofrun build` did not write", file.display()));
        return Err(problem.with_help("name another file").into());
    }
    let image = run.build.as_ref().and_then(|build| run.images.get_key_value(build.image.as_ref()?));
    let record = Record {
        proofrun: run.proofrun.clone(),
        source: SourceFingerprint::of(&plan.working_tree),
        suite: plan.suite.record.digest,
        project: plan.project_digest,
        strict: plan.overrides.strict,
        image: image.map(|(name, image)| BuildImage::describe(plan, resolver, name, image.clone())).transpose()?,
        subject: SubjectFingerprint::of(built),
        build: run.build.clone(),
    };
    let tree = built.tree()?;
    let pack = || {
        let beside = tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file))?;
        let mut tar = TarWriter::new(BufWriter::new(&beside), 0, inside::EPOCH);
        tar.bytes(RECORD, serde_json::to_vec(&record)?)?;
        tree.write(&mut tar, Path::new(FILES), |_| inside::EPOCH)?;
        if let Some(Closure((layer, size))) = built.closure {
            tar.file(Path::new(CLOSURE), false, size, File::open(resolver.cache.blob(layer))?)?;
        }
        tar.finish()?.into_inner()?;
        beside.persist(file).map(drop).map_err(io::Error::from)
    };
    Ok(pack().doing("write", file)?)
}

fn first_name_in(tar: File) -> Option<PathBuf> {
    Some(tar::Archive::new(tar).entries().ok()?.next()?.ok()?.path().ok()?.into_owned())
}

/// What the file of `--built` holds.
pub struct Prebuilt {
    pub subject: Built,
    pub build: Option<BuildRecord>,
    /// It must be checked once this run's own images are known.
    pub image: Option<BuildImage>,
}

/// Reads the file, and refuses it unless it was built from `source` and this plan's suite.
pub fn read_prebuilt(file: &Path, source: &Source, plan: &Plan, cache: &Cache) -> Result<Prebuilt, StageError> {
    let refusal = |why: &str| {
        StageError::from(
            Problem::new(format!("--built: {} {why}", file.display())).with_help("run `proofrun build` again"),
        )
    };
    let scratch = cache.scratch()?;
    let packed = File::open(file).doing("unpack", file)?;
    tar::Archive::new(BufReader::new(packed)).unpack(scratch.path()).doing("unpack", file)?;
    let record = fs::read(scratch.path().join(RECORD)).unwrap_or_default();
    let record = match serde_json::from_slice::<Record>(&record) {
        Ok(record) if record.proofrun == env!("CARGO_PKG_VERSION") => record,
        _ => return Err(refusal("is not what `proofrun build` of this version writes")),
    };
    if record.source != SourceFingerprint::of(source)
        || record.suite != plan.suite.record.digest
        || record.project != plan.project_digest
    {
        return Err(refusal("was built from another commit, source or suite"));
    }
    if plan.overrides.strict && !record.strict {
        return Err(refusal("was not built under --strict"));
    }
    let mut subject = Built::copy_of(cache, &scratch.path().join(FILES))?.map_err(|_| refusal("has been changed"))?;
    if let Ok(mut closure) = File::open(scratch.path().join(CLOSURE)) {
        subject.closure = Some(Closure(cache.write_blob(|out| io::copy(&mut closure, out).map(drop))?));
    }
    if SubjectFingerprint::of(&subject) != record.subject {
        return Err(refusal("has been changed"));
    }
    Ok(Prebuilt { subject, build: record.build, image: record.image })
}
