//! The parts of the scenario language that do not depend on the engine.

use serde_json::json;

use crate::support::{Lane, Outcome, Project, in_repository, is_installed, require, step};

fn run(scenario: &str) -> Outcome {
    Project::with(&Lane::native(), scenario).run(&[])
}

#[apply(run_once!)]
fn json_checks_compare_values_and_never_pass_on_nothing() {
    let check = |checks: &str| {
        run(&step(r#"echo '{"n": 1.0, "all": [{"a": "x"}], "none": []}'"#, &format!("stdout.json = {{ {checks} }}")))
    };
    check("'$.n' = 1, '$.all[*].a' = ['x'], '$.all[0]' = { a = 'x' }, '$.none' = [], \"$.all[?@.a == 'y']\" = []")
        .proves();
    check("'$.n' = '1'").fails_for("check");
    check("'$.nonne' = []").fails_for("check").says("nothing at that path");
    run(&step("echo hello", "stdout.json = { '$.a' = 1 }")).fails_for("check").says("no JSON");
    run(&step("echo hello", "snapshot = 'json'")).fails_for("check").says("no JSON");
}

#[apply(run_once!)]
fn a_captured_value_stays_text() {
    let first = step(r#"echo '{"id": "$(touch x) ${B}"}'"#, r#"capture = { A = '$.id', B = 'touch (\w)' }"#);
    let second = "[[step]]\nrun = ['echo', '${A}', '$${A}']\nstdout.equals = \"$(touch x) $${B} $${A}\\n\"\nfile.'${B}'.exists = false\n";
    run(&[&first, second, &step("echo \"$A\"", "stdout.contains = '${A}'")].concat()).proves();
    run(&step("echo a", "capture.A = 'b*'")).fails_for("check").says("capture.A");
    run(&format!("canaries = ['A']\nenv.B = '${{A}}'\n{}", step("echo $B", ""))).fails_for("leak");
}

#[apply(run_once!)]
fn a_query_sees_the_write_ahead_log_and_changes_nothing() {
    require(is_installed("sqlite3"), "sqlite3");
    let project = Project::new(&Lane::native());
    project.write("proofrun.toml", "[image.host]\ntools = ['sqlite3']");
    let make = "sqlite3 a.db '.dbconfig no_ckpt_on_close on' 'pragma journal_mode = wal; create table t (a); insert into t values (7)'; test -s a.db-wal; cksum a.db* > sums";
    let check = |db: &str, query: &str| {
        let first = step(make, &format!("sqlite = [{{ db = '{db}', query = \"{query}\", rows = [[7, 'a']] }}]"));
        project
            .scenario("case", &(first + &step("cksum a.db* > now; test \"$(cat now)\" = \"$(cat sums)\"", "")))
            .run(&[])
    };
    check("a.db", "select a, 'a' from t").proves();
    check("a.db", "select a, 'b' from t").fails_for("check").says("[[7,\"b\"]]");
    check("b.db", "select 7, 'a'").fails_for("check").says("there is no database at b.db");
    check("a.db", "vacuum into 'copy.db'").fails_for("check").says("can give no rows");
    check("a.db", "delete from t returning a, 'a'").fails_for("check").says("SQLite says");
}

#[apply(run_once!)]
fn placeholders_show_which_ids_agree_and_are_counted() {
    let scenario = |second: &str| {
        let ids = format!(
            "read a < /proc/sys/kernel/random/uuid; read b < /proc/sys/kernel/random/uuid; echo $a {second} $a run-$$ in 1.5s $(date -Is)"
        );
        format!(
            "normalize = ['uuid', 'time', 'duration', 'commit', {{ pattern = 'run-(?<value>\\d+)', as = 'RUN' }}]\n{}",
            step(&ids, "snapshot = true")
        )
    };
    let project = Project::with(&Lane::native(), &scenario("$b"));
    project.run(&["--update"]).exits(0);
    assert!(
        project
            .read("snapshots/case/_.snap")
            .ends_with("| <UUID-1> <UUID-2> <UUID-1> run-<RUN-1> in <DURATION> <TIME>\n")
    );
    assert_eq!(
        project.run(&[]).proves().summary()["normalized"],
        json!({ "UUID": 3, "TIME": 1, "DURATION": 1, "COMMIT": 0, "RUN": 1 })
    );
    project.scenario("case", &scenario("$a")).run(&[]).fails_for("snapshot");
}

#[apply(run_once!)]
fn known_noise_is_counted_and_other_lines_fail() {
    let check = "stdout = { no_line = 'WARN', except = [{ matches = 'no tty$', reason = 'there is none' }] }";
    let outcome = run(&step("echo WARN no tty; echo WARN no tty", check)).proves();
    assert_eq!(outcome.summary()["steps"][0]["checks"][1]["seen"], "none; 2 excused: there is none");
    run(&step("echo WARN no tty; echo WARN disk", check)).fails_for("check").says("one on line 2");
}

#[apply(run_once!)]
fn expect_succeeds_only_for_that_failure_and_proves_nothing() {
    let project = Project::with(
        &Lane::native(),
        &[step("true", ""), step("echo no such id >&2; exit 1 # unseen", "name = 'open'")].concat(),
    );
    project.run(&["--expect", "open:no such"]).exits(0).has_verdict("unproven");
    project.run(&["--expect", "2:exited with 1"]).exits(0);
    project.proofrun(&["verify", ".proofrun/proof"]).exits(1).says("--expect");
    for other in ["open:unseen", "1:."] {
        project.run(&["--expect", other]).exits(1);
    }
    project.run(&["--expect", "shut:."]).exits(2);
    project.scenario("case", &step("echo fine", "")).run(&["--expect", "1:fine"]).exits(1).says("every step passed");
}

#[apply(run_once!)]
fn tags_select() {
    let project = Project::with(&Lane::native(), &format!("tags = ['slow']\n{}", step("true", "")));
    project.scenario("other", &step("false", ""));
    project.run(&["--tag", "slow"]).exits(0).has_verdict("unproven");
    project.run(&["--tag", "slo"]).exits(2).says("did you mean `slow`?");
}

#[apply(run_once!)]
fn mistakes_are_plan_errors_with_their_place() {
    let project = Project::new(&Lane::native());
    project.write("steps/a.toml", "\n[[step]]\ninclude = 'steps/a.toml'");
    for (rest, place, problem) in [
        ("run = ['echo', '${ID}']", "case.toml:1:", "no earlier step captures `ID`"),
        ("run = 'true'\nstdout.json = { '$.[' = 1 }", "case.toml:3:", "invalid JSONPath"),
        ("run = 'true'\nstdout.json = { '$..a' = 1 }", "case.toml:3:", "expect a list"),
        ("run = 'true'\ncapture.A = '('", "case.toml:3:", "invalid regex"),
        ("run = 'true'\ncalls.gh.equals = ''", "case.toml:1:", "`gh` is no stub"),
        ("run = 'if true | cat'", "case.toml:2:", "not a valid shell script"),
        ("run = ['true']\nshell = 'bash'", "case.toml:1:", "needs a `run` that is a string"),
        ("run = 'true'\nwait.port = 80", "case.toml:1:", "need it"),
        ("service = 'api'\nsignal = 'TERM'", "case.toml:1:", "no earlier step starts `api`"),
        ("include = 'steps/a.toml'", "a.toml:2:", "cycle"),
        ("include = 'steps/b.toml'", "case.toml:1:", "there is no file"),
        ("include = 'steps/a.toml'\nexit = 1", "case.toml:1:", "no other key"),
    ] {
        project.scenario("case", &format!("[[step]]\n{rest}")).run(&[]).exits(2).says(place).says(problem);
    }
    project
        .scenario("case", &step("true", ""))
        .write("scenarios/case.t", "  $ true\n")
        .run(&[])
        .exits(2)
        .says("would share the folder");
}

#[apply(run_once!)]
fn the_committed_schemas_are_current() {
    let project = Project::new(&Lane::native());
    for name in ["scenario", "project", "recipe", "steps"] {
        assert_eq!(
            project.proofrun(&["schema", name]).exits(0).printed,
            in_repository(&format!("proof/schemas/{name}.json"))
        );
    }
}

/// An example starts with a comment that names its file.
#[apply(run_once!)]
fn the_examples_in_the_docs_pass() {
    require(is_installed("sqlite3"), "sqlite3");
    let (project, page) = (
        Project::new(&Lane::native()),
        in_repository("docs/scenarios.md") + &in_repository("docs/terminals.md") + &in_repository("docs/cookbook.md"),
    );
    project.write("proofrun.toml", "[image.host]\ntools = ['git', 'sqlite3']");
    for block in page.split("```").skip(1).step_by(2).filter(|block| !block.starts_with("text")) {
        let (_, named) = block.split_once("\n# ").unwrap();
        let (path, text) = named.split_once('\n').unwrap();
        project.write(path, text);
    }
    project.run(&["--update"]).exits(0);
    assert_eq!(project.run(&[]).proves().manifest()["counts"]["pass"], page.matches("\n# scenarios/").count());
}

#[apply(run_once!)]
fn a_cram_file_whose_commands_are_not_recognised_is_refused_and_not_skipped() {
    for text in ["A note.\r  $ false\r", "\t$ false\n", "$ false\n"] {
        let project = Project::with(&Lane::native(), &step("true", ""));
        project.write("scenarios/session.t", text).run(&[]).exits(2).says("exactly two spaces");
    }
}

#[apply(run_once!)]
fn a_cram_command_that_runs_on_into_the_next_never_passes() {
    let project = Project::new(&Lane::native());
    let run =
        |first: &str, second: &str| project.write("scenarios/case.t", format!("  $ {first}\n  $ {second}\n")).run(&[]);
    for unfinished in ["false \\", "false &&", "false | # why |", "false\\", "true\n  > false ||"] {
        run(unfinished, "true").exits(2).says("this command is not finished");
    }
    run("if false; then", "true; fi").exits(1).says("runs on into the next");
    for finished in [r": \\", r": \|", "true &", "true # a |", ": <<'|'\n  > text\n  > |"] {
        run(finished, "true").proves();
    }
}

#[apply(run_once!)]
fn a_path_in_the_home_folder_and_a_tree_snapshot_of_nothing_are_explained() {
    let project = Project::with(&Lane::native(), &step("touch ~/made", "file.'~/made'.equals = ''"));
    project.run(&[]).exits(2).says("the home folder is /home/user");
    project
        .scenario("case", &step("touch ~/made", "snapshot = 'tree'"))
        .run(&["--update"])
        .says("changed nothing in its work folder");
}

#[apply(run_once!)]
fn a_shell_is_the_scenarios_own() {
    let project = Project::with(&Lane::native(), &format!("shell = 'bash'\n{}", step("true", "")));
    project.write("proofrun.toml", "[image.host]\ntools = ['bash']").write("../script", "[[ -n $BASH_VERSION ]]");
    let script = std::fs::File::open(project.beside("script")).unwrap();
    project.finish(project.command(&["shell", "case"]).stdin(script)).exits(0);
}
