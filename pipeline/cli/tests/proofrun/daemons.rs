//! What is particular to the docker engine: finding the daemon, its faults, what it is left with, and Dockerfiles.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};

use proofrun_model::Digest;
use serde_json::json;

use crate::support::{Lane, Project, Service, Sleeper, is_installed, require, step, wait_until};

fn host_of(lane: &Lane) -> String {
    let output =
        lane.command("docker").args(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Stands between proofrun and the real daemon, and changes `from` to `to` in requests. Gives the open connections.
fn put_relay(project: &mut Project, from: &'static str, to: &'static str) -> Arc<Mutex<Vec<UnixStream>>> {
    let (daemon, socket) = (host_of(&project.lane).replace("unix://", ""), project.beside("relay.sock"));
    let (listener, connections) = (UnixListener::bind(&socket).unwrap(), Arc::new(Mutex::new(Vec::new())));
    project.lane.env.push(("DOCKER_HOST", format!("unix://{}", socket.display())));
    let open = connections.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(500) {
            let mut server = UnixStream::connect(&daemon).unwrap();
            let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            open.lock().unwrap().push(client.try_clone().unwrap());
            std::thread::spawn(move || (std::io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(count @ 1..) = client.read(&mut buffer) {
                    if let Some(at) = buffer[..count].windows(from.len()).position(|window| window == from.as_bytes()) {
                        buffer[at..at + to.len()].copy_from_slice(to.as_bytes());
                    }
                    let _ = server.write_all(&buffer[..count]);
                }
                server.shutdown(Shutdown::Both)
            });
        }
    });
    connections
}

#[apply(run_once!)]
fn two_hundred_pairs_at_once_each_keep_their_output_and_leave_nothing() {
    let project = Project::new(&Lane::required("docker"));
    for index in 0..200 {
        project.scenario(
            &format!("case-{index}"),
            &step("echo x; exit 7", "exit = 7\nstdout.equals = \"x\\n\"\nstderr.equals = ''"),
        );
    }
    let child = project.start(&["--jobs", "8"]);
    let pid = child.id();
    assert_eq!(project.wait_for(child).proves().manifest()["counts"]["pass"], 200);
    assert_eq!(project.lane.left_in_daemon(pid), 0);
}

#[apply(run_once!)]
fn a_container_has_no_host_mount_no_capability_and_no_variable_of_the_steps() {
    let (lane, sleeper) = (Lane::required("docker"), Sleeper::new());
    let project =
        Project::with(&lane, &format!("canaries = ['TOKEN']\n{}", step(&sleeper.command(), "timeout = '2m'")));
    let child = project.configure("[subject]\nbuild = 'touch $PREFIX/file'").start(&[]);
    wait_until("the step runs", || sleeper.is_alive());
    let mut shell = lane.command("sh");
    shell.args(["-c", &format!("docker inspect $(docker ps --quiet --filter label=proofrun.pid={})", child.id())]);
    let text = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    project.wait_for(child).exits(130);

    let container = &serde_json::from_str::<serde_json::Value>(&text).unwrap()[0];
    assert!(container["Mounts"].as_array().unwrap().iter().all(|mount| mount["Type"] == "volume"));
    assert_eq!(
        (&container["HostConfig"]["Privileged"], &container["HostConfig"]["CapDrop"]),
        (&json!(false), &json!(["ALL"]))
    );
    assert!(!text.contains("canary_"));
}

#[apply(run_once!)]
fn an_absent_daemon_blocks_the_run() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let host = format!("unix://{}", project.beside("none.sock").display());
    project
        .finish(project.command(&["run", "--engine", "docker"]).env("DOCKER_HOST", host))
        .blocks_on("no Docker or Podman daemon answers");
}

#[apply(run_once!)]
fn the_daemon_is_found_through_a_context() {
    let podman = Lane::required("podman");
    let project = Project::with(&Lane::native(), &step("true", ""));
    let meta = json!({ "Name": "other", "Endpoints": { "docker": { "Host": host_of(&podman) } } });
    project.write(&format!("../docker/contexts/meta/{}/meta.json", Digest::of("other").hex()), meta.to_string());
    project.write("../docker/config.json", json!({ "currentContext": "other" }).to_string());
    let mut command = project.command(&["run", "--engine", "docker"]);
    project
        .finish(command.env_remove("DOCKER_HOST").env("DOCKER_CONFIG", project.beside("docker")))
        .proves()
        .says("Podman");
}

