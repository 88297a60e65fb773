//! `proofrun verify`.

use std::path::{Path, PathBuf};

use proofrun_evidence::Demands;
use proofrun_model::Exit;
use proofrun_model::text::counted;

use proofrun_source::Repository;

use crate::arguments::Verify;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

pub fn verify(
    start: Option<PathBuf>,
    Verify { bundle, commit, suite, integrity_only }: Verify,
) -> Result<Exit, Failure> {
    let in_full = |revision: Option<String>| {
        revision.map(|revision| full_name(start.as_deref().unwrap_or(Path::new(".")), &revision)).transpose()
    };
    let (commit, suite) = (in_full(commit)?, in_full(suite)?);
    let manifest = proofrun_evidence::verify(&bundle, &Demands { integrity_only, commit, suite })?.manifest;
    let source = match (&manifest.run.source.commit, manifest.run.source.dirty) {
        (None, _) => "no commit".into(),
        (Some(commit), Some(false)) => format!("commit {commit}"),
        (Some(commit), _) => format!("commit {commit}, with changes"),
    };
    let source =
        match manifest.run.suite.commit.as_ref().filter(|suite| Some(*suite) != manifest.run.source.commit.as_ref()) {
            Some(suite) => format!("{source}\nsuite    commit {suite}"),
            None => source,
        };
    Terminal::new(&gate_near(start.as_deref())).line(&format!(
        "verified {} match the manifest\nverdict  {}: {}\nsource   {source}\ndigest   {}\n\
         basis    hashes alone: they show damage and careless edits, not who ran what",
        counted(manifest.artifacts.len(), "file"),
        manifest.verdict,
        manifest.counts,
        manifest.evidence_digest,
    ));
    Ok(Exit::Passed)
}

/// A full name needs no repository. Anything else is looked up, so that a short one cannot match by chance.
fn full_name(folder: &Path, revision: &str) -> Result<String, Failure> {
    if matches!(revision.len(), 40 | 64) && revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(revision.to_lowercase());
    }
    let repository = folder.canonicalize().ok().and_then(|folder| Repository::around(&folder));
    let commit = repository
        .map(|repository| repository.commit(revision))
        .transpose()
        .map_err(|error| Failure::new(Exit::Usage, error))?;
    let unknown = format!("`{revision}` names no commit here; give its full name, or run this in its repository");
    commit.flatten().ok_or_else(|| Failure::new(Exit::Usage, unknown))
}
