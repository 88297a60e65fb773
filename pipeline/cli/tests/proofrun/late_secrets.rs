//! A value that only a later pair shows to be a secret.

use crate::support::{Lane, Project, files_in, require, step};

/// The pairs `a` and `b` print the value alone, and `c` as a password.
fn project(first: &str) -> (Project, String) {
    let (project, value) = (Project::new(&Lane::native()), ["Hk3wP7bQ", "1zY5cXv8"].concat());
    project.write("fixtures/f/value", format!("{value}\n"));
    let on_fixture = |steps: String| format!("fixtures = ['f']\n{steps}");
    project.scenario("a", &on_fixture(step("cat value", first)));
    project.scenario("b", &on_fixture(step("printf %188s; cat value", "stdout.equals = ''")));
    project.scenario("c", &on_fixture(step("sleep 0.2; echo password=$(cat value)", "")));
    (project, value)
}

#[apply(run_once!)]
fn it_is_in_no_snapshot_picture_detail_or_event() {
    for flags in [&[][..], &["--json"]] {
        let (project, value) = project("snapshot = true\ntty = '12x5'\nvisual = ['a.png', 'a.gif']");
        project.scenario("clean", &step("echo other", "snapshot = true\nvisual = 'a.png'"));
        let outcome = project.run(&[&["--update", "--jobs", "1"], flags].concat()).exits(1).says("is not written");
        let outcome = outcome.never_shows(&value[..11]).never_shows(&value[5..]);
        assert!(!project.path("snapshots/a").exists() && project.path("snapshots/clean/_.snap").exists());
        let drawn = files_in(&project.path(".proofrun/proof/pairs")).into_iter().filter(|file| {
            file.extension().is_some_and(|ending| ["png", "gif", "cast"].iter().any(|other| ending == *other))
        });
        assert_eq!(drawn.collect::<Vec<_>>(), [project.path(".proofrun/proof/pairs/clean/_/visuals/01-a.png")]);
        assert!(!outcome.file("pairs/a/f/summary.json").contains("visuals/"));
        project.proofrun(&["publish", ".proofrun/proof", "--to", "../copy"]).exits(0);
    }
}

#[apply(run_once!)]
fn a_merge_withholds_the_output_of_the_shards_that_could_not_know() {
    let (project, value) = project("visual = 'a.png'");
    let digest = project.run(&[]).exits(1).manifest()["evidence_digest"].take();
    for shard in ["1", "2", "3"] {
        project.run(&["--shard", &format!("{shard}/3"), "--out", &format!("../{shard}")]);
    }
    let merged = project
        .proofrun(&["merge", "../1", "../2", "../3", "--out", ".proofrun/proof"])
        .exits(1)
        .never_shows(&value[..11]);
    let merged = merged.says("FAIL     c@f");
    assert_eq!(merged.manifest()["evidence_digest"], digest);
    assert_eq!(merged.file("pairs/c/f/01-step.stdout"), "password=[REDACTED password]\n");
    assert!(
        merged.file("summary.md").contains("another shard found a secret")
            && !project.path(".proofrun/proof/pairs/a/f/visuals").exists()
    );
    project.proofrun(&["verify", ".proofrun/proof", "--integrity-only"]).exits(0);
}

#[apply(run_once!)]
fn a_failing_query_shows_no_value_of_a_password_column() {
    require(crate::support::is_installed("sqlite3"), "sqlite3");
    let (project, value) = project("");
    project.write("proofrun.toml", "[image.host]\ntools = ['sqlite3']");
    let check = "sqlite = [{ db = 'db', query = 'select * from users', rows = [[1]] }]";
    project.scenario(
        "a",
        &format!(
            "fixtures = ['f']\n{}",
            step("sqlite3 db \"create table users as select '$(cat value)' as password\"", check)
        ),
    );
    project.run(&["a"]).exits(1).says("failed sqlite").says("[REDACTED password]").never_shows(&value);
}
