//! `--reuse` and `--watch`.

use std::fs;

use crate::shards::varied_project;
use crate::support::{Lane, Outcome, Project, step, wait_until};

fn run_again(outcome: Outcome) -> Vec<String> {
    let pairs = outcome.manifest()["pairs"].take();
    let has_run = pairs.as_array().unwrap().iter().filter(|pair| pair["reused"] != true && pair["path"].is_string());
    has_run.map(|pair| pair["id"].as_str().unwrap().into()).collect()
}

#[apply(run_once!)]
fn only_pairs_whose_inputs_changed_run_again_and_the_digest_is_that_of_a_full_run() {
    let project = varied_project("");
    let whole = project.run(&[]).proves().manifest();
    project.run(&["keep"]).exits(0);
    let reused = project.run(&["--reuse"]).proves().says("reused");
    assert_eq!(reused.manifest()["evidence_digest"], whole["evidence_digest"]);
    assert!(reused.file("summary.md").contains("reused") && reused.file("pairs/keep/_/artifacts/out") == "tool\n");
    assert_eq!(run_again(reused), [""; 0]);
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"]).exits(0);

    // The next run takes its files from this bundle, once it is the older one.
    fs::remove_file(project.path(".proofrun/proof.previous/pairs/keep/_/artifacts/out")).unwrap();
    assert_eq!(project.run(&["--reuse"]).proves().file("pairs/keep/_/artifacts/out"), "tool\n");
    project.run(&["--reuse"]).proves();
    project.proofrun(&["verify", ".proofrun/proof"]).exits(0);

    // A cram file sees all of the source.
    let after = |path: &str, more: &str| run_again(project.write(path, project.read(path) + more).run(&["--reuse"]));
    assert_eq!(after("scenarios/say-2.toml", "stderr.equals = ''\n"), ["say-2", "session"]);
    assert_eq!(after("fixtures/plain/a b.txt", "b\n"), ["list@plain", "session"]);
    assert_eq!(after("fixtures/made.toml", "stderr.equals = ''\n"), ["list@made", "session"]);
    assert_eq!(after("snapshots/list/made.snap", "\n"), ["list@made", "session"]);
    assert_eq!(after("proofrun.toml", "[scan]\ndeny = ['nightjar']\n").len(), 7);
    assert_eq!(after("tool.sh", "\n").len(), 7);
    project.run(&["--reuse", "--strict"]).exits(2);
}

#[apply(run_once!)]
fn a_live_pair_and_one_that_has_failed_since_it_passed_are_never_reused() {
    let project = Project::with(&Lane::native(), &step("test $(od -An -N1 -tu1 /dev/urandom) -lt 128", ""));
    project.scenario("live", &format!("live = 'reused'\n{}", step("true", "")));
    wait_until("it passes", || project.run(&["--live"]).code == Some(0));
    assert_eq!(run_again(project.run(&["--live", "--reuse"]).proves()), ["live"]);
    wait_until("it fails", || project.run(&[]).code == Some(1));
    assert_eq!(run_again(project.run(&["--reuse"])), ["case"]);
}

#[apply(run_once!)]
fn watch_runs_what_an_edit_affects_and_outlives_a_mistake() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let inside = fs::File::create(project.path("log")).unwrap();
    project.wait_for(project.run_command(&["--watch"]).stdout(inside).spawn().unwrap()).exits(2);
    let log = fs::File::create(project.beside("log")).unwrap();
    let child = project.run_command(&["--watch"]).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let round = |number: usize| {
        wait_until("it has run", || project.read("../log").matches("watching for changes").count() >= number);
        project.read("../log").split("watching for changes").nth(number - 1).unwrap().to_owned()
    };
    assert!(round(1).contains("proven   1 passed"));
    project.scenario("deep/new", &step("false", ""));
    let second = round(2);
    assert!(second.contains("FAIL     deep/new") && second.contains("reused"), "{second}");
    project.scenario("deep/new", "[[step]]\nrn = 'true'\n");
    assert!(round(3).contains("error:"));
    project.scenario("deep/new", &step("true", ""));
    assert!(round(4).contains("proven   2 passed"));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    project.wait_for(child).exits(130);
    assert_eq!(project.read("../log").matches("watching").count(), 4, "its own files set it off");
}
