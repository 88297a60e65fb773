//! The two statements that a proof gives: a test result, and SLSA provenance.

use std::collections::BTreeMap;

use proofrun_evidence::{Demands, Error, Publishable, Result};
use proofrun_model::{Artifact, Digest, Problem, RunRecord, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The versions of in-toto's statement that are accepted. The first is the one that is written.
pub(crate) const STATEMENT_TYPES: [&str; 2] = ["https://in-toto.io/Statement/v1", "https://in-toto.io/Statement/v0.1"];

/// The kind of a statement: that tests passed, or how the subject was built.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tests,
    Provenance,
}

impl Kind {
    pub const ALL: [Kind; 2] = [Kind::Tests, Kind::Provenance];

    /// Returns the word that the statement's files are named after.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Tests => "tests",
            Kind::Provenance => "provenance",
        }
    }

    pub(crate) fn predicate_type(self) -> &'static str {
        match self {
            Kind::Tests => "https://in-toto.io/attestation/test-result/v0.1",
            Kind::Provenance => "https://slsa.dev/provenance/v1",
        }
    }
}

/// An in-toto statement: a predicate about some files, which in-toto calls its subjects.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    pub(crate) statement_type: String,
    pub(crate) subject: Vec<Resource>,
    pub(crate) predicate_type: String,
    #[serde(default)]
    pub predicate: Value,
}

/// A file that a statement is about, with its digests by algorithm.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Resource {
    #[serde(default)]
    pub name: String,
    pub digest: BTreeMap<String, String>,
}

impl Statement {
    pub(crate) fn new(kind: Kind, subject: Vec<Resource>, predicate: Value) -> Statement {
        Statement {
            statement_type: STATEMENT_TYPES[0].into(),
            subject,
            predicate_type: kind.predicate_type().into(),
            predicate,
        }
    }
}

/// Lists the files' hashes in the form that `sha256sum` writes and reads.
pub fn checksums(files: &[Artifact]) -> String {
    files.iter().map(|file| format!("{}  {}\n", file.sha256, file.path)).collect()
}

/// Checks that a bundle may be attested, and returns its commit. Only a `proven` bundle of a fresh build of a clean
/// commit may be.
pub fn attestable(bundle: &Publishable) -> Result<String> {
    let run = &bundle.manifest().run;
    let rejected = |message: &str, help: &str| Err(Error::rejected(Problem::new(message).with_help(help)));
    let Some(commit) = run.source.commit.clone() else {
        return rejected("the proof is bound to no commit", "commit the project and run again");
    };
    if run.suite.commit != run.source.commit {
        return rejected(
            "its recipe and checks are of another commit than its source",
            "check that commit out and run again",
        );
    }
    Demands { commit: Some(commit.clone()), ..Demands::default() }.check(bundle.manifest())?;
    if run.subject.as_ref().is_some_and(|subject| subject.files.is_empty()) {
        return rejected(
            "the manifest lists no regular file of the subject",
            "run again with this version of proofrun",
        );
    }
    Ok(commit)
}

/// Makes the statements about `files`: a test result, and also provenance if something was built.
pub fn statements(run: &RunRecord, commit: &str, files: &[Artifact]) -> Vec<(Kind, Statement)> {
    let resource =
        |file: &Artifact| Resource { name: file.path.clone(), digest: [("sha256".into(), file.sha256.clone())].into() };
    let subject: Vec<Resource> = files.iter().map(resource).collect();
    let mut statements = vec![(Kind::Tests, Statement::new(Kind::Tests, subject.clone(), tests(run, commit)))];
    if run.subject.is_some() {
        statements.push((Kind::Provenance, Statement::new(Kind::Provenance, subject, provenance(run, commit))));
    }
    statements
}

/// Describes the run's inputs: the source, and each image for whose name `was_used` holds.
fn inputs(run: &RunRecord, commit: &str, was_used: impl Fn(&String) -> bool) -> Vec<Value> {
    let hashed = |name: &str, digest: Digest, annotations| json!({ "name": name, "digest": { "sha256": digest.hex() }, "annotations": annotations });
    let images = run.images.iter().filter(|(name, _)| was_used(name)).map(|(name, image)| {
        hashed(&format!("image {name}"), image.digest, json!({ "platform": image.platform, "pinned": image.pinned }))
    });
    let mut source = json!({ "name": "source", "digest": { "gitCommit": commit } });
    if let Some(repository) = &run.repository {
        source["uri"] = json!(format!("{repository}@{commit}"));
    }
    [source].into_iter().chain(images).collect()
}

/// Describes the conditions under which the run was made. A null stands for something that was not tried.
fn conditions(run: &RunRecord) -> Value {
    let build = run.build.as_ref();
    json!({
        "strict": run.overrides.strict,
        "reproducible": build.and_then(|build| build.reproducible),
        "cachedBuild": build.map(|build| build.cached || build.incremental || build.fetch_cached),
        "reusedTests": run.pairs.iter().filter(|pair| pair.reused).count(),
        "engine": run.engine,
    })
}

/// Makes the predicate of in-toto's test result.
fn tests(run: &RunRecord, commit: &str) -> Value {
    let with = |status| run.pairs.iter().filter(|pair| pair.status == status).map(|pair| &pair.id).collect::<Vec<_>>();
    let mut annotations = conditions(run);
    // The predicate has no list for skipped tests. They are warnings, and this says of what kind.
    let skipped = with(Status::Skip);
    annotations["skippedTests"] = json!(skipped);
    let evidence =
        json!({ "name": "evidence", "digest": { "sha256": run.evidence_digest().hex() }, "annotations": annotations });
    json!({
        "result": if skipped.is_empty() { "PASSED" } else { "WARNED" },
        "configuration": ([inputs(run, commit, |_| true), vec![evidence]].concat()),
        "passedTests": with(Status::Pass),
        "warnedTests": skipped,
        "failedTests": [],
    })
}

/// Makes the predicate of SLSA's provenance.
fn provenance(run: &RunRecord, commit: &str) -> Value {
    let steps = run.build.iter().flat_map(|build| &build.steps);
    let commands: BTreeMap<&str, &str> = steps.map(|step| (&*step.name, &*step.command)).collect();
    let built_in = run.build.as_ref().and_then(|build| build.image.as_ref());
    let finished = run.started_at.checked_add(jiff::SignedDuration::from_millis(run.duration_ms as i64)).ok();
    json!({
        "buildDefinition": {
            "buildType": "urn:proofrun:build:1",
            "externalParameters": { "repository": run.repository, "commit": commit, "project": run.project, "commands": commands },
            "internalParameters": conditions(run),
            "resolvedDependencies": inputs(run, commit, |image| Some(image) == built_in),
        },
        "runDetails": {
            "builder": { "id": "urn:proofrun:key-holder", "version": { "proofrun": run.proofrun } },
            "metadata": { "startedOn": run.started_at, "finishedOn": finished },
        },
    })
}
