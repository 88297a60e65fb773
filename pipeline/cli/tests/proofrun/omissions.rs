//! No test may be left out of a run without a word, and no editor's file may be taken for one.

use std::fs;

use crate::support::{Lane, Project, step};

fn passing() -> Project {
    Project::with(&Lane::native(), &step("true", ""))
}

#[apply(run_once!)]
fn a_scenario_that_git_ignores_is_an_error_and_keeps_its_snapshot() {
    let project = passing();
    project.scenario("build/listing", &step("echo a", "snapshot = true")).run(&["--update"]).exits(0);
    project.write(".gitignore", "/scenarios/build/\n").commit();
    for flag in ["--strict", "--update"] {
        project.run(&[flag]).exits(2).says("scenarios/build/listing.toml").says("git check-ignore");
    }
    assert!(project.path("snapshots/build/listing/_.snap").exists());

    project.write(".gitignore", "").write("scenarios/.gitignore", "*.t\n").write("scenarios/a.t", "  $ false\n");
    project.run(&[]).exits(2).says("scenarios/a.t");
}

#[apply(run_once!)]
fn ignored_files_that_are_no_tests_do_not_stop_a_run() {
    let project = passing();
    project.write(".gitignore", "target/\nlocal.toml\n").write("scenarios/local.toml", "colour = true\n");
    project.write("scenarios/target/CACHEDIR.TAG", "").scenario("target/package/copy", &step("false", ""));
    project.run(&[]).proves();
}

#[apply(run_once!)]
fn a_glob_cannot_pass_over_a_fixture_or_recipe_that_git_ignores() {
    let project = Project::with(&Lane::native(), &format!("fixtures = ['*']\n{}", step("true", "")));
    project.write("fixtures/kept/a", "").write("fixtures/build/a", "").write("fixtures/__pycache__/a.pyc", "");
    project.write(".gitignore", "build/\n__pycache__/\n").run(&[]).exits(2).says("git ignores the fixture `build`");
    fs::remove_dir_all(project.path("fixtures/build")).unwrap();
    project.run(&[]).proves();
    project.write("fixtures/kept.toml", step("false", "")).write("fixtures/.gitignore", "kept.toml\n");
    project.run(&[]).exits(2).says("git ignores the fixture `kept` or its recipe");
}

#[apply(run_once!)]
fn the_users_own_ignore_rules_do_not_change_the_suite() {
    let project = passing();
    project.commit();
    let rules = project.beside("ignore");
    fs::write(&rules, "*.toml\n*.log\n.idea/\n").unwrap();
    project.git(&["config", "core.excludesFile", rules.to_str().unwrap()]);
    let outcome = project.write(".idea/workspace", "").run(&[]).proves();
    assert_eq!(outcome.manifest()["source"]["dirty"], false, "outside the suite, they still count");

    project.write(".git/info/exclude", "hidden/\n").write("fixtures/logs/a.log", "ERROR\n");
    project
        .scenario("hidden/clean", &format!("fixtures = ['logs']\n{}", step("cat a.log", "stdout.excludes = 'ERROR'")));
    project.run(&[]).exits(1).says("hidden/clean@logs").says("stdout.excludes");
}

#[apply(run_once!)]
fn a_submodule_that_is_not_checked_out_cannot_hide_tests_or_pass_for_clean() {
    let library = Project::new(&Lane::native());
    library.write("fails.toml", step("false", "")).commit();
    for (place, is_in_suite) in [("scenarios/shared", true), ("fixtures", true), ("vendor", false)] {
        let project = passing();
        project.proofrun(&["lock"]).exits(0);
        project.commit();
        project.git(&["submodule", "--quiet", "add", library.path("").to_str().unwrap(), place]);
        let commit = project.commit();
        project.git(&["submodule", "--quiet", "deinit", "--all"]);
        if is_in_suite {
            project.run(&[]).exits(2).says(place).says("git submodule update");
        } else {
            project.run(&[]).proves().says("the source lacks 1 submodule");
            project.proofrun(&["verify", ".proofrun/proof", "--commit", &commit]).exits(1);
            project.run(&["--strict"]).blocks_on("git submodule update");
        }
    }
}

#[apply(run_once!)]
fn a_sparse_checkout_cannot_hide_tests() {
    let project = passing();
    project.scenario("deep/fails", &step("false", "")).commit();
    project.git(&["sparse-checkout", "set", "--no-cone", "/*", "!/scenarios/deep/"]);
    project.run(&[]).exits(2).says("a sparse checkout").says("scenarios/deep/fails.toml");
}

#[apply(run_once!)]
fn a_test_with_the_wrong_ending_is_an_error() {
    let project = passing();
    let (steps, cram) = (step("false", ""), "  $ false\n".to_owned());
    let scenarios =
        ["a.tml", "a.toml.txt", "a.toml ", "a", "a.yaml", "deep/a.tolm"].map(|name| (name, &steps, ".toml"));
    let cram_files = ["a.cram", "a.t.txt", "a.t ", "a"].map(|name| (name, &cram, ".t"));
    for (name, text, ending) in scenarios.into_iter().chain(cram_files) {
        let path = format!("scenarios/{name}");
        project.write(&path, text).run(&[]).exits(2).says(&format!("`{path}`")).says(&format!("end in `{ending}`"));
        fs::remove_file(project.path(path)).unwrap();
    }
    project.write("fixtures/made.tml", &steps).run(&[]).exits(2).says("fixtures/made.tml");
}

#[apply(run_once!)]
fn documents_helpers_and_copies_may_lie_among_the_scenarios() {
    let project = passing();
    let steps = step("false", "");
    project.write("scenarios/README.md", format!("Write one like this:\n\n```toml\n{steps}```\n"));
    project.write("scenarios/README", "Run it:\n\n  $ proofrun run\n").write("scenarios/case.toml.orig", &steps);
    project.write("scenarios/a.t.err", "  $ false\n").write("scenarios/shared.steps", step("true", ""));
    project.scenario("including", "[[step]]\ninclude = 'scenarios/shared.steps'\n").run(&[]).proves();
}

#[apply(run_once!)]
fn an_editors_files_are_neither_tests_nor_changes() {
    let project = Project::with(
        &Lane::native(),
        &format!("fixtures = ['*']\n{}", step("ls -A", "stdout.equals = \"a\\nkept~\\n\"")),
    );
    project.write("fixtures/one/a", "").write("fixtures/one/kept~", "").proofrun(&["lock"]).exits(0);
    project.commit();
    let digest = project.run(&[]).proves().manifest()["evidence_digest"].clone();
    project.link("scenarios/.#case.toml", "me@host.1:1").write("scenarios/._case.toml", b"\0\x05\x16\x07\xff");
    for stray in [
        "scenarios/case.toml~",
        "scenarios/#case.toml#",
        "scenarios/.case.toml.swp",
        "fixtures/._one.toml",
        "fixtures/one/.DS_Store",
    ] {
        project.write(stray, step("false", ""));
    }
    assert_eq!(project.run(&[]).proves().manifest()["evidence_digest"], digest);

    project.commit();
    fs::remove_file(project.path("fixtures/one/.DS_Store")).unwrap();
    project.run(&[]).proves();
}
