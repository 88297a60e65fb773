//! The output folder, `verify` and `publish`.

use std::fs;
use std::path::Path;

use proofrun_model::{Digest, Manifest};
use serde_json::json;

use crate::support::{Lane, Outcome, Project, files_in, made_up_token, step};

const BUNDLE: &str = ".proofrun/proof";
const MANIFEST: &str = ".proofrun/proof/proof-manifest.json";

fn sample(lane: &Lane) -> Project {
    let project = Project::with(
        lane,
        &format!("artifacts = ['out']\n{}", step("date +%N | tee out; tool", "stdout.contains = 'tool'")),
    );
    project.scenario("other", &step("true", "")).write("tool", "#!/bin/sh\necho tool\n");
    project.configure("[subject]\nbuild = 'install -D tool $PREFIX/bin/tool'");
    project
}

fn proven() -> Project {
    let project = sample(&Lane::native());
    project.commit();
    project.run(&[]).proves();
    project
}

fn verify(project: &Project, arguments: &[&str]) -> Outcome {
    project.proofrun(&[&["verify", BUNDLE], arguments].concat())
}

/// Edits the manifest as a careful forger would, with every digest made to fit.
fn forge(project: &Project, edit: impl FnOnce(&mut Manifest)) {
    let mut manifest: Manifest = serde_json::from_str(&project.read(MANIFEST)).unwrap();
    edit(&mut manifest);
    manifest.evidence_digest = manifest.run.evidence_digest();
    manifest.manifest_digest = Digest::ZERO;
    manifest.manifest_digest = Digest::of(serde_json::to_vec(&manifest).unwrap());
    project.write(MANIFEST, serde_json::to_vec(&manifest).unwrap());
}

#[apply(run_once!)]
fn the_manifest_has_the_documented_fields_and_lists_every_other_file() {
    let project = sample(&Lane::native());
    let outcome = project.run(&[]).proves();
    let manifest = outcome.manifest();
    assert_eq!(
        (&manifest["format"], &manifest["subject"]["mode"], &manifest["engine"]["name"]),
        (&json!(1), &json!("built"), &json!("native"))
    );
    assert_eq!(manifest["counts"], json!({ "pass": 2, "fail": 0, "skip": 0, "blocked": 0 }));
    assert_eq!(manifest["images"]["host"]["pinned"], false);
    assert_eq!((&manifest["scan"]["findings"], &manifest["scan"]["redactions"]), (&json!([]), &json!(0)));

    let artifacts = manifest["artifacts"].as_array().unwrap();
    assert_eq!(artifacts.len() + 1, files_in(&outcome.bundle).len());
    let sums: String = artifacts
        .iter()
        .map(|file| format!("{}  {}\n", file["sha256"].as_str().unwrap(), file["path"].as_str().unwrap()))
        .collect();
    fs::write(project.beside("sums"), sums).unwrap();
    let checked = project
        .lane
        .command("sha256sum")
        .args(["--quiet", "-c"])
        .arg(project.beside("sums"))
        .current_dir(&outcome.bundle)
        .status();
    assert!(checked.unwrap().success());
}

