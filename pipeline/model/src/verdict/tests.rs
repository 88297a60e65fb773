use proptest::prelude::*;

use super::*;
use crate::{Base, Finding, NotRequired, PairEntry, Shard};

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
    let Conclusion { verdict, counts, .. } = conclude(&run_of(&[Pass, Skip, Skip]));
    assert_eq!(format!("{verdict}: {counts}"), "unproven: 1 passed, 0 failed, 2 skipped, 0 blocked");
}

#[test]
fn passing_pairs_prove_nothing_beside_an_interrupt_an_update_or_a_finding() {
    let passing = run_of(&[Status::Pass]);
    let interrupted = RunRecord { interrupted: true, ..passing.clone() };
    assert_eq!(outcome(&interrupted), (Verdict::Unproven, Exit::Interrupted));
    let updated = RunRecord { snapshots_changed: vec!["a/_.snap".into()], ..passing.clone() };
    assert_eq!(outcome(&updated), (Verdict::Unproven, Exit::Passed));
    let mut leaking = passing;
    leaking.scan.findings.push(Finding { path: "summary.md".into(), rule: "canary".into(), line: None, detail: None });
    assert_eq!(outcome(&leaking), (Verdict::Failed, Exit::Failed));
}

#[test]
fn a_failed_build_fails_and_a_base_that_could_not_run_blocks() {
    let build = |status: &str| {
        let record = serde_json::json!({ "status": status, "cached": false, "fetch_cached": false, "steps": [] });
        RunRecord { build: serde_json::from_value(record).unwrap(), ..run_of(&[Status::Pass]) }
    };
    assert_eq!(outcome(&build("pass")), (Verdict::Proven, Exit::Passed));
    assert_eq!(outcome(&build("fail")), (Verdict::Failed, Exit::Failed));

    let compared = |status| {
        let RunRecord { source, subject, build, pairs, scan, .. } = run_of(&[status]);
        RunRecord { base: Some(Base { source, subject, build, pairs, scan }), ..run_of(&[Status::Pass]) }
    };
    assert_eq!(outcome(&compared(Status::Fail)), (Verdict::Proven, Exit::Passed));
    assert_eq!(outcome(&compared(Status::Blocked)), (Verdict::Proven, Exit::Blocked));
}

#[test]
fn a_shard_an_expected_failure_and_a_run_that_was_not_required_prove_nothing() {
    let shard = |shard: &str, status| {
        let mut run = run_of(&[status]);
        run.overrides.shard = Some(shard.parse::<Shard>().unwrap());
        outcome(&run)
    };
    assert_eq!(shard("1/1", Status::Pass), (Verdict::Proven, Exit::Passed));
    assert_eq!(shard("1/2", Status::Pass), (Verdict::Unproven, Exit::Passed));
    assert_eq!(shard("1/2", Status::Skip), (Verdict::Unproven, Exit::Passed));

    let mut expecting = run_of(&[Status::Pass]);
    expecting.overrides.expect = Some("1:error".into());
    assert_eq!(outcome(&expecting), (Verdict::Unproven, Exit::Passed));

    let not_required = Some(NotRequired { since: "base".into(), changed: 1 });
    assert_eq!(outcome(&RunRecord { not_required, ..run_of(&[Status::Skip]) }), (Verdict::Unproven, Exit::Passed));
}

proptest! {
    #[test]
    fn proven_means_that_a_pair_passed_and_every_other_did_or_is_excused(picks in prop::collection::vec(0..6usize, 0..5)) {
        let plain = |status| PairEntry::not_run("pair", status, "");
        let kinds = [
            plain(Status::Pass),
            PairEntry { excused: true, ..plain(Status::Skip) },
            PairEntry { path: Some("pairs/pair/_".into()), ..plain(Status::Skip) },
            plain(Status::Skip),
            plain(Status::Fail),
            plain(Status::Blocked),
        ];
        let run = RunRecord { pairs: picks.iter().map(|pick| kinds[*pick].clone()).collect(), ..RunRecord::default() };
        let is_earned = picks.contains(&0) && picks.iter().all(|pick| *pick < 3);
        prop_assert_eq!(conclude(&run).verdict == Verdict::Proven, is_earned);
    }
}
