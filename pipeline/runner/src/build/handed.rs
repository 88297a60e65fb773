//! A built subject as one file: `proofrun build` writes it, and each shard takes it with `--built`.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::Path;

use proofrun_config::Source;
use proofrun_image::Closure;
use proofrun_model::{BuildRecord, Digest, Doing, Event, ImageRecord, ImageSource, Problem, RunRecord, inside};
use proofrun_source::ImageInputs;
use proofrun_system::TarWriter;
use serde::{Deserialize, Serialize};

use super::Built;
use crate::fingerprint::{SourceFingerprint, SubjectFingerprint};
use crate::images::Resolver;
use crate::{Context, Halt};

const RECORD: &str = "proofrun-build.json";
const CLOSURE: &str = "closure.tar";
const FILES: &str = "subject";

#[derive(Serialize, Deserialize)]
struct Record {
    /// The version of proofrun that wrote it.
    proofrun: String,
    source: SourceFingerprint,
    suite: Option<Digest>,
    /// Of `proofrun.toml`, which says how the subject is built.
    project: Digest,
    strict: bool,
    maker: Option<Maker>,
    subject: SubjectFingerprint,
    build: Option<BuildRecord>,
}

/// The image that a subject was built in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Maker {
    name: String,
    image: ImageRecord,
    /// Of its reference, where it comes from a registry.
    reference: Option<Digest>,
    /// Of the project's files that it was made from, where there are any.
    inputs: Option<Digest>,
}

impl Maker {
    fn describe(context: &Context, resolver: &Resolver, name: &str, image: ImageRecord) -> Result<Maker, Halt> {
        let (plan, source) = (context.plan, resolver.source(name));
        let written = plan.places.never_in_images();
        // Another machine has another umask, so only the mode that git keeps counts.
        let inputs = ImageInputs::of(&source, &plan.places.project, &written)?.digest(plan.root(), 0o100)?;
        let reference =
            if let ImageSource::Reference(reference) = &source { Some(Digest::of(reference)) } else { None };
        Ok(Maker { name: name.into(), image, reference, inputs })
    }

    /// Refuses a subject that this run would have built in another image. An image that only the build needs is not made
    /// for this: it is known by its reference, its pin and the files that it is made from.
    pub fn check(&self, context: &Context, resolver: &Resolver) -> Result<(), Halt> {
        let here = Maker::describe(context, resolver, &self.name, self.image.clone())?;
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
        Err(Halt::Blocked(
            Problem::new(format!("--built: the subject was built in another image `{}` than this run has", self.name))
                .with_help("run `proofrun build` again, with the same --image if there is one"),
        ))
    }
}

pub(crate) fn write(
    context: &Context,
    built: &Built,
    run: &RunRecord,
    resolver: &Resolver,
    file: &Path,
) -> Result<(), Halt> {
    let is_ours = |existing: File| {
        tar::Archive::new(existing)
            .entries()
            .ok()?
            .next()?
            .ok()?
            .path()
            .ok()
            .filter(|name| *name == Path::new(RECORD))
            .map(drop)
    };
    if File::open(file).is_ok_and(|existing| is_ours(existing).is_none()) {
        return Err(Halt::Blocked(
            Problem::new(format!("will not replace {}, which `proofrun build` did not write", file.display()))
                .with_help("name another file"),
        ));
    }
    let image = run.build.as_ref().and_then(|build| run.images.get_key_value(build.image.as_ref()?));
    let record = Record {
        proofrun: run.proofrun.clone(),
        source: SourceFingerprint::of(&context.plan.working_tree),
        suite: run.suite.digest,
        project: context.plan.project_digest,
        strict: context.plan.overrides.strict,
        maker: image.map(|(name, image)| Maker::describe(context, resolver, name, image.clone())).transpose()?,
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
            tar.file(Path::new(CLOSURE), false, size, File::open(context.cache.blob(layer))?)?;
        }
        tar.finish()?.into_inner()?;
        beside.persist(file).map(drop).map_err(io::Error::from)
    };
    Ok(pack().doing("write", file)?)
}

/// Takes only what was built from these very inputs.
pub(super) fn read(context: &Context, file: &Path, source: &Source, run: &mut RunRecord) -> Result<Built, Halt> {
    let (scratch, refuse) = (context.cache.scratch()?, |why: &str| {
        Halt::Blocked(
            Problem::new(format!("--built: {} {why}", file.display())).with_help("run `proofrun build` again"),
        )
    });
    File::open(file)
        .and_then(|file| tar::Archive::new(BufReader::new(file)).unpack(scratch.path()))
        .doing("unpack", file)?;
    let record =
        fs::read(scratch.path().join(RECORD)).ok().and_then(|text| serde_json::from_slice::<Record>(&text).ok());
    let record = record
        .filter(|record| record.proofrun == run.proofrun)
        .ok_or_else(|| refuse("is not what `proofrun build` of this version writes"))?;
    if (record.source, record.suite, record.project)
        != (SourceFingerprint::of(source), run.suite.digest, context.plan.project_digest)
    {
        return Err(refuse("was built from another commit, source or suite"));
    }
    if context.plan.overrides.strict && !record.strict {
        return Err(refuse("was not built under --strict"));
    }
    let mut built =
        Built::copy_of(&context.cache, &scratch.path().join(FILES))?.map_err(|_| refuse("has been changed"))?;
    if let Ok(mut closure) = File::open(scratch.path().join(CLOSURE)) {
        built.closure = Some(Closure(context.cache.write_blob(|out| io::copy(&mut closure, out).map(drop))?));
    }
    if SubjectFingerprint::of(&built) != record.subject {
        return Err(refuse("has been changed"));
    }
    run.images.extend(record.maker.iter().map(|maker| (maker.name.clone(), maker.image.clone())));
    built.maker = record.maker;
    run.build = record.build;
    run.build.iter().for_each(|build| (context.emit)(&Event::Build { build, findings: &[] }));
    Ok(built)
}
