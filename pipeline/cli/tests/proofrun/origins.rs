//! Where the subject comes from, and `--strict`.

use serde_json::json;

use crate::support::{Lane, Outcome, Project, SCRIPT_SUBJECT, require, step};

const BUNDLE: &str = ".proofrun/proof";

/// A project in a subfolder, with a submodule, whose subject prints its version and the commit that it was built from.
fn monorepo() -> Project {
    let (project, library) = (Project::new(&Lane::native()), Project::new(&Lane::native()));
    library.write("name", "tool").commit();
    let build = r#"echo "echo $(cat ../library/name) $(cat version) \($(git rev-parse HEAD)\)" > tool; install -D tool $PREFIX/bin/tool"#;
    project.write(
        "cli/proofrun.toml",
        format!("[image.host]\ntools = ['git']\n[subject]\nbuild = '''{build}'''\ncache = ['target']"),
    );
    project.write("cli/scenarios/case.toml", step("tool", r"receipt = 'tool (?<version>\S+) \((?<commit>\w+)\)'"));
    project.write("cli/version", "1").commit();
    project.git(&["clone", "--quiet", "--bare", library.path("").to_str().unwrap(), "../library.git"]);
    project.git(&["submodule", "--quiet", "add", project.beside("library.git").to_str().unwrap(), "library"]);
    project.commit();
    project
}

fn run(project: &Project, arguments: &[&str]) -> Outcome {
    let mut command = project.run_command(&[&["-C", "cli", "--out", BUNDLE], arguments].concat());
    // git clones a submodule from a path only when told to.
    project.finish(command.env("GIT_ALLOW_PROTOCOL", "file"))
}

#[apply(run_once!)]
fn rev_builds_that_commit_whatever_the_working_tree_holds() {
    let project = monorepo();
    let first = project.git(&["rev-parse", "HEAD"]);
    project.write("cli/version", "2").commit();
    project.write("cli/version", "uncommitted").write("library/name", "uncommitted");

    let manifest = run(&project, &["--rev", "HEAD~"]).proves().manifest();
    assert_eq!(manifest["pairs"][0]["receipt"], json!({ "version": "1", "commit": first }));
    assert_eq!((&manifest["source"]["commit"], &manifest["source"]["dirty"]), (&json!(first), &json!(false)));
    project.proofrun(&["verify", BUNDLE, "--commit", &first]).exits(1).says("add --suite");
    project.proofrun(&["verify", BUNDLE, "--commit", &first, "--suite", "HEAD"]).exits(0).says("suite    commit");
    run(&project, &["--rev", "no-such-branch"]).exits(2).says("names no commit");

    project.write("cli/scenarios/case.toml", step("true", ""));
    run(&project, &["--rev", &first]).proves();
    project.proofrun(&["verify", BUNDLE, "--commit", &first]).exits(1).says("had uncommitted changes");
}

#[apply(run_once!)]
fn from_proves_only_a_remote_that_is_at_head() {
    let project = monorepo();
    let first = project.git(&["rev-parse", "HEAD"]);
    project.git(&["clone", "--quiet", "--bare", ".", "../remote.git"]);
    let here = run(&project, &[]).proves().manifest();
    assert_eq!(
        run(&project, &["--from", "../remote.git"]).proves().manifest()["evidence_digest"],
        here["evidence_digest"]
    );

    let second = project.write("cli/version", "2").commit();
    let behind = run(&project, &["--from", "../remote.git"])
        .exits(1)
        .has_verdict("failed")
        .says(&format!("HEAD here is {second}"));
    assert_eq!(behind.manifest()["source"]["commit"], first);
    assert_eq!(
        run(&project, &["--from", "../remote.git", "--rev", "main"]).proves().manifest()["subject"]["commit"],
        first
    );
    run(&project, &["--from", "../remote.git", "--rev", &second]).blocks_on("push it first");

    project.git(&["switch", "--quiet", "--create", "feature"]);
    project.git(&["push", "--quiet", "../remote.git", "feature"]);
    assert_eq!(run(&project, &["--from", "../remote.git"]).proves().manifest()["source"]["commit"], second);
}

#[apply(run_once!)]
fn a_remote_that_cannot_be_cloned_blocks_the_run_and_its_login_is_not_recorded() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let password = format!("made-up-{}", std::process::id());
    let outcome = run(&monorepo(), &["--from", &format!("http://me:{password}@{address}/tool.git")])
        .blocks_on("git clone")
        .never_shows(&password);
    assert!(outcome.manifest()["source"]["digest"].is_null());
}

