//! Bad input exits 2 with its cause before anything runs, and good input selects what it says.

use serde_json::Value;

use crate::support::{HOST_IMAGE, Lane, Project, made_up_token, step};

#[track_caller]
fn is_refused(project: &Project, arguments: &[&str], expected: &str) {
    project.run(arguments).exits(2).says(expected);
    assert!(!project.path(".proofrun").exists(), "it had a side effect");
}

#[apply(run_once!)]
fn a_mistake_in_a_scenario_is_shown_with_its_file_line_and_cure() {
    let cases = [
        (
            "[[step]]\nrun = 'true'\nstdot.contains = 'a'",
            "scenarios/case.toml:3:1: unknown key `stdot`; did you mean `stdout`?",
        ),
        (
            "[[step]]\nrun = 'true'\nstdout.contain = 'a'",
            "case.toml:3:8: unknown key `contain`; did you mean `contains`?",
        ),
        ("[[steps]]\nrun = 'true'", "did you mean `step`?"),
        ("description = 'nothing'", "case.toml: there are no steps"),
        ("", "there are no steps"),
        ("[[step]]\nname = 'a'", "missing key `run`"),
        ("[[step]]\nrun = ' '", "the command is empty"),
        ("[[step]]\nrun = []", "must name a program"),
        ("[[step]]\nrun = 'true'\nstdout = 'a'", "a table of checks"),
        ("[[step]]\nrun = 'true'\nstdout.contains = ''", "checks nothing"),
        ("[[step]]\nrun = 'true'\nstdout.matches = '(a'", "case.toml:3:18: invalid regex: unclosed group"),
        ("[[step]]\nrun = 'true'\nfile.'~/.cfg'.exists = false", "a checked path is literal"),
        ("[[step]]\nrun = 'true'\nexit = 256", "from 0 to 255"),
        ("[[step]]\nrun = 'true'\ntimeout = 30", "such as \"500ms\""),
        ("memory = 512\n[[step]]\nrun = 'true'", "give a unit"),
        ("env = { PORT = 80 }\n[[step]]\nrun = 'true'", "`PORT`: expected a string in quotes"),
        ("files = { '../a' = '' }\n[[step]]\nrun = 'true'", "stays inside its folder"),
        ("files = { in.txt = '' }\n[[step]]\nrun = 'true'", "in quotes"),
        ("fixtures = ['tinny']\n[[step]]\nrun = 'true'", "did you mean `tiny`?"),
        ("fixtures = []\n[[step]]\nrun = 'true'", "would never run"),
        ("image = 'hots'\n[[step]]\nrun = 'true'", "unknown image `hots`; did you mean `host`?"),
        ("[[step]]\nrun = 'true", "case.toml:2:"),
    ];
    for (scenario, expected) in cases {
        is_refused(Project::with(&Lane::native(), scenario).write("fixtures/tiny/file", ""), &[], expected);
    }
}

#[apply(run_once!)]
fn a_mistake_in_the_project_file_is_shown_likewise() {
    let cases = [
        (String::new(), "there is no image"),
        ("[image.a]\ntool = ['git']".into(), "proofrun.toml:2:1: unknown key `tool`; did you mean `tools`?"),
        ("[image.a]\nref = 'Not A Ref'".into(), "proofrun.toml:2:7: `Not A Ref` is not an image reference"),
        ("[image.a]\ntools = []\narchive = 'a.tar'".into(), "exactly one source"),
        ("[image.a]\ntools = []\n[image.b]\ntools = []".into(), "there are several images"),
        (format!("{HOST_IMAGE}[run]\nmemmory = '1GiB'"), "did you mean `memory`?"),
        (format!("{HOST_IMAGE}[subject]\nfetch = 'true'"), "missing key `build`"),
        (
            format!("{HOST_IMAGE}[subject]\nbuild = 'a'\nfetch = 'b'\nfetch_inputs = ['Cargo.lock']"),
            "no file of the source matches",
        ),
        (format!("{HOST_IMAGE}[paths]\nsource = 'nowhere'"), "is not a folder"),
        (format!("{HOST_IMAGE}[paths]\nout = '.'"), "give those a folder of their own"),
    ];
    for (text, expected) in cases {
        is_refused(Project::with(&Lane::native(), &step("true", "")).write("proofrun.toml", text), &[], expected);
    }
}

