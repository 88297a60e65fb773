//! Checks a bundle against its manifest, and the manifest against itself.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use proofrun_model::text::one_line;
use proofrun_model::{
    Artifact, BASE_FOLDER, Digest, MANIFEST_FILE, MANIFEST_FORMAT, Manifest, PairEntry, Problem, Status, SubjectMode,
    Verdict, conclude,
};
use serde::Deserialize;

use crate::inventory::{Content, Inventory, Measured};
use crate::sealed::is_as_sealed;
use crate::{Error, Result};

/// What the caller requires of a bundle, beyond its being intact. By default that is a `proven` verdict.
#[derive(Default)]
pub struct Demands {
    /// Accept any verdict, as long as the bundle is whole and agrees with itself.
    pub integrity_only: bool,
    /// A full commit name that the proof must be bound to.
    pub commit: Option<String>,
    /// The commit that the suite must be of, where that is not `commit`.
    pub suite: Option<String>,
}

impl Demands {
    /// Fails, with a line for each, if any demand is not met.
    pub fn check(&self, manifest: &Manifest) -> Result<()> {
        reject_for(&unmet(manifest, self))
    }
}

/// A bundle that is intact and meets the demands.
pub struct Verified {
    pub manifest: Manifest,
    /// The digest of the manifest's file as it is stored. It differs from the digest inside the manifest.
    pub manifest_digest: Digest,
    pub(crate) manifest_file: Artifact,
    /// The folder of a tar that the bundle is in.
    pub(crate) prefix: String,
}

/// Checks a bundle's folder or tar: every file against the manifest, the manifest against itself, and then the demands.
pub fn verify(bundle: &Path, demands: &Demands) -> Result<Verified> {
    let inventory = Inventory::of(bundle)?;
    let rejected = |problem: String| Error::Rejected(vec![format!("{MANIFEST_FILE}: {}", one_line(problem))]);
    let (bytes, manifest_file) = match inventory.files.get(MANIFEST_FILE) {
        Some(Ok(Measured { content: Content::Manifest(bytes), digest, size })) => {
            (bytes, Artifact { path: MANIFEST_FILE.into(), sha256: digest.hex(), size: *size })
        }
        Some(Ok(_)) => return Err(rejected("it is too large to be a manifest".into())),
        Some(Err(why)) => return Err(rejected(why.clone())),
        None => return Err(rejected(format!("missing, so {} is not a proof bundle", bundle.display()))),
    };
    let manifest = parse(bytes).map_err(rejected)?;

    let mut problems = file_problems(&manifest, &inventory);
    let mut own = contradictions(&manifest, &inventory);
    if !is_as_sealed(bytes, manifest.manifest_digest) {
        own.insert(0, "changed since it was sealed".into());
    }
    problems.extend(own.iter().map(|problem| format!("{MANIFEST_FILE}: {problem}")));

    reject_for(&problems)?;
    demands.check(&manifest)?;
    Ok(Verified { manifest, manifest_digest: Digest::of(bytes), manifest_file, prefix: inventory.prefix.clone() })
}

/// Fails if there is any problem.
fn reject_for(problems: &[String]) -> Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(Error::Rejected(problems.iter().map(one_line).collect())) }
}

/// Words a problem and its remedy as one line of a rejection.
fn with_help(message: String, help: &str) -> String {
    Problem::new(message).with_help(help).to_string()
}

/// Parses a manifest. The format's number is read first, so that a newer format is not reported as damage.
fn parse(bytes: &[u8]) -> Result<Manifest, String> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let invalid = |error| format!("not a valid manifest: {error}");
    match serde_json::from_slice::<Versioned>(bytes).map_err(invalid)?.format {
        MANIFEST_FORMAT => serde_json::from_slice(bytes).map_err(invalid),
        other => {
            let message = format!("its format is {other}, and this proofrun reads format {MANIFEST_FORMAT}");
            Err(with_help(message, "upgrade proofrun"))
        }
    }
}

/// Describes each file that is missing, changed or extra.
fn file_problems(manifest: &Manifest, inventory: &Inventory) -> Vec<String> {
    let mut problems = Vec::new();
    let mut listed = BTreeSet::from([MANIFEST_FILE]);
    for Artifact { path, sha256, size } in &manifest.artifacts {
        let stays_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        let problem = if !listed.insert(path) {
            "listed twice"
        } else if !stays_inside {
            "not a path within a bundle"
        } else {
            match inventory.files.get(path) {
                None => "missing",
                Some(Err(why)) => why,
                Some(Ok(file)) if file.digest.hex() != *sha256 || file.size != *size => "changed since it was sealed",
                Some(Ok(_)) => continue,
            }
        };
        problems.push(format!("{path}: {problem}"));
    }
    let extra = inventory.files.keys().filter(|path| !listed.contains(path.as_str()));
    problems.extend(extra.map(|path| format!("{path}: extra file, not in the manifest")));
    problems
}

