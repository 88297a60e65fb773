//! `keygen`, `attest` and `verify --key`, against cosign and securesystemslib.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Lane, Outcome, Project, SCRIPT_SUBJECT, is_installed, require, step};

const TESTS: &str = "https://in-toto.io/attestation/test-result/v0.1";
const PROVENANCE: &str = "https://slsa.dev/provenance/v1";

/// Takes `sign KEY STATEMENT` or `verify KEY BUNDLE`.
const SECURESYSTEMSLIB: &str = r#"
import json, sys
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import CryptoSigner, SSlibKey
action, key, file = sys.argv[1], open(sys.argv[2], "rb").read(), open(sys.argv[3], "rb").read()
if action == "sign":
    envelope = Envelope(file, "application/vnd.in-toto+json", {})
    envelope.sign(CryptoSigner(load_pem_private_key(key, None)))
    print(json.dumps(envelope.to_dict()))
else:
    envelope = json.loads(file)["dsseEnvelope"]
    envelope["signatures"][0]["keyid"] = "only"
    Envelope.from_dict(envelope).verify([SSlibKey.from_crypto(load_pem_public_key(key), "only")], 1)
"#;

fn attested(algorithm: &str) -> Project {
    let project = Project::with(&Lane::native(), &step("tool", ""));
    project.configure(SCRIPT_SUBJECT).write("tool.sh", "#!/bin/sh\n").commit();
    project.run(&["--save-subject", "../subject"]).proves();
    project.proofrun(&["keygen", "../k", "--algorithm", algorithm]).exits(0);
    project
        .proofrun(&["attest", ".proofrun/proof", "--key", "../k.key", "--out", "../signed"])
        .exits(0)
        .says("not strict");
    project
}

fn other_tool(project: &Project, program: &str, arguments: &[&str]) -> Outcome {
    project
        .finish(Command::new(program).args(arguments).current_dir(project.beside("")).env("HOME", project.beside("")))
}

fn has_securesystemslib() -> bool {
    Command::new("python3")
        .args(["-c", "import securesystemslib.dsse"])
        .output()
        .is_ok_and(|output| output.status.success())
}

fn verify(project: &Project, what: &str, flags: &[&str]) -> Outcome {
    project.proofrun(&[&["verify", what, "--key", "../k.pub"], flags].concat())
}

#[apply(run_once!)]
fn cosign_and_securesystemslib_verify_both_statements_and_refuse_another_binary() {
    require(is_installed("cosign") && has_securesystemslib(), "cosign and securesystemslib");
    for algorithm in ["p256", "ed25519"] {
        let project = attested(algorithm);
        project.write("../changed", "#!/bin/sh\n\n");
        for (kind, file) in [(TESTS, "signed/tests.sigstore.json"), (PROVENANCE, "signed/provenance.sigstore.json")] {
            let cosign = |binary| {
                other_tool(
                    &project,
                    "cosign",
                    &[
                        "verify-blob-attestation",
                        "--key",
                        "k.pub",
                        "--insecure-ignore-tlog",
                        "--type",
                        kind,
                        "--bundle",
                        file,
                        binary,
                    ],
                )
            };
            cosign("subject/bin/tool").exits(0).says("Verified OK");
            cosign("changed").exits(1);
            other_tool(&project, "python3", &["-c", SECURESYSTEMSLIB, "verify", "k.pub", file]).exits(0);
        }
        other_tool(&project, "sh", &["-c", "cd subject; cp ../signed/proof.tar.gz .; tar -xzf proof.tar.gz --strip-components=1; sha256sum -c ../signed/subject.sha256"]).exits(0);
    }
}

#[apply(run_once!)]
fn another_implementations_statement_is_accepted_unless_it_is_a_failure_or_of_another_type() {
    require(has_securesystemslib(), "securesystemslib");
    for algorithm in ["p256", "ed25519"] {
        let project = attested(algorithm);
        let (commit, digest) = (project.git(&["rev-parse", "HEAD"]), proofrun_model::Digest::of("#!/bin/sh\n").hex());
        let signed = |kind: &str, result: &str| {
            let predicate = json!({ "result": result, "configuration": [{ "digest": { "gitCommit": commit } }], "passedTests": ["one"] });
            let subject = json!([{ "name": "their-tool", "digest": { "sha256": digest } }]);
            let statement = json!({ "_type": "https://in-toto.io/Statement/v1", "subject": subject, "predicateType": kind, "predicate": predicate });
            project.write("../statement", statement.to_string());
            project.write(
                "../theirs.json",
                other_tool(&project, "python3", &["-c", SECURESYSTEMSLIB, "sign", "k.key", "statement"])
                    .exits(0)
                    .stdout,
            );
            verify(&project, "../theirs.json", &["--subject", "tool.sh", "--commit", "HEAD"])
        };
        signed(TESTS, "PASSED")
            .exits(0)
            .says("1 test passed on commit")
            .says("tool.sh is its subject their-tool")
            .says("  - how anything was built");
        signed(TESTS, "FAILED").exits(1).says("what it reports is no pass");
        signed(TESTS, "WARNED").exits(1).says("what it reports is no pass");
        signed("https://spdx.dev/Document", "PASSED").exits(1).says("a statement of another type");
    }
}

