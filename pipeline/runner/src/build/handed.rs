//! A built subject as one file: `proofrun build` writes it, and each shard takes it with `--built`.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::Path;

use proofrun_config::Source;
use proofrun_image::Closure;
use proofrun_model::{BuildRecord, Digest, Doing, Event, ImageRecord, RunRecord, inside};
use proofrun_source::TarWriter;
use serde::{Deserialize, Serialize};

use super::Built;
use crate::{Context, Halt};

const RECORD: &str = "proofrun-build.json";
const CLOSURE: &str = "closure.tar";
const FILES: &str = "subject";

#[derive(Serialize, Deserialize)]
struct Record {
    /// What it was built from and with.
    commit: Option<String>,
    source: Digest,
    suite: Option<Digest>,
    strict: bool,
    image: Option<(String, ImageRecord)>,
    subject: Digest,
    build: Option<BuildRecord>,
}

pub(crate) fn write(context: &Context, built: &Built, run: &RunRecord, file: &Path) -> Result<(), Halt> {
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
        return Err(Halt::Blocked(format!(
            "will not replace {}, which `proofrun build` did not write; name another file",
            file.display()
        )));
    }
    let name = super::image_name(context);
    let record = Record {
        commit: run.source.commit.clone(),
        source: run.source.digest.unwrap_or(Digest::ZERO),
        suite: run.suite.digest,
        strict: context.plan.overrides.strict,
        image: name.and_then(|name| Some((name.into(), run.images.get(name)?.clone()))),
        subject: built.digest,
        build: run.build.clone(),
    };
    let tree = built.tree()?;
    let pack = || {
        let beside = tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file))?;
        let mut tar = TarWriter::new(BufWriter::new(&beside), 0, inside::EPOCH);
        tar.bytes(RECORD, serde_json::to_vec(&record)?)?;
        tree.write(&mut tar, Path::new(FILES), |_| inside::EPOCH)?;
        if let Some(Closure((layer, size))) = built.closure {
            tar.file(Path::new(CLOSURE), false, size, File::open(context.store.blob(layer))?)?;
        }
        tar.finish()?.into_inner()?;
        beside.persist(file).map(drop).map_err(io::Error::from)
    };
    Ok(pack().doing("write", file)?)
}

/// Takes only what was built from these very inputs.
pub(super) fn read(context: &Context, file: &Path, source: &Source, run: &mut RunRecord) -> Result<Built, Halt> {
    let (scratch, refuse) = (context.store.scratch()?, |why: &str| {
        Halt::Blocked(format!("--built: {} {why}; run `proofrun build` again", file.display()))
    });
    File::open(file)
        .and_then(|file| tar::Archive::new(BufReader::new(file)).unpack(scratch.path()))
        .doing("unpack", file)?;
    let record =
        fs::read(scratch.path().join(RECORD)).ok().and_then(|text| serde_json::from_slice::<Record>(&text).ok());
    let record = record.ok_or_else(|| refuse("is not what `proofrun build` writes"))?;
    if (&record.commit, record.source, record.suite) != (&source.commit, source.tree.digest(), run.suite.digest) {
        return Err(refuse("was built from another commit, source or suite"));
    }
    if context.plan.overrides.strict && !record.strict {
        return Err(refuse("was not built under --strict"));
    }
    let built = Built::copy_of(&context.store, &scratch.path().join(FILES))?
        .ok()
        .filter(|built| built.digest == record.subject);
    let mut built = built.ok_or_else(|| refuse("has been changed"))?;
    if let Ok(mut closure) = File::open(scratch.path().join(CLOSURE)) {
        built.closure = Some(Closure(context.store.keep_blob(|out| io::copy(&mut closure, out).map(drop))?));
    }
    run.images.extend(record.image);
    run.build = record.build;
    run.build.iter().for_each(|build| (context.emit)(&Event::Build { build, findings: &[] }));
    Ok(built)
}
