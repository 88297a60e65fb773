use std::fs;

use crate::support::{Lane, Project, files_in, step};

const SNAPSHOT: &str = "snapshots/case/_.snap";

fn recorded(project: &Project, script: &str) -> String {
    project.scenario("case", &step(script, "snapshot = true")).run(&["--update"]).exits(0).has_verdict("unproven");
    project.run(&[]).proves();
    project.read(SNAPSHOT)
}

#[apply(run_in_every_lane!)]
fn bytes_that_are_not_text_come_back_exactly(lane: &Lane) {
    let project = Project::new(lane);
    assert!(recorded(&project, "printf 'é\\377\\000\\n'").ends_with("~ é\\xff\\x00\n"));
    project
        .scenario("case", &step("printf 'é\\376\\000\\n'", "snapshot = true"))
        .run(&[])
        .fails_for("snapshot")
        .says("+é\\xfe\\x00");
}

#[apply(run_once!)]
fn a_snapshot_survives_autocrlf_and_still_tells_line_ends_apart() {
    let lane = &Lane::native();
    let project = Project::new(lane);
    recorded(&project, "printf 'a\\r\\nb\\n'");
    project.commit();
    project.git(&["config", "core.autocrlf", "true"]);
    fs::remove_file(project.path(SNAPSHOT)).unwrap();
    project.git(&["checkout", "--", "."]);
    assert!(project.read(SNAPSHOT).contains("\r\n"));
    assert_eq!(project.run(&["--update"]).proves().manifest()["source"]["dirty"], false);
    project.scenario("case", &step("printf 'a\\nb\\n'", "snapshot = true")).run(&[]).fails_for("snapshot");
}

#[apply(run_once!)]
fn outputs_that_look_alike_are_all_different_and_all_stable() {
    let lane = &Lane::native();
    let outputs = [
        "a",
        "a\\n",
        "a\\n\\n",
        "a \\n",
        "",
        "a\\n\\\\ no newline\\n",
        "| a\\n",
        "a\\nstderr\\n| b\\n",
        "proofrun snapshot 1\\n\\nstep\\nexit 0\\n",
    ];
    let project =
        Project::with(lane, &format!("fixtures = ['*']\n{}", step("printf \"$(cat format)\"", "snapshot = true")));
    let arrange = |shift: usize| {
        (0..outputs.len()).for_each(|index| {
            _ = project.write(&format!("fixtures/{index}/format"), outputs[(index + shift) % outputs.len()])
        })
    };
    arrange(0);
    project.run(&["--update"]).exits(0);
    project.run(&[]).proves();
    let files: std::collections::HashSet<_> =
        files_in(&project.path("snapshots")).iter().map(|file| fs::read(file).unwrap()).collect();
    assert_eq!(files.len(), outputs.len());
    arrange(1);
    project.run(&[]).fails_for("snapshot");
}

#[apply(run_once!)]
fn a_huge_mismatch_gives_a_short_diff() {
    let lane = &Lane::native();
    let project = Project::new(lane);
    recorded(&project, "seq 200000");
    let outcome =
        project.scenario("case", &step("seq 200001 400000", "snapshot = true")).run(&[]).fails_for("snapshot");
    assert!(outcome.printed.lines().count() < 100 && outcome.printed.contains("+200001"), "{}", outcome.printed);
}

#[apply(run_once!)]
fn update_records_nothing_from_a_pair_that_failed_otherwise() {
    let lane = &Lane::native();
    let project = Project::with(lane, &step("echo a; sleep 30", "snapshot = true\ntimeout = '300ms'"));
    project.scenario("check", &step("echo a", "snapshot = true\nstdout.contains = 'b'"));
    project.scenario("later", &(step("echo a", "snapshot = true") + &step("false", "")));
    project.scenario("artifact", &format!("artifacts = ['none']\n{}", step("echo a", "snapshot = true")));
    assert_eq!(project.run(&["--update"]).exits(1).manifest()["counts"]["fail"], 4);
    assert!(!project.path("snapshots").exists());
}

#[apply(run_once!)]
fn a_second_update_writes_nothing() {
    let lane = &Lane::native();
    let project = Project::new(lane);
    recorded(&project, "echo a");
    let written = || fs::metadata(project.path(SNAPSHOT)).unwrap().modified().unwrap();
    let before = written();
    project.run(&["--update"]).proves();
    assert_eq!(written(), before);
}

#[apply(run_once!)]
fn a_missing_or_damaged_snapshot_fails_and_says_so() {
    let lane = &Lane::native();
    let project = Project::with(lane, &step("echo a", "snapshot = true"));
    project.run(&[]).fails_for("snapshot").says("no snapshot; record it with --update").says(SNAPSHOT);
    project.write(SNAPSHOT, "proofrun snapshot 1\n<<<<<<< HEAD\n").run(&[]).fails_for("snapshot").says("line 2");
}

#[apply(run_once!)]
fn only_a_full_passing_update_prunes_and_only_unused_snapshots() {
    let lane = &Lane::native();
    let project = Project::new(lane);
    project
        .scenario("other", &step("echo other", "snapshot = true"))
        .scenario("gone", &step("echo gone", "snapshot = true"));
    recorded(&project, "echo a");
    fs::remove_file(project.path("scenarios/gone.toml")).unwrap();
    project.write("snapshots/foreign.snap", "another tool's");
    let count = || files_in(&project.path("snapshots")).len();

    project.run(&[]).proves().says("no pair uses snapshots/gone/_.snap");
    project.run(&["--update", "case"]).exits(0);
    project.scenario("other", &step("kill -SEGV $$", "snapshot = true")).run(&["--update"]).exits(1);
    assert_eq!(count(), 4);
    project
        .scenario("other", &step("echo other", "snapshot = true"))
        .run(&["--update"])
        .exits(0)
        .has_verdict("unproven");
    assert!(count() == 3 && !project.path("snapshots/gone").exists());
}
