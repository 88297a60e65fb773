//! Failures that `sh -e` alone would let pass, and the `shell` key.

use crate::support::{Lane, Project, is_installed, require, step};

#[apply(run_in_every_lane!)]
fn a_failure_within_a_script_fails_the_step_and_is_explained(lane: &Lane) {
    let project = Project::new(lane);
    project.scenario("pipe", &step("no-such-tool --list | sort", "stdout.excludes = 'ERROR'"));
    project.scenario("pipe-then-grep", &step("no-such-tool | grep ERROR", "exit = 1"));
    project.scenario("and", &step("true\nfalse && echo built\necho done", ""));
    project.scenario("not", &step("echo ERROR > log\n! grep -q ERROR log\necho done", ""));
    project.scenario("group", &step("(false; true) && true", ""));
    project.scenario("crash", &step("kill -SEGV $$", "exit = 'nonzero'"));
    project.scenario("terminal", &step("false | cat", "tty = true"));
    project
        .run(&[])
        .fails_for("exit")
        .says("Command 1 of the pipeline on line 1 of the script failed")
        .says("before `&&` on line 2 of the script failed. If it is a condition, write `if A; then B; fi`")
        .says("after `!` on line 2 of the script succeeded")
        .says("Every command within what stands before `&&` on line 1")
        .says("write `exit = 139`");
}

#[apply(run_in_every_lane!)]
fn a_handled_failure_passes_and_leaves_nothing_behind(lane: &Lane) {
    let script = "yes | head -n 1\nfalse | cat || true\nif false && true; then exit 1; fi\n! false\nls -A /tmp /work";
    let expected = "stdout.equals = \"y\\n/tmp:\\n\\n/work:\\n\"\nstderr.equals = ''";
    Project::with(lane, &(step(script, expected) + &step("(exit 3) | cat", "exit = 3\nstderr.equals = ''")))
        .run(&[])
        .proves();
}

#[apply(run_once!)]
fn the_nearest_shell_key_names_the_interpreter() {
    let lane = &Lane::native();
    require(is_installed("bash"), "bash");
    let project = Project::new(lane);
    project.write("proofrun.toml", "[image.host]\ntools = ['bash']\n[run]\nshell = 'bash'\n");
    let by_awk = step("BEGIN { print 1 || 0 }", "shell = ['awk']\nstdout.equals = \"1\\n\"");
    project.scenario("case", &(step("[[ a == a ]]", "") + &by_awk));
    project.scenario("own", &format!("shell = ['echo', 'got']\n{}", step("a | (", "stdout.equals = \"got a | (\\n\"")));
    project.write("scenarios/session.t", "  $ echo {a,b}\n  a b\n");
    project.run(&[]).proves();
    project.scenario("case", &step("[[ a == b ]] | cat\ntrue", "")).run(&["case"]).exits(1).says("pipeline on line 1");
}
