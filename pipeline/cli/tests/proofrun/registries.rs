//! `ref` images, against a real registry on loopback.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;

use base64::prelude::*;
use proofrun_model::Digest;
use serde_json::{Value, json};

use crate::images::{ARCHITECTURE, root_tar, tar_of, write_layout};
use crate::support::{Lane, Outcome, Project, Registry, files_in, is_installed, require, step};

fn start_registry(with_password: bool) -> Registry {
    require(
        ["docker-registry", "skopeo", "htpasswd"].into_iter().all(is_installed),
        "docker-registry, skopeo and htpasswd",
    );
    Registry::start(with_password)
}

/// Pushes an image whose `/version` holds `version`, and points the project at it.
fn push(project: &Project, registry: &Registry, version: &str, flags: &[&str]) -> String {
    let layout = project.beside(&format!("layout-{version}"));
    write_layout(&layout, &[root_tar(), tar_of(&[("version", 0o644, version.as_bytes())])], ARCHITECTURE, json!({}));
    let reference = registry.push(&layout, "tools/base:stable", flags);
    project.write("proofrun.toml", format!("[image.base]\nref = '{reference}'\n"));
    reference
}

fn project() -> Project {
    Project::with(&Lane::native(), &step("cat /version", ""))
}

/// With a cache that has nothing, and only the logins of the test's own.
fn cold(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.command(arguments);
    let cache = tempfile::tempdir_in(project.beside("")).unwrap().keep();
    command
        .env("PROOFRUN_CACHE", cache)
        .env("DOCKER_CONFIG", project.beside("docker"))
        .env("REGISTRY_AUTH_FILE", project.beside("none"));
    command
}

fn run_cold(project: &Project) -> Outcome {
    project.finish(&mut cold(project, &["run"]))
}

#[apply(run_once!)]
fn a_tag_is_pinned_on_first_use_and_moving_it_changes_nothing_until_lock() {
    let (registry, project) = (start_registry(false), project());
    push(&project, &registry, "one", &[]);
    let first = project.run(&[]).proves().says("pinned the image `base`").manifest()["images"]["base"].clone();
    assert!(first["pinned"] == false && project.read("proofrun.lock").contains(first["digest"].as_str().unwrap()));

    push(&project, &registry, "two", &[]);
    let outcome = run_cold(&project).proves();
    assert_eq!(
        (outcome.first_stdout().as_str(), &outcome.manifest()["images"]["base"]["pinned"]),
        ("one", &json!(true))
    );
    project.proofrun(&["lock"]).exits(0).says("changed  base");
    drop(registry);
    assert_eq!(project.run(&[]).proves().first_stdout(), "two", "a cached image needs no registry");
    run_cold(&project).blocks_on("Connection refused");
}

#[apply(run_once!)]
fn a_pin_that_the_registry_has_dropped_blocks_the_run() {
    let (registry, project) = (start_registry(false), project());
    push(&project, &registry, "one", &[]);
    project.proofrun(&["lock"]).exits(0);
    fs::remove_dir_all(registry.storage().join("repositories")).unwrap();
    push(&project, &registry, "two", &[]);
    run_cold(&project).blocks_on("no longer has the pinned sha256:");
    project.write("proofrun.toml", project.read("proofrun.toml").replace("stable", "typo"));
    run_cold(&project).blocks_on("no such image");
}

#[apply(run_once!)]
fn an_index_is_pinned_whole_and_this_platform_runs() {
    let (registry, project) = (start_registry(false), project());
    let layout = project.beside("layout");
    let mut entries = Vec::new();
    for architecture in ["s390x", ARCHITECTURE] {
        write_layout(
            &layout,
            &[root_tar(), tar_of(&[("version", 0o644, architecture.as_bytes())])],
            architecture,
            json!({}),
        );
        let mut entry =
            serde_json::from_slice::<Value>(&fs::read(layout.join("index.json")).unwrap()).unwrap()["manifests"][0]
                .take();
        entry["platform"] = json!({ "os": "linux", "architecture": architecture });
        entries.push(entry);
    }
    let kind = "application/vnd.oci.image.index.v1+json";
    let index = json!({ "schemaVersion": 2, "mediaType": kind, "manifests": entries }).to_string();
    fs::write(layout.join("blobs/sha256").join(Digest::of(&index).hex()), &index).unwrap();
    let top = json!({ "mediaType": kind, "digest": Digest::of(&index), "size": index.len() });
    fs::write(layout.join("index.json"), json!({ "schemaVersion": 2, "manifests": [top] }).to_string()).unwrap();

    project.write(
        "proofrun.toml",
        format!("[image.base]\nref = '{}'", registry.push(&layout, "multi:1", &["--preserve-digests"])),
    );
    for _ in 0..2 {
        let outcome = project.run(&[]).proves();
        let image = &outcome.manifest()["images"]["base"];
        assert_eq!(
            (outcome.first_stdout().as_str(), &image["digest"], &image["index"]),
            (ARCHITECTURE, &entries[1]["digest"], &top["digest"])
        );
    }
    assert!(project.read("proofrun.lock").contains(&Digest::of(&index).to_string()));
}

