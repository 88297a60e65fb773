//! From outcomes to a verdict and an exit code. `run` and `verify` share this, so they cannot disagree.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::counted;
use crate::{RunRecord, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Proven,
    Failed,
    Unproven,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    Usage = 2,
    Blocked = 3,
    Interrupted = 130,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub pass: usize,
    pub fail: usize,
    pub skip: usize,
    pub blocked: usize,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped, {} blocked", self.pass, self.fail, self.skip, self.blocked)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conclusion {
    pub verdict: Verdict,
    pub exit: Exit,
    pub counts: Counts,
    /// What stands between this run and `proven`, in words.
    pub open: Vec<String>,
}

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
        failures.into_iter().chain(gaps).filter_map(|(applies, why)| applies.then_some(why)).collect();

    let verdict = match () {
        () if failed => Verdict::Failed,
        () if open.is_empty() => Verdict::Proven,
        () => Verdict::Unproven,
    };
    let is_base_blocked = run.base.iter().flat_map(|base| &base.pairs).any(|pair| pair.status == Status::Blocked);
    let exit = match () {
        () if run.interrupted => Exit::Interrupted,
        () if failed => Exit::Failed,
        () if run.not_required.is_some() => Exit::Passed,
        // A shard may have nothing to do. Whether anything ran is for `merge` to say.
        () if counts.blocked > 0 || counts.pass == 0 && run.overrides.shard.is_none() || is_base_blocked => {
            Exit::Blocked
        }
        () => Exit::Passed,
    };
    Conclusion { verdict, exit, counts, open }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Finding, PairEntry};

    fn run_of(statuses: &[Status]) -> RunRecord {
        let pairs = statuses.iter().map(|status| PairEntry::not_run("pair", *status, "")).collect();
        RunRecord { pairs, ..RunRecord::default() }
    }

    fn outcome(run: &RunRecord) -> (Verdict, Exit) {
        let conclusion = conclude(run);
        (conclusion.verdict, conclusion.exit)
    }

    #[test]
    fn statuses_give_the_documented_verdicts_and_exit_codes() {
        use Status::*;
        assert_eq!(outcome(&run_of(&[Pass])), (Verdict::Proven, Exit::Passed));
        assert_eq!(outcome(&run_of(&[Pass, Skip])), (Verdict::Unproven, Exit::Passed));
        assert_eq!(outcome(&run_of(&[Pass, Blocked])), (Verdict::Unproven, Exit::Blocked));
        assert_eq!(outcome(&run_of(&[Fail, Blocked])), (Verdict::Failed, Exit::Failed));
        assert_eq!(outcome(&run_of(&[Skip])), (Verdict::Unproven, Exit::Blocked));
        assert_eq!(outcome(&run_of(&[])), (Verdict::Unproven, Exit::Blocked));
    }

    #[test]
    fn passing_pairs_prove_nothing_beside_an_interrupt_an_update_or_a_finding() {
        let passing = run_of(&[Status::Pass]);
        let interrupted = RunRecord { interrupted: true, ..passing.clone() };
        assert_eq!(outcome(&interrupted), (Verdict::Unproven, Exit::Interrupted));
        let updated = RunRecord { snapshots_changed: vec!["a/_.snap".into()], ..passing.clone() };
        assert_eq!(outcome(&updated), (Verdict::Unproven, Exit::Passed));
        let mut leaking = passing;
        leaking.scan.findings.push(Finding {
            path: "summary.md".into(),
            rule: "canary".into(),
            line: None,
            detail: None,
        });
        assert_eq!(outcome(&leaking), (Verdict::Failed, Exit::Failed));
    }

    proptest! {
        #[test]
        fn proven_means_that_every_pair_passed(picks in prop::collection::vec(0..4usize, 0..5)) {
            let all = [Status::Pass, Status::Fail, Status::Skip, Status::Blocked];
            let statuses: Vec<Status> = picks.iter().map(|pick| all[*pick]).collect();
            let earned = !statuses.is_empty() && statuses.iter().all(|status| *status == Status::Pass);
            prop_assert_eq!(conclude(&run_of(&statuses)).verdict == Verdict::Proven, earned);
        }
    }
}
