//! `doctor`, and the same checks before a run.

use serde_json::Value;

use crate::support::{Lane, Project, files_in, step};

fn problems(project: &Project, arguments: &[&str]) -> Vec<String> {
    let outcome = project.proofrun(&[&["doctor", "--json"], arguments].concat());
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| (check["level"] == "ok") == check["cure"].is_null()), "{report}");
    let problems: Vec<String> =
        checks.iter().filter(|check| check["level"] == "problem").map(Value::to_string).collect();
    assert_eq!((report["ok"] == true, outcome.code == Some(0)), (problems.is_empty(), problems.is_empty()));
    problems
}

#[apply(run_once!)]
fn doctor_finds_nothing_in_a_sound_project_and_changes_nothing() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.commit();
    let before = files_in(&project.beside(""));
    let outcome = project.finish(project.command(&["doctor"]).env("PROOFRUN_CACHE", project.beside("cache"))).exits(0);
    outcome.says("native, with").says("clean at commit").says("is not in the cache").says("help: run `proofrun lock`");
    assert!(files_in(&project.beside("")) == before && !project.beside("cache").exists());
    project.proofrun(&["doctor", "-C", ".."]).exits(0).says("there is no proofrun.toml");
}

#[apply(run_once!)]
fn each_problem_is_named_by_doctor_and_blocks_a_run_before_anything_is_made() {
    let cases = [
        (".env", "", ".env"),
        ("packages/tool-1.0.tgz", "", "tool-1.0.tgz"),
        ("id.pem", "[doctor]\nforbid = ['*.pem']", "id.pem"),
        ("a", "[doctor]\ntools = { git = '99.1' }", "install git 99.1 or later"),
        ("a", "[doctor]\ntools = { no-such-tool = '*' }", "`no-such-tool` is not on PATH"),
        ("a", "[doctor]\nfree_disk = '900TiB'", "is required"),
    ];
    for (file, settings, expected) in cases {
        let project = Project::with(&Lane::native(), &step("true", ""));
        project.configure(settings).write(file, "");
        assert!(problems(&project, &[]).iter().any(|problem| problem.contains(expected)), "{expected}");
        assert!(project.run(&[]).blocks_on(expected).manifest()["engine"].is_null());
    }
}

#[apply(run_once!)]
fn ignored_allowed_and_test_files_and_published_bundles_are_not_forbidden() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.configure("[doctor]\nallow = ['vendor/*.tgz']\ntools = { git = '2.0' }").write(".gitignore", ".env\n");
    for file in [".env", ".env.example", "vendor/library.tgz", "fixtures/app/.env", "src/testdata/a.tar.gz"] {
        project.write(file, "");
    }
    project.run(&[]).proves();
    project.proofrun(&["publish", ".proofrun/proof", "--to", "proof.tar.gz"]).exits(0);
    assert_eq!(problems(&project, &[]), [""; 0]);
}

#[apply(run_once!)]
fn doctor_sees_images_pins_the_output_folder_and_mistakes() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    assert!(problems(&project, &["--strict"]).iter().any(|problem| problem.contains("is not pinned")));
    assert!(
        problems(&project, &["--out", "scenarios/.."]).len() == 1
            && problems(project.write("mine/file", ""), &["--out", "mine"]).len() == 1
    );
    project.proofrun(&["lock"]).exits(0);
    project.write("proofrun.toml", "[image.host]\ntools = []").run(&[]).exits(3);
    assert!(problems(&project, &[])[0].contains("proofrun.lock pins"));
    assert!(
        problems(project.write("proofrun.toml", "[image.host]\ntools = ['no-such-tool']"), &[])[0]
            .contains("no-such-tool")
    );
    project
        .scenario("case", "[[step]]\nrnu = ''")
        .proofrun(&["doctor"])
        .exits(2)
        .says("did you mean `run`?")
        .says("native, with");
}
