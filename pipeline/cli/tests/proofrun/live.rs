//! Live lanes, against servers on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use base64::Engine;
use tiny_http::{Header, Response, Server};

use crate::samples::copy_of_samples;
use crate::support::{Lane, Outcome, Project, Sleeper, files_in, step, wait_until};

/// Of no format that the gate knows.
fn secret(purpose: &str) -> String {
    format!("made-up-{purpose}-{}", std::process::id())
}

/// A label that no other test holds.
fn live(purpose: &str) -> String {
    format!("live = '{purpose}-{}'\n", std::process::id())
}

/// Serves a bare repository by git's plain HTTP protocol, to whoever has the token.
fn serve(repository: PathBuf, token: &str) -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let (address, login) =
        (server.server_addr(), base64::engine::general_purpose::STANDARD.encode(format!("token:{token}")));
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let is_known = request.headers().iter().any(|header| header.value == *format!("Basic {login}"));
            let response = match fs::read(repository.join(&request.url().split('?').next().unwrap()[1..])) {
                _ if !is_known => Response::from_data([])
                    .with_status_code(401)
                    .with_header(Header::from_bytes("WWW-Authenticate", "Basic").unwrap()),
                Ok(content) => Response::from_data(content),
                Err(_) => Response::from_data([]).with_status_code(404),
            };
            request.respond(response).unwrap();
        }
    });
    format!("http://{address}")
}

fn run_with(project: &Project, arguments: &[&str], variables: &[(&str, &str)]) -> Outcome {
    project.finish(project.run_command(arguments).envs(variables.iter().copied()))
}

#[apply(run_once!)]
fn the_live_sample_is_skipped_then_passes_then_is_blocked_and_its_token_is_nowhere() {
    for lane in ["native", "docker", "nested"] {
        let (project, token) = (copy_of_samples(&Lane::required(lane)), secret("token"));
        project.git(&["clone", "--quiet", "--bare", ".", "../served"]);
        project.git(&["-C", "../served", "update-server-info"]);
        let remote = serve(project.beside("served"), &token);
        let run = |flags: &[&str], token: &str| {
            let arguments = [&["-C", "fixtures/live", "--out", ".proofrun/proof"], flags].concat();
            run_with(&project, &arguments, &[("GIT_REMOTE", &remote), ("GIT_TOKEN", token)])
        };
        let skipped = run(&[], &token).proves().manifest();
        assert_eq!(skipped["pairs"][0]["cause"], "live: it needs --live=git");
        assert_eq!(run(&["--live"], &token).proves().never_shows(&token).manifest()["counts"]["pass"], 2);
        let written = [project.beside(""), project.lane.cache().join("results"), project.lane.cache().join("history")];
        for file in written.iter().flat_map(|folder| files_in(folder)) {
            assert!(
                !String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).contains(&token),
                "{}",
                file.display()
            );
        }
        run(&["--live=git"], "").blocks_on("GIT_TOKEN is not set");
        run(&["--live"], &secret("wrong")).exits(1).says("Authentication failed");
        run(&["--live=gti"], &token).exits(2).says("`git`");
    }
}

#[apply(run_once!)]
fn a_secret_is_in_no_process_list_or_inspect_and_printing_it_fails_the_pair() {
    for lane in ["native", "docker", "nested"] {
        let (lane, value, sleeper) = (Lane::required(lane), secret("listed"), Sleeper::new());
        let scenario = |run: &str| format!("{}secrets = ['KEY']\n{}", live("listed"), step(run, ""));
        let project =
            Project::with(&lane, &scenario(&format!("test -n \"$KEY\"; test -z \"$OTHER\"; {}", sleeper.command())));
        let child = project
            .run_command(&["--live"])
            .envs([("KEY", &value), ("OTHER", &value)])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("the step runs", || sleeper.is_alive());
        let mut seen: Vec<u8> = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|process| fs::read(process.path().join("cmdline")).unwrap_or_default())
            .collect();
        if lane.engine != "native" {
            let inspect = format!("docker inspect $(docker ps --quiet --filter label=proofrun.pid={})", child.id());
            let inspected = lane.command("sh").args(["-c", &inspect]).output().unwrap();
            assert!(inspected.status.success());
            seen.extend(inspected.stdout);
        }
        assert!(!String::from_utf8_lossy(&seen).contains(&value));
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
        project.wait_for(child).exits(130);

        project.scenario("case", &scenario("echo \"$KEY\"; printf %s \"$KEY\" | base64"));
        run_with(&project, &["--live"], &[("KEY", &value)]).fails_for("leak").never_shows(&value);
    }
}