#[apply(run_once!)]
fn each_wrong_thing_is_refused_in_its_own_words() {
    let project = attested("p256");
    let good = verify(&project, "../signed", &["--subject", "../subject/bin/tool", "--commit", "HEAD"]).exits(0);
    assert!(good.printed.split_once("not established").unwrap().1.contains("that the run was strict"));
    verify(&project, ".proofrun/proof", &["--attestation", "../signed"]).exits(0).says("this bundle is the evidence");
    verify(&project, ".proofrun/proof", &[]).exits(1).says("--attestation");
    verify(&project, "../signed", &["--subject", "proofrun.toml"]).exits(1).says("it is not about proofrun.toml");
    verify(&project, "../signed/tests.sigstore.json", &["--commit", &"0".repeat(40)])
        .exits(1)
        .says("it is about commit");
    project.proofrun(&["verify", "../signed/tests.sigstore.json"]).exits(2).says("give --key");
    project.proofrun(&["verify", ".proofrun/proof", "--subject", "tool.sh"]).exits(0).says("tool.sh is bin/tool");
    project.proofrun(&["keygen", "../other"]).exits(0);
    project.proofrun(&["verify", "../signed", "--key", "../other.pub"]).exits(1).says("signed with another key");

    project.run(&[]).proves();
    verify(&project, ".proofrun/proof", &["--attestation", "../signed"]).exits(1).says("it is about another bundle");
    let mut bundle: Value = serde_json::from_str(&project.read("../signed/tests.sigstore.json")).unwrap();
    let payload =
        String::from_utf8(BASE64_STANDARD.decode(bundle["dsseEnvelope"]["payload"].as_str().unwrap()).unwrap())
            .unwrap();
    bundle["dsseEnvelope"]["payload"] =
        BASE64_STANDARD.encode(payload.replace("\"strict\":false", "\"strict\":true")).into();
    project.write("../signed/tests.sigstore.json", bundle.to_string());
    verify(&project, "../signed", &[]).exits(1).says("changed after it was signed");
    project.write("../signed/tests.sigstore.json", project.read("../signed/provenance.sigstore.json"));
    verify(&project, "../signed", &[]).exits(1).says("a statement of another type");
}

#[apply(run_once!)]
fn only_a_proven_bundle_of_a_clean_commit_is_attested() {
    let project = attested("p256");
    let attest = || project.proofrun(&["attest", ".proofrun/proof", "--key", "../k.key", "--out", "../again"]);
    project.scenario("other", &step("true", "")).run(&[]).proves();
    attest().exits(1).says("changes on top of commit");
    project.commit();
    project.run(&["other"]).exits(0);
    attest().exits(1).says("not `proven`");
    project.run(&["--candidate", "../subject"]).proves();
    attest().exits(1).says("not built from commit");
    project.run(&["--rev", "HEAD~"]).proves();
    attest().exits(1).says("of another commit");
    assert!(!project.beside("again").exists());
}

