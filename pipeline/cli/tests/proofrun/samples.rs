//! The sample projects in `fixtures/`.

use std::fs;
use std::path::Path;

use crate::support::{Lane, Outcome, Project, files_in, is_installed, require};

/// A copy of the samples in a repository of its own, so that the checkout's state does not matter.
pub fn copy_of_samples(lane: &Lane) -> Project {
    let (project, root) = (Project::new(lane), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    for file in
        ["fixtures", "images", "proof/scenarios", "snapshots"].iter().flat_map(|folder| files_in(&root.join(folder)))
    {
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap();
        if !path.contains("/.proofrun/") && !path.contains("/target/") {
            project.write(path, "");
            fs::copy(&file, project.path(path)).unwrap();
        }
    }
    project.commit();
    project
}

fn run_sample(project: &Project, name: &str, engine: &str) -> Outcome {
    project.proofrun(&["-C", &format!("fixtures/{name}"), "run", "--engine", engine, "--out", ".proofrun/proof"])
}

/// Gives the project, after a run on the docker engine.
fn is_proven_alike_on_both_engines(name: &str, pairs: usize) -> Project {
    let project = copy_of_samples(&Lane::native());
    let native = run_sample(&project, name, "native").proves().manifest();
    assert_eq!(native["counts"]["pass"], pairs);
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"]).exits(0);
    Lane::required("docker");
    assert_eq!(run_sample(&project, name, "docker").proves().manifest()["evidence_digest"], native["evidence_digest"]);
    project
}

pub fn can_make_debian() -> bool {
    is_installed("mmdebstrap") && rustix::process::geteuid().is_root()
}

#[apply(run_once!)]
fn the_quick_start_is_proven_and_fails_when_its_program_is_broken() {
    is_proven_alike_on_both_engines("quickstart", 11);
    let (project, main) = (copy_of_samples(&Lane::native()), "fixtures/quickstart/src/main.rs");
    project.write(main, project.read(main).replace("word.to_lowercase()", "word.to_owned()"));
    run_sample(&project, "quickstart", "native").exits(1).says("FAIL     added-file@journal");
}

#[apply(run_once!)]
fn the_debian_sample_is_proven() {
    require(can_make_debian(), "mmdebstrap, and root to run it");
    is_proven_alike_on_both_engines("debian-tools", 21);
}

#[apply(run_once!)]
fn the_python_sample_is_installed_from_its_wheel_and_fetches_once() {
    require(can_make_debian(), "mmdebstrap, and root to run it");
    let project = is_proven_alike_on_both_engines("python", 3);
    let module = "fixtures/python/src/slugger/__init__.py";
    project.write(module, project.read(module).replace(".lower()", ""));
    assert_eq!(run_sample(&project, "python", "native").exits(1).manifest()["build"]["fetch_cached"], true);
}

#[apply(run_once!)]
fn the_node_sample_is_installed_from_its_package_and_fails_when_that_lacks_a_file() {
    require(can_make_debian(), "mmdebstrap, and root to run it");
    let project = is_proven_alike_on_both_engines("node", 3);
    let package = "fixtures/node/package.json";
    project.write(package, project.read(package).replace("[\"bin\", \"lib\"]", "[\"bin\"]"));
    run_sample(&project, "node", "docker").exits(1).says("ERR_MODULE_NOT_FOUND");
}

/// Each way to break the subject is an edit, with the pair that must then fail and the reason.
fn fails_when_broken(name: &str, file: &str, pairs: usize, breaks: &[(&str, &str, &str, &str)]) {
    is_proven_alike_on_both_engines(name, pairs);
    let (project, file) = (copy_of_samples(&Lane::native()), format!("fixtures/{name}/{file}"));
    let sound = project.read(&file);
    for (old, new, id, reason) in breaks {
        project.write(&file, sound.replace(old, new));
        let manifest = run_sample(&project, name, "native").exits(1).manifest();
        let pair = manifest["pairs"].as_array().unwrap().iter().find(|pair| pair["id"] == *id).unwrap();
        assert_eq!(pair["reason"], *reason, "{new}");
    }
}

#[apply(run_once!)]
fn the_workspace_sample_catches_a_broken_contract_row_and_secret() {
    require(is_installed("jq") && is_installed("sqlite3"), "jq and sqlite3");
    let breaks = [
        ("state=dirty", "state=clean", "status@dirty", "snapshot"),
        ("id=$(jq --raw-output .id \"$2\")", ":", "handover@clean", "check"),
        ("|| fail missing-branch", "|| :", "refusals@missing-branch", "exit"),
        ("insert into", "create table if not exists logins as select '$WS_TOKEN'; insert into", "status@clean", "leak"),
    ];
    fails_when_broken("workspace", "ws.sh", 5, &breaks);
}

#[apply(run_once!)]
fn the_merge_bot_sample_catches_an_early_merge_and_an_unknown_call() {
    require(is_installed("jq"), "jq");
    let breaks = [
        ("!= SUCCESS", "= FAILURE", "merge@tiny", "exit"),
        ("echo merged", "gh pr comment 7 || :", "merge@monorepo", "stub"),
        ("\"$(field headRefOid)\"", "\"$(git -C remote.git rev-parse topic)\"", "merge@tiny", "exit"),
    ];
    fails_when_broken("merge-bot", "bot.sh", 2, &breaks);
}

#[apply(run_once!)]
fn the_generator_sample_catches_a_use_of_node_and_a_hostile_id() {
    let breaks = [
        ("mkdir -p", "node --version || :; mkdir -p", "without-node", "stub"),
        (" | *[!a-z0-9-]*", "", "hostile-id", "check"),
    ];
    fails_when_broken("generator", "scaffold.sh", 2, &breaks);
}

/// The root project builds proofrun in its pinned image, which is slow. This runs its suite on the binary at hand.
#[apply(run_once!)]
fn proofruns_own_scenarios_pass() {
    require(is_installed("jq") && is_installed("sqlite3"), "jq and sqlite3");
    let project = copy_of_samples(&Lane::native());
    let own = include_str!("../../../../proofrun.toml");
    let image = "[image.host]\ntools = ['git', 'jq', 'sqlite3', 'bash', 'ldd']\n";
    project
        .write("proofrun.toml", format!("{image}{}", &own[own.find("[run]").unwrap()..]))
        .write("../subject/bin/proofrun", "");
    fs::copy(project.lane.proofrun().get_program(), project.beside("subject/bin/proofrun")).unwrap();
    project.run(&["--candidate", "../subject"]).proves();
}
