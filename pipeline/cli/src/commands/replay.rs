//! `proofrun replay`: runs a proof again, in a clone at its commit.

use std::path::{Component, Path, PathBuf};

use proofrun_config::{Plan, Request};
use proofrun_evidence::{Absent, Demands, differing_inputs, differing_pairs, verify};
use proofrun_model::{Doing, Exit, Manifest, Overrides, RunRecord, SubjectMode, Verdict};
use proofrun_source::Repository;

use crate::arguments::{Replay, Workers};
use crate::execute::{catch_interrupts, command_to_repeat, execute};
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

const MAX_LISTED: usize = 30;

/// Runs a proof again, and compares the new evidence with the old.
pub fn replay(
    start: Option<PathBuf>,
    Replay { bundle, workers: Workers { engine, jobs }, out }: Replay,
) -> Result<Exit, Failure> {
    let is_signed = super::signatures::holds_statements(&bundle);
    let bundle = if is_signed { bundle.join(proofrun_attest::PACKED) } else { bundle };
    let whole = Demands { integrity_only: true, ..Demands::default() };
    let was = verify(&bundle, &whole)?.manifest;
    let commit = replayable(&was.run)
        .map_err(|why| Failure::new(Exit::Usage, format!("this proof cannot be replayed: {why}")))?;
    let here = start.as_deref().unwrap_or(Path::new("."));
    let here = here.canonicalize().doing("enter", here)?;
    let usage = |message: &str| Failure::new(Exit::Usage, message);
    let repository = Repository::around(&here)
        .ok_or_else(|| usage("run this in a clone of the proof's repository, or name one with -C"))?;
    if repository.commit(commit)?.is_none() {
        return Err(
            usage("this repository lacks the proof's commit").with_help(format!("run `git fetch origin {commit}`"))
        );
    }
    let project =
        was.run.project.as_ref().map_or_else(|| proofrun_config::relative_to(&repository.root, &here), PathBuf::from);
    if !project.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(usage("the proof names a project outside its repository"));
    }
    let out = out.unwrap_or_else(|| here.join(".proofrun/replay"));
    if out.canonicalize().ok() == bundle.canonicalize().ok() {
        return Err(usage("the replay would replace the proof itself").with_help("name another folder with --out"));
    }

    let clone = tempfile::tempdir().doing("create", std::env::temp_dir())?;
    repository.copy_at(commit, &clone.path().join("clone"))?;
    let Overrides { filters, fixtures, tags, expect, images, shard, live, .. } = was.run.overrides.clone();
    if live.is_some() {
        Terminal::new(&gate_near(start.as_deref()))
            .line("note     the proof ran live scenarios, and a replay never does: they would get your secrets");
    }
    let rev = was.run.source.commit.clone().filter(|source| source != commit);
    if let Some(source) = &rev {
        repository.fetch_files_of(source)?;
    }
    let overrides = Overrides {
        filters,
        fixtures,
        tags,
        expect,
        images,
        shard,
        rev,
        engine,
        jobs: jobs.map(usize::from),
        replay: true,
        ..Overrides::default()
    };
    let request = Request {
        start: Some(clone.path().join("clone").join(project)),
        out: Some(out.clone()),
        overrides,
        ..Request::default()
    };
    let again = command_to_repeat(&request);
    if execute(Plan::new(request)?, again, false, &catch_interrupts()?, proofrun_runner::replay)? == Exit::Interrupted {
        return Ok(Exit::Interrupted);
    }

    let mut now = verify(&out, &whole)?.manifest;
    // A bundle with no `files_digest` says nothing of its subject's empty folders, so they cannot count against it.
    if let Some((subject, replayed)) = was.run.subject.as_ref().zip(now.run.subject.as_mut())
        && subject.files_digest.is_none()
    {
        replayed.digest = replayed.files_digest;
        now.evidence_digest = now.run.evidence_digest();
    }
    let gate = gate_near(start.as_deref());
    let terminal = Terminal::new(&gate);
    Ok(report_outcome(&was, &now, commit, &terminal))
}

/// Says whether the replay gave the same evidence as the proof, and lists what differs.
fn report_outcome(was: &Manifest, now: &Manifest, commit: &str, terminal: &Terminal) -> Exit {
    if now.evidence_digest == was.evidence_digest && now.verdict == was.verdict {
        terminal.line(&format!(
            "\nthe same: commit {commit} gives {} again, and the verdict `{}`",
            was.evidence_digest, was.verdict
        ));
        return Exit::Passed;
    }
    let is_undecided = now.counts.blocked > was.counts.blocked && now.verdict != Verdict::Failed;
    let lines = [differing_inputs(&was.run, &now.run, Absent::Differs), differing_pairs(&was.run, &now.run)].concat();
    let heading = if is_undecided { "not found out: some of it could not run here" } else { "not the same" };
    terminal.line(&format!("\n{heading}. The verdict was `{}`, and is `{}`", was.verdict, now.verdict));
    if was.run.has_quick_build() {
        terminal.line("  the proof is of a quick build, and a replay makes a fresh one; prove with --fresh");
    }
    for line in lines.iter().take(MAX_LISTED) {
        terminal.line(&format!("  {line}"));
    }
    if lines.len() > MAX_LISTED {
        terminal.line(&format!("  and {} more", lines.len() - MAX_LISTED));
    }
    if is_undecided { Exit::Blocked } else { Exit::Failed }
}

/// Returns the commit of the proof's suite, or the reason why the proof cannot be replayed.
fn replayable(run: &RunRecord) -> Result<&str, &'static str> {
    let Some(commit) = &run.suite.commit else { return Err("it is bound to no commit") };
    if run.source.dirty != Some(false) || run.suite.dirty != Some(false) {
        return Err("its working tree had uncommitted changes");
    }
    if run.subject.as_ref().is_some_and(|subject| subject.mode == SubjectMode::Candidate) {
        return Err("its subject was not built from the commit");
    }
    if run.not_required.is_some() || run.interrupted || !run.snapshots_changed.is_empty() {
        return Err("it ran nothing, was interrupted, or changed snapshots");
    }
    if run.overrides.failed {
        return Err("--failed chose its pairs from a history");
    }
    Ok(commit)
}