/// Describes each way in which the manifest disagrees with itself, or with its pairs' summaries.
fn contradictions(manifest: &Manifest, inventory: &Inventory) -> Vec<String> {
    let mut problems = Vec::new();
    let derived = conclude(&manifest.run);
    if derived.verdict != manifest.verdict {
        problems.push(format!("its verdict is `{}`, but its results give `{}`", manifest.verdict, derived.verdict));
    }
    if derived.counts != manifest.counts {
        problems.push(format!("its counts do not match its pairs ({})", derived.counts));
    }
    if manifest.run.evidence_digest() != manifest.evidence_digest {
        problems.push("its evidence digest does not match its inputs and results".into());
    }
    if !manifest.run.pairs.is_sorted_by(|a, b| a.id < b.id) {
        problems.push("its pairs are repeated or out of order".into());
    }

    let ids = |pairs| <[PairEntry]>::iter(pairs).map(|pair| &pair.id);
    if manifest.run.base.as_ref().is_some_and(|base| !ids(&base.pairs).eq(ids(&manifest.run.pairs))) {
        problems.push("its base has other pairs than it has".into());
    }

    let mut folders = BTreeSet::new();
    for pair in manifest.run.pairs.iter().chain(manifest.run.base.iter().flat_map(|base| &base.pairs)) {
        let summary = pair.path.as_ref().and_then(|folder| inventory.files.get(&format!("{folder}/summary.json")));
        let agrees = match summary {
            Some(Ok(Measured { content: Content::Summary(own), .. })) => essence(own) == essence(pair),
            _ => pair.path.is_none() && matches!(pair.status, Status::Skip | Status::Blocked),
        };
        if !agrees {
            problems.push(format!("what it says of `{}` is not backed by that pair's summary.json", pair.id));
        }
        folders.extend(pair.path.as_deref().map(Path::new));
    }
    // Otherwise a failed pair could simply be struck from the list.
    let is_orphan = |path: &&str| {
        path.trim_start_matches(BASE_FOLDER).starts_with("pairs/")
            && !Path::new(path).ancestors().any(|above| folders.contains(above))
    };
    if let Some(orphan) = manifest.artifacts.iter().map(|artifact| artifact.path.as_str()).find(is_orphan) {
        problems.push(format!("it lists no pair for {orphan}"));
    }
    problems
}

/// Returns the parts of a pair's entry that its summary must agree with.
fn essence(pair: &PairEntry) -> impl PartialEq + '_ {
    (&pair.id, pair.status, pair.reason, pair.checks)
}

/// Describes each demand that the manifest does not meet.
fn unmet(manifest: &Manifest, demands: &Demands) -> Vec<String> {
    let mut problems = Vec::new();
    let run = &manifest.run;
    if !demands.integrity_only && manifest.verdict != Verdict::Proven {
        problems.push(format!(
            "the verdict is `{}`, not `proven`: {}",
            manifest.verdict,
            conclude(run).open.join(", ")
        ));
    }
    let Some(wanted) = &demands.commit else { return problems };
    match &run.source.commit {
        None => problems.push(format!("the proof is bound to no commit, so not to {wanted}")),
        Some(commit) if commit != wanted => problems.push(format!("the proof is of commit {commit}, not {wanted}")),
        Some(_) if run.source.dirty != Some(false) || run.suite.dirty != Some(false) => {
            problems.push(with_help(
                format!("the run had uncommitted changes on top of commit {wanted}"),
                "commit them and run again",
            ));
        }
        Some(_) => {}
    }
    // The suite holds the build's recipe and the checks, so another one can make any commit pass.
    if let Some(suite) = &run.suite.commit
        && suite != demands.suite.as_ref().unwrap_or(wanted)
    {
        let message = format!("the recipe and the checks are those of commit {suite}");
        problems.push(with_help(message, &format!("if you trust them, add --suite {suite}")));
    }
    if run.subject.as_ref().is_some_and(|subject| subject.mode != SubjectMode::Built || subject.digest.is_none()) {
        problems.push(format!("the subject was not built from commit {wanted}"));
    }
    if run.has_quick_build() {
        let message =
            format!("the subject comes from a quick build, which may differ from a fresh build of commit {wanted}");
        problems.push(with_help(message, "run again with --fresh"));
    }
    problems
}

#[cfg(test)]
mod tests;
