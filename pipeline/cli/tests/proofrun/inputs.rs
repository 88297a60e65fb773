//! What counts as the source, and when it is dirty.

use std::fs;

use serde_json::{Value, json};

use crate::support::{HOST_IMAGE, Lane, Project, step};

fn committed() -> Project {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.write("src/main", "one").write(".gitignore", "ignored\n").commit();
    project
}

fn source(project: &Project) -> Value {
    project.run(&[]).proves().manifest()["source"].clone()
}

#[apply(run_once!)]
fn outside_git_there_is_no_commit() {
    let source = source(&Project::with(&Lane::native(), &step("true", "")));
    assert_eq!((&source["commit"], &source["dirty"]), (&Value::Null, &Value::Null));
}

#[apply(run_once!)]
fn runs_and_ignored_files_leave_the_source_clean() {
    let project = committed();
    let before = source(&project);
    assert_eq!((&before["commit"], &before["dirty"]), (&json!(project.git(&["rev-parse", "HEAD"])), &json!(false)));
    assert_eq!(source(project.write("ignored", "x")), before);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[apply(run_once!)]
fn any_difference_in_the_bytes_is_dirty_whatever_git_is_told() {
    let changes: [fn(&Project); 5] = [
        |project| _ = project.write("src/main", "two"),
        |project| _ = project.write("untracked", ""),
        |project| _ = project.chmod("src/main", 0o755),
        |project| fs::remove_file(project.path("src/main")).unwrap(),
        |project| _ = project.write("src/main", "two").git(&["update-index", "--assume-unchanged", "src/main"]),
    ];
    for change in changes {
        let project = committed();
        let before = source(&project);
        change(&project);
        let after = source(&project);
        assert!(after["dirty"] == true && after["digest"] != before["digest"], "{after}");
    }
}

#[apply(run_once!)]
fn a_project_in_a_subfolder_builds_from_its_folder_with_all_the_source_or_only_its_own() {
    let project = Project::new(&Lane::native());
    fs::remove_file(project.path("proofrun.toml")).unwrap();
    project.write("shared/library", "").write("tools/cli/scenarios/case.toml", step("cat /opt/subject/seen", ""));
    let subject = "[subject]\nbuild = '(pwd; ls /src; git status --porcelain; git rev-parse HEAD) > $PREFIX/seen'\n";
    for (paths, expected) in
        [("", "/src/tools/cli\nshared\ntools\n"), ("[paths]\nsource = '.'", "/src\nproofrun.toml\nscenarios\n")]
    {
        let head = project.write("tools/cli/proofrun.toml", format!("{HOST_IMAGE}{subject}{paths}")).commit();
        let outcome = project.run(&["-C", "tools/cli", "--out", ".proofrun/proof"]).proves();
        assert_eq!(outcome.first_stdout(), format!("{expected}{head}\n"));
        assert_eq!(outcome.manifest()["source"]["dirty"], false);
    }
}

#[apply(run_once!)]
fn a_submodule_is_source_and_is_held_to_the_recorded_commit() {
    let (project, library) = (committed(), committed());
    project.configure("[subject]\nbuild = 'cp library/src/main $PREFIX/'");
    project.git(&["submodule", "--quiet", "add", library.path("").to_str().unwrap(), "library"]);
    project.commit();
    assert_eq!(source(&project)["dirty"], false);
    project.write("library/src/main", "two").git(&[
        "-C",
        "library",
        "commit",
        "--quiet",
        "--all",
        "--message",
        "ahead",
    ]);
    assert_eq!(source(&project)["dirty"], true);
}

#[apply(run_once!)]
fn a_file_past_the_size_limit_is_refused_without_being_read() {
    let project = committed();
    fs::File::create(project.path("disk.img")).unwrap().set_len(1 << 40).unwrap();
    project.run(&[]).exits(2).says("disk.img is larger than 4 GiB");
}

#[apply(run_once!)]
fn outside_git_an_ignored_scenario_is_named_too() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project
        .write(".gitignore", "build*\n")
        .scenario("build", &step("false", ""))
        .run(&[])
        .exits(2)
        .says("git ignores 1 scenario, which would never run: scenarios/build.toml");
    project.write(".gitignore", "*\n").run(&[]).exits(2).says("a .gitignore beside it ignores it");
}
