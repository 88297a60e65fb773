//! Follows docs/tutorial.md. Each `sh` block is run, and each line of the `text` block after it must be in its output.

use std::process::Stdio;

use regex::Regex;

use crate::support::{Lane, Project, in_repository, is_installed, require};

#[apply(run_once!)]
fn the_tutorial_works_as_it_is_written() {
    require(is_installed("make"), "make");
    let project = Project::new(&Lane::native());
    std::fs::remove_file(project.path("proofrun.toml")).unwrap();
    let page = in_repository("docs/tutorial.md");
    let (mut output, mut lines_checked) = (String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => output = run(&project, script),
            ("text", expected) => {
                for line in expected.lines().filter(|line| !line.trim().is_empty()) {
                    assert!(pattern_of(line).is_match(&output), "expected {line:?} in:\n{output}");
                    lines_checked += 1;
                }
            }
            (other, _) => panic!("this test cannot follow a block of the type `{other}`"),
        }
    }
    assert!(lines_checked > 30);
}

/// Runs a script, which must succeed unless it ends with `# exits with N`. Returns both of its streams.
fn run(project: &Project, script: &str) -> String {
    let code = script.trim_end().rsplit_once("# exits with ").map_or(0, |(_, code)| code.parse().unwrap());
    let proofrun = project.lane.proofrun();
    let folder = std::path::Path::new(proofrun.get_program()).parent().unwrap();
    let mut shell = project.lane.command("sh");
    shell.args(["-ec", script]).current_dir(project.path("")).stdin(Stdio::null());
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    project.finish(&mut shell).exits(code).printed
}

/// `...` stands for any text within a line, and the number of spaces does not matter.
fn pattern_of(line: &str) -> Regex {
    let words: Vec<String> = line.split_whitespace().map(|word| regex::escape(word).replace(r"\.\.\.", ".*")).collect();
    Regex::new(&words.join(" +")).unwrap()
}
