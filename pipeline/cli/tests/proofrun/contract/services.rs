//! Services that fail while no step waits for them.

use crate::support::{Lane, Project, step};

fn signal(name: &str, rest: &str) -> String {
    format!("[[step]]\nservice = 'api'\nsignal = '{name}'\n{rest}\n")
}

#[apply(run_in_every_lane!)]
fn a_service_that_dies_or_never_starts_fails_the_pair_and_shows_its_log(lane: &Lane) {
    let (project, ready) = (Project::new(lane), "service = 'api'\nwait.line = 'ready'");
    let on_request = "mkfifo requests; echo ready; read -r _ <requests; echo last words; kill -SEGV $$";
    project.scenario("crash", &(step(on_request, ready) + &step("echo >requests", "")));
    project.scenario("missing", "[[step]]\nservice = 'api'\nrun = ['no-such-server']\n[[step]]\nrun = 'true'");
    project
        .scenario("slow-start", &step("n=0; while [ $n != 20000 ]; do n=$((n + 1)); done; exit 3", "service = 'api'"));
    let reloading = "mkfifo requests; trap 'echo reloaded; read -r _ <requests; exit 4' HUP; echo ready; while :; do sleep 0.02; done";
    project.scenario(
        "reload",
        &[step(reloading, ready), signal("HUP", "wait.line = 'reloaded'"), step("echo >requests", "")].concat(),
    );
    let outcome = project.run(&[]).fails_for("exit").says("log of the service `api`").says("│ last words");
    let outcome =
        outcome.says("it ended with 139 (killed by SIGSEGV)").says("it ended with 127").says("it ended with 3");
    assert!(outcome.says("it ended with 4").file("summary.md").contains("last words"));
}

#[apply(run_in_every_lane!)]
fn a_service_may_finish_stay_or_end_by_the_signal_that_it_was_sent(lane: &Lane) {
    let (project, sleeper) = (Project::new(lane), "[[step]]\nservice = 'api'\nrun = ['sleep', '60']\n");
    project.scenario("finishes", &(step("true", "service = 'api'") + &step("sleep 0.1", "")));
    project.scenario("stays", sleeper);
    project.scenario("killed", &[sleeper, &signal("KILL", "exit = 'nonzero'")].concat());
    project.scenario("interrupted", &[sleeper, &signal("INT", "exit = 130")].concat());
    project.scenario(
        "tidied",
        &[
            sleeper,
            &step("rm /tmp/.proofrun/services/*; touch /tmp/.proofrun/services/api.log", ""),
            &signal("TERM", "exit = 143"),
        ]
        .concat(),
    );
    project.run(&[]).proves();
}

#[apply(run_once!)]
fn a_file_that_is_there_already_shows_neither_a_start_nor_a_reload() {
    let lane = &Lane::native();
    let (project, server) =
        (Project::new(lane), step("touch ready; exec sleep 60", "service = 'api'\nwait.file = 'ready'"));
    project.scenario("case", &[&*server, &signal("HUP", "wait.file = 'ready'")].concat());
    project.run(&[]).exits(1).says("was there before the signal");
    project
        .scenario("case", &(step("touch ready", "") + &server))
        .run(&[])
        .exits(1)
        .says("was there before the service started");
}

#[apply(run_in_every_lane!)]
fn a_port_that_another_service_listens_on_shows_no_start(lane: &Lane) {
    let listener = step("exec git daemon --listen=127.0.0.1", "service = 'first'\nwait.port = 9418");
    let sleeper = step("exec sleep 60", "service = 'second'\nwait.port = 9418");
    Project::with(lane, &(listener + &sleeper))
        .run(&[])
        .fails_for("check")
        .says("was there before the service started");
}

#[apply(run_in_every_lane!)]
fn a_step_that_fails_shows_what_the_services_logged(lane: &Lane) {
    let server = step("echo ready; echo refused a client; exec sleep 60", "service = 'api'\nwait.line = 'client'");
    Project::with(lane, &(server + &step("false", ""))).run(&[]).fails_for("exit").says("│ refused a client");
}
