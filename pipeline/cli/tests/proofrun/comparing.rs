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

#[test]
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

#[test]
fn a_base_that_does_not_build_fixes_nothing() {
    let project = changed("if", "echo kept mended lost never");
    let outcome =
        project.proofrun(&["compare", "HEAD~"]).exits(3).has_verdict("proven").says("the base does not build");
    let outcome = outcome.says("0 fixed, 0 broken, 4 not compared");
    assert!(outcome.file("summary.md").contains("The build of the base") && !outcome.printed.contains("FIXED"));
}

#[test]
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

#[test]
fn the_picker_sample_fails_before_its_fix_and_passes_after() {
    let project = copy_of_samples(&Lane::native());
    let mut command = project.lane.command(project.path("fixtures/picker/compare.sh"));
    let outcome = project.finish(command.env("PROOFRUN", project.lane.proofrun().get_program())).exits(0);
    outcome.says("FIXED    last-item@branches  fails before, passes after").says("1 fixed, 0 broken, 4 unchanged");
}