#[apply(run_once!)]
fn verify_names_any_file_that_is_changed_or_missing() {
    let project = proven();
    verify(&project, &[]).exits(0).says("hashes alone");
    for file in files_in(&project.path(BUNDLE)) {
        let (name, original) =
            (file.strip_prefix(project.path(BUNDLE)).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        let mut changed = original.clone();
        changed.last_mut().map(|last| *last = b' ').unwrap_or_else(|| changed.push(b' '));
        fs::write(&file, changed).unwrap();
        verify(&project, &[]).exits(1).says(&format!("{name}: changed"));
        fs::remove_file(&file).unwrap();
        verify(&project, &["--integrity-only"]).exits(1).says(&format!("{name}: missing"));
        fs::write(&file, original).unwrap();
    }
}

#[apply(run_once!)]
fn no_byte_of_the_manifest_can_change_unseen() {
    let project = proven();
    let original = project.read(MANIFEST).into_bytes();
    for at in 0..original.len() {
        let mut changed = original.clone();
        changed[at] = if changed[at].is_ascii_lowercase() { changed[at].to_ascii_uppercase() } else { changed[at] ^ 1 };
        project.write(MANIFEST, changed);
        let refusal = proofrun_evidence::verify(&project.path(BUNDLE), &Default::default()).err();
        assert!(refusal.is_some_and(|refusal| refusal.to_string().contains("proof-manifest.json")), "byte {at}");
    }
}

#[apply(run_once!)]
fn verify_names_an_extra_file_and_a_link_in_place_of_a_file() {
    let project = proven();
    project.write(".proofrun/proof/pairs/.extra", "");
    fs::rename(project.path(BUNDLE).join("junit.xml"), project.beside("junit.xml")).unwrap();
    project.link(".proofrun/proof/junit.xml", project.beside("junit.xml"));
    verify(&project, &[]).exits(1).says("pairs/.extra: extra file").says("junit.xml: it is not a regular file");
}

#[apply(run_once!)]
fn verify_derives_the_verdict_again() {
    use proofrun_model::{Status, Verdict};
    let project = sample(&Lane::native());
    let failed = || {
        let _ = fs::remove_dir_all(project.path(BUNDLE));
        project.scenario("other", &step("false", "")).run(&[]).exits(1)
    };
    failed();
    verify(&project, &[]).exits(1).says("the verdict is `failed`");
    project.write(MANIFEST, project.read(MANIFEST).replace("\"verdict\": \"failed\"", "\"verdict\": \"proven\""));
    verify(&project, &[]).exits(1).says("proof-manifest.json: its verdict is `proven`, but its results give `failed`");

    let pass = |manifest: &mut Manifest| {
        (manifest.verdict, manifest.counts.fail, manifest.counts.pass) = (Verdict::Proven, 0, manifest.run.pairs.len());
    };
    failed();
    forge(&project, |manifest| {
        (manifest.run.pairs[1].status, manifest.run.pairs[1].reason) = (Status::Pass, None);
        pass(manifest);
    });
    verify(&project, &[]).exits(1).says("`other` is not backed by");
    failed();
    forge(&project, |manifest| {
        manifest.run.pairs.pop();
        pass(manifest);
    });
    verify(&project, &[]).exits(1).says("it lists no pair for pairs/other/");
}

#[apply(run_once!)]
fn verify_refuses_a_filtered_run_another_commit_and_dirty_source() {
    let project = proven();
    let first = project.git(&["rev-parse", "HEAD"]);
    verify(&project, &["--commit", "HEAD"]).exits(0);
    verify(&project, &["--commit", "no-such-branch"]).exits(2);
    project.write("new", "").commit();
    verify(&project, &["--commit", &first]).exits(0);
    verify(&project, &["--commit", "HEAD"]).exits(1).says(&format!("the proof is of commit {first}"));

    project.write("new", "changed").run(&[]).proves();
    verify(&project, &["--commit", "HEAD"]).exits(1).says("had uncommitted changes");
    project.run(&["case"]).exits(0).has_verdict("unproven").says("SKIP     other");
    verify(&project, &[]).exits(1).says("1 pair did not run");
    verify(&project, &["--integrity-only"]).exits(0);
}

#[apply(run_once!)]
fn another_folder_user_and_time_zone_give_the_same_digest() {
    let digest = |lane: &Lane, zone: &str| {
        let project = sample(lane);
        project.commit();
        project.finish(project.run_command(&[]).env("TZ", zone)).proves().manifest()["evidence_digest"].clone()
    };
    let first = digest(&Lane::native(), "Pacific/Auckland");
    assert_eq!(digest(&Lane::native(), "America/Lima"), first);
    assert_eq!(digest(&Lane::required("another_user"), "America/Lima"), first);
}

#[apply(run_once!)]
fn a_stored_bundle_of_each_format_still_verifies() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../proof/bundles/format-1.tar.gz");
    Project::new(&Lane::native()).proofrun(&["verify", stored.to_str().unwrap()]).exits(0).says("proven: 11 passed");
}

#[apply(run_once!)]
fn out_never_replaces_what_proofrun_did_not_make() {
    let project = sample(&Lane::native());
    project.write("notes/mine.txt", "mine").run(&["--out", "notes"]).exits(2).says("proofrun did not make it");
    project.run(&["--out", "notes/mine.txt"]).exits(2).says("not a folder");
    assert_eq!((files_in(&project.path("notes")).len(), project.read("notes/mine.txt").as_str()), (1, "mine"));

    fs::create_dir(project.path("empty")).unwrap();
    project.commit();
    for _ in 0..3 {
        project.run(&["--out", "empty"]).exits(0);
        project.proofrun(&["verify", "empty", "--commit", "HEAD"]).exits(0);
    }
    project.write("empty/added.txt", "mine").run(&["--out", "empty"]).exits(2).says("added.txt");
    assert_eq!(project.read("empty/added.txt"), "mine");
}

