//! `--shard`, `build`, `--built`, `merge` and `[targets]`.

use std::fs;

use crate::support::{Lane, Outcome, Project, SCRIPT_SUBJECT, step};

/// Seven pairs with a subject, a recipe, a snapshot, an artifact and a cram file.
pub fn varied_project(more: &str) -> Project {
    let project = Project::new(&Lane::native());
    project.configure(&format!("{SCRIPT_SUBJECT}{more}")).write("tool.sh", "#!/bin/sh\necho tool \"$@\"\n");
    project.write("fixtures/plain/a b.txt", "a\n").write("fixtures/made.toml", step("git init --quiet", ""));
    project.scenario("list", &format!("fixtures = ['*']\n{}", step("tool; ls -A", "snapshot = true")));
    project.scenario("keep", &format!("artifacts = ['out']\n{}", step("tool > out", "")));
    project.write("scenarios/session.t", "  $ tool $(wc -l < $TESTDIR/../tool.sh)\n  tool 2\n");
    (1..=3).for_each(|number| {
        _ = project.scenario(&format!("say-{number}"), &step("tool x", "stdout.equals = \"tool x\\n\""))
    });
    project.run(&["--update"]).exits(0);
    project.commit();
    project
}

fn shard(project: &Project, which: &str, out: &str, more: &[&str]) -> Outcome {
    project.run(&[&["--shard", which, "--out", &format!("../{out}")], more].concat())
}

fn merge(project: &Project, shards: &[&str]) -> Outcome {
    let shards: Vec<String> = shards.iter().map(|name| format!("../{name}")).collect();
    project.finish(project.command(&["merge", "--out", ".proofrun/proof"]).args(shards))
}

#[apply(run_once!)]
fn three_shards_of_one_built_subject_merge_to_the_digest_of_one_run() {
    let project = varied_project("");
    let whole = project.run(&[]).proves().manifest();
    project.proofrun(&["build", "--to", "../subject.tar"]).exits(0);
    for (which, out) in [("1/3", "a"), ("2/3", "b"), ("3/3", "c")] {
        shard(&project, which, out, &["--built", "../subject.tar"]).exits(0).says("unproven");
    }
    project.proofrun(&["verify", "../a"]).exits(1);
    project.proofrun(&["publish", "../b", "--to", "../b.tar.gz"]).exits(0);
    let merged = merge(&project, &["c", "a", "b.tar.gz"]).proves().manifest();
    assert_eq!((&merged["evidence_digest"], &merged["shards"]), (&whole["evidence_digest"], &3.into()));
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"]).exits(0);

    assert!(project.proofrun(&["history", "-n", "1"]).stdout.contains(" proven "));

    project
        .write("tool.sh", "#!/bin/sh\n")
        .run(&["--built", "../subject.tar"])
        .exits(3)
        .says("run `proofrun build` again");
}

#[apply(run_once!)]
fn merge_names_a_missing_doubled_tampered_or_foreign_shard() {
    let project = varied_project("");
    shard(&project, "1/2", "a", &[]).exits(0);
    shard(&project, "2/2", "b", &[]).exits(0);
    shard(&project, "2/2", "twin", &[]).exits(0);
    shard(&project, "2/3", "third", &[]).exits(0);
    project.run(&["--out", "../whole"]).exits(0);
    merge(&project, &["a", "b"]).proves();
    merge(&project, &["a"]).exits(1).says("shard 2/2 is missing");
    assert!(!project.path(".proofrun/proof").exists(), "an earlier proof looks like this merge's");
    merge(&project, &["a", "b", "twin"]).exits(1).says("twin: it is shard 2/2, and so is ../b");
    merge(&project, &["a", "third"]).exits(1).says("third: it does not belong with ../a");
    merge(&project, &["a", "whole"]).exits(1).says("whole: it is no shard");
    fs::write(project.beside("twin/summary.md"), "all is well").unwrap();
    merge(&project, &["a", "twin"]).exits(1).says("twin: summary.md");
    project.scenario("say-1", &step("true", ""));
    shard(&project, "2/2", "later", &[]).exits(0);
    merge(&project, &["a", "later"]).exits(1).says("later: it does not belong with ../a: the s");
}

#[apply(run_once!)]
fn a_failed_shard_fails_the_whole_and_an_empty_one_does_no_harm() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let both = |code| {
        shard(&project, "1/2", "a", &[]).exits(code);
        shard(&project, "2/2", "b", &[]).exits(0);
        merge(&project, &["b", "a"])
    };
    both(0).proves();
    project.scenario("case", &step("false", ""));
    both(1).fails_for("exit");
}

#[apply(run_once!)]
fn every_target_image_must_pass() {
    let project = Project::with(&Lane::native(), &step("git --version", ""));
    project.configure("[image.bare]\ntools = []\n[run]\nimage = 'host'\n[targets]\nimages = ['host', 'bare']\n");
    project.run(&[]).exits(1).says("FAIL     case#bare").says("PASS     case#host");
    project.run(&["case#host"]).exits(0).has_verdict("unproven");
    project.run(&["--update"]).exits(0).has_verdict("unproven").says("2 pairs did not run");
    project.scenario("case", &step("true", "")).run(&[]).proves();
}
