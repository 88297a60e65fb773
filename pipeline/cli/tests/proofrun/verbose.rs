//! The log on standard error: `--verbose`, and what a run says while it waits.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Lane, Project, SCRIPT_SUBJECT, Sleeper, made_up_token, step, wait_until};

#[apply(run_once!)]
fn verbose_shows_the_stages_the_cache_and_the_engine_only_on_standard_error() {
    let project = Project::with(&Lane::native(), &step("tool", ""));
    // The tests share a cache, which must not know this source yet.
    let script = format!("#!/bin/sh\n# {:?}\n", std::time::SystemTime::now());
    project.configure(SCRIPT_SUBJECT).write("tool.sh", &script);
    let first =
        project.run(&["--verbose", "--json"]).proves().says("stage: the subject").says("engine: create a sandbox");
    assert!(first.stdout.lines().all(|line| line.starts_with('{')), "{}", first.stdout);
    first.says("the subject is built, because");
    project.run(&["-v", "--reuse"]).proves().says("not built again, because").says("`case` is reused, because");
    assert!(!project.run(&[]).proves().printed.contains("stage:"));
}

#[apply(run_once!)]
fn the_log_passes_the_gate_and_holds_no_value_that_could_turn_out_to_be_a_secret() {
    let secret = made_up_token()[4..28].to_owned();
    let capturing = step("cat given", r"capture.ID = '\w+'");
    let labelling = step("touch $ID; echo token=$ID", "file.'${ID}'.exists = true");
    let project = Project::with(&Lane::native(), &format!("fixtures = 'f'\n{capturing}{labelling}"));
    project.write("fixtures/f/given", &secret).configure("[scan]\ndeny = ['destroy']\n");
    project.run(&["--verbose"]).fails_for("leak").says("step 2").never_shows(&secret).never_shows("destroy");
}

#[apply(run_once!)]
fn a_run_says_that_it_waits_for_anothers_build_and_can_be_ended_meanwhile() {
    let sleeper = Sleeper::new();
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.configure(&format!("[subject]\nbuild = '{}'\n", sleeper.command()));
    let building = project.start(&[]);
    wait_until("the first run builds", || sleeper.is_alive());

    let mut waiting = project.start(&["--out", "../other"]);
    let mut line = String::new();
    BufReader::new(waiting.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("waiting for another run"), "{line}");
    for child in [waiting, building] {
        assert!(sleeper.is_alive());
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        project.wait_for(child).exits(130);
    }
}

#[apply(run_once!)]
fn sigterm_ends_a_run_whose_output_nobody_reads() {
    let project = Project::new(&Lane::native());
    for number in 0..20 {
        project
            .scenario(&number.to_string(), &format!("description = '{}'\n{}", "word ".repeat(2000), step("true", "")));
    }
    let mut child = project.start(&["--json"]);
    let unread = child.stdout.take().unwrap();
    wait_until("the pipe is nearly full", || rustix::io::ioctl_fionread(&unread).unwrap() > 40_000);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    wait_until("the run has ended", || child.try_wait().unwrap().is_some());
    project.wait_for(child).exits(130).has_verdict("unproven");
}
