use std::fs;
use std::io::Write;
use std::net::TcpListener;

use crate::support::{Lane, Outcome, Project, is_installed, made_up_token, require, step};

const INSTALL: &str = "install -D tool.sh $PREFIX/bin/tool";

fn with_subject(lane: &Lane, build: &str, rest: &str) -> Project {
    let project = Project::with(lane, &step("tool", ""));
    project.write("tool.sh", "#!/bin/sh\necho one\n");
    project.configure(&format!("[subject]\nbuild = {}\n{rest}", serde_json::Value::from(build)));
    project
}

#[track_caller]
fn build_failed(outcome: Outcome, cause: &str) -> Outcome {
    let outcome = outcome.exits(1).has_verdict("failed").says(cause);
    assert_eq!(
        (&outcome.manifest()["build"]["status"], &outcome.manifest()["counts"]["pass"]),
        (&"fail".into(), &0.into())
    );
    outcome
}

#[apply(run_in_every_lane!)]
fn the_subject_is_first_on_path_read_only_and_built_once(lane: &Lane) {
    let project = with_subject(lane, &format!("echo compiling; {INSTALL}; ln -s tool $PREFIX/bin/git"), "");
    project.scenario("case", &step("git; ! touch /opt/subject/bin/tool 2>/dev/null; test ! -e /src/tool.sh", ""));
    // No other test's project has this source.
    project.write("unique", project.path("").to_str().unwrap());
    for cached in [false, true] {
        let outcome = project.run(&[]).proves();
        assert_eq!(outcome.first_stdout(), "one\n");
        assert_eq!(outcome.manifest()["build"]["cached"], cached);
        assert_eq!(outcome.file("build/01-build.stdout"), "compiling\n");
    }
    assert_eq!(project.write("tool.sh", "#!/bin/sh\necho two\n").run(&[]).proves().first_stdout(), "two\n");
}

#[apply(run_in_every_lane!)]
fn a_failed_build_leaves_a_bundle_that_says_why(lane: &Lane) {
    let project = with_subject(lane, "echo 'syntax error on line 3' >&2; exit 4", "");
    let outcome = build_failed(project.run(&[]), "syntax error on line 3");
    assert!(outcome.file("summary.md").contains("syntax error on line 3"));
    project.proofrun(&["verify", "--integrity-only", ".proofrun/proof"]).exits(0);
}

#[apply(run_in_every_lane!)]
fn a_build_is_capped_gated_and_must_install_something(lane: &Lane) {
    build_failed(with_subject(lane, "true", "").run(&[]), "installed nothing");
    build_failed(with_subject(lane, &format!("false | tee log\n{INSTALL}"), "").run(&[]), "pipeline on line 1");
    build_failed(with_subject(lane, "sleep 30", "timeout = '300ms'").run(&[]), "still running");
    let token = made_up_token();
    let leaking = with_subject(lane, &format!("cat notes; {INSTALL}"), "");
    build_failed(leaking.write("notes", &token).run(&[]), "github-token").never_shows(&token);
}

#[apply(run_once!)]
fn a_subject_that_cannot_run_never_gives_way_to_the_images_program() {
    let lane = &Lane::native();
    let ways = [
        ("mkdir $PREFIX/bin; cp tool.sh $PREFIX/bin/git", "is not executable"),
        ("install tool.sh $PREFIX/git", "is not on PATH"),
        ("mkdir $PREFIX/bin; ln -s /src/tool.sh $PREFIX/bin/git", "which no pair will have"),
    ];
    for (build, flaw) in ways {
        build_failed(with_subject(lane, build, "").run(&[]), flaw);
    }
}

#[apply(run_in_every_lane!)]
fn an_installed_link_never_reads_the_host_and_a_fifo_is_refused(lane: &Lane) {
    let project = Project::with(lane, &step("cat /opt/subject/link", "exit = 1"));
    fs::write(project.beside("private"), "content of the host").unwrap();
    project.configure(&format!("[subject]\nbuild = \"ln -s '{}' $PREFIX/link\"", project.beside("private").display()));
    project.run(&[]).proves().never_shows("content of the host");
    build_failed(with_subject(lane, &format!("{INSTALL}; mkfifo $PREFIX/pipe"), "").run(&[]), "not a file");
    build_failed(with_subject(lane, "truncate -s 1T $PREFIX/huge", "").run(&[]), "apparent size");
}

