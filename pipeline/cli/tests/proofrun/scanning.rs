//! `proofrun scan`, and the scan policy in a run.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::images::{gzip, tar_of};
use crate::support::{Lane, Project, files_in, made_up_token, step};

fn leaking_folder(lane: &Lane) -> Project {
    let (project, token) = (Project::new(lane), made_up_token());
    project
        .write("logs/clean.txt", "nothing here\n")
        .write("logs/a b.log", format!("one\ntwo {token}\n"))
        .write(&format!("logs/{token}.txt"), "");
    project
        .write("logs/.old/a.tgz", gzip(&tar_of(&[("inner/env", 0o644, token.as_bytes())])))
        .link("logs/link", format!("/run/{token}"));
    project
}

#[apply(run_once!)]
fn scan_names_rule_file_and_line_and_never_the_secret() {
    let project = leaking_folder(&Lane::native());
    let outcome = project.proofrun(&["scan", "logs"]).exits(1).never_shows(&made_up_token()[4..]);
    outcome
        .says("github-token in logs/a b.log, line 2")
        .says("a.tgz (inner/env), line 1")
        .says("logs/link (the link's target)")
        .says("4 findings in 5 files");

    let report: Value =
        serde_json::from_str(&project.proofrun(&["scan", "--json", "logs/a b.log"]).exits(1).stdout).unwrap();
    assert_eq!(report["findings"], json!([{ "path": "logs/a b.log", "rule": "github-token", "line": 2 }]));
    let sarif: Value =
        serde_json::from_str(&project.proofrun(&["scan", "--sarif", "logs/a b.log"]).exits(1).stdout).unwrap();
    let place = json!({ "artifactLocation": { "uri": "logs/a%20b.log" }, "region": { "startLine": 2 } });
    assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"], place);
    project.proofrun(&["scan", "logs/clean.txt"]).exits(0);
    project.proofrun(&["scan", "logs/none"]).exits(2).says("logs/none");
}

