use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::support::{Lane, Project, files_in, step};

#[apply(run_in_every_lane!)]
fn a_fixture_arrives_as_git_would_check_it_out(lane: &Lane) {
    let script = "./run.sh; stat -c '%n %a %U' run.sh .hidden deep; readlink near dangling; cat near";
    let project = Project::with(lane, &format!("fixtures = ['tree']\n{}", step(script, "")));
    project.write("fixtures/tree/run.sh", "#!/bin/sh\necho ran\n").chmod("fixtures/tree/run.sh", 0o775);
    project
        .write("fixtures/tree/.hidden", "")
        .chmod("fixtures/tree/.hidden", 0o600)
        .write("fixtures/tree/deep/file", "linked\n");
    project.link("fixtures/tree/near", "deep/file").link("fixtures/tree/dangling", "../no//where");
    let outcome = project.run(&[]).proves();
    let expected = "ran\nrun.sh 755 user\n.hidden 644 user\ndeep 755 user\ndeep/file\n../no//where\nlinked\n";
    assert_eq!(outcome.file("pairs/case/tree/01-step.stdout"), expected);

    let digest = || project.run(&[]).proves().manifest()["evidence_digest"].to_string();
    let first = digest();
    project.chmod("fixtures/tree/run.sh", 0o700);
    assert_eq!(digest(), first, "git does not tell these two modes apart");
    project.chmod("fixtures/tree/.hidden", 0o755);
    let second = digest();
    project.link("fixtures/tree/dangling", "elsewhere");
    assert!(first != second && second != digest());
}

#[apply(run_once!)]
fn a_fixture_file_that_git_ignores_is_left_out_and_named() {
    let lane = &Lane::native();
    let project = Project::with(lane, &format!("fixtures = ['tree']\n{}", step("ls", "stdout.equals = \"kept\\n\"")));
    project
        .write(".gitignore", "*.log\n")
        .write("fixtures/tree/kept", "")
        .write("fixtures/tree/debug.log", "")
        .commit();
    project.run(&[]).proves().says("git ignores").says("fixtures/tree/debug.log");
}

