use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use crate::support::{Lane, Outcome, Project, step};

fn shell(project: &Project, arguments: &[&str], script: &str) -> Outcome {
    project.write("../script", script);
    let mut command = project.command(&[&["shell", "--engine", project.lane.engine], arguments].concat());
    project.finish(command.stdin(File::open(project.beside("script")).unwrap()))
}

#[apply(run_in_every_lane!)]
fn a_shell_has_the_state_from_just_before_a_step_and_leaves_the_proof_alone(lane: &Lane) {
    let steps = [
        step("mkdir sub; echo one > log; echo 7", "capture = { N = '(\\d)' }"),
        step("echo two >> ../log", "name = 'second'\ncwd = 'sub'"),
    ];
    let project = Project::with(lane, &format!("canaries = ['TOKEN']\n{}", steps.concat()));
    assert_eq!(
        shell(&project, &["case", "--before", "second"], "pwd; cat ../log; echo $N").exits(0).stdout,
        "/work/sub\none\n7\n"
    );
    shell(&project, &["case"], "echo $TOKEN; cat log").exits(1).says("No such file").never_shows("canary_");
    assert!(!project.path(".proofrun").exists());
}

#[apply(run_in_every_lane!)]
fn keep_saves_the_files_of_a_failed_pair_outside_the_bundle(lane: &Lane) {
    let project = Project::with(lane, &step("echo left > a; ln a b; ln -s /etc c; echo home > ~/d; false", ""));
    project
        .scenario("passing", &step("touch a", ""))
        .run(&["--keep"])
        .exits(1)
        .says("kept the files of case in .proofrun/kept/case-");
    let kept: Vec<_> =
        fs::read_dir(project.path(".proofrun/kept")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!((kept.len(), kept[0].metadata().unwrap().permissions().mode() & 0o777), (1, 0o700));
    assert_eq!(
        ["work/b", "user/d"].map(|file| fs::read_to_string(kept[0].join("files").join(file)).unwrap()),
        ["left\n", "home\n"]
    );
    project.proofrun(&["verify", ".proofrun/proof", "--integrity-only"]).exits(0);
}