#[apply(run_once!)]
fn scan_reads_standard_input() {
    let project = Project::new(&Lane::native());
    let mut child = project.command(&["scan"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&gzip(made_up_token().as_bytes())).unwrap();
    project.wait_for(child).exits(1).says("github-token in -");
}

#[apply(run_once!)]
fn what_scan_may_not_read_is_a_finding() {
    let project = Project::new(&Lane::required("another_user"));
    project.write("logs/closed/file", "").write("logs/file", "").chmod("logs/file", 0).chmod("logs/closed", 0);
    project.proofrun(&["scan", "logs"]).exits(1).says("unreadable in logs/closed").says("unreadable in logs/file");
}

#[apply(run_once!)]
fn the_allow_entry_that_a_finding_prints_works_once_it_has_a_reason() {
    let project = Project::with(&Lane::native(), &step("echo try http://10.1.2.$((3)):8080", "snapshot = true"));
    let printed = project.run(&["--update"]).fails_for("leak").never_shows("10.1.2.3").printed;
    let entry = format!(" = [{{{}]", printed.lines().find_map(|line| line.split_once("│ {")).unwrap().1);
    project.configure(&format!("[scan]\nallow{entry}")).run(&[]).exits(2).says("say in `reason` why");

    let entry = entry.replace("\"\" }", "'an example' }, { rule = 'jwt', path = '**', reason = 'stale' }");
    project.configure(&format!("[scan]\nallow{entry}")).run(&["--update"]).exits(0);
    let outcome = project.run(&[]).proves().says("the allow entry for `jwt` in `**` matched nothing");
    assert_eq!(outcome.first_stdout(), "try http://10.1.2.3:8080\n");
    assert_eq!([0, 1].map(|index| outcome.manifest()["scan"]["allowed"][index]["count"].clone()), [1, 0]);
    project.proofrun(&["scan", ".proofrun/proof"]).exits(0).says("1 allowed");
    project.proofrun(&["publish", "-C", "..", ".proofrun/proof", "--to", "../published"]).exits(0);
}

#[apply(run_once!)]
fn denied_terms_and_own_rules_hold_in_runs_errors_and_scans() {
    let project = Project::with(&Lane::native(), &step("echo Project-Night''jar; echo T-12''3456 >&2", ""));
    project.configure("[scan]\ndeny = ['project-nightjar']\nrules = [{ name = 'ticket', pattern = 'T-\\d{6}' }]");
    let outcome = project
        .run(&[])
        .fails_for("leak")
        .never_shows("Nightjar")
        .says("ticket in pairs/case/_/01-step.stderr, line 1");
    assert_eq!(outcome.first_stdout(), "[REDACTED deny]\n");
    project.scenario("case", "[[step]]\nrnu = 'project-nightjar'").run(&[]).exits(2).says("[REDACTED deny]");
    project.proofrun(&["scan", "scenarios"]).exits(1);
}

#[apply(run_once!)]
fn mistakes_in_the_policy_are_refused() {
    let cases = [
        ("allow = [{ rule = 'jwt', path = '**' }]", "missing key `reason`"),
        ("allow = [{ rule = 'canary', path = '**', reason = 'why not' }]", "can never be allowed"),
        ("allow = [{ rule = 'privat-key', path = '**', reason = 'test keys' }]", "did you mean `private-key`?"),
        ("rules = [{ name = 'a', pattern = '(' }]", "invalid regex"),
        ("deny = ['x']", "at least three characters"),
    ];
    for (policy, expected) in cases {
        Project::with(&Lane::native(), &step("true", ""))
            .configure(&format!("[scan]\n{policy}"))
            .run(&[])
            .exits(2)
            .says(expected)
            .says("proofrun.toml:4");
    }
}

#[apply(run_once!)]
fn a_passed_secret_reaches_neither_the_bundle_nor_the_cache() {
    let (project, password) =
        (Project::with(&Lane::native(), &step("true", "")), format!("made-up-{}", std::process::id()));
    project.configure("[subject]\nfetch = 'echo ${HTTPS_PROXY##*me:} | tee /deps/log'\nbuild = 'touch $PREFIX/file'");
    let mut command = project.run_command(&[]);
    command
        .env("HTTPS_PROXY", format!("http://me:{password}@127.0.0.1:9"))
        .env("PROOFRUN_CACHE", project.beside("cache"));
    project.finish(&mut command).exits(1).says("passed-secret in build/01-fetch.stdout").never_shows(&password);
    let holds_it = |file: &std::path::PathBuf| {
        std::fs::read(file).unwrap().windows(password.len()).any(|window| window == password.as_bytes())
    };
    assert!(
        !files_in(&project.beside("cache"))
            .iter()
            .filter(|file| file.metadata().unwrap().len() < 1 << 20)
            .any(holds_it)
    );
}

#[apply(run_once!)]
fn an_artifact_that_cannot_be_read_is_withheld_and_fails_the_pair() {
    let project = Project::with(
        &Lane::native(),
        &format!("artifacts = ['a.gz']\n{}", step("seq 9999 | gzip | head -c 500 > a.gz", "")),
    );
    let outcome = project.run(&[]).fails_for("leak").says("unreadable in pairs/case/_/artifacts/a.gz");
    assert_eq!(outcome.manifest()["scan"]["withheld"], json!(["pairs/case/_/artifacts/a.gz"]));
}

#[apply(run_once!)]
fn a_password_is_also_redacted_from_what_was_stored_before_it_was_recognised() {
    let (project, value) = (Project::new(&Lane::native()), ["Hk3wP7", "bQ1zY5c"].concat());
    let steps = [step("echo using $P; mkdir out; printf '\\0%s' $P > out/a.bin", ""), step("echo PASSWORD=$P", "")];
    project
        .configure(&format!("[run]\nenv.P = '{value}'\n"))
        .scenario("case", &format!("artifacts = ['out']\n{}", steps.join("\n")));
    let outcome = project.run(&[]).fails_for("leak").never_shows(&value);
    assert_eq!(outcome.file("pairs/case/_/01-step.stdout"), "using [REDACTED password]\n");
    assert_eq!(outcome.manifest()["scan"]["withheld"][0], "pairs/case/_/artifacts/out/a.bin");
    project.proofrun(&["publish", ".proofrun/proof", "--to", "../failed.tar.gz"]).exits(0);
}
