//! Checks that could not fail, or that looked at less than they seemed to. None of these depends on the engine.

use crate::support::{Lane, Project, is_installed, require, step};

#[apply(run_once!)]
fn a_check_that_cannot_fail_is_refused() {
    let project = Project::new(&Lane::native());
    for (check, problem) in [
        ("stdout = {}", "`stdout` is empty"),
        ("stderr = {}", "`stderr` is empty"),
        ("tty = true\nscreen = {}", "`screen` is empty"),
        ("file = {}", "`file` is empty"),
        ("calls = {}", "`calls` is empty"),
        ("calls.git = {}", "`calls` is empty"),
        ("sqlite = []", "`sqlite` is empty"),
        ("capture = {}", "`capture` is empty"),
        ("visual = []", "an empty list"),
        (r"stdout.matches = '\d*'", "matches any text"),
        ("stdout = { no_line = 'E', except = [{ matches = '.*', reason = 'noise' }] }", "matches any text"),
        (r"stdout.no_line = 'ERROR\n'", "can match no single line"),
        ("stdout.json = { '$.a' = nan }", "JSON has no such numbers"),
        ("file.'~'.exists = false", "is literal"),
        ("tty = true\nscreen.excludes = \"\\u001b[\"", "could never fail"),
        ("tty = true\nscreen.no_line = 'a\\tb'", "could never fail"),
        ("capture.ID = '.+'\n[[step]]\nrun = 'true'\nstdout.excludes = '$ID'", "write `${ID}`"),
        ("[[step]]\nrun = '# To do.'", "only comments"),
        ("[[step]]\nrun = '! true'\nexit = 'nonzero'", "cancel each other"),
        ("[[step]]\nrun = \"echo 'a\"\nexit = 2", "not a valid shell script"),
    ] {
        project
            .scenario("case", &format!("stub.git = false\n{}", step("true", check)))
            .run(&[])
            .exits(2)
            .says("case.toml:")
            .says(problem);
    }
}

