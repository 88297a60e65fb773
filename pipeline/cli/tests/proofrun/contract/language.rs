//! Recipes, variables, stubs, services, snapshots of trees, and cram files.

use serde_json::json;

use crate::support::{Lane, Project, made_up_token, step};

#[apply(run_in_every_lane!)]
fn a_recipe_runs_once_and_no_pair_sees_anothers_changes(lane: &Lane) {
    let project = Project::new(lane);
    let recipe = format!(
        "git init -q; git add .; git commit -qm first; mkdir empty; cat /proc/sys/kernel/random/uuid > ~/id # {:?}",
        project.path("")
    );
    project.write("fixtures/repo/a.txt", "a").write("fixtures/repo.toml", step(&recipe, ""));
    let uses = format!(
        "fixtures = 'repo'\n{}",
        step("rmdir empty; rm a.txt; git status -s; cat ~/id", "stdout.contains = ' D a.txt'")
    );
    project.scenario("case", &uses).scenario("other", &uses);
    let seen = |name: &str| project.run(&[]).proves().file(&format!("pairs/{name}/repo/01-step.stdout"));
    let first = seen("case");
    assert_eq!(seen("other"), first);
    project.write("fixtures/repo/a.txt", "b");
    assert_ne!(seen("case"), first);
    project.write("fixtures/repo.toml", step("echo no luck >&2; exit 7", ""));
    project.run(&[]).blocks_on("the recipe of the fixture `repo` failed").says("no luck");
}

#[apply(run_in_every_lane!)]
fn a_stub_is_logged_and_a_refused_call_fails_even_if_it_is_ignored(lane: &Lane) {
    let project = Project::new(lane);
    project.write(
        "stubs/count",
        "#!/bin/sh\r\n[ $1 = up ] || exit 127\r\necho . >> $STUB_STATE/n; wc -l < $STUB_STATE/n\r\n",
    );
    let run = |script: &str, rest: &str| {
        project
            .scenario("case", &format!("stub = {{ count = 'stubs/count', git = false }}\n{}", step(script, rest)))
            .run(&[])
    };
    let outcome =
        run("count up; count up 'a b'", "stdout.equals = \"1\\n2\\n\"\ncalls.count.equals = \"up\\nup 'a b'\\n\"")
            .proves();
    assert_eq!(outcome.file("pairs/case/_/calls.txt"), "step 1: called count up\nstep 1: called count up 'a b'\n");
    run("count down || true", "").fails_for("stub").says("count down");
    run("git status 2>/dev/null || true", "").fails_for("stub").says("git status");
    project.write("stubs/count", "#!/bin/sh\nkill -SEGV $$\n");
    run("count up || true", "").fails_for("stub").says("count up");
}

#[apply(run_in_every_lane!)]
fn a_service_is_awaited_and_signalled(lane: &Lane) {
    let server =
        "trap 'echo bye; exit 5' INT; trap 'echo reloaded' HUP; sleep 0.1; echo ready; while :; do sleep 0.02; done";
    let signal = |name: &str, rest: &str| format!("[[step]]\nservice = 'api'\nsignal = '{name}'\n{rest}\n");
    let steps = [
        step(server, "service = 'api'\nwait.line = '^ready$'"),
        step(
            "mkdir g; cd g; git init -q; exec git daemon --export-all --listen=127.0.0.1 --base-path=/work",
            "service = 'git'\nwait.port = 9418",
        ),
        step("git ls-remote git://127.0.0.1/g", ""),
        step("sleep 0.1; touch made; sleep 60", "service = 'maker'\nwait.file = 'made'"),
        signal("HUP", "wait.line = 'reloaded'"),
        signal("INT", "exit = 5\nstdout.contains = 'bye'"),
    ];
    let project = Project::with(lane, &steps.concat());
    assert_eq!(project.run(&[]).proves().file("pairs/case/_/services/api.log"), "ready\nreloaded\nbye\n");
    project
        .scenario("case", &step("echo broken", "service = 'api'\nwait.port = 80"))
        .run(&[])
        .fails_for("check")
        .says("the service ended with 0");
    project
        .scenario("case", &step("sleep 60", "service = 'api'\nwait.port = 80\ntimeout = '2s'"))
        .run(&[])
        .fails_for("timeout");
}

#[apply(run_in_every_lane!)]
fn a_tree_snapshot_holds_one_steps_changes_and_no_secret(lane: &Lane) {
    let scenario = |script: &str| {
        [
            step("echo 1 > kept; echo 1 > old; echo 1 > edited", ""),
            step(script, "snapshot = 'tree'"),
            step("test -e kept", ""),
        ]
        .concat()
    };
    let project = Project::with(lane, &scenario("rm old; echo 2 > edited; chmod +x edited; ln -s kept link"));
    project.run(&["--update"]).exits(0);
    assert!(
        project
            .read("snapshots/case/_.snap")
            .ends_with("| changed edited: executable\n|     2\n| added link: link to kept\n| removed old\n")
    );
    project.run(&[]).proves();
    project
        .scenario("case", &scenario("rm old"))
        .run(&[])
        .fails_for("snapshot")
        .says("the raw output is pairs/case/_/02-step.stdout");
    let token = made_up_token();
    project
        .scenario("case", &format!("env.T = '{token}'\n{}", scenario("echo $T > new")))
        .run(&["--update"])
        .fails_for("leak")
        .never_shows(&token);
}

#[apply(run_in_every_lane!)]
fn a_cram_file_is_one_session_and_gets_a_patch(lane: &Lane) {
    let project = Project::new(lane);
    let sound = "State lasts:\n\n  $ a=1; cat \"$TESTDIR/data\"; touch \"$TESTDIR/new\"\n  d\\w+ \\(no-eol\\) (re)\n  $ echo $a $TESTFILE >&2\n  > printf '\\033\\n'; false\n  1 *.t (glob)\n  \\x1b (esc)\n  [1]\n";
    project
        .write("scenarios/data", "data")
        .write("scenarios/case.t", sound.replace('\n', "\r\n"))
        .write("scenarios/skip.t", "  $ exit 80\n");
    assert_eq!(
        project.run(&[]).proves().manifest()["counts"],
        json!({ "pass": 1, "fail": 0, "skip": 1, "blocked": 0 })
    );
    project.proofrun(&["verify", ".proofrun/proof"]).exits(0);
    project.run(&["skip"]).exits(3).has_verdict("unproven");

    project.write("scenarios/case.t", sound.replace("[1]", "[2]")).commit();
    project.run(&["--update"]).exits(1).says("failed line 5");
    project.git(&["apply", ".proofrun/proof/pairs/case/_/update.patch"]);
    assert_eq!(project.read("scenarios/case.t"), sound);
    project.run(&["--strict"]).exits(3);
    project.write("scenarios/case.t", "  $ exit 0\n  $ true\n").run(&[]).exits(1).says("the shell had ended before it");
}
