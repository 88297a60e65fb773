//! `proofrun init`.

use std::fs;

use crate::support::{Lane, Project, files_in, is_installed, require};

fn project_of(files: &[(&str, &str)]) -> Project {
    let project = Project::new(&Lane::native());
    fs::remove_file(project.path("proofrun.toml")).unwrap();
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
    project
}

/// With this machine's tools in place of the registry's image.
fn run_with_tools(project: &Project, tools: &str) -> crate::support::Outcome {
    let written = project.read("proofrun.toml");
    let reference = written.lines().find(|line| line.starts_with("ref = ")).unwrap();
    project.write("proofrun.toml", written.replace(reference, &format!("tools = [{tools}]"))).run(&[])
}

#[apply(run_once!)]
fn a_cargo_workspace_is_proven_and_fails_when_its_program_does() {
    let project = project_of(&[
        ("Cargo.toml", "\u{feff}[workspace]\r\nmembers = ['a-lib', 'the cli']\r\nresolver = '2'\r\n"),
        ("a-lib/Cargo.toml", "[package]\nname = 'a-lib'\n"),
        ("a-lib/src/lib.rs", ""),
        ("the cli/Cargo.toml", "[package]\nname = 'cli'\n"),
        ("the cli/src/bin/greet.rs", "fn main() {}"),
        ("Makefile", "all:\n"),
    ]);
    project.proofrun(&["init"]).exits(0).says("a Cargo project");
    run_with_tools(&project, "'cargo', 'rustc', 'cc'").proves();
    project.write("the cli/src/bin/greet.rs", "fn main() { panic!() }").run(&[]).fails_for("exit");
}

#[apply(run_once!)]
fn a_makefile_is_proven_with_and_without_an_install_target() {
    require(is_installed("make"), "make");
    for install in ["", "install: tool\n\tinstall -D tool $(PREFIX)/bin/tool\n"] {
        let project =
            project_of(&[("Makefile", &format!("PREFIX = /usr\ntool:\n\tsleep 0.05; cp /bin/echo tool\n{install}"))]);
        project.proofrun(&["init"]).exits(0);
        assert!(run_with_tools(&project, "'make'").proves().file("pairs/starts/_/01-step.stdout").contains("Usage"));
    }
}

#[apply(run_once!)]
fn the_programs_name_is_found_where_each_language_keeps_it() {
    let cases: [(&[(&str, &str)], &str); 8] = [
        (&[("go.mod", "module example.com/tool/v2\n"), ("main.go", "package main\n")], "tool"),
        (
            &[
                ("go.mod", "module example.com/b\n"),
                ("b.go", "package b\n"),
                ("cmd/a/a.go", "package main\n"),
                ("cmd/b/b.go", "package main\n"),
            ],
            "b",
        ),
        (&[("package.json", r#"{"name": "@team/tool", "bin": "cli.js"}"#)], "tool"),
        (
            &[("package.json", r#"{"name": "docs"}"#), ("pyproject.toml", "[project.scripts]\nfirst = 'a:main'\n")],
            "first",
        ),
        (&[("setup.py", "setup(entry_points={'console_scripts': ['old-style = a.b:main']})")], "old-style"),
        (&[("setup.py", "setup(scripts=['bin/plain.py'])"), ("Makefile", "lint:\n")], "plain.py"),
        (&[("setup.cfg", "[options]\nscripts =\n    bin/listed\n")], "listed"),
        (&[("setup.cfg", "[options.entry_points]\nconsole_scripts =\n    cfg = a:main\n")], "cfg"),
    ];
    for (files, name) in cases {
        let project = project_of(files);
        project.proofrun(&["init"]).exits(0);
        let scenario =
            files_in(&project.path("")).into_iter().find(|file| file.ends_with("scenarios/starts.toml")).unwrap();
        assert!(fs::read_to_string(scenario).unwrap().contains(&format!("run = \"{name} --help")), "{name}");
        assert_eq!(project.proofrun(&["list"]).exits(0).stdout, "starts\n");
    }
}

#[apply(run_once!)]
fn nothing_is_overwritten_and_the_workflow_can_be_added_later() {
    require(is_installed("actionlint"), "actionlint");
    project_of(&[("README", "")]).proofrun(&["init"]).exits(2).says("by hand");
    let project = project_of(&[("Makefile", "all:\n"), ("scenarios/starts.toml", "mine")]);
    project.proofrun(&["init", "--image", "Not A Reference"]).exits(2);
    project.proofrun(&["init"]).exits(0).says("kept     scenarios/starts.toml");
    project.write("proofrun.toml", "mine").proofrun(&["init"]).exits(2).says("there already");
    project.proofrun(&["init", "--workflow", &format!("team/proofrun@{}", "a".repeat(40))]).exits(0);
    assert_eq!([project.read("proofrun.toml"), project.read("scenarios/starts.toml")], ["mine", "mine"]);
    assert!(
        project
            .lane
            .command("actionlint")
            .arg(project.path(".github/workflows/proofrun.yml"))
            .status()
            .unwrap()
            .success()
    );
}

#[apply(run_once!)]
fn a_python_package_is_proven_and_fails_when_it_cannot_be_imported() {
    require(crate::samples::can_make_debian(), "mmdebstrap and root");
    let package = "[project]\nname = 'tool'\nversion = '1'\nscripts = { tool = 'greet:main' }\n";
    let project = project_of(&[("pyproject.toml", package), ("greet.py", "def main(): pass\n")]);
    project.proofrun(&["init"]).exits(0);
    let image = format!("script = ['{}/../../images/debian.sh', 'python3-pip']", env!("CARGO_MANIFEST_DIR"));
    project
        .write("proofrun.toml", project.read("proofrun.toml").replace("ref = \"python:3\"", &image))
        .run(&[])
        .proves();
    project.write("greet.py", "import absent\n").run(&[]).fails_for("exit");
}

#[apply(run_once!)]
fn the_first_scenario_fails_on_a_script_that_cannot_be_parsed() {
    let project = project_of(&[("Makefile", "install:\n")]);
    project.proofrun(&["init"]).exits(0);
    project.configure("[subject]\nbuild = 'install -D tool $PREFIX/bin/tool'\n");
    project.write("tool", "#!/bin/sh\necho usage >&2; exit 2\n").run(&[]).proves();
    project.write("tool", "#!/bin/sh\nif then\n").run(&[]).fails_for("check");
}
