//! The sources of images, and the store.

use std::fs;
use std::io::Write;
use std::path::Path;

use proofrun_model::Digest;
use serde_json::{Value, json};

use crate::support::{Lane, Project, files_in, is_installed, made_up_token, require, step};

/// A root file system tar with a shell: the one layer of a host image, taken from the store.
pub fn root_tar() -> Vec<u8> {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let digest =
        project.write("proofrun.toml", "[image.a]\ntools = []").run(&[]).proves().manifest()["images"]["a"]["digest"]
            .clone();
    let blob = |digest: &Value| {
        fs::read(project.lane.cache().join("blobs").join(digest.as_str().unwrap().replace(':', "/"))).unwrap()
    };
    blob(&serde_json::from_slice::<Value>(&blob(&digest)).unwrap()["layers"][0]["digest"])
}

pub fn tar_of(files: &[(&str, u32, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, mode, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(*mode);
        header.set_size(content.len() as u64);
        header.set_uid(0);
        header.set_gid(0);
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes an OCI layout with gzip layers, and gives its manifest's digest.
pub fn write_layout(folder: &Path, layers: &[Vec<u8>], architecture: &str, config: Value) -> String {
    fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
    let blob = |kind: &str, bytes: &[u8]| {
        fs::write(folder.join("blobs/sha256").join(Digest::of(bytes).hex()), bytes).unwrap();
        json!({ "mediaType": format!("application/vnd.oci.image.{kind}"), "digest": Digest::of(bytes), "size": bytes.len() })
    };
    let diff_ids: Vec<Digest> = layers.iter().map(Digest::of).collect();
    let configuration = json!({ "architecture": architecture, "os": "linux", "config": config, "rootfs": { "type": "layers", "diff_ids": diff_ids } });
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": blob("config.v1+json", configuration.to_string().as_bytes()),
        "layers": layers.iter().map(|layer| blob("layer.v1.tar+gzip", &gzip(layer))).collect::<Vec<_>>(),
    });
    let manifest = blob("manifest.v1+json", manifest.to_string().as_bytes());
    fs::write(folder.join("index.json"), json!({ "schemaVersion": 2, "manifests": [&manifest] }).to_string()).unwrap();
    fs::write(folder.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
    manifest["digest"].as_str().unwrap().to_owned()
}

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

fn with_image(source: &str, scenario: &str) -> Project {
    let project = Project::with(&Lane::native(), scenario);
    project.write("proofrun.toml", format!("[image.it]\n{source}"));
    project
}

pub const LAYERED: &str = "test ! -e /data/gone; cat /data/kept; echo $FROM_IMAGE $PATH; ! cat /data/root-only 2>/dev/null && ! touch /data/new 2>/dev/null";
pub const LAYERED_OUTPUT: &str = "upper\nyes /opt/subject/bin:/usr/bin:/bin\n";

pub fn layered(folder: &Path) -> String {
    let lower = tar_of(&[("data/gone", 0o644, b""), ("data/kept", 0o644, b"lower\n"), ("data/root-only", 0o600, b"")]);
    let upper = tar_of(&[("data/.wh.gone", 0, b""), ("data/kept", 0o644, b"upper\n")]);
    write_layout(
        folder,
        &[root_tar(), lower, upper],
        ARCHITECTURE,
        json!({ "Env": ["FROM_IMAGE=yes", "PATH=/usr/bin:/bin"], "Entrypoint": ["false"], "Volumes": { "/data": {} } }),
    )
}

#[apply(run_once!)]
fn an_oci_layout_runs_under_its_own_digest_with_whiteouts_applied() {
    let project = with_image("archive = '../layout'", &step(LAYERED, ""));
    let digest = layered(&project.beside("layout"));
    let outcome = project.run(&[]).proves();
    assert_eq!(
        (outcome.first_stdout().as_str(), &outcome.manifest()["images"]["it"]["digest"]),
        (LAYERED_OUTPUT, &json!(digest))
    );
}

#[apply(run_once!)]
fn archives_written_by_skopeo_run() {
    require(is_installed("skopeo"), "skopeo");
    for format in ["oci-archive", "docker-archive"] {
        let project = with_image("archive = '../image.tar'", &step(LAYERED, ""));
        layered(&project.beside("layout"));
        let mut skopeo = project.lane.command("skopeo");
        skopeo.args(["--insecure-policy", "copy", "--quiet", "oci:layout", &format!("{format}:image.tar")]);
        assert!(skopeo.current_dir(project.beside("")).status().unwrap().success());
        assert_eq!(project.run(&[]).proves().first_stdout(), LAYERED_OUTPUT);
    }
}

#[apply(run_once!)]
fn a_root_tar_is_named_by_content_and_a_warm_run_does_not_read_it_again() {
    let project = with_image("archive = '../root.tar'", &step("true", ""));
    let digest = |outcome: crate::support::Outcome| outcome.proves().manifest()["images"]["it"]["digest"].clone();
    fs::write(project.beside("root.tar"), root_tar()).unwrap();
    let plain = digest(project.run(&[]).says("making the image"));
    assert!(!project.run(&[]).printed.contains("making the image"));
    fs::write(project.beside("root.tar"), gzip(&root_tar())).unwrap();
    assert_eq!(digest(project.run(&[]).says("making the image")), plain);
}

/// Users' pins depend on it.
#[cfg(target_arch = "x86_64")]
#[apply(run_once!)]
fn the_digest_of_a_root_tar_never_changes() {
    let project = with_image("archive = '../root.tar'", "[[step]]\nrun = ['/none']\nexit = 127");
    fs::write(project.beside("root.tar"), tar_of(&[("file", 0o644, b"content")])).unwrap();
    assert_eq!(
        project.run(&[]).manifest()["images"]["it"]["digest"],
        "sha256:2f19eaf2d91b128cb0bafe77dcaebe80f0b42160f786aeb9847781157adfc900"
    );
}

#[apply(run_once!)]
fn a_script_runs_again_only_when_it_or_its_inputs_change() {
    let project = with_image("script = 'sh make.sh'\ninputs = ['lists/*.txt']", &step("true", ""));
    fs::write(project.beside("root.tar"), root_tar()).unwrap();
    project.write("make.sh", "echo >> ../runs; cp ../root.tar \"$OUT\"").write("lists/a.txt", "a");
    let runs = || project.run(&[]).proves().code.map(|_| fs::read(project.beside("runs")).unwrap().len());
    assert_eq!([runs(), runs()], [Some(1); 2]);
    project.write("lists/a.txt", "b");
    assert_eq!(runs(), Some(2));
    project.write("make.sh", project.read("make.sh") + "\n");
    assert_eq!(runs(), Some(3));
}

#[apply(run_once!)]
fn an_image_that_cannot_be_had_blocks_its_pairs_and_says_why() {
    let token = made_up_token();
    let blocked = |source: &str, cause: &str| {
        with_image(source, &step("true", ""))
            .write("text", "not a tar")
            .run(&[])
            .blocks_on(cause)
            .never_shows(&token)
            .code
    };
    blocked("tools = ['no-such-tool']", "`no-such-tool` is not on this machine's PATH");
    blocked("paths = ['/no/such/path']", "/no/such/path");
    blocked("archive = 'missing.tar'", "missing.tar");
    blocked("archive = 'text'", "is not a tar archive");
    blocked("script = 'true'", "wrote nothing to $OUT");
    blocked(&format!("script = 'echo no mirror for {token}; exit 5'"), "no mirror for [REDACTED");

    let project = with_image("archive = '../layout'", &step("true", ""));
    write_layout(&project.beside("layout"), &[tar_of(&[("a", 0o644, b"")])], "s390x", json!({}));
    project.run(&[]).blocks_on("linux/s390x");
    fs::remove_dir_all(project.beside("layout")).unwrap();
    write_layout(&project.beside("layout"), &[tar_of(&[("b", 0o644, b"")])], ARCHITECTURE, json!({}));
    let layer =
        files_in(&project.beside("layout/blobs")).into_iter().find(|blob| fs::read(blob).unwrap()[0] == 0x1f).unwrap();
    fs::write(layer, "corrupt").unwrap();
    project.run(&[]).blocks_on("is corrupt");
}

#[apply(run_once!)]
fn a_blocked_image_does_not_block_the_pairs_of_another() {
    let project = Project::with(&Lane::native(), &format!("image = 'host'\n{}", step("true", "")));
    project
        .configure("[image.broken]\nscript = 'false'")
        .scenario("other", &format!("image = 'broken'\n{}", step("true", "")));
    assert_eq!(
        project.run(&[]).exits(3).manifest()["counts"],
        json!({ "pass": 1, "fail": 0, "skip": 0, "blocked": 1 })
    );
}

#[apply(run_once!)]
fn a_host_image_follows_the_hosts_files_and_holds_only_what_is_named() {
    let project = with_image("tools = ['bin/greet']\npaths = ['data']", "");
    // A path that the sandbox's own /tmp would hide is moved under /opt/host.
    let data = project.path("data").display().to_string();
    project
        .scenario("case", &step(&format!("greet; cd '/opt/host{data}' || cd '{data}'; cat *; ! command -v git"), ""));
    project.write("bin/greet", "#!/usr/bin/env sh\necho hello\n").chmod("bin/greet", 0o755).write("data/a", "a\n");
    assert_eq!(project.run(&[]).proves().first_stdout(), "hello\na\n");
    project.write("bin/greet", "#!/usr/bin/env sh\necho howdy\n");
    assert_eq!(project.run(&[]).proves().first_stdout(), "howdy\na\n");
    project.write("data/b", "b\n");
    assert_eq!(project.run(&[]).proves().first_stdout(), "howdy\na\nb\n");
}

#[apply(run_once!)]
fn the_hosts_python_brings_its_standard_library() {
    require(is_installed("python3"), "python3");
    let script = "python3 -c 'import json, zlib; print(json.dumps(zlib.crc32(b\"a\")))'";
    with_image("tools = ['python3']", &step(script, "stdout.equals = \"3904355907\\n\"")).run(&[]).proves();
}

#[apply(run_once!)]
fn the_hosts_gcc_compiles_c() {
    require(is_installed("gcc"), "gcc");
    let files = "files = { 'a.c' = \"#include <stdio.h>\\nint main() { puts(\\\"hi\\\"); }\" }\n";
    with_image("tools = ['gcc']", &format!("{files}{}", step("gcc a.c && ./a.out", "stdout.contains = 'hi'")))
        .run(&[])
        .proves();
}

#[apply(run_once!)]
fn sigterm_ends_an_images_script() {
    let sleeper = crate::support::Sleeper::new();
    let project = with_image(&format!("script = 'echo begun; {}; true'", sleeper.command()), &step("true", ""));
    let child = project.start(&[]);
    crate::support::wait_until("the script runs", || sleeper.is_alive());
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    project.wait_for(child).exits(130).says("the run was interrupted");
    crate::support::wait_until("the script is gone", || !sleeper.is_alive());
}

#[apply(run_once!)]
fn an_image_that_differs_from_its_pin_blocks_the_run() {
    let project = with_image("tools = ['bin/greet']", &step("greet", ""));
    project
        .write("bin/greet", "#!/bin/sh\n")
        .chmod("bin/greet", 0o755)
        .proofrun(&["lock"])
        .exits(0)
        .says("pinned   it: sha256:");
    assert_eq!(project.run(&[]).proves().manifest()["images"]["it"]["pinned"], true);
    project.write("bin/greet", "#!/bin/sh\ntrue\n").run(&[]).blocks_on("but proofrun.lock pins sha256:");
    project.proofrun(&["lock", "it"]).exits(0).says("changed  it");
    project.run(&[]).proves();
    project
        .write("proofrun.lock", "<<<<<<< HEAD")
        .run(&[])
        .exits(2)
        .says("proofrun.lock:1:")
        .says("Restore it from git");
}

#[apply(run_once!)]
fn a_host_image_has_the_library_that_glibc_loads_to_end_a_thread() {
    require(cfg!(target_env = "gnu"), "glibc");
    let project = Project::with(&Lane::native(), &step("LD_PRELOAD=libgcc_s.so.1 cat /dev/null", "stderr.equals = ''"));
    project.write("proofrun.toml", "[image.a]\ntools = []").run(&[]).proves();
}
