//! What a project has written down itself is masked, and fails nothing.

use crate::support::{Lane, Project, made_up_token, step};

fn password() -> String {
    ["Hk3wP7", "bQ1zY5c"].concat()
}

#[apply(run_once!)]
fn a_password_passes_only_where_it_stands_in_the_scenarios_own_file() {
    let (project, password) = (Project::new(&Lane::native()), password());
    let script = format!(
        "echo password={password}; echo bob:{password} | tr -d '\\n' | base64 | sed 's/^/Basic /'; printf '\\0token={password}' > a.bin"
    );
    project.scenario(
        "case",
        &format!(
            "artifacts = ['a.bin']\n{}",
            step(&script, &format!("snapshot = true\nstdout.contains = '{password}'"))
        ),
    );
    project.run(&["--update"]).exits(0).never_shows(&password);
    assert!(project.read("snapshots/case/_.snap").contains(&format!("| password={password}\n")));
    let outcome = project.run(&[]).proves().never_shows(&password);
    assert!(outcome.first_stdout().starts_with("password=[REDACTED password]\n"));
    project.proofrun(&["publish", ".proofrun/proof", "--to", "../copy"]).exits(0);

    project.write("fixtures/one/settings", format!("password={password}\n"));
    project.scenario("case", &format!("fixtures = ['one']\n{}", step("cat settings", ""))).run(&[]).fails_for("leak");
    project.scenario("case", &step(&format!("echo password={}", made_up_token()), "")).run(&[]).fails_for("leak");
}

#[apply(run_once!)]
fn an_address_or_a_home_path_passes_while_the_source_has_it_and_is_not_reused_after_that() {
    let project = Project::with(
        &Lane::native(),
        &step("echo http://10.1.2.$((1 + 2)):80/ /home/$(echo quill)/a db.$(echo corp):5432", ""),
    );
    project
        .write("src/help.txt", "10.1.2.3 /home/quill \"\\ndb.corp\"")
        .run(&["--reuse"])
        .proves()
        .never_shows("10.1.2.3")
        .never_shows("/home/quill");
    project
        .write("src/help.txt", "10.1.2.30 /home/quill db.corp")
        .run(&["--reuse"])
        .fails_for("leak")
        .says("private-endpoint");
}

#[apply(run_once!)]
fn a_home_path_of_the_image_passes_and_stays_masked_in_a_snapshot() {
    let project = Project::with(&Lane::native(), &step("echo /home/$(echo quill)/lib/a.py", "snapshot = true"));
    project.run(&["--update"]).fails_for("leak");
    project.write("../home/quill/lib/a.py", "");
    let folder = project.beside("home").canonicalize().unwrap();
    project.write("proofrun.toml", format!("[image.host]\ntools = ['git']\npaths = ['{}']\n", folder.display()));
    project.run(&["--update"]).exits(0).never_shows("/home/quill");
    assert!(project.read("snapshots/case/_.snap").contains("| /home/[REDACTED home-path]/lib/a.py"));
    project.run(&[]).proves();
}

#[apply(run_once!)]
fn who_runs_a_pair_counts_only_where_it_is_live() {
    let project = Project::new(&Lane::native());
    let script = step("echo /srv/deploy/data deploy@gateway", "");
    project.write("fixtures/tiny/a", "").scenario("deploy", &format!("fixtures = ['tiny']\n{script}"));
    let as_deploy = |arguments: &[&str]| project.finish(project.command(arguments).env("USER", "deploy"));
    let outcome = as_deploy(&["run"]).proves().says("deploy@tiny");
    assert_eq!(outcome.file("pairs/deploy/tiny/01-step.stdout"), "/srv/deploy/data deploy@gateway\n");
    as_deploy(&["list"]).says("deploy@tiny");
    as_deploy(&["publish", ".proofrun/proof", "--to", "../copy"]).exits(0);
    as_deploy(&["scan", ".proofrun/proof"]).exits(0);
    project.scenario("live", &format!("live = 'a'\n{script}"));
    as_deploy(&["run", "--live"]).exits(1).says("user-name");
}

#[apply(run_once!)]
fn a_scenarios_allow_entry_covers_its_own_pairs_and_no_others() {
    let (project, printing) = (Project::new(&Lane::native()), step("echo http://10.1.2.$((3)):80/", ""));
    let allowing = |entry: &str| format!("fixtures = ['*']\nallow = [{{ {entry} }}]\n{printing}");
    project.write("fixtures/a,b/file", "").write("fixtures/c/file", "");
    project.scenario("help", &allowing("rule = 'private-endpoint', reason = 'an example'"));
    assert_eq!(project.run(&[]).proves().manifest()["scan"]["allowed"][0]["count"], 2);
    project.proofrun(&["scan", ".proofrun/proof"]).exits(0);
    project.proofrun(&["-C", "..", "publish", ".proofrun/proof", "--to", "../copy"]).exits(0);
    project.scenario("help/more", &printing).run(&[]).exits(1).says("2 passed, 1 failed");
    project.scenario("help", &allowing("rule = 'canary', reason = 'why'")).run(&[]).exits(2).says("never be allowed");
    project.scenario("help", &allowing("rule = 'jwt', reason = ''")).run(&[]).exits(2).says("say in `reason`");
}

#[apply(run_once!)]
fn an_example_that_is_also_a_name_leaves_the_bundle_whole() {
    let (project, password) = (Project::new(&Lane::native()), password());
    let script =
        format!("echo DB_PASSWORD=first-login-1 password={password}; mkdir out; touch out/{password} out/other");
    project.scenario("first-login-1", &format!("artifacts = ['out']\n{}", step(&script, "")));
    project.run(&[]).proves().says("first-login-1").never_shows(&password);
    project.proofrun(&["verify", ".proofrun/proof"]).exits(0);
}
