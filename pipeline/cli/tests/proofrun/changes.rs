//! `--changed-since`.

use crate::support::{Lane, Project, step};

fn project(rules: &str) -> Project {
    let project = Project::with(&Lane::native(), "[[step]]\ninclude = 'docs/steps.toml'\n");
    project.configure(&format!("[changes]\n{rules}")).write("docs/steps.toml", step("true", ""));
    project
        .write("src/deep/main.rs", "1")
        .write("docs/guide.md", "1")
        .write("notes", "1")
        .write("fixtures/f/README.md", "1");
    project.commit();
    project
}

fn is_required(project: &Project, since: &str) -> bool {
    let outcome = project.run(&["--changed-since", since]).exits(0);
    let has_run = outcome.manifest()["counts"]["pass"] == 1;
    assert_eq!(outcome.file("summary.md").contains("proofrun: not required"), !has_run);
    has_run
}

#[apply(run_once!)]
fn only_what_the_rules_name_or_the_suite_holds_requires_a_proof() {
    let project = project("require = ['*.rs', 'docs/**']\nignore = ['docs/*', '*.md']");
    let cases = [
        ("docs/guide.md", false),
        ("notes", false),
        ("src/deep/né w.rs", true),
        ("docs/steps.toml", true),
        ("fixtures/f/README.md", true),
        ("proofrun.toml", true),
    ];
    for (path, expected) in cases {
        project.write(path, std::fs::read_to_string(project.path(path)).unwrap_or_default() + "\n# more\n");
        assert_eq!(is_required(&project, "HEAD"), expected, "{path}, not committed");
        project.commit();
        assert_eq!(is_required(&project, "HEAD~"), expected, "{path}");
    }
    project.git(&["mv", "src/deep/main.rs", "docs/main.md"]);
    project.commit();
    assert!(is_required(&project, "HEAD~"));
}

#[apply(run_once!)]
fn what_the_other_branch_has_gained_does_not_count_and_not_required_is_not_proven() {
    let project = project("ignore = ['*.md']");
    project.git(&["checkout", "--quiet", "-b", "other"]);
    project.write("notes", "2").commit();
    project.git(&["checkout", "--quiet", "main"]);
    project.write("docs/guide.md", "2").commit();
    assert!(!is_required(&project, "other"));
    project.proofrun(&["verify", ".proofrun/proof"]).exits(1).says("no change requires a proof");
    project.proofrun(&["verify", ".proofrun/proof", "--integrity-only"]).exits(0);
}

#[apply(run_once!)]
fn a_doubt_is_never_taken_for_no_change() {
    project("").run(&["--changed-since", "origin/main"]).exits(2).says("fetch it first");
    project("require = ['scr/**']")
        .run(&["--changed-since", "HEAD"])
        .exits(2)
        .says("no file of the source matches `scr/**`");
}

#[apply(run_once!)]
fn whatever_an_image_is_made_from_requires_the_proof() {
    for (image, input, other) in [
        ("tools = ['./bin/helper']", "bin/helper", "bin/other"),
        ("tools = ['./linked/helper']", "bin/helper", "bin/other"),
        ("paths = ['images']", "images/tool.conf", "bin/other"),
        ("paths = ['images']", "bin/helper", "bin/other"),
        ("dockerfile = 'images/Dockerfile'", "images/tool.conf", "images/ignored"),
        ("dockerfile = 'images/Dockerfile'", "images/.dockerignore", "bin/other"),
        ("archive = 'images/link'", "bin/helper", "bin/other"),
        ("script = 'sh \"./bin/helper\"'", "bin/helper", "bin/other"),
        ("script = 'true'\ninputs = ['linked/h*']", "bin/helper", "bin/other"),
        ("nix = './images#tools'", "images/tool.conf", "images/README.md"),
    ] {
        let project = Project::with(&Lane::native(), &step("true", ""));
        project.write("proofrun.toml", format!("[image.main]\ntools = ['git']\n[image.other]\n{image}\n[run]\nimage = 'main'\n[changes]\nrequire = ['src']\nignore = ['*.md']\n"));
        project.write("src/main", "").write("bin/helper", "").write("images/flake.nix", "").link("linked", "bin");
        project.write("images/Dockerfile", "FROM scratch\nCOPY . /\n").write("images/.dockerignore", "ignored\n");
        project.link("images/link", "../bin/helper").commit();
        project.write(other, "changed").run(&["--changed-since", "HEAD"]).exits(0).says("not required");
        project
            .write(input, "ignored\nchanged")
            .run(&["--changed-since", "HEAD"])
            .proves()
            .says(&format!("{input} has changed"));
    }
}

#[apply(run_once!)]
fn the_target_of_a_required_link_requires_a_proof() {
    let project = project("require = ['src']");
    let since = project.link("src/linked", "../notes").commit();
    project.write("docs/guide.md", "2").commit();
    assert!(!is_required(&project, &since));
    project.write("notes", "2").commit();
    assert!(is_required(&project, &since));
}