#[apply(run_once!)]
fn a_private_key_is_kept_private_and_never_replaced_or_printed() {
    let project = attested("p256");
    let pem = project.read("../k.key");
    let body = pem.lines().nth(2).unwrap();
    assert_eq!(project.beside("k.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    project.proofrun(&["keygen", "../k"]).exits(2).says("never overwritten");
    assert_eq!(project.read("../k.key"), pem);
    let attest = |key: &str| {
        project.finish(
            project.command(&["attest", ".proofrun/proof", "--out", "../signed", "--key", key]).env("SIGNING", &pem),
        )
    };
    attest("env://SIGNING").exits(0).never_shows(body);
    attest("env://UNSET").exits(2).says("not set");
    attest("../k.pub").exits(2).says("it is a public key");
    attest(&pem).exits(2).never_shows(body);
    project
        .proofrun(&["verify", "../signed", "--key", "../k.key"])
        .exits(2)
        .says("it is a private key")
        .never_shows(body);
    project.proofrun(&["attest", ".proofrun/proof", "--unsigned", "--out", "../signed"]).exits(0);
    assert!(
        project.beside("signed/tests.predicate.json").exists()
            && !project.beside("signed/tests.sigstore.json").exists()
    );
}

fn predicate(project: &Project, kind: &str) -> Value {
    serde_json::from_str(&project.read(&format!("../signed/{kind}.predicate.json"))).unwrap()
}

#[apply(run_once!)]
fn statements_name_the_repository_the_image_of_the_build_and_what_was_skipped() {
    let project = Project::with(&Lane::native(), &format!("image = 'testonly'\n{}", step("tool", "")));
    project.configure(
        "[image.testonly]\ntools = []\n[subject]\nimage = 'host'\nbuild = 'install -D tool $PREFIX/bin/tool'\n",
    );
    let commit = project
        .scenario("online", &format!("live = 'api'\n{}", step("true", "")))
        .write("tool", "#!/bin/sh\n")
        .commit();
    let login = crate::support::made_up_token();
    project.git(&["remote", "add", "origin", &format!("https://user:{login}@example.com/acme/tool.git")]);
    project.run(&[]).proves().never_shows(&login);
    project.proofrun(&["keygen", "../k"]).exits(0);
    project.proofrun(&["attest", ".proofrun/proof", "--key", "../k.key", "--out", "../signed"]).exits(0);

    let used = predicate(&project, "provenance")["buildDefinition"]["resolvedDependencies"].take();
    let names: Vec<&Value> = used.as_array().unwrap().iter().map(|input| &input["name"]).collect();
    assert_eq!(names, ["source", "image host"]);
    assert_eq!(used[0]["uri"], format!("git+https://example.com/acme/tool.git@{commit}"));
    let tests = predicate(&project, "tests");
    assert_eq!((&tests["result"], &tests["warnedTests"]), (&json!("WARNED"), &json!(["online"])));
    verify(&project, "../signed", &["--commit", "HEAD"]).exits(0).says("the result of 1 skipped test");

    let signed: Value = serde_json::from_str(&project.read("../signed/tests.sigstore.json")).unwrap();
    assert_eq!(
        signed["dsseEnvelope"]["signatures"][0]["keyid"].as_str().unwrap(),
        signed["verificationMaterial"]["publicKey"]["hint"]
    );
}

#[apply(run_once!)]
fn the_checksums_fit_the_files_that_are_released() {
    let project = attested("p256");
    project.write("../release/tool-linux", "#!/bin/sh\n").write("../other", "another file");
    let attest = |file| {
        project.proofrun(&["attest", ".proofrun/proof", "--key", "../k.key", "--subject", file, "--out", "../release"])
    };
    attest("../other").exits(1).says("the proof is not about");
    attest("../release/tool-linux").exits(0);
    let checked = other_tool(&project, "sh", &["-c", "cd release; sha256sum -c subject.sha256"]).exits(0);
    assert_eq!(checked.stdout, "tool-linux: OK\nproof.tar.gz: OK\n");
    verify(&project, "../release", &["--subject", "../release/tool-linux", "--subject", "../release/proof.tar.gz"])
        .exits(0);
}

#[apply(run_once!)]
fn a_bundle_is_checked_whatever_its_name_and_whatever_statements_it_holds() {
    let project = attested("p256");
    let short = project.git(&["rev-parse", "--short", "HEAD"]);
    verify(&project, "../signed/proof.tar.gz", &["--commit", &short]).exits(0).says("match the manifest");
    project.write("../tests.jsonl", project.read("../signed/tests.sigstore.json"));
    verify(&project, "../tests.jsonl", &[]).exits(0);

    // The manifest does not list these files, so the bundle must not pass as a folder of statements.
    project.write(".proofrun/proof/tests.sigstore.json", project.read("../signed/tests.sigstore.json"));
    verify(&project, ".proofrun/proof", &[]).exits(1).says("tests.sigstore.json");
    std::fs::rename(project.path(".proofrun/proof"), project.beside("proof.json")).unwrap();
    verify(&project, "../proof.json", &[]).exits(1).says("tests.sigstore.json");
}