#[apply(run_once!)]
fn zstd_layers_and_dockers_own_manifests_run_on_both_engines() {
    let registry = start_registry(false);
    for (version, flags) in
        [("zstd", &["--dest-compress", "--dest-compress-format=zstd"][..]), ("v2s2", &["--format=v2s2"])]
    {
        let project = project();
        push(&project, &registry, version, flags);
        assert_eq!(project.run(&[]).proves().first_stdout(), version);
        Lane::required("docker");
        assert_eq!(project.proofrun(&["run", "--engine", "docker"]).proves().first_stdout(), version);
    }
    assert!(
        files_in(&registry.storage().join("blobs"))
            .iter()
            .any(|blob| fs::read(blob).unwrap().starts_with(&[0x28, 0xb5, 0x2f, 0xfd]))
    );
}

#[apply(run_once!)]
fn a_corrupt_blob_blocks_the_run() {
    let (registry, project) = (start_registry(false), project());
    push(&project, &registry, "one", &[]);
    let layer = files_in(&registry.storage().join("blobs"))
        .into_iter()
        .max_by_key(|blob| blob.metadata().unwrap().len())
        .unwrap();
    let mut bytes = fs::read(&layer).unwrap();
    bytes[1000] ^= 1;
    fs::write(layer, bytes).unwrap();
    run_cold(&project).blocks_on("is corrupt");
    assert!(!project.path("proofrun.lock").exists());
}

#[apply(run_once!)]
fn logins_come_from_dockers_configuration_and_its_helpers() {
    let (registry, project) = (start_registry(true), project());
    push(&project, &registry, "private", &[]);
    let (address, login) = (registry.address.as_str(), registry.login.clone().unwrap());
    let password = login.split_once(':').unwrap().1;
    let configure = |settings: Value| _ = project.write("../docker/config.json", settings.to_string());

    run_cold(&project).blocks_on(&format!("docker login {address}"));
    configure(json!({ "auths": { address: { "auth": BASE64_STANDARD.encode("tester:wrong") } } }));
    run_cold(&project).blocks_on("refuses the login");
    configure(json!({ "auths": { address: { "auth": BASE64_STANDARD.encode(&login) } } }));
    run_cold(&project).proves().never_shows(password);

    configure(json!({ "credHelpers": { address: "tests" } }));
    let answer = json!({ "ServerURL": address, "Username": "tester", "Secret": password });
    project
        .write("../bin/docker-credential-tests", format!("#!/bin/sh\ncat > /dev/null; echo '{answer}'\n"))
        .chmod("../bin/docker-credential-tests", 0o755);
    let path = format!("{}:{}", project.beside("bin").display(), std::env::var("PATH").unwrap());
    project.finish(cold(&project, &["run"]).env("PATH", path)).proves();
}

#[apply(run_once!)]
fn a_pull_outlasts_refusals_and_cut_connections() {
    let (registry, project) = (start_registry(false), project());
    let reference = push(&project, &registry, "one", &[]);
    let (front, back) = (TcpListener::bind("127.0.0.1:0").unwrap(), registry.address.clone());
    project.write(
        "proofrun.toml",
        format!("[image.base]\nref = '{}'", reference.replace(&back, &front.local_addr().unwrap().to_string())),
    );
    std::thread::spawn(move || {
        for (mut client, count) in front.incoming().flatten().zip(0..40) {
            if count < 2 {
                let _ = client
                    .read(&mut [0; 4096])
                    .and(client.write_all(b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"));
                continue;
            }
            let server = TcpStream::connect(&back).unwrap();
            let (mut up, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut up, &mut to));
            // The first few connections are cut in the middle of the large layer.
            let allowance = if count < 4 { 100_000 } else { u64::MAX };
            std::thread::spawn(move || {
                std::io::copy(&mut server.take(allowance), &mut client).map(|_| client.shutdown(Shutdown::Both))
            });
        }
    });
    assert_eq!(run_cold(&project).proves().first_stdout(), "one");
}

#[apply(run_once!)]
fn the_image_flag_replaces_a_declared_image_and_is_recorded() {
    let (registry, project) = (start_registry(false), project());
    let reference = push(&project, &registry, "other", &[]);
    project.write("proofrun.toml", "[image.base]\ntools = []").proofrun(&["lock"]).exits(0);
    let lock = project.read("proofrun.lock");
    project.commit();

    let outcome = project.run(&["--image", &format!("base={reference}")]).proves();
    let manifest = outcome.manifest();
    assert_eq!(
        (outcome.first_stdout().as_str(), &manifest["overrides"]["images"]["base"]),
        ("other", &json!(reference))
    );
    assert!(manifest["images"]["base"]["pinned"] == false && project.read("proofrun.lock") == lock);
    project.run(&["--strict", "--image", &format!("base={reference}")]).blocks_on("give --image a digest");
    project
        .run(&[
            "--strict",
            "--image",
            &format!("base={reference}@{}", manifest["images"]["base"]["digest"].as_str().unwrap()),
        ])
        .proves();
    project.run(&["--image", &format!("bass={reference}")]).exits(2).says("did you mean `base`?");
}
