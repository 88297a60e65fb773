//! `proofrun compare`.

use crate::samples::copy_of_samples;
use crate::support::{Lane, Outcome, Project, SCRIPT_SUBJECT, made_up_token, step};

/// Each scenario passes where the tool prints its name.
pub fn changed(before: &str, after: &str) -> Project {
    let project = Project::new(&Lane::native());
    project.configure(SCRIPT_SUBJECT).write("tool.sh", format!("#!/bin/sh\n{before}\n")).commit();
    for name in ["kept", "mended", "lost", "never"] {
        project.scenario(name, &step("tool", &format!("stdout.contains = '{name}'\nvisual = 'a.svg'")));
    }
    project.write("tool.sh", format!("#!/bin/sh\n{after}\n")).commit();
    project
}

fn changes(outcome: &Outcome) -> Vec<String> {
    let mut events = outcome.stdout.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let compared = events.find(|event| event["event"] == "compared").unwrap();
    let describe = |pair: &serde_json::Value| {
        format!("{} {}", pair["change"].as_str().unwrap(), pair["after"]["id"].as_str().unwrap())
    };
    compared["pairs"].as_array().unwrap().iter().map(describe).collect()
}

#[apply(run_once!)]
fn todays_scenarios_say_what_was_fixed_and_broken() {
    let project = changed("echo kept lost", "echo kept mended");
    let outcome = project.proofrun(&["compare", "HEAD~", "--json"]).exits(1).has_verdict("failed");
    assert_eq!(changes(&outcome), ["broken lost", "fixed mended", "still_failing never", "unchanged kept"]);
    assert_eq!(outcome.file("base/pairs/lost/_/01-step.stdout"), "kept lost\n");
    let manifest = outcome.manifest();
    assert_eq!(manifest["base"]["source"]["commit"], project.git(&["rev-parse", "HEAD~"]));
    project.proofrun(&["verify", ".proofrun/proof", "--integrity-only", "--commit", "HEAD"]).exits(0);
    assert_eq!(project.run(&[]).manifest()["evidence_digest"], manifest["evidence_digest"]);
    project.proofrun(&["compare", "nowhere"]).exits(2).says("names no commit");
}

#[apply(run_once!)]
fn a_base_that_does_not_build_fixes_nothing() {
    let project = changed("if", "echo kept mended lost never");
    let outcome =
        project.proofrun(&["compare", "HEAD~"]).exits(3).has_verdict("proven").says("the base does not build");
    let outcome = outcome.says("0 fixed, 0 broken, 4 not compared");
    assert!(outcome.file("summary.md").contains("The build of the base") && !outcome.printed.contains("FIXED"));
    assert!(outcome.file("summary.md").contains("**Nothing was compared with commit"));
}

#[apply(run_once!)]
fn a_leak_of_the_base_is_redacted_and_counts_as_fixed() {
    let (token, names) = (made_up_token(), "echo kept mended lost never http://10.1.2.3:80/");
    let project = changed(&format!("{names} {token}"), names);
    project.configure(&format!(
        "{SCRIPT_SUBJECT}[scan]\nallow = [{{ rule = 'private-endpoint', path = 'pairs/**', reason = 'an example' }}]"
    ));
    let outcome = project.proofrun(&["compare", "HEAD~"]).proves().says("4 fixed").never_shows(&token);
    assert!(outcome.file("base/pairs/kept/_/01-step.stdout").contains("10.1.2.3"));
    project.proofrun(&["publish", ".proofrun/proof", "--to", "../copy"]).exits(0);
}

#[apply(run_once!)]
fn the_picker_sample_fails_before_its_fix_and_passes_after() {
    let project = copy_of_samples(&Lane::native());
    let mut command = project.lane.command(project.path("fixtures/picker/compare.sh"));
    let outcome = project.finish(command.env("PROOFRUN", project.lane.proofrun().get_program())).exits(0);
    outcome.says("FIXED    last-item@branches  fails before, passes after").says("1 fixed, 0 broken, 4 unchanged");
}

#[apply(run_once!)]
fn comparing_a_commit_with_itself_says_so() {
    changed("true", "echo kept mended lost never")
        .proofrun(&["compare", "HEAD"])
        .proves()
        .says("the base is this very commit");
}

