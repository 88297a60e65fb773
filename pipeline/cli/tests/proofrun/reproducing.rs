//! `--reproducible` and `replay`.

use crate::support::{Lane, Project, SCRIPT_SUBJECT, step};

fn building(command: &str) -> Project {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project
        .configure(&format!(
            "[subject]\ncache = ['kept']\nbuild = \"\"\"mkdir $PREFIX/share; cd $PREFIX/share; {command}\"\"\""
        ))
        .commit();
    project
}

#[apply(run_once!)]
fn a_build_that_embeds_the_time_is_caught_and_told_where() {
    let project = building("(echo same; echo built at $(date +%s)) >stamp; touch same at-$(date +%s)");
    project.run(&[]).proves();
    let outcome = project
        .run(&["--reproducible"])
        .exits(1)
        .says("two builds differ in 3 files")
        .says("only the second build has it");
    let outcome = outcome.says("share/stamp: ").says(", line 2").says("built at ");
    assert_eq!(outcome.manifest()["build"]["reproducible"], false);
}

#[apply(run_once!)]
fn the_commits_time_is_the_builds_and_its_sources() {
    let project = building(
        "echo $SOURCE_DATE_EPOCH $(stat -c %Y /src/proofrun.toml) >stamp; tar -cf source.tar -C /src scenarios",
    );
    let manifest = project.run(&["--reproducible", "--save-subject", "../subject"]).proves().manifest();
    assert_eq!(manifest["build"]["reproducible"], true);
    assert_eq!(
        project.read("../subject/share/stamp"),
        format!("{0} {0}\n", project.git(&["log", "-1", "--format=%ct"]))
    );
    project.run(&["--save-subject", "../subject"]).exits(2).says("is not empty");
}

#[apply(run_once!)]
fn a_stranger_on_the_other_engine_gets_the_same_digest_from_a_fresh_clone() {
    let (stranger, project) = (Project::new(&Lane::required("another_user")), Project::new(&Lane::required("docker")));
    project
        .write("tool/proofrun.toml", format!("[image.host]\ntools = []\n{SCRIPT_SUBJECT}"))
        .write("tool/tool.sh", "#!/bin/sh\necho hi\n");
    project.write("tool/scenarios/case.toml", step("tool", "stdout.equals = \"hi\\n\"")).commit();
    project.proofrun(&["-C", "tool", "run", "--engine", "docker", "--out", ".proofrun/proof"]).proves();
    project
        .proofrun(&["publish", ".proofrun/proof", "--to", stranger.beside("proof.tar.gz").to_str().unwrap()])
        .exits(0);
    project.write("tool/tool.sh", "#!/bin/sh\necho later\n").commit();
    project.git(&["clone", "--quiet", "--no-hardlinks", ".", stranger.beside("clone").to_str().unwrap()]);
    stranger
        .proofrun(&["-C", "../clone", "replay", "../proof.tar.gz", "--engine", "native"])
        .exits(0)
        .says("the same: commit");
}

#[apply(run_once!)]
fn a_replay_names_the_input_or_pair_that_differs() {
    let project = building("cat /proc/sys/kernel/random/uuid >chance");
    project.run(&[]).proves();
    project.proofrun(&["replay", ".proofrun/proof"]).exits(1).says("the subject's file share/chance was sha256:");

    // A daemon's sandbox has a /sys, and a native one has not.
    let project = Project::with(&Lane::required("docker"), &step("test -d /sys/kernel", ""));
    project.commit();
    project.run(&[]).proves();
    project.proofrun(&["replay", ".proofrun/proof", "--engine", "native"]).exits(1).says("the pair `case` was pass");
    project.write("notes", "").run(&[]).proves();
    project.proofrun(&["replay", ".proofrun/proof"]).exits(2).says("uncommitted changes");
}