#[apply(run_once!)]
fn only_a_live_scenario_has_a_network_or_secrets() {
    for scenario in [
        format!("network = true\n{}", step("true", "")),
        format!("secrets = ['KEY']\n{}", step("true", "")),
        step("true", "secrets = ['KEY']"),
    ] {
        Project::with(&Lane::native(), &scenario).run(&[]).exits(2).says("live");
    }
}

#[apply(run_once!)]
fn a_missing_prerequisite_blocks_or_where_optional_and_not_strict_skips() {
    let cases = [
        ("tools = { git = '999' }", "999"),
        ("tools = { absent = '1' }", "absent"),
        ("variables = ['NEVER_SET']", "NEVER_SET is not set"),
        ("probe = 'echo no service; exit 4'", "exited with 4"),
    ];
    for (requires, cause) in cases {
        let scenario = format!("{}requires = {{ {requires} }}\n{}", live("optional"), step("false", ""));
        let project = Project::with(&Lane::native(), &scenario);
        project.scenario("plain", &step("true", "")).run(&["--live"]).blocks_on(cause);
        project.scenario("case", &format!("optional = true\n{scenario}"));
        assert_eq!(project.run(&["--live"]).proves().says(cause).manifest()["counts"]["skip"], 1);
        project.proofrun(&["lock"]).exits(0);
        project.commit();
        let strict = project.run(&["--live", "--strict"]).exits(3).manifest();
        assert_eq!(strict["pairs"][0]["status"], "blocked");
    }
}

#[apply(run_once!)]
fn a_label_is_held_by_one_pair_on_the_machine_until_it_ends_or_its_run_dies() {
    let (label, sleeper) = (live("held"), Sleeper::new());
    let holding = Project::with(&Lane::native(), &format!("{label}{}", step(&sleeper.command(), "")));

    let waiting = Project::with(&Lane::required("another_user"), &format!("{label}{}", step("true", "")));
    let mut holder = holding.start(&["--live"]);
    wait_until("the holder runs", || sleeper.is_alive());
    let log = waiting.beside("log");
    let waiter = waiting.run_command(&["--live", "--json"]).stdout(fs::File::create(&log).unwrap()).spawn().unwrap();
    wait_until("the holder is named", || {
        fs::read_to_string(&log).unwrap().contains(&format!("process {} ", holder.id()))
    });
    assert!(!fs::read_to_string(&log).unwrap().contains("finished"));
    holder.kill().unwrap();
    holder.wait().unwrap();
    waiting.wait_for(waiter).proves();
}

#[apply(run_once!)]
fn one_line_of_a_secret_is_a_leak_and_no_secret_is_kept() {
    let password = secret("line");
    let project = Project::with(
        &Lane::native(),
        &format!("{}secrets = ['LOGIN']\n{}", live("line"), step("echo \"$LOGIN\" | tail -n 1 | tee a", "")),
    );
    run_with(&project, &["--live", "--keep"], &[("LOGIN", &format!("me\n{password}"))])
        .fails_for("leak")
        .never_shows(&password);
    project.scenario("case", &format!("{}network = true\n{}", live("line"), step("echo $https_proxy > a; false", "")));
    run_with(&project, &["--live", "--keep"], &[("https_proxy", &format!("http://me:{password}@127.0.0.1:9"))])
        .says("not kept");
    assert!(!project.path(".proofrun/kept").exists());
}

#[apply(run_once!)]
fn a_run_that_skips_a_failed_live_pair_does_not_mend_the_status() {
    let project = Project::with(&Lane::native(), &format!("{}{}", live("status"), step("false", "")));
    project.scenario("plain", &step("true", "")).run(&["--live"]).exits(1);
    project.run(&[]).proves();
    project.proofrun(&["status"]).exits(1).says("`case` failed on it");
}