#[apply(run_once!)]
fn auto_falls_back_to_docker_and_says_why() {
    let lane = Lane::required("docker");
    require(is_installed("unshare"), "unshare");
    let project = Project::with(&lane, &step("true", ""));
    // In a user namespace of the test's own, which allows no further ones.
    let mut unshare = lane.command("unshare");
    unshare.args(["--map-root-user", "sh", "-c", "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$0\" run"]);
    let outcome = project.finish(unshare.arg(lane.proofrun().get_program()).current_dir(project.path(""))).proves();
    assert_eq!(
        outcome.says("because the native one is not available").says("max_user_namespaces").manifest()["engine"]["name"],
        "docker"
    );
}

#[apply(run_once!)]
fn a_cap_that_the_daemon_drops_blocks_the_pair() {
    for (from, to, cap) in
        [("\"PidsLimit\"", "\"PidsLimiX\"", "pids = 1024"), ("\"CpuQuota\"", "\"CpuQuotX\"", "cpus = 0.5")]
    {
        let mut project = Project::with(&Lane::required("docker"), &format!("cpus = 0.5\n{}", step("true", "")));
        put_relay(&mut project, from, to);
        project.run(&[]).blocks_on(&format!("the cap `{cap}` cannot be enforced"));
    }
}

#[apply(run_once!)]
fn a_container_that_cannot_be_removed_fails_the_pair_and_the_next_run_removes_it() {
    let lane = Lane::required("docker");
    let mut project = Project::with(&lane, &step("true", ""));
    put_relay(&mut project, "force=true", "forcX=true");
    let child = project.start(&[]);
    let pid = child.id();
    assert_eq!(project.wait_for(child).fails_for("cleanup").summary()["cleanup"]["complete"], false);
    wait_until("a run has removed it", || {
        Project::with(&lane, &step("true", "")).run(&[]).code == Some(0) && lane.left_in_daemon(pid) == 0
    });
}

#[apply(run_once!)]
fn a_daemon_that_dies_during_a_step_blocks_the_pair() {
    let (shared, sleeper) = (Lane::required("podman"), Sleeper::new());
    let (service, host) = Service::podman();
    let project = Project::with(
        &Lane { env: vec![("DOCKER_HOST", host)], ..shared.clone() },
        &step(&sleeper.command(), "timeout = '2m'"),
    );
    let child = project.scenario("later", &step("true", "")).start(&["--jobs", "1"]);
    let pid = child.id();
    wait_until("the step runs", || sleeper.is_alive());
    drop(service);
    assert_eq!(project.wait_for(child).blocks_on("Podman").manifest()["counts"]["blocked"], 2);
    wait_until("a run has cleared all away", || {
        Project::with(&shared, &step("true", "")).run(&[]).code == Some(0) && shared.left_in_daemon(pid) == 0
    });
}

#[apply(run_once!)]
fn a_dockerfile_builds_on_a_declared_image_is_cached_by_its_inputs_and_runs_on_either_engine() {
    for lane in [Lane::required("docker"), Lane::required("podman")] {
        let project = Project::with(&lane, &step("cat /data/*; ls -A /data; echo $GREETING", ""));
        project.configure("[image.app]\ndockerfile = 'images/Dockerfile'\n[run]\nimage = 'app'");
        project.write(
            "images/Dockerfile",
            "FROM host\r\nCOPY . /data/\r\nRUN rm /data/Dockerfile\r\nENV GREETING=hello\r\n",
        );
        project.write("images/note", "one\n").write("images/skipped", "").write("images/.dockerignore", "skip*\n");
        let run = |engine: &str, cache: &str| {
            let outcome = project
                .finish(project.command(&["run", "--engine", engine]).env("PROOFRUN_CACHE", project.beside(cache)))
                .proves();
            (
                outcome.first_stdout(),
                outcome.printed.contains("making the image `app`"),
                outcome.manifest()["images"]["app"]["digest"].clone(),
            )
        };
        let (output, built, digest) = run("native", "cache");
        assert_eq!((output.as_str(), built), ("one\nnote\nhello\n", true));
        project.write("images/skipped", "changed").write("unrelated", "");
        assert_eq!(run("docker", "cache"), (output.clone(), false, digest.clone()));
        assert_eq!(run("native", "another-cache"), (output, true, digest));
        project.write("images/note", "two\n");
        assert_eq!(run("native", "cache").0, "two\nnote\nhello\n");

        project.write("images/Dockerfile", "FROM host\nRUN echo no such package; exit 3\n");
        project.run(&[]).blocks_on("does not build").says("no such package");
    }
}
