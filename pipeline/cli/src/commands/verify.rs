//! `proofrun verify`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use proofrun_attest::{PACKED, PublicKey, SUFFIX};
use proofrun_evidence::Demands;
use proofrun_model::text::counted;
use proofrun_model::{Artifact, Digest, Digesting, Exit, MANIFEST_FILE, Manifest};

use proofrun_source::Repository;

use super::keys::read_key;
use super::signatures::{self, Wanted};
use crate::arguments::Verify;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// Checks a bundle, its signed statements or both, and says what that establishes.
pub fn verify(start: Option<PathBuf>, arguments: Verify) -> Result<Exit, Failure> {
    let Verify { bundle: path, commit, suite, integrity_only, key, attestation, subjects } = arguments;
    let in_full = |revision: Option<String>| {
        revision.map(|revision| full_name(start.as_deref().unwrap_or(Path::new(".")), &revision)).transpose()
    };
    let demands = Demands { integrity_only, commit: in_full(commit)?, suite: in_full(suite)? };
    let key = key.map(|place| read_key(&place, PublicKey::from_pem)).transpose()?;
    let files =
        subjects.into_iter().map(|file| Ok((file.clone(), digest_of(&file)?))).collect::<Result<Vec<_>, Failure>>()?;

    let (bundle, statements) = locate(path, key.is_some());
    let verified = bundle.map(|bundle| proofrun_evidence::verify(&bundle, &demands)).transpose()?;
    let mut lines = Vec::from_iter(verified.as_ref().map(|verified| described(&verified.manifest)));
    match (key, verified) {
        (Some(key), verified) => {
            let manifest = verified.map(|verified| verified.manifest_digest);
            let wanted = Wanted { commit: demands.commit.as_deref(), manifest, files: &files };
            lines.extend(signatures::check(&attestation.unwrap_or(statements), &key, &wanted)?);
        }
        (None, Some(verified)) => {
            for (file, digest) in &files {
                let listed = listed_as(&verified.manifest, file, *digest)?;
                lines.push(format!("subject  {} is {}", file.display(), listed.path));
            }
            lines.push("basis    hashes alone: they show damage and careless edits, not who ran what".into());
        }
        (None, None) => {
            return Err(
                Failure::new(Exit::Usage, "a statement means nothing without its signer's key").with_help("give --key")
            );
        }
    }
    Terminal::new(&gate_near(start.as_deref())).line(&lines.join("\n"));
    Ok(Exit::Passed)
}

/// Works out from the path that the user gave where the bundle is, if there is one, and where its statements are.
fn locate(path: PathBuf, has_key: bool) -> (Option<PathBuf>, PathBuf) {
    let is_statement = path.is_file() && path.extension().is_some_and(|ending| ending == "json" || ending == "jsonl");
    if is_statement && (has_key || path.to_string_lossy().ends_with(SUFFIX)) {
        (None, path)
    } else if signatures::holds_statements(&path) && !path.join(MANIFEST_FILE).exists() {
        (Some(path.join(PACKED)).filter(|packed| packed.exists()), path)
    } else {
        let beside = path.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned()));
        (Some(path), beside.unwrap_or_default())
    }
}

/// Sums up a bundle that has been verified.
fn described(manifest: &Manifest) -> String {
    let source = match (&manifest.run.source.commit, manifest.run.source.dirty) {
        (None, _) => "no commit".into(),
        (Some(commit), Some(false)) => format!("commit {commit}"),
        (Some(commit), _) => format!("commit {commit}, with changes"),
    };
    let suite = manifest.run.suite.commit.as_ref().filter(|suite| Some(*suite) != manifest.run.source.commit.as_ref());
    format!(
        "verified {} match the manifest\nverdict  {}: {}\nsource   {source}{}{}\ndigest   {}",
        counted(manifest.artifacts.len(), "file"),
        manifest.verdict,
        manifest.counts,
        suite.map(|suite| format!("\nsuite    commit {suite}")).unwrap_or_default(),
        if manifest.run.has_quick_build() { "\nbuild    quick, so a fresh build may differ" } else { "" },
        manifest.evidence_digest,
    )
}

/// Hashes a file that `--subject` names.
pub(super) fn digest_of(file: &Path) -> Result<Digest, Failure> {
    let mut digesting = Digesting::new(io::sink());
    let read =
        File::open(file).and_then(|file| io::copy(&mut io::BufReader::with_capacity(1 << 18, file), &mut digesting));
    read.map_err(|error| Failure::new(Exit::Usage, format!("--subject: cannot read {}: {error}", file.display())))?;
    Ok(digesting.finish().0)
}

/// Returns the file of the subject that has this digest.
pub(super) fn listed_as<'a>(manifest: &'a Manifest, file: &Path, digest: Digest) -> Result<&'a Artifact, Failure> {
    match manifest.run.subject.iter().flat_map(|subject| &subject.files).find(|listed| listed.sha256 == digest.hex()) {
        Some(listed) => Ok(listed),
        None => Err(Failure::new(
            Exit::Failed,
            format!("the proof is not about {}: it lists no file of the subject with {digest}", file.display()),
        )),
    }
}

/// Resolves a revision into a commit's full name. A full name needs no repository. Anything else is looked up, so that
/// a short one cannot match by chance.
fn full_name(folder: &Path, revision: &str) -> Result<String, Failure> {
    if matches!(revision.len(), 40 | 64) && revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(revision.to_lowercase());
    }
    let repository = folder.canonicalize().ok().and_then(|folder| Repository::around(&folder));
    let commit = repository
        .map(|repository| repository.commit(revision))
        .transpose()
        .map_err(|error| Failure::new(Exit::Usage, error))?;
    commit.flatten().ok_or_else(|| {
        Failure::new(Exit::Usage, format!("`{revision}` names no commit here"))
            .with_help("give its full name, or run this in its repository")
    })
}
