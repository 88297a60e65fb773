//! Images and subjects that real Nix builds. The flake has no inputs: it copies its programs from this machine.

use crate::support::{Lane, Outcome, Project, is_installed, require, step};

/// `tools` has a shell that runs from the store alone, and `tool` needs `message`.
///
/// Each script ends with `exit 0`, so that bash does not replace itself with its last command. Nix sends SIGKILL to a
/// builder as soon as its output is closed, and the core utilities close theirs a moment before they exit.
const FLAKE: &str = r#"{
  outputs = { self }: let
    make = name: script: derivation { inherit name; system = "SYSTEM"; builder = "/usr/bin/bash"; args = [ "-euc" (script + "\nexit 0") ]; PATH = "/usr/bin"; };
    tools = make "tools" ''
      mkdir -p $out/bin $out/lib
      for name in dash env ls; do
        cp -L /usr/bin/$name $out/bin
        bash /usr/bin/ldd /usr/bin/$name | grep -o '/[^ ]*' | xargs cp -Lf -t $out/lib
        patchelf --set-interpreter $out/lib/ld-linux*.so.? --force-rpath --set-rpath $out/lib $out/bin/$name
      done
      ln -s dash $out/bin/sh
    '';
    message = make "message" "cat ${./message} >$out";
    script = more: ''mkdir -p $out/bin; printf '#!/bin/sh\nread -r line <${message}; echo "$line"\n' >$out/bin/tool; chmod +x $out/bin/tool; ${more}'';
  in { packages.SYSTEM = { inherit tools; tool = make "tool" (script ""); dated = make "dated" (script "date +%s >$out/when"); broken = make "broken" "echo no such header; false"; }; };
}"#;

fn can_run_nix() -> bool {
    is_installed("nix") && is_installed("patchelf") && rustix::process::geteuid().is_root()
}

fn project(configuration: &str, scenario: &str) -> Project {
    // Nix 2.8 refuses a path with spaces or accents.
    let project = Project::named(&Lane::native(), "plain");
    project.scenario("case", scenario).write("proofrun.toml", configuration).write("message", "from the store\n");
    project.write("flake.nix", FLAKE.replace("SYSTEM", &format!("{}-linux", std::env::consts::ARCH))).commit();
    project
}

fn run(project: &Project, flags: &[&str]) -> Outcome {
    let settings = "substituters =\nflake-registry =\nbuild-users-group =\nsandbox-fallback = false\nextra-sandbox-paths = /usr /lib /lib64?";
    project.finish(project.command(&[&["run"], flags].concat()).env("NIX_CONFIG", settings))
}

#[apply(run_once!)]
fn a_closure_is_an_image_on_both_engines_with_nothing_else_of_the_store() {
    require(can_run_nix(), "Nix, patchelf, and root to run Nix with no daemon");
    Lane::required("docker");
    let only_the_closures = r"stdout.matches = '\A(\w+-(message|tools?)\n){2,3}\z'";
    let scenario = step("tool", "stdout.equals = \"from the store\\n\"") + &step("ls /nix/store", only_the_closures);
    let project = project("[image.nix]\nnix = '.#tools'\n[subject]\nnix = '.#tool'", &scenario);
    let [native, docker] =
        ["native", "docker"].map(|engine| run(&project, &["--engine", engine, "--strict"]).proves().manifest());
    assert_eq!(native["evidence_digest"], docker["evidence_digest"]);
    assert_eq!([&docker["images"]["nix"]["pinned"], &docker["build"]["cached"]], [true, false]);
    assert_eq!(native["subject"]["files"][0]["path"], "bin/tool");
    project.proofrun(&["attest", ".proofrun/proof", "--unsigned", "--out", "../signed"]).exits(0);
    assert!(!project.read("../signed/provenance.predicate.json").contains("image nix"), "Nix built it in no image");
    project.write("message", "changed\n");
    run(&project, &[]).fails_for("check");
}

#[apply(run_once!)]
fn a_nix_build_that_fails_or_embeds_the_time_fails_the_run() {
    require(can_run_nix(), "Nix, patchelf, and root to run Nix with no daemon");
    let with =
        |output: &str| project(&format!("[image.host]\ntools = []\n[subject]\nnix = '.#{output}'"), &step("tool", ""));
    run(&with("broken"), &[]).exits(1).says("no such header");
    run(&with("dated"), &["--reproducible"]).exits(1).says("it is not reproducible").says("when: ");
    assert_eq!(run(&with("tool"), &["--reproducible"]).proves().manifest()["build"]["reproducible"], true);
    run(&project("[image.nix]\nnix = '.#missing'", &step("true", "")), &[]).blocks_on("Nix cannot build `.#missing`");
}

#[apply(run_once!)]
fn a_flake_outside_the_commit_is_neither_a_subject_nor_pinned() {
    for flake in
        ["../other#tool", ".?ref=old#tool", ".?rev=0123#tool", "./linked#tool", "./clone#tool", "github:acme/tool"]
    {
        let project = project("", &step("true", ""));
        project.write("../other/flake.nix", "").link("linked", "../other").write(".gitignore", "clone\n");
        project.git(&["init", "--quiet", "clone"]);
        project.configure(&format!("[subject]\nnix = '{flake}'\n")).run(&[]).exits(2).says("the project's own flake");
        project.write("proofrun.toml", format!("[image.nix]\nnix = '{flake}'\n")).commit();
        project.run(&["--strict"]).blocks_on("is not pinned");
    }
}