#[apply(run_once!)]
fn a_receipt_that_prints_a_fixed_string_fails() {
    let project = monorepo();
    let head = project.git(&["rev-parse", "HEAD"]);
    project
        .write("cli/proofrun.toml", project.read("cli/proofrun.toml").replace("$(git rev-parse HEAD)", &head))
        .commit();
    run(&project, &[]).fails_for("check").says(&format!("commit \"{head}\""));
}

#[apply(run_once!)]
fn a_candidate_is_tested_as_it_is_and_bound_to_no_commit() {
    for lane in [Lane::native(), Lane::required("docker")] {
        let project =
            Project::with(&lane, &step("tool; ! touch /opt/subject/new 2>/dev/null", "stdout.equals = \"ready\\n\""));
        project.configure("[subject]\nbuild = 'false'").commit();
        project.write("../dist/bin/tool", "#!/bin/sh\necho ready\n").chmod("../dist/bin/tool", 0o700);
        let manifest = project.run(&["--candidate", "../dist"]).proves().manifest();
        assert_eq!(
            (&manifest["subject"]["mode"], &manifest["subject"]["commit"], &manifest["build"]),
            (&json!("candidate"), &json!(null), &json!(null))
        );
        project.proofrun(&["verify", BUNDLE]).exits(0);
        project.proofrun(&["verify", BUNDLE, "--commit", "HEAD"]).exits(1).says("was not built from");
        project.run(&["--candidate", "../dist/bin"]).exits(1).says("is not on PATH");
        project.run(&["--candidate", "../none"]).exits(2);
    }
}

#[apply(run_once!)]
fn strict_needs_a_clean_commit_and_pins_and_reuses_nothing() {
    let project = Project::with(&Lane::native(), &step("cat /opt/subject/builds", ""));
    project.configure("[subject]\nfetch = 'true'\nbuild = 'mkdir -p out; echo built >> out/builds; cp out/builds $PREFIX'\ncache = ['out']");
    project.run(&["--strict"]).blocks_on("there is no commit");
    project.commit();
    project.run(&["--strict"]).blocks_on("image `host` is not pinned");
    project.proofrun(&["lock"]).exits(0);
    project.run(&["--strict"]).blocks_on("proofrun.lock");
    project.run(&[]).proves().says("1 file changed since commit");
    project.commit();
    project.run(&["--strict", "--update"]).exits(2);

    let usual = project.run(&[]).proves();
    assert_eq!(
        (usual.first_stdout().as_str(), &usual.manifest()["build"]["incremental"]),
        ("built\nbuilt\n", &json!(true))
    );
    require(usual.manifest()["engine"]["caps"] == "cgroup", "cgroups");
    let strict = project.run(&["--strict"]).proves();
    assert_eq!(strict.first_stdout(), "built\n");
    assert!(["cached", "fetch_cached", "incremental"].iter().all(|reuse| strict.manifest()["build"][reuse] == false));
}

#[apply(run_once!)]
fn strict_refuses_the_watchdog() {
    let project = Project::with(&Lane::required("another_user"), &step("true", ""));
    project.proofrun(&["lock"]).exits(0);
    project.commit();
    project.run(&["--strict"]).blocks_on("a watchdog holds the caps");
}

#[apply(run_once!)]
fn what_a_cram_file_sees_of_the_working_tree_makes_a_run_of_a_commit_dirty() {
    let project = Project::new(&Lane::native());
    project.configure(SCRIPT_SUBJECT).write("tool.sh", "#!/bin/sh\necho good\n").write("wanted", "bad\n");
    project.write("scenarios/case.t", "  $ tool | cmp - $TESTDIR/../wanted\n").proofrun(&["lock"]).exits(0);
    project.commit();
    project.write("wanted", "good\n").run(&["--rev", "HEAD", "--strict"]).blocks_on("changed since commit");
    project.run(&["--rev", "HEAD"]).exits(0);
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"]).exits(1);
}

#[apply(run_once!)]
fn sigterm_ends_a_clone_whose_remote_never_answers() {
    let project = monorepo();
    let sleeper = crate::support::Sleeper::new();
    let mut command = project.run_command(&["--from", "ssh://remote.invalid/tool.git"]);
    // This stands in for ssh, so nothing is contacted.
    command.current_dir(project.path("cli")).env("GIT_SSH_COMMAND", format!("{} #", sleeper.command()));
    let child = command.env("GIT_SSH_VARIANT", "simple").stdout(std::process::Stdio::piped()).spawn().unwrap();
    crate::support::wait_until("git waits for the remote", || sleeper.is_alive());
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    project.wait_for(child).exits(130).says("the run was interrupted");
    assert!(!sleeper.is_alive());
}