#[apply(run_once!)]
fn a_pair_whose_own_expectation_changed_is_re_recorded_and_the_edits_are_listed() {
    let project = Project::new(&Lane::native());
    let write_suite = |word: &str| {
        let check = format!("stdout.contains = '{word}'");
        project.scenario("inline", &step("tool", &check)).write("steps/shared.toml", step("tool", &check));
        project
            .write("fixtures/sample/expected", format!("{word}\n"))
            .write("scenarios/cram/expected", format!("{word}\n"));
        project.write("tool.sh", format!("#!/bin/sh\necho {word}\n")).run(&["--update"]);
    };
    project.configure(SCRIPT_SUBJECT).scenario("recorded", &step("tool", "snapshot = true"));
    project.scenario("including", "[[step]]\ninclude = 'steps/shared.toml'\n").scenario("guard", &step("true", ""));
    project.scenario("compared", &format!("fixtures = ['*']\n{}", step("tool | cmp - expected", "")));
    project.write("scenarios/cram/a.t", "  $ tool | cmp - $TESTDIR/expected\n");
    project.scenario("waiting", &step("tool", "stdout.contains = 'wrong'"));
    write_suite("right");
    project.configure(&format!("{SCRIPT_SUBJECT}[scan]\ndeny = ['codename-heron']\n")).commit();

    std::fs::remove_file(project.path("scenarios/guard.toml")).unwrap();
    project.scenario("new", &step("tool", "stdout.contains = 'wrong'")).write("fixtures/added/expected", "wrong\n");
    let allow = "[scan]\nallow = [{ rule = 'private-endpoint', path = 'pairs/**', reason = 'an example' }]\n";
    project.configure(&format!("{SCRIPT_SUBJECT}{allow}[changes]\nignore = ['src/**']\n[run]\ntimeout = '1m'\n"));
    write_suite("wrong");
    project.commit();

    let outcome = project.proofrun(&["compare", "HEAD~", "--json"]).proves().never_shows("codename-heron");
    let re_recorded =
        ["compared@sample", "cram/a", "including", "inline", "recorded"].map(|id| format!("re_recorded {id}"));
    let fixed = ["compared@added", "new", "waiting"].map(|id| format!("fixed {id}"));
    assert_eq!(changes(&outcome), [&re_recorded[..], &fixed].concat());
    let edits = [
        "Scenarios removed: guard",
        "Scenarios changed: inline",
        "Snapshots recorded anew: recorded",
        "Allow entries added: private-endpoint in pairs/**",
        "Path rules added: changes.ignore = src/**",
        "Settings removed: 1 term of scan.deny",
        "Settings added: run.timeout",
        "Fixtures changed: sample",
        "Other files changed: scenarios/cram/expected, steps/shared.toml",
        "Scenarios added: new",
        "Fixtures added: added",
    ];
    for arguments in [&["compare", "HEAD~"][..], &["run", "--changed-since", "HEAD~"]] {
        let outcome = project.proofrun(arguments).proves();
        for report in [outcome.printed.clone(), outcome.file("summary.md").replace('`', ""), outcome.file("index.html")]
        {
            let places: Vec<usize> =
                edits.iter().map(|edit| report.find(edit).unwrap_or_else(|| panic!("{edit}: {report}"))).collect();
            assert!(places.is_sorted(), "{report}");
        }
    }
}

#[apply(run_once!)]
fn only_the_edits_of_the_branch_are_listed_where_the_base_has_moved_on() {
    let project = changed("echo kept", "echo kept mended lost never");
    project.git(&["checkout", "--quiet", "-b", "later"]);
    project.scenario("of-main", &step("true", "")).commit();
    project.git(&["checkout", "--quiet", "main"]);
    let outcome = project.write("notes", "").proofrun(&["compare", "later"]).proves();
    assert!(!outcome.printed.contains("of-main"), "{}", outcome.printed);
    outcome.says("`later` has commits that this branch lacks");
}

#[apply(run_once!)]
fn a_partial_clone_fetches_the_files_of_the_base() {
    let project = changed("echo kept", "echo kept mended lost never");
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    let origin = format!("file://{}", project.path("").display());
    for (clone, flags) in [
        ("../a", &["--filter=blob:none"][..]),
        ("../b", &["--filter=tree:0"]),
        ("../c", &["--filter=blob:none", "--depth=2"]),
    ] {
        project.git(&[&["clone", "--quiet", &origin, clone], flags].concat());
        project.proofrun(&["-C", clone, "compare", "HEAD~"]).exits(0).says("3 fixed");
    }
}

#[apply(run_once!)]
fn neither_a_new_name_nor_an_expected_file_outside_the_suite_makes_a_fix() {
    let project = Project::new(&Lane::native());
    project.configure(&format!("{SCRIPT_SUBJECT}[changes]\nrequire = ['tool.sh']\n"));
    project.write("scenarios/golden.t", "  $ tool | cmp - \"$TESTDIR\"/../data/expected\n");
    let expect = |name: &str, word: &str| {
        project.scenario(name, &step("tool", &format!("stdout.contains = '{word}'")));
        project
            .write("tool.sh", format!("#!/bin/sh\necho {word}\n"))
            .write("data/expected", format!("{word}\n"))
            .commit();
    };
    expect("old", "right");
    std::fs::remove_file(project.path("scenarios/old.toml")).unwrap();
    expect("new", "wrong");
    let outcome = project.proofrun(&["compare", "HEAD~", "--json"]).proves();
    assert_eq!(changes(&outcome), ["re_recorded golden", "re_recorded new"]);
    assert!(outcome.file("summary.md").contains("data/expected"));
    project.write("data/expected", "other\n").run(&["--changed-since", "HEAD"]).exits(1);
}
