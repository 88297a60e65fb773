use std::fs::File;
use std::io::Read;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::{Lane, Project, Sleeper, step, wait_until};

#[apply(run_in_every_lane!)]
fn a_step_ends_when_its_process_does_and_the_background_dies_with_the_pair(lane: &Lane) {
    // The child sleeps for a minute, so a step that waited for it would time out.
    for launcher in ["", "setsid "] {
        let sleeper = Sleeper::new();
        let outcome =
            Project::with(lane, &step(&format!("{launcher}{} & echo hi", sleeper.command()), "timeout = '30s'"))
                .run(&[])
                .proves();
        assert_eq!(outcome.first_stdout(), "hi\n");

        assert!(!sleeper.is_alive());
    }
}

#[apply(run_in_every_lane!)]
fn a_background_process_lives_and_may_print_until_the_pair_ends(lane: &Lane) {
    let server = "(while :; do echo noise; echo noise >&2; echo tick >> ticks; sleep 0.05; done) & echo started";
    let later = step(
        "sleep 2.5; rm ticks; sleep 0.5; test -s ticks; echo later",
        "stdout.equals = \"later\\n\"\nstderr.equals = ''",
    );
    Project::with(lane, &(step(server, "") + &later)).run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn a_timeout_keeps_the_output_and_leaves_nothing(lane: &Lane) {
    let sleeper = Sleeper::new();
    let script = format!("echo before; trap '' TERM; setsid {0} & {0}", sleeper.command());
    let outcome = Project::with(lane, &step(&script, "timeout = '1s'")).run(&[]).fails_for("timeout");
    assert_eq!(outcome.first_stdout(), "before\n");
    assert!(outcome.first_duration_ms() >= 1000.0);
    assert!(outcome.summary()["steps"][0]["exit"].is_null());
    assert!(!sleeper.is_alive());
}

#[apply(run_in_every_lane!)]
fn a_failure_ends_the_pair_at_once(lane: &Lane) {
    let outcome =
        Project::with(lane, &(step("false", "timeout = '60s'") + &step("true", ""))).run(&[]).fails_for("exit");

    assert_eq!(outcome.summary()["steps"].as_array().unwrap().len(), 1);
}

#[apply(run_in_every_lane!)]
fn stdin_is_empty_by_default_and_never_deadlocks(lane: &Lane) {
    let mebibyte = format!("stdin = '{}'", "x".repeat(1 << 20));
    let steps = [
        step("cat", "stdout.equals = ''"),
        step("echo two", "stdout.equals = \"two\\n\""),
        step("cat", &mebibyte),
        step("true", &mebibyte),
        step("cat /dev/stdin > /dev/stderr", "stdin = 'é'\nstderr.equals = 'é'"),
    ];
    let outcome = Project::with(lane, &steps.concat()).run(&[]).proves();
    assert_eq!(outcome.file("pairs/case/_/03-step.stdout").len(), 1 << 20);
}

#[apply(run_in_every_lane!)]
fn signal_actions_and_the_mask_are_the_defaults(lane: &Lane) {
    let steps = [
            step("yes | head -1", "stdout.equals = \"y\\n\"\nstderr.equals = ''"),
            // Signals 32 and 33 are the C library's own.
            "[[step]]\nrun = ['cat', '/proc/self/status']\nstdout.matches = ['^SigBlk:\\s0+$', '^SigIgn:\\s0{7}[01][08]0{7}$']\n".into(),
        ];
    let project = Project::with(lane, &steps.concat());
    // As under `nohup`.
    let proofrun = project.run_command(&[]);
    let mut shell = lane.command("sh");
    shell
        .args(["-c", "trap '' HUP QUIT USR1; exec \"$@\"", "sh"])
        .arg(proofrun.get_program())
        .args(proofrun.get_args());
    project.finish(shell.current_dir(project.path(""))).proves();
}

#[apply(run_in_every_lane!)]
fn a_step_is_not_pid_1_and_cannot_end_the_sandbox(lane: &Lane) {
    let steps = step("kill -TERM $$", "exit = 143\nstderr.equals = ''")
        + &step("kill -9 1 || true; trap '' TERM; kill 0", "")
        + &step("echo alive", "stdout.contains = 'alive'");
    Project::with(lane, &steps).run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn a_step_sees_no_terminal_even_when_proofrun_has_one(lane: &Lane) {
    let project = Project::with(
        lane,
        &step("test -t 0 || test -t 1 || test -t 2 || (: > /dev/tty) 2>/dev/null", "exit = 'nonzero'"),
    );
    assert!(!project.run(&[]).proves().printed.contains('\x1b'));

    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and(unlockpt(&master)).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let terminal = || File::options().read(true).write(true).open(&name).unwrap();
    let mut command = project.run_command(&[]);
    let mut child = command
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .stdin(terminal())
        .stdout(terminal())
        .stderr(terminal())
        .spawn()
        .unwrap();
    drop(command);
    let mut screen = Vec::new();
    // A terminal ends with an error, not with end of file.
    let _ = File::from(master).read_to_end(&mut screen);
    assert!(child.wait().unwrap().success());
    let screen = String::from_utf8_lossy(&screen);
    assert!(screen.contains("\x1b[32mPASS") && screen.contains("0/1"), "no colour or no progress bar: {screen:?}");
}

#[apply(run_in_every_lane!)]
fn a_background_process_that_is_killed_later_is_reaped(lane: &Lane) {
    let steps = step("sleep 60 & echo $! > pid", "")
        + &step("kill $(cat pid); while kill -0 $(cat pid); do sleep 0.05; done", "");
    Project::with(lane, &(steps + &step("sleep 60", "timeout = '300ms'")))
        .run(&[])
        .fails_for("timeout")
        .says("step 3 was still running");
}

#[apply(run_in_every_lane!)]
fn an_image_with_no_shell_blocks_the_pair(lane: &Lane) {
    let project = Project::with(lane, &step("true", "exit = 127"));
    project
        .write("proofrun.toml", "[image.bare]\narchive = 'bare.tar'")
        .write("bare.tar", crate::images::tar_of(&[("file", 0o644, b"")]));
    project.run(&[]).blocks_on("the image has no `sh`");
}

#[apply(run_once!)]
fn each_line_of_a_step_must_succeed() {
    let lane = &Lane::native();
    Project::with(lane, &step("false\ntrue", "")).run(&[]).fails_for("exit");
}

#[apply(run_in_every_lane!)]
fn a_missing_command_fails_and_is_named_even_where_failure_is_expected(lane: &Lane) {
    let project = Project::with(lane, &step("no-such-tool --help", "exit = 'nonzero'"));
    project.scenario("argv", "[[step]]\nrun = ['no-such-program']\n");
    project.scenario("folder", &step("true", "cwd = 'no-such-folder'"));
    project.run(&[]).fails_for("exit").says("no-such-tool: ").says("no-such-program").says("no-such-folder");
}

#[apply(run_in_every_lane!)]
fn arguments_variables_and_folders_reach_the_program_unchanged(lane: &Lane) {
    let scenario = r#"
            files = { "a b/é.txt" = "" }
            env = { "A.B" = "x", TEXT = "from the scenario", KEPT = "it's \"$HOME\"\n" }
            [[step]]
            run = ["printf", "[%s]", "", "a b", "$HOME", "'\"\\", "two\nlines", "*", "ā…"]
            stdout.equals = "[][a b][$HOME]['\"\\][two\nlines][*][ā…]"
            [[step]]
            run = ["printenv", "TEXT", "KEPT", "A.B"]
            env = { TEXT = "from the step" }
            stdout.equals = "from the step\nit's \"$HOME\"\n\nx\n"
            [[step]]
            run = "pwd; ls"
            cwd = "a b"
            stdout.equals = "/work/a b\né.txt\n"
            file."é.txt".exists = true
        "#;
    Project::with(lane, scenario).run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn an_interrupt_leaves_no_process_and_no_proof(lane: &Lane) {
    let (project, sleeper) = (Project::with(lane, &step("true", "")), Sleeper::new());
    project.run(&[]).proves();
    // Without a history, pairs start in order of id.
    std::fs::remove_file(project.path(".proofrun/history.sqlite")).unwrap();
    project
        .scenario("slow", &step(&format!("echo begun; {}", sleeper.command()), "timeout = '2m'"))
        .scenario("waiting", &step("true", ""));
    let child = project.start(&["--jobs", "1"]);
    wait_until("the step runs", || sleeper.is_alive());
    assert!(!project.path(".proofrun/proof").exists(), "the old proof looks current");

    let pid = child.id();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let outcome = project.wait_for(child).exits(130).has_verdict("unproven");
    assert!(!sleeper.is_alive());
    assert_eq!(outcome.manifest()["counts"], serde_json::json!({ "pass": 1, "fail": 0, "skip": 0, "blocked": 2 }));
    assert_eq!(cgroups_of(pid) + lane.left_in_daemon(pid), 0);
    project.proofrun(&["verify", ".proofrun/proof"]).exits(1).says("interrupted");
}

#[apply(run_in_every_lane!)]
fn after_kill_9_the_next_run_works_and_clears_away_what_was_left(lane: &Lane) {
    let sleeper = Sleeper::new();
    let project = Project::with(lane, &step(&sleeper.command(), "timeout = '2m'"));
    let mut child = project.start(&[]);
    wait_until("the step runs", || sleeper.is_alive());
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("the step is dead", || !sleeper.is_alive());
    assert!(!project.path(".proofrun/proof").exists());

    project.scenario("case", &step("true", ""));
    wait_until("a run has cleared all away", || {
        project.run(&[]).proves().code == Some(0) && cgroups_of(child.id()) + lane.left_in_daemon(child.id()) == 0
    });
    assert!(!project.path(".proofrun/proof.staging").exists());
}

fn cgroups_of(pid: u32) -> usize {
    let folders = walkdir::WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
    folders.filter(|entry| entry.file_name().to_string_lossy().starts_with(&format!("proofrun-run-{pid}-"))).count()
}
