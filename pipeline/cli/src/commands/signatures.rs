//! `proofrun verify --key`: the statements about a bundle or a file.

use std::path::{Path, PathBuf};

use proofrun_attest::{Claim, Kind, PublicKey, SUFFIX};
use proofrun_evidence::Error;
use proofrun_model::{Digest, Doing, Exit};

use crate::failure::Failure;

const MAX_SIZE: u64 = 256 << 20;

/// What every statement must be about.
pub(super) struct Wanted<'a> {
    pub commit: Option<&'a str>,
    /// The digest of the bundle's manifest.
    pub manifest: Option<Digest>,
    pub files: &'a [(PathBuf, Digest)],
}

fn file_of(folder: &Path, kind: Kind) -> PathBuf {
    folder.join(format!("{}{SUFFIX}", kind.name()))
}

/// Whether `attest` has written a signed statement into this folder.
pub(super) fn holds_statements(folder: &Path) -> bool {
    Kind::ALL.iter().any(|kind| file_of(folder, *kind).exists())
}

/// Checks the statements at `place`, and returns the lines to print. `place` is one statement, or a folder that must
/// have the test result and may have the provenance.
pub(super) fn check(place: &Path, key: &PublicKey, wanted: &Wanted) -> Result<Vec<String>, Failure> {
    let in_folder = Kind::ALL.map(|kind| file_of(place, kind));
    let files = if place.is_dir() {
        let [tests, ..] = &in_folder;
        if !tests.exists() {
            let failure = Failure::new(Exit::Failed, format!("there is no {}", tests.display()));
            return Err(failure.with_help("name the statements with --attestation"));
        }
        in_folder.iter().filter(|file| file.exists()).map(PathBuf::as_path).collect()
    } else {
        vec![place]
    };
    let mut claims = Vec::new();
    let mut problems = Vec::new();
    for file in files {
        let missing = |error| Failure::new(Exit::Usage, format!("cannot read {}: {error}", file.display()));
        let expected = Kind::ALL.into_iter().find(|kind| file.ends_with(file_of(Path::new(""), *kind)));
        let claim = match file.metadata().map_err(missing)?.len() {
            ..=MAX_SIZE => proofrun_attest::open(&std::fs::read(file).doing("read", file)?, key),
            _ => Err("it is too large to be a statement".into()),
        };
        match claim
            .and_then(|statement| Claim::of(statement, expected))
            .and_then(|claim| meets(&claim, wanted).map(|()| claim))
        {
            Ok(claim) => claims.push(claim),
            Err(problem) => problems.push(format!("{}: {}", file.display(), proofrun_model::text::one_line(problem))),
        }
    }
    if claims.iter().any(|claim| claim.commit() != claims[0].commit()) {
        problems.push("the statements are about different commits".into());
    }
    if problems.is_empty() { Ok(in_words(&claims, key, wanted)) } else { Err(Error::Rejected(problems).into()) }
}

/// Checks that a statement is about the files, the bundle and the commit that are wanted.
fn meets(claim: &Claim, wanted: &Wanted) -> Result<(), String> {
    if let Some((file, digest)) = wanted.files.iter().find(|(_, digest)| claim.name_of(*digest).is_none()) {
        return Err(format!(
            "it is not about {}: none of its subjects has that file's digest, {digest}",
            file.display()
        ));
    }
    if wanted.manifest.is_some_and(|manifest| claim.name_of(manifest).is_none()) {
        return Err("it is about another bundle".into());
    }
    match wanted.commit.filter(|commit| claim.commit() != Some(commit)) {
        Some(commit) => Err(format!(
            "it is about {}, not {commit}",
            claim.commit().map_or("no one commit".into(), |own| format!("commit {own}"))
        )),
        None => Ok(()),
    }
}

/// Lists what the statements establish, and what they do not.
fn in_words(claims: &[Claim], key: &PublicKey, wanted: &Wanted) -> Vec<String> {
    let [mut said, mut open] =
        [0, 1].map(|side| claims.iter().flat_map(|claim| claim.in_words()[side].clone()).collect::<Vec<_>>());
    let is = |(file, digest): &(PathBuf, Digest)| {
        format!("{} is its subject {}", file.display(), claims[0].name_of(*digest).unwrap_or_default())
    };
    said.extend(wanted.files.iter().map(is));
    if wanted.manifest.is_some() {
        said.push("this bundle is the evidence".into());
    }
    let lacks = |kind| claims.iter().all(|claim| claim.kind != kind);
    let gaps = [
        (lacks(Kind::Tests), "that any test passed"),
        (lacks(Kind::Provenance), "how anything was built"),
        (wanted.files.is_empty(), "that a file which you have is the one that it is about; name that with --subject"),
        (wanted.commit.is_none(), "that this is the commit that you want; name that with --commit"),
        (true, "when it was signed, or that the key's holder tells the truth; `proofrun replay` checks for itself"),
    ];
    open.extend(gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.into()));
    let listed = |lines: Vec<String>| {
        let mut seen = std::collections::HashSet::new();
        lines
            .into_iter()
            .filter(move |line| seen.insert(line.clone()))
            .map(|line| format!("  - {}", proofrun_model::text::one_line(line)))
    };
    let heading = format!("basis    a signature. The holder of the key {} states that:", key.fingerprint());
    [heading].into_iter().chain(listed(said)).chain(["not established:".into()]).chain(listed(open)).collect()
}