#[apply(run_in_every_lane!)]
fn inline_files_replace_the_fixtures_and_never_follow_its_links(lane: &Lane) {
    let files = "fixtures = ['tree']\nfiles = { link = 'inline', 'new/deep.txt' = 'deep' }\n";
    let project = Project::with(
        lane,
        &format!("{files}{}", step("cat target link new/deep.txt", "stdout.equals = 'fixtureinlinedeep'")),
    );
    project.write("fixtures/tree/target", "fixture").link("fixtures/tree/link", "target").run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn each_kind_of_check_can_pass_and_can_fail(lane: &Lane) {
    let script =
        "echo hello world; echo warning >&2; mkdir out; echo report ok > out/report.txt; ln -s out/report.txt latest";
    let holding = [
        "stdout = { equals = \"hello world\\n\", contains = ['hello', 'world'], excludes = 'warning', matches = '^hello \\w+$' }",
        "stderr.contains = 'warning'",
        "file.'out/report.txt' = { contains = 'ok', min_size = 10 }",
        "file.latest.equals = \"report ok\\n\"",
        "file.out.exists = true",
        "file.'/work/absent'.exists = false",
    ];
    Project::with(lane, &step(script, &holding.join("\n"))).run(&[]).proves();

    let broken = [
        "stdout.equals = 'hello world'",
        "stdout.contains = ['hello', 'moon']",
        "stderr.excludes = 'warn'",
        "stdout.matches = '^world'",
        "file.'out/report.txt'.min_size = 11",
        "file.'out/report.txt'.exists = false",
        "file.absent.excludes = 'anything'",
        "file.out.excludes = 'anything'",
    ];
    let project = Project::new(lane);
    for (index, check) in broken.iter().enumerate() {
        project.scenario(&format!("broken-{index}"), &step(script, check));
    }
    project.run(&[]).fails_for("check");
}

#[apply(run_in_every_lane!)]
fn artifacts_are_copied_on_failure_too(lane: &Lane) {
    let script = "mkdir -p out/deep; echo a > out/a.txt; ln out/a.txt out/same.txt; echo b > 'out/deep/b é'; echo c > skipped; echo d > /tmp/d.log; false";
    let project = Project::with(
        lane,
        &format!("artifacts = ['out/**', 'out/a.txt', '/tmp/*.log', 'none']\n{}", step(script, "")),
    );
    let outcome = project.run(&[]).fails_for("exit");
    let folder = outcome.bundle.join("pairs/case/_/artifacts");
    let copied = files_in(&folder)
        .iter()
        .map(|file| format!("{} {}", file.strip_prefix(&folder).unwrap().display(), fs::read_to_string(file).unwrap()))
        .collect::<String>();
    assert_eq!(copied, "_/tmp/d.log d\nout/a.txt a\nout/deep/b é b\nout/same.txt a\n");
}

#[apply(run_once!)]
fn an_artifact_with_no_match_fails_a_pair_that_had_passed() {
    let lane = &Lane::native();
    Project::with(lane, &format!("artifacts = ['*.log']\n{}", step("touch a.txt", "")))
        .run(&[])
        .fails_for("artifact")
        .says("*.log");
}

#[apply(run_in_every_lane!)]
fn an_artifact_whose_name_is_not_text_still_verifies(lane: &Lane) {
    let project = Project::with(
        lane,
        &format!("artifacts = ['*']\n{}", step("touch \"$(printf 'a\\nb')\" \"$(printf 'c\\377')\"", "")),
    );
    assert_eq!(
        project.run(&[]).proves().summary()["artifacts"],
        serde_json::json!(["artifacts/a%0ab", "artifacts/c%ff"])
    );
    project.proofrun(&["verify", ".proofrun/proof"]).exits(0);
}

#[apply(run_in_every_lane!)]
fn a_sparse_artifact_is_refused_by_its_apparent_size(lane: &Lane) {
    let project = Project::with(lane, &format!("artifacts = ['huge']\n{}", step("truncate -s 1T huge", "")));
    project.run(&[]).fails_for("artifact").says("apparent size of 1 TiB");
    Project::with(lane, &step("truncate -s 1T huge", "file.huge.contains = 'x'")).run(&[]).fails_for("check");
}

#[apply(run_in_every_lane!)]
fn a_link_to_the_host_or_a_fifo_is_never_read(lane: &Lane) {
    let project = Project::new(lane);
    fs::write(project.beside("private"), "content of the host").unwrap();
    let host = project.beside("private").display().to_string();
    for (name, make) in [
        ("link", format!("ln -s '{host}' out")),
        ("climbing", format!("ln -s '../../../..{host}' out")),
        ("fifo", "mkfifo out".into()),
    ] {
        project.scenario(&format!("artifact/{name}"), &format!("artifacts = ['out']\n{}", step(&make, "")));
        project.scenario(&format!("checked/{name}"), &step(&make, "file.out.contains = 'content'"));
    }
    project.scenario("checked/magic", &step("ln -s /proc/self/exe out", "file.out.contains = 'ELF'"));
    let outcome = project.run(&[]).exits(1).never_shows("content of the host");
    for pair in outcome.manifest()["pairs"].as_array().unwrap() {
        let expected = if pair["id"].as_str().unwrap().starts_with("artifact") { "artifact" } else { "check" };
        assert_eq!(pair["reason"], expected, "{pair}");
    }
}

#[apply(run_in_every_lane!)]
fn a_closed_folder_is_cleaned_up_and_the_bundle_is_the_callers(lane: &Lane) {
    let project = Project::with(lane, &format!("artifacts = ['d']\n{}", step("mkdir d; touch d/f; chmod 000 d", "")));
    let outcome = project.run(&[]).proves();
    assert_eq!(outcome.summary()["cleanup"]["complete"], true);
    assert!(
        walkdir::WalkDir::new(&outcome.bundle)
            .into_iter()
            .all(|entry| entry.unwrap().metadata().unwrap().uid() == lane.uid())
    );
}

#[apply(run_once!)]
fn control_bytes_and_markup_stay_inert_in_every_report() {
    let lane = &Lane::native();
    let script = "printf '\\033[m\\007\\000]]><script>&\\n```\\n<img src=x>\\n::error::a ##[error]b\\n'; exit 1";
    let outcome = Project::with(lane, &step(script, "name = '<b>|x'")).run(&[]).fails_for("exit");
    let junit = outcome.file("junit.xml");
    let document = roxmltree::Document::parse(&junit).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(failure.text().unwrap().contains("\\x1b[m\\x07\\x00]]><script>&"));
    for page in ["summary.md", "pairs/case/_/failures.md"].map(|file| outcome.file(file)) {
        assert!(page.contains("<script>"));
        let is_html = |event: &pulldown_cmark::Event| {
            matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_))
        };
        assert!(!pulldown_cmark::Parser::new(&page).any(|event| is_html(&event)), "{page}");
    }
    assert!(
        !outcome.printed.contains(['\x1b', '\x07', '\0']) && !outcome.printed.contains("##["),
        "{}",
        outcome.printed
    );
    assert!(!outcome.printed.lines().any(|line| line.trim_start().starts_with("::")));
}
