//! The history, `--repeat`, `shell`, `gc`, completions and the manual.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{
    Lane, Outcome, Project, SCRIPT_SUBJECT, Sleeper, files_in, is_installed, require, step, wait_until,
};

fn json(outcome: Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[apply(run_once!)]
fn status_follows_the_commit_and_the_files() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let status = |code| project.proofrun(&["status"]).exits(code);
    project.scenario("other", &step("true", "")).commit();
    status(3).says("unproven commit");
    project.run(&["case"]).exits(0);
    status(3);
    project.run(&[]).proves();
    project.run(&["case"]).exits(0);
    status(0).says("proven   commit").says("run 2 at");

    project.scenario("case", &step("false", ""));
    status(3).says("proven   commit").says("unproven what is not committed");
    project.run(&[]).exits(1);
    status(1).says("proven   commit").says("failed   what is not committed");
    project.commit();
    project.run(&["case", "--expect", "1:exited"]).exits(0);
    status(3);
    project.run(&["case"]).exits(1);
    assert_eq!(json(project.proofrun(&["status", "--json"]).exits(1))["committed"]["run"]["counts"]["fail"], 1);
}

#[apply(run_once!)]
fn failed_selects_what_did_not_pass_when_it_last_ran_and_history_lists_it() {
    let project = Project::with(&Lane::native(), &step("false", ""));
    project.scenario("good", &step("true", "")).proofrun(&["history"]).exits(0).says("nothing has run");
    project.run(&[]).exits(1);
    project.run(&["good"]).exits(0);
    let counts = project
        .scenario("case", &step("true", ""))
        .run(&["--failed"])
        .exits(0)
        .has_verdict("unproven")
        .says("PASS     case")
        .manifest();
    assert_eq!(counts["counts"]["skip"], 1);
    project.run(&["--failed"]).exits(2).says("no selected pair failed");

    let runs = json(project.proofrun(&["history", "--json"]))["runs"].take();
    assert_eq!(
        runs.as_array().unwrap().iter().map(|run| &run["verdict"]).collect::<Vec<_>>(),
        ["unproven", "unproven", "failed"]
    );
    let lines = project.proofrun(&["history", "case"]).exits(0).stdout;
    assert!(
        matches!(lines.lines().collect::<Vec<_>>()[..], [new, old] if new.contains("pass") && old.ends_with("exit")),
        "{lines}"
    );
}

#[apply(run_once!)]
fn a_history_of_the_first_format_opens_and_one_of_a_later_format_is_left_alone() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.write(".proofrun/history.sqlite", "");
    let database = rusqlite::Connection::open(project.path(".proofrun/history.sqlite")).unwrap();
    database.execute_batch(include_str!("../../../../proof/history/format-1.sql")).unwrap();
    project.run(&["--failed"]).proves();
    project.proofrun(&["history", "case"]).says("fail").says("pass");
    database.pragma_update(None, "user_version", 99).unwrap();
    project.run(&[]).proves().says("a later version of proofrun wrote it");
    assert_eq!(database.query_row("SELECT count(*) FROM runs", [], |row| row.get(0)), Ok(2));
}

#[apply(run_once!)]
fn the_slowest_pair_starts_first() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.scenario("slow", &step("sleep 1.5", ""));
    let is_slow_first = || {
        let printed = project.run(&["--jobs", "1"]).proves().stdout;
        printed.find("PASS     slow") < printed.find("PASS     case")
    };
    assert_eq!([is_slow_first(), is_slow_first()], [false, true]);
}

#[apply(run_once!)]
fn repeat_fails_a_pair_that_fails_once_and_shows_how_its_runs_differ() {
    let toss = "if [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ]; then echo heads; else echo tails; exit 3; fi";
    let project = Project::with(&Lane::native(), &step(toss, ""));
    let outcome = project
        .scenario("steady", &step("true", ""))
        .run(&["--repeat", "40"])
        .exits(1)
        .has_verdict("failed")
        .says("FLAKY    case passed");
    let (difference, pairs) = (outcome.file("pairs/case/_/flaky.txt"), outcome.manifest()["pairs"].take());
    assert!(
        difference.contains("-heads\n+tails") && difference.contains("exited with 3 when it failed"),
        "{difference}"
    );
    assert_eq!(
        (outcome.first_stdout(), &pairs[0]["repeats"]["runs"], &pairs[1]["repeats"]["passed"]),
        ("tails\n".into(), &40.into(), &40.into())
    );
    assert!(outcome.file("summary.md").contains("Flaky"));
    project.proofrun(&["verify", ".proofrun/proof", "--integrity-only"]).exits(0);
    let once = project.scenario("case", &step("true", "")).run(&[]).proves().manifest();
    assert_eq!(project.run(&["--repeat", "3"]).proves().manifest()["evidence_digest"], once["evidence_digest"]);
}

