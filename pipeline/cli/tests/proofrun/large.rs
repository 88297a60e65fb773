//! Output and artifacts that are not held in memory.

use crate::support::{Lane, Project, made_up_token, step};

/// The text straddles the first 4 MiB, on line 2097151.
fn around(text: &str) -> String {
    format!("yes | head -c 4194300; echo {text}; yes | head -c 6M")
}

#[apply(run_once!)]
fn long_output_is_searched_and_stored_whole() {
    let scenario = |checks| {
        format!("artifacts = ['copy']\n{}", step(&format!("({}) | tee copy; echo last", around("needle-here")), checks))
    };
    let project = Project::with(
        &Lane::native(),
        &scenario("stdout = { contains = ['needle-here', 'last'], excludes = 'other' }"),
    );
    let outcome = project.run(&[]).proves();
    let (stdout, checks) = (outcome.first_stdout(), outcome.summary()["steps"][0]["checks"].to_string());
    assert_eq!(stdout.len(), 4194300 + 12 + (6 << 20) + 5);
    assert!(
        outcome.file("pairs/case/_/artifacts/copy") + "last\n" == stdout && checks.contains("on line 2097151"),
        "{checks}"
    );
    assert!(outcome.file("pairs/case/_/transcript.txt").contains("last\n[exit 0"));
    project.proofrun(&["publish", ".proofrun/proof", "--to", "../proof.tar.gz"]).exits(0);
    project.proofrun(&["verify", "../proof.tar.gz"]).exits(0);
    for checks in [
        "stdout.excludes = 'needle-here'",
        "stdout.excludes = 'last'",
        "stdout.contains = 'other'",
        "stdout.no_line = '^last'",
    ] {
        project.scenario("case", &scenario(checks)).run(&[]).fails_for("check");
    }
}

#[apply(run_once!)]
fn a_secret_far_into_long_output_is_redacted_or_else_the_file_is_withheld() {
    let (project, token) = (Project::new(&Lane::native()), made_up_token());
    let scenario = |more| {
        format!(
            "fixtures = ['f']\noutput = '1GiB'\nartifacts = ['copy']\n{}",
            step(&format!("({}; {more}) | tee copy", around("$(cat token)")), "")
        )
    };
    project.write("fixtures/f/token", &token).scenario("case", &scenario("true"));
    let outcome = project.run(&[]).fails_for("leak").never_shows(&token);
    assert!(
        ["01-step.stdout", "artifacts/copy"]
            .iter()
            .all(|file| outcome.file(&format!("pairs/case/f/{file}")).contains("[REDACTED"))
    );
    let outcome =
        project.scenario("case", &scenario("yes | head -c 60M")).run(&[]).fails_for("leak").never_shows(&token);
    assert_eq!(outcome.manifest()["scan"]["withheld"].as_array().unwrap().len(), 2);
}