#[apply(run_once!)]
fn a_suite_that_would_run_less_than_it_seems_to_is_refused() {
    let project = Project::new(&Lane::native());
    is_refused(&project, &[], "there are no scenarios");
    project.scenario("status", &step("true", ""));
    is_refused(&project, &["statsu"], "the filter `statsu` matches no pair; did you mean `status`?");
    is_refused(&project, &["status", "other*"], "the filter `other*` matches no pair");
    is_refused(&project, &["--fixture", "tiny"], "no fixture matches `tiny`");
    project.write("fixtures/real/file", "").link("fixtures/linked", "real");
    is_refused(
        project.scenario("status", &format!("fixtures = ['*']\n{}", step("true", ""))),
        &[],
        "the fixture `linked` is a link",
    );
    project.scenario("status", &step("true", ""));
    is_refused(project.scenario("Status", &step("true", "")), &[], "would share the folder");
    std::fs::remove_file(project.path("proofrun.toml")).unwrap();
    is_refused(&project, &[], "there is no proofrun.toml");
}

#[apply(run_once!)]
fn an_error_never_repeats_a_secret() {
    let token = made_up_token();
    let project = Project::with(&Lane::native(), &format!("[[step]]\nrnu = 'login {token}'"));
    project.run(&[]).exits(2).says("REDACTED").never_shows(&token);
    project.run(&[&format!("--token={token}"), "--jobs", &token]).exits(2).never_shows(&token);
    project
        .scenario("case", &step("true", ""))
        .scenario(&token, &step("true", ""))
        .run(&[])
        .exits(2)
        .never_shows(&token);
}

fn matrix() -> Project {
    let project = Project::new(&Lane::native());
    for fixture in ["tiny", "mono-a", "mono-b"] {
        project.write(&format!("fixtures/{fixture}/file"), fixture);
    }
    project.scenario("status", &format!("fixtures = ['tiny', 'mono*']\n{}", step("cat file", "")));
    project.scenario("help/long [all]", &step("true", "")).write("scenarios/README.md", "not a scenario");
    project
}

#[apply(run_once!)]
fn list_shows_the_matrix_and_filters_narrow_it() {
    let project = matrix();
    let list = |arguments: &[&str]| project.proofrun(&[&["list"], arguments].concat()).exits(0).stdout;
    assert_eq!(list(&[]), "help/long [all]\nstatus@mono-a\nstatus@mono-b\nstatus@tiny\n");
    assert_eq!(list(&["status", "--fixture", "mono*"]), "status@mono-a\nstatus@mono-b\n");
    assert_eq!(list(&["*@tiny", "help/long [all]"]), "help/long [all]\nstatus@tiny\n");
    assert_eq!(list(&["-C", "fixtures/tiny", "help/*"]), "help/long [all]\n");
    assert_eq!(serde_json::from_str::<Value>(&list(&["--json"])).unwrap()["pairs"][3]["fixture"], "tiny");
    assert!(!project.path(".proofrun").exists());
}

#[apply(run_once!)]
fn json_events_tell_the_whole_run() {
    let outcome = matrix().run(&["--json", "status"]).exits(0);
    let events: Vec<Value> = outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let statuses: Vec<&Value> =
        events.iter().filter(|event| event["event"] == "pair").map(|event| &event["status"]).collect();
    assert_eq!(statuses, ["skip", "pass", "pass", "pass"]);
    assert_eq!((&events[0]["event"], &events[events.len() - 1]["verdict"]), (&"planned".into(), &"unproven".into()));
}

#[apply(run_once!)]
fn a_failure_shows_all_that_is_needed_to_act_on_it() {
    let project = Project::new(&Lane::native());
    project.scenario(
        "it's odd",
        &step("echo one; echo three; echo oops >&2", "name = 'count'\nstdout.equals = \"one\\ntwo\\n\""),
    );
    let mut outcome = project.run(&[]).fails_for("check");
    let again = "run again: proofrun run --engine native \"it's odd\"";
    for part in [
        "FAIL     it's odd  exit 0",
        "step 1 (count)",
        "│ echo one;",
        "│ -two",
        "│ +three",
        "│ oops",
        ".proofrun/proof/pairs/it's odd/_",
        again,
    ] {
        outcome = outcome.says(part);
    }
}

#[apply(run_once!)]
fn files_saved_on_windows_mean_the_same() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let scenario =
        "files = { a = '''\nx\ny\n''' }\n[[step]]\nrun = '''\ncat a\ntrue\n'''\nstdout.equals = \"x\\ny\\n\"\n";
    Project::with(&Lane::native(), &windows(scenario)).write("proofrun.toml", windows(HOST_IMAGE)).run(&[]).proves();
}

#[apply(run_once!)]
fn a_lock_file_that_git_ignores_is_refused() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.proofrun(&["lock"]).exits(0);
    project.write(".gitignore", "*.lock\n").commit();
    project.run(&[]).exits(2).says("a clone would have no pins");
}
