//! From outcomes to a verdict and an exit code. `run` and `verify` share this, so they cannot disagree.

use crate::text::counted;
use crate::{Counts, RunRecord, Status, Verdict};

/// The exit codes of proofrun itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    Usage = 2,
    Blocked = 3,
    Interrupted = 130,
}

/// All that is derived from a run's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conclusion {
    pub verdict: Verdict,
    pub exit: Exit,
    pub counts: Counts,
    /// What stands between this run and `proven`, in words.
    pub open: Vec<String>,
}

/// Derives the verdict, the exit code and the counts from what a run measured.
pub fn conclude(run: &RunRecord) -> Conclusion {
    let count = |status| run.pairs.iter().filter(|pair| pair.status == status).count();
    let counts = Counts {
        pass: count(Status::Pass),
        fail: count(Status::Fail),
        skip: count(Status::Skip),
        blocked: count(Status::Blocked),
    };
    let build = run.build.as_ref().map(|build| build.status);
    let pairs = |count: usize, what: &str| format!("{} {what}", counted(count, "pair"));

    // A pair that started and was skipped has said itself that it does not apply here.
    let left_out = run
        .pairs
        .iter()
        .filter(|pair| pair.status == Status::Skip && (pair.path.is_none() && !pair.excused || counts.pass == 0))
        .count();

    let failures = [
        (build == Some(Status::Fail), "the build failed".to_owned()),
        (counts.fail > 0, pairs(counts.fail, "failed")),
        (!run.scan.findings.is_empty(), "the scan has findings".to_owned()),
    ];
    let gaps = [
        (run.interrupted, "the run was interrupted".to_owned()),
        (counts.blocked > 0, pairs(counts.blocked, "could not run")),
        (run.not_required.is_some(), "no change requires a proof".to_owned()),
        (left_out > 0, pairs(left_out, "did not run")),
        (run.overrides.shard.is_some_and(|shard| shard.count > 1), "it is one shard of several".to_owned()),
        (run.overrides.expect.is_some(), "--expect asked for a failure".to_owned()),
        (!run.snapshots_changed.is_empty(), "--update changed snapshots".to_owned()),
        (run.pairs.is_empty(), "there are no pairs".to_owned()),
    ];
    let failed = failures.iter().any(|(applies, _)| *applies);
    let open: Vec<String> =
        failures.into_iter().chain(gaps).filter(|(applies, _)| *applies).map(|(_, why)| why).collect();

    let verdict = if failed {
        Verdict::Failed
    } else if open.is_empty() {
        Verdict::Proven
    } else {
        Verdict::Unproven
    };
    let is_base_blocked = run.base.iter().flat_map(|base| &base.pairs).any(|pair| pair.status == Status::Blocked);
    // A shard may have nothing to do. Whether anything ran is for `merge` to say.
    let has_run_nothing = counts.pass == 0 && run.overrides.shard.is_none();
    let exit = if run.interrupted {
        Exit::Interrupted
    } else if failed {
        Exit::Failed
    } else if run.not_required.is_none() && (counts.blocked > 0 || has_run_nothing || is_base_blocked) {
        Exit::Blocked
    } else {
        Exit::Passed
    };
    Conclusion { verdict, exit, counts, open }
}

#[cfg(test)]
mod tests;