#[apply(run_once!)]
fn runs_that_start_together_take_turns() {
    let project = sample(&Lane::native());
    let children: Vec<_> = (0..6).map(|_| project.start(&[])).collect();
    for child in children {
        project.wait_for(child).exits(0);
    }
    verify(&project, &[]).exits(0);
}

#[apply(run_once!)]
fn what_is_published_verifies_and_publishing_twice_is_harmless() {
    let project = proven();
    let publish = |from: &str, to: &str| {
        project.proofrun(&["publish", from, "--to", to]).exits(0);
        project.proofrun(&["verify", to, "--commit", "HEAD"]).exits(0);
    };
    for _ in 0..2 {
        publish(BUNDLE, "../out/proof.tar.gz");
        publish("../out/proof.tar.gz", "../out/folder");
        publish("../out/folder", "../out/again.tgz");
    }
    assert_eq!(
        fs::read(project.beside("out/proof.tar.gz")).unwrap(),
        fs::read(project.beside("out/again.tgz")).unwrap()
    );
    assert_eq!(fs::read_dir(project.beside("out")).unwrap().count(), 3);

    let mut packed = fs::read(project.beside("out/proof.tar.gz")).unwrap();
    let checksum = packed.len() - 6;
    packed[checksum] ^= 1;
    fs::write(project.beside("out/proof.tar.gz"), packed).unwrap();
    project.proofrun(&["verify", "../out/proof.tar.gz"]).exits(1).says("proof.tar.gz");
}

#[apply(run_once!)]
fn publish_refuses_a_tampered_or_leaking_bundle_and_a_foreign_target() {
    let project = proven();
    project.write("mine.tar.gz", "mine").proofrun(&["publish", BUNDLE, "--to", "mine.tar.gz"]).exits(2);
    project.proofrun(&["publish", BUNDLE, "--to", "scenarios"]).exits(2);
    project.proofrun(&["publish", BUNDLE, "--to", ".proofrun/proof/copy"]).exits(2).says("inside the bundle");
    assert_eq!((project.read("mine.tar.gz").as_str(), files_in(&project.path("scenarios")).len()), ("mine", 2));
    project.proofrun(&["publish", BUNDLE, "--to", "sent", "--dry-run"]).exits(0);

    let token = made_up_token();
    project.write(".proofrun/proof/summary.md", &token);
    project.proofrun(&["publish", BUNDLE, "--to", "sent"]).exits(1).says("summary.md: changed");
    forge(&project, |manifest| {
        let summary = manifest.artifacts.iter_mut().find(|file| file.path == "summary.md").unwrap();
        (summary.sha256, summary.size) = (Digest::of(&token).hex(), token.len() as u64);
    });
    assert!(
        !project
            .proofrun(&["publish", BUNDLE, "--to", "sent"])
            .exits(1)
            .says("github-token in summary.md")
            .printed
            .contains(&token)
    );
    assert!(!project.path("sent").exists());
}

#[apply(run_once!)]
fn a_run_that_is_interrupted_while_it_waits_its_turn_touches_nothing() {
    let project = proven();
    let lock = fs::File::open(project.path(".proofrun/proof.lock")).unwrap();
    lock.lock().unwrap();
    let (before, mut child) = (project.read(MANIFEST), project.start(&[]));
    let mut note = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stdout.as_mut().unwrap()), &mut note).unwrap();
    assert!(note.contains("waiting for another run"), "{note}");
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    project.wait_for(child).exits(130);
    assert_eq!(project.read(MANIFEST), before);
}

#[apply(run_once!)]
fn a_bundle_that_someone_has_edited_is_not_replaced() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.run(&[]).proves();
    let publish = || project.proofrun(&["publish", ".proofrun/proof", "--to", "../copy"]);
    for file in ["summary.md", "proof-manifest.json"] {
        publish().exits(0);
        let path = format!("../copy/{file}");
        let sealed = project.read(&path);
        // The size stays the same.
        let edited = sealed.replacen("proven", "PROVEN", 1);
        project.write(&path, &edited);
        publish().exits(2).says("edited");
        assert_eq!(project.read(&path), edited);
        project.write(&path, sealed);
    }
    project.write(".proofrun/proof/summary.md", "my notes").run(&[]).exits(2).says("summary.md in it was edited");
    assert_eq!(project.read(".proofrun/proof/summary.md"), "my notes");
}