#[apply(run_once!)]
fn a_misspelt_column_or_pragma_fails() {
    require(is_installed("sqlite3"), "sqlite3");
    let project = Project::new(&Lane::native());
    project.write("proofrun.toml", "[image.host]\ntools = ['sqlite3']");
    let run = |query: &str| {
        let check = format!("sqlite = [{{ db = 'd', query = '{query}', rows = [] }}]");
        project.scenario("case", &step("sqlite3 d 'create table t(status); insert into t values(1)'", &check)).run(&[])
    };
    run(r#"select * from t where "status" = 2"#).proves();
    run("pragma foreign_key_check").proves();
    run(r#"select * from t where "stauts" = 1"#).fails_for("check").says("no such column");
    run("pragma foreign_key_chek").fails_for("check").says("can give no rows");
    run("select 1 where 0; select * from t").fails_for("check");
}

#[apply(run_once!)]
fn expected_numbers_and_json_snapshots_keep_every_digit() {
    let project = Project::new(&Lane::native());
    let print = |id: &str, sum: &str, rest: &str| {
        project.scenario("case", &step(&format!(r#"echo '{{"id": {id}, "sum": {sum}}}'"#), rest))
    };
    let (id, sum) = ("340282366920938463463374607431768211455", "1234567890123456.78");
    for checks in
        [format!("stdout.json = {{ '$.id' = {id}, '$.sum' = 1_234_567_890_123_456.78 }}"), "snapshot = 'json'".into()]
    {
        print(id, sum, &checks).run(&["--update"]).exits(0);
        project.run(&[]).proves();
        print("340282366920938463463374607431768200000", sum, &checks).run(&[]).exits(1).says(id);
        print(id, "1234567890123456.79", &checks).run(&[]).exits(1).says(sum);
    }
}

#[apply(run_once!)]
fn a_line_that_is_not_utf_8_or_ends_in_a_space_is_still_seen() {
    let project = Project::new(&Lane::native());
    project.scenario("latin", &step(r"printf 'ERROR caf\351.txt failed\n'", "stdout.no_line = '^ERROR.*failed'"));
    project.scenario("space", &step("echo 'a '", "stdout.no_line = ' $'"));
    project.scenario("past-the-end", &step("echo words", r"stdout.matches = '^\d*$'"));
    project.run(&[]).fails_for("check");
}

const ALLOW: &str = "[scan]\nallow = [{ rule = 'private-endpoint', path = 'pairs/**', reason = 'sample addresses' }]";

fn listening(address: &str) -> String {
    format!("normalize = ['uuid']\nenv.A = '{address}'\n{}", step("echo on $A", "snapshot = true"))
}

#[apply(run_once!)]
fn an_allowed_value_is_compared_and_not_its_mask() {
    let project = Project::with(&Lane::native(), &listening("10.0.0.5:80"));
    project.configure(ALLOW).run(&["--update"]).exits(0);
    project.run(&[]).proves();
    project.scenario("case", &listening("192.168.9.9:6666")).run(&[]).fails_for("snapshot");
}

#[apply(run_once!)]
fn snapshots_of_the_first_format_pass_until_they_are_recorded_again() {
    let project = Project::with(&Lane::native(), &listening("10.0.0.5:80"));
    project.configure(ALLOW).scenario("json", &step("echo '[18446744073709551617]'", "snapshot = 'json'"));
    project.scenario("tree", &step("echo k > key; chmod 600 key; mkfifo pipe", "snapshot = 'tree'"));
    for (name, lines) in [
        ("case", "| on [REDACTED private-endpoint]\n"),
        ("json", "| [\n|   1.8446744073709552e+19\n| ]\n"),
        ("tree", "| added key: file\n|     k\n"),
    ] {
        project.write(
            &format!("snapshots/{name}/_.snap"),
            format!("proofrun snapshot 1\n\nstep\nexit 0\nstdout\n{lines}"),
        );
    }
    project.run(&[]).proves().says("run with --update to add both: snapshots/json/_.snap, snapshots/tree/_.snap");
    project.run(&["--update"]).exits(0);
    assert!(project.read("snapshots/case/_.snap").contains("10.0.0.5:80"));
    assert!(project.read("snapshots/json/_.snap").starts_with("proofrun snapshot 2\n"));
    assert!(
        project.read("snapshots/tree/_.snap").ends_with("| added key: file, mode 0600\n|     k\n| added pipe: FIFO\n")
    );
    assert!(!project.run(&[]).proves().printed.contains("--update"));
}

#[apply(run_once!)]
fn a_forbidden_text_is_seen_after_it_has_scrolled_away_but_not_after_it_was_erased() {
    let run = |script: &str, check: &str| {
        Project::with(&Lane::native(), &step(script, &format!("tty = '20x5'\n{check}"))).run(&[])
    };
    run("printf 'Password: '", "screen.excludes = 'Password: '").fails_for("check");
    run("echo 'Warning: '", "screen.no_line = 'Warning: '").fails_for("check");
    run("echo Warning:none", "screen = { no_line = 'Warning: ', excludes = 'Warning: ' }").proves();
    run("echo PANIC; seq 5000", "screen.excludes = 'PANIC'").fails_for("check");
    run("echo 123456789012345678PANIC; seq 4", "screen.no_line = '8PANIC$'").fails_for("check");
    run(r"printf 'Loading\r\033[K'; seq 50; printf 'Loading\033[H\033[2Jdone'", "screen.excludes = 'Loading'").proves();
}

#[apply(run_once!)]
fn a_cram_session_is_judged_to_its_very_end() {
    let project = Project::new(&Lane::native());
    let sessions = [
        "  $ set -e\n  $ echo hi\n  hi\n  $ test -f missing\n",
        "  $ test -f missing || exit 1\n",
        "  $ exec false\n",
        "  $ kill -SEGV $$\n",
        "  $ echo wrong\n  right\n  $ exit 80\n  $ true\n",
        "  $ trap 'exit 3' EXIT\n",
    ];
    for (number, session) in sessions.iter().enumerate() {
        project.write(&format!("scenarios/{number}.t"), session);
    }
    assert_eq!(project.run(&[]).exits(1).manifest()["counts"]["fail"], sessions.len());

    let project = Project::new(&Lane::native());
    project
        .write("scenarios/a.t", "  $ echo bye; exit 3\n  bye\n  [3]\n")
        .write("scenarios/b.t", "  $ echo a\n  a\n  $ echo no zsh; exit 80\n  $ false\n");
    assert_eq!(project.run(&[]).proves().manifest()["counts"]["skip"], 1);
}

#[apply(run_once!)]
fn a_cram_line_with_the_wrong_indent_is_an_error_with_its_place() {
    let project = Project::new(&Lane::native());
    for line in ["\t$ false", " $ false", "$ false", "\u{a0}\u{a0}$ false", " > false", "> false", "\texpected"] {
        project
            .write("scenarios/a.t", format!("  $ true\n{line}\n"))
            .run(&[])
            .exits(2)
            .says("a.t:2:1")
            .says("exactly two spaces");
    }
    project
        .write("scenarios/a.t", "It costs $5.\n# $ false\n  $ true\nA comment.\n\n * a list\n> a quote\n")
        .run(&[])
        .proves();
}

#[apply(run_once!)]
fn a_line_break_in_an_excluded_text_is_found_on_a_terminal_too() {
    Project::with(&Lane::native(), &step("echo ERROR", "tty = true\nstdout.excludes = \"ERROR\\n\""))
        .run(&[])
        .fails_for("check");
}

#[apply(run_once!)]
fn a_variable_in_a_query_and_a_receipt_of_any_line_are_refused() {
    let capturing = step("echo a", "capture.ID = 'a'");
    for (check, message) in [
        (r#"stdout.json = { "$[?@.id == '${ID}']" = [] }"#, "is not replaced"),
        (r#"sqlite = [{ db = "db", query = "select 1 where 'a' = '${ID}'", rows = [] }]"#, "is not replaced"),
        ("receipt = '.*'", "matches any text"),
    ] {
        Project::with(&Lane::native(), &(capturing.clone() + &step("true", check))).run(&[]).exits(2).says(message);
    }
}

#[apply(run_once!)]
fn the_shells_own_complaint_is_no_refusal_of_the_program() {
    let project = Project::new(&Lane::native());
    for script in ["cat < misspelt.txt", "echo a > no-folder/out"] {
        project
            .scenario("case", &step(script, "exit = 'nonzero'"))
            .run(&[])
            .exits(1)
            .says("never ran, because the file");
    }
    project.scenario("case", &step("echo a > ./in; grep b < in", "exit = 'nonzero'")).run(&[]).proves();

    project.scenario("case", &format!("stub.gh = 'stubs/gh'\n{}", step("! gh pr view", "")));
    project.write("stubs/gh", "#!/bin/sh\ncase $1 in\n").run(&[]).fails_for("stub");
    project.write("stubs/gh", "#!/usr/bin/env sh\nexit 2\n").run(&[]).proves();
}

#[apply(run_once!)]
fn a_query_through_a_link_sees_the_write_ahead_log() {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("real")).unwrap();
    database.execute_batch("create table t(a); pragma journal_mode = wal; insert into t values(1)").unwrap();
    for lane in [Lane::native(), Lane::required("docker"), Lane::required("nested")] {
        let project = Project::new(&lane);
        project.write("fixtures/f/data/real", "");
        for name in ["real", "real-wal"] {
            std::fs::copy(folder.path().join(name), project.path(format!("fixtures/f/data/{name}"))).unwrap();
        }
        let check = "sqlite = [{ db = 'links/db', query = 'select a from t', rows = [[1]] }]";
        let linking = step("mkdir links; ln -s ../data/real links/db", check);
        project.scenario("case", &format!("fixtures = 'f'\n{linking}")).run(&[]).proves();
    }
}
