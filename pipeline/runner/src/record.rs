//! The record that a run's manifest is made from.

use proofrun_build::Built;
use proofrun_config::{Origin, Plan, Source, source_uri};
use proofrun_model::{InputRecord, Overrides, RunRecord, SubjectMode, SubjectRecord, SuiteEdits};
use proofrun_pair::{NewSnapshot, Outcome};
use proofrun_scan::Gate;

/// The record of a run that has done nothing yet.
pub(crate) fn new_record(plan: &Plan, gate: &Gate) -> RunRecord {
    let (source, mode, pull_request) = match plan.origin {
        Origin::WorkingTree => {
            (source_record(&plan.working_tree), SubjectMode::Built, plan.change.pull_request.clone())
        }
        Origin::Candidate(_) => (source_record(&plan.working_tree), SubjectMode::Candidate, None),
        // The source is not known until it is checked out.
        Origin::Commit(_) | Origin::Remote { .. } => (InputRecord::default(), SubjectMode::Built, None),
    };
    let mut subject = None;
    if plan.subject.is_some() || mode == SubjectMode::Candidate {
        subject = Some(SubjectRecord { digest: None, files_digest: None, mode, commit: None, files: Vec::new() });
    }
    RunRecord {
        proofrun: env!("CARGO_PKG_VERSION").into(),
        started_at: jiff::Timestamp::now(),
        source,
        suite: plan.suite.record.clone(),
        project: plan.folder_in_repository(),
        subject,
        overrides: masked_overrides(&plan.overrides, gate),
        pull_request,
        not_required: plan.change.not_required.clone(),
        suite_edits: plan.change.suite_edits.as_ref().map(|edits| masked_edits(edits, gate)),
        repository: repository_address(plan, gate),
        ..RunRecord::default()
    }
}

pub(crate) fn source_record(source: &Source) -> InputRecord {
    let dirty = source.commit.as_ref().map(|_| !source.is_clean());
    InputRecord { commit: source.commit.clone(), dirty, digest: Some(source.tree.digest()) }
}

/// Records the subject that the pairs will run.
pub(crate) fn add_subject(record: &mut RunRecord, built: &Built, source: &Source) {
    let Some(subject) = &mut record.subject else { return };
    subject.digest = Some(built.digest);
    subject.files_digest = Some(built.files_digest);
    subject.files = built.files.clone();
    if subject.mode == SubjectMode::Built {
        subject.commit = source.commit.clone();
    }
}

/// Records the pairs in order of id, and returns the snapshots that are to be written.
pub(crate) fn add_outcomes(record: &mut RunRecord, mut outcomes: Vec<Outcome>) -> Vec<NewSnapshot> {
    outcomes.sort_by(|a, b| a.entry.id.cmp(&b.entry.id));
    let mut new_snapshots = Vec::new();
    for outcome in outcomes {
        record.pairs.push(outcome.entry);
        record.scan.absorb(outcome.scan);
        new_snapshots.extend(outcome.new_snapshot);
    }
    new_snapshots
}

/// The flags as they are recorded. A private registry or remote is no reason to fail a run, so it is only hidden.
fn masked_overrides(overrides: &Overrides, gate: &Gate) -> Overrides {
    let mut overrides = overrides.clone();
    let Overrides { images, from, rev, base, changed_since, .. } = &mut overrides;
    for text in images.values_mut().chain(from).chain(rev).chain(base).chain(changed_since) {
        *text = gate.mask_message(text).into_owned();
    }
    overrides
}

/// The edits as they are recorded. Their names come from an earlier commit too, so here as well a finding is only hidden.
fn masked_edits(edits: &SuiteEdits, gate: &Gate) -> SuiteEdits {
    let mut edits = edits.clone();
    for edit in &mut edits.edits {
        edit.name = gate.mask(&edit.name).into_string();
    }
    edits
}

/// Where the repository is served. Only a statement needs this, and only a clean commit gets one of those. An address
/// that the gate would hide is left out.
fn repository_address(plan: &Plan, gate: &Gate) -> Option<String> {
    let source = &plan.working_tree;
    if source.commit.is_none() || !source.is_clean() {
        return None;
    }
    let repository = source.repository.as_ref()?;
    let remote = plan.overrides.from.clone().or_else(|| repository.origin().ok()?)?;
    source_uri(&remote).filter(|uri| !gate.mask_message(uri).is_changed())
}