#[apply(run_once!)]
fn a_shell_on_a_terminal_takes_keys_and_survives_ctrl_c() {
    require(is_installed("script"), "script, of util-linux");
    let (project, sleeper) = (Project::with(&Lane::native(), &step("true", "")), Sleeper::new());
    let (log, proofrun) = (project.beside("log"), project.lane.proofrun());
    let mut script = project.lane.command("script");
    script.current_dir(project.path("")).args([
        "--quiet",
        "--return",
        "--command",
        &format!("{} shell case", proofrun.get_program().display()),
        "/dev/null",
    ]);
    let mut child = script.stdin(Stdio::piped()).stdout(fs::File::create(&log).unwrap()).spawn().unwrap();
    let shows = |text: &str| wait_until(text, || fs::read_to_string(&log).unwrap().contains(text));
    let mut type_in = |text: &str| child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    shows("proofrun:/work$ ");
    type_in(&format!("{}\r", sleeper.command()));
    wait_until("it sleeps", || sleeper.is_alive());
    type_in("\x03");
    wait_until("it is ended", || !sleeper.is_alive());
    type_in("echo é$((6 * 7))\r");
    shows("é42");
    type_in("exit\r");
    assert!(child.wait().unwrap().success());
}

#[apply(run_once!)]
fn a_shell_names_what_stands_in_its_way() {
    let project = Project::with(&Lane::native(), &[step("false", ""), step("true", "")].concat());
    project.scenario("other", &step("true", ""));
    project.proofrun(&["shell", "*"]).exits(2).says("case, other");
    project.proofrun(&["shell", "case", "--before", "3"]).exits(2).says("from 1 to 2");
    project.proofrun(&["shell", "case", "--before", "2"]).exits(1).says("step 1 exited with 1");
}

#[apply(run_once!)]
fn gc_spares_what_a_run_uses_and_what_is_not_its_own() {
    let (project, sleeper) = (Project::with(&Lane::native(), &step("tool", "")), Sleeper::new());
    let cache = project.beside("cache");
    let call = |arguments: &[&str]| project.finish(project.command(arguments).env("PROOFRUN_CACHE", &cache));
    let count = |kind: &str| {
        fs::read_dir(cache.join(kind)).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count()
    };
    project.configure(SCRIPT_SUBJECT).write(&format!("../cache/images/{}.jpg", "a".repeat(64)), "mine");
    for version in ["old", "new"] {
        project.write("tool.sh", format!("#!/bin/sh\necho {version}\n"));
        call(&["run"]).proves();
    }
    call(&["gc"]).exits(0).says("freed 0 B");
    call(&["gc", "--max-size", "0", "--dry-run"]).exits(0).says("leaves 0 B");
    assert_eq!(count("subjects"), 2);

    project.scenario("case", &step(&format!("{} || tool; git --version", sleeper.command()), ""));
    let running = project.run_command(&[]).env("PROOFRUN_CACHE", &cache).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the pair runs", || sleeper.is_alive());
    call(&["gc", "--max-size", "0"]).exits(0).says("is in use");
    assert_eq!(count("subjects"), 1);
    sleeper.wake();
    assert!(project.wait_for(running).proves().first_stdout().starts_with("new\ngit version"));

    call(&["gc", "--max-size", "0"]).exits(0).says("leaves 0 B");
    assert_eq!(files_in(&cache), [cache.join(format!("images/{}.jpg", "a".repeat(64)))]);
    project.scenario("case", &step("tool", ""));
    call(&["run"]).proves();
}

#[apply(run_once!)]
fn completions_complete_and_the_manual_renders() {
    require(is_installed("bash") && is_installed("groff"), "bash and groff");
    let project = Project::new(&Lane::native());
    for (file, arguments) in [("completions", &["completions", "bash"][..]), ("page", &["manual"])] {
        project.write(file, project.proofrun(arguments).exits(0).stdout);
    }
    let script = ". ./completions; COMP_WORDS=(proofrun run --reu) COMP_CWORD=2; _proofrun proofrun --reu run; echo $COMPREPLY; groff -man -ww -Tascii -P-cbou page";
    let output = Command::new("bash").args(["-c", script]).current_dir(project.path("")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.starts_with("--reuse\n")
            && text.contains("PROOFRUN SHELL")
            && text.contains("proofrun gc --max-size 2GiB"),
        "{text}"
    );
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