#[apply(run_in_every_lane!)]
fn a_cached_folder_never_gives_a_stale_subject(lane: &Lane) {
    // Decides by file times, as make and cargo do.
    let make = "mkdir -p target; if [ ! -e target/tool ] || [ tool.sh -nt target/tool ]; then echo compiled; cp tool.sh target/tool; fi
            install -D target/tool $PREFIX/bin/tool";
    let project = with_subject(lane, make, "cache = ['target']");
    let build = |note: &str| {
        // A new note each time, or the whole build would come from the cache.
        let outcome = project.write("note", format!("{note} {}", project.path("").display())).run(&[]).proves();
        (outcome.first_stdout(), outcome.file("build/01-build.stdout"))
    };
    project.write(".gitignore", "target\n");
    let older = project.commit();
    assert_eq!(build("a"), ("one\n".into(), "compiled\n".into()));
    assert_eq!(build("b"), ("one\n".into(), String::new()));
    project.write("tool.sh", "#!/bin/sh\necho two\n").commit();
    assert_eq!(build("c"), ("two\n".into(), "compiled\n".into()));
    project.git(&["checkout", "--quiet", "--force", &older]);
    assert_eq!(build("d"), ("one\n".into(), "compiled\n".into()));
}

#[apply(run_in_every_lane!)]
fn the_source_has_one_commit_and_no_remote_or_ignored_file(lane: &Lane) {
    let look = "git rev-list HEAD; git remote; git status --porcelain; cat .git/config; test ! -e secret.env";
    let project = with_subject(lane, &format!("{look}; {INSTALL}"), "");
    project.write(".gitignore", "*.env\n").write("secret.env", "").commit();
    project.git(&["remote", "add", "origin", "https://example.com/private.git"]);
    let head = project.write("second", "").commit();
    let seen = project.run(&[]).proves().file("build/01-build.stdout");
    assert!(seen.starts_with(&format!("{head}\n[core]")) && !seen.contains("example.com"), "{seen}");
}

#[apply(run_once!)]
fn a_receipt_must_name_the_commit_that_was_built() {
    let lane = &Lane::native();
    let receipt = "receipt = { run = 'tool', pattern = 'tool (?<version>\\S+) \\((?<commit>[0-9a-f]{40})\\)' }";
    let project =
        with_subject(lane, &format!("sed -i \"s/COMMIT/$(git rev-parse HEAD)/\" tool.sh; {INSTALL}"), receipt);
    let head = project.write("tool.sh", "#!/bin/sh\necho 'tool 1.2 (COMMIT)'\n").commit();
    assert_eq!(
        project.run(&[]).proves().manifest()["build"]["receipt"],
        serde_json::json!({ "commit": head, "version": "1.2" })
    );

    project.write("tool.sh", format!("#!/bin/sh\necho 'tool 1.2 ({head})'\n")).commit();
    build_failed(project.run(&[]), "receipt");
    project.write("tool.sh", "#!/bin/sh\necho \"tool 1.2 ($(git -C /src rev-parse HEAD))\"\n").commit();
    build_failed(project.run(&[]), "receipt");
}

#[apply(run_in_every_lane!)]
fn only_fetch_has_a_network_and_it_runs_again_only_when_its_inputs_change(lane: &Lane) {
    require(is_installed("bash"), "bash");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let download = format!("bash -c \"cat < /dev/tcp/127.0.0.1/{}\"", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        listener
            .incoming()
            .zip(1..)
            .take(9)
            .for_each(|(stream, count)| _ = writeln!(stream.unwrap(), "download {count}"))
    });

    let project = Project::with(lane, &step("cat /opt/subject/all", ""));
    let subject = format!(
            "[image.host]\ntools = ['bash']\n[subject]\nfetch_inputs = ['deps.lock']
            fetch = '{download} > /deps/library; mkdir vendor; echo vendored $HTTPS_PROXY > vendor/file; echo patched >> patched'
            build = 'if {download}; then exit 9; fi; cat /deps/library vendor/file patched main > $PREFIX/all'"
        );
    project.write("proofrun.toml", subject).write("deps.lock", "1").write("main", "first\n").write("patched", "old\n");
    let built = || project.finish(project.run_command(&[]).env("HTTPS_PROXY", "via-proxy")).proves().first_stdout();
    assert_eq!(built(), "download 1\nvendored via-proxy\nold\npatched\nfirst\n");
    project.write("main", "second\n");
    assert_eq!(built(), "download 1\nvendored via-proxy\nold\npatched\nsecond\n");
    project.write("deps.lock", "2");
    assert_eq!(built(), "download 2\nvendored via-proxy\nold\npatched\nsecond\n");
    // What fetch overwrote is one of its inputs, listed or not.
    project.write("patched", "new\n");
    assert_eq!(built(), "download 3\nvendored via-proxy\nnew\npatched\nsecond\n");
}
