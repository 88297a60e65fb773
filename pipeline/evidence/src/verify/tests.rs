//! Each test forges a stored bundle in one way, and mends its hashes as a forger would.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use proofrun_model::{Base, RunRecord};
use tempfile::TempDir;

use super::*;

const SAMPLE: &[u8] = include_bytes!("../../../../proof/bundles/format-1.tar.gz");

/// An unpacked copy of the stored sample, which a test may change.
struct Bundle {
    holder: TempDir,
    manifest: Manifest,
}

impl Bundle {
    fn sample() -> Bundle {
        let holder = tempfile::tempdir().unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(SAMPLE)).unpack(holder.path()).unwrap();
        let manifest = verify(&holder.path().join("proof"), &any_verdict()).unwrap().manifest;
        Bundle { holder, manifest }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.holder.path().join("proof").join(file)
    }

    /// Changes the run, and derives from it all that can be derived.
    fn with_run(mut self, change: impl FnOnce(&mut RunRecord)) -> Bundle {
        change(&mut self.manifest.run);
        let conclusion = conclude(&self.manifest.run);
        self.manifest.verdict = conclusion.verdict;
        self.manifest.counts = conclusion.counts;
        self.manifest.evidence_digest = self.manifest.run.evidence_digest();
        self.with_manifest(|_| {})
    }

    fn with_manifest(mut self, change: impl FnOnce(&mut Manifest)) -> Bundle {
        change(&mut self.manifest);
        self.manifest.manifest_digest = Digest::ZERO;
        self.manifest.manifest_digest = Digest::of(serde_json::to_vec(&self.manifest).unwrap());
        fs::write(self.path(MANIFEST_FILE), serde_json::to_vec(&self.manifest).unwrap()).unwrap();
        self
    }

    fn problems(&self) -> String {
        problems_of(&self.path(""), &any_verdict())
    }

    #[track_caller]
    fn is_rejected_for(&self, problem: &str) {
        assert!(self.problems().contains(problem), "{}", self.problems());
    }

    fn tar(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        tar.append_dir_all("./proof", self.path("")).unwrap();
        tar.into_inner().unwrap()
    }
}

fn any_verdict() -> Demands {
    Demands { integrity_only: true, ..Demands::default() }
}

fn problems_of(bundle: &Path, demands: &Demands) -> String {
    verify(bundle, demands).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_file_that_is_changed_missing_added_or_a_link_is_found() {
    let bundle = Bundle::sample();
    let summary = fs::read(bundle.path("summary.md")).unwrap();
    fs::write(bundle.path("summary.md"), summary.to_ascii_uppercase()).unwrap();
    bundle.is_rejected_for("summary.md: changed");
    fs::remove_file(bundle.path("summary.md")).unwrap();
    bundle.is_rejected_for("summary.md: missing");
    fs::write(bundle.path("notes.md"), summary).unwrap();
    bundle.is_rejected_for("notes.md: extra file");
    std::os::unix::fs::symlink("notes.md", bundle.path("summary.md")).unwrap();
    bundle.is_rejected_for("summary.md: it is not a regular file");
}

#[test]
fn a_manifest_must_be_as_sealed_and_agree_with_itself() {
    let edited = Bundle::sample();
    fs::OpenOptions::new().append(true).open(edited.path(MANIFEST_FILE)).unwrap().write_all(b" ").unwrap();
    edited.is_rejected_for("proof-manifest.json: changed since it was sealed");

    let forged = |change: fn(&mut Manifest)| Bundle::sample().with_manifest(change);
    assert_eq!(forged(|_| {}).problems(), "");
    forged(|manifest| manifest.format = 2).is_rejected_for("upgrade proofrun");
    forged(|manifest| manifest.verdict = Verdict::Unproven).is_rejected_for("but its results give");
    forged(|manifest| manifest.counts.pass += 1).is_rejected_for("its counts");
    forged(|manifest| manifest.evidence_digest = Digest::ZERO).is_rejected_for("its evidence digest");
    forged(|manifest| manifest.artifacts[0].size += 1).is_rejected_for("changed since it was sealed");
    forged(|manifest| manifest.artifacts[0].path = "../outside".into()).is_rejected_for("not a path within");
    forged(|manifest| manifest.artifacts.push(manifest.artifacts[0].clone())).is_rejected_for("listed twice");
}

#[test]
fn each_pair_must_be_backed_by_its_summary_and_none_can_be_struck() {
    let forged = |change: fn(&mut RunRecord)| Bundle::sample().with_run(change);
    forged(|run| run.pairs[0].status = Status::Blocked).is_rejected_for("is not backed");
    forged(|run| run.pairs[0].checks = None).is_rejected_for("is not backed");
    forged(|run| run.pairs.push(PairEntry::not_run("~new", Status::Pass, ""))).is_rejected_for("is not backed");
    assert_eq!(forged(|run| run.pairs.push(PairEntry::not_run("~new", Status::Skip, ""))).problems(), "");
    forged(|run| run.pairs.insert(0, run.pairs[0].clone())).is_rejected_for("repeated or out of order");
    forged(|run| drop(run.pairs.remove(0))).is_rejected_for("it lists no pair for");
    let without_base_pairs = forged(|run| {
        let RunRecord { source, subject, build, pairs, scan, .. } = RunRecord::default();
        run.base = Some(Base { source, subject, build, pairs, scan });
    });
    without_base_pairs.is_rejected_for("its base has other pairs");
}

#[test]
fn a_tar_hides_nothing_after_its_end_or_under_a_second_entry() {
    let bundle = Bundle::sample();
    let problems = |bytes: &[u8]| {
        fs::write(bundle.path("../bundle.tar"), bytes).unwrap();
        problems_of(&bundle.path("../bundle.tar"), &any_verdict())
    };
    assert_eq!(problems(SAMPLE) + &problems(&bundle.tar()), "");
    assert!(problems(&bundle.tar().repeat(2)).contains("the archive holds it twice"));
    let mut beside = tar::Builder::new(bundle.tar());
    beside.append_path_with_name(bundle.path("summary.md"), "other.md").unwrap();
    assert!(problems(&beside.into_inner().unwrap()).contains("../other.md: extra file"));
}

#[test]
fn only_a_proven_verdict_is_accepted_unless_integrity_is_all_that_is_asked() {
    let interrupted = Bundle::sample().with_run(|run| run.interrupted = true);
    assert_eq!(interrupted.problems(), "");
    assert!(problems_of(&interrupted.path(""), &Demands::default()).contains("not `proven`"));
}

#[test]
fn a_commit_is_met_only_by_a_fresh_build_of_its_clean_source_and_suite() {
    let mut clean = Bundle::sample().manifest;
    clean.verdict = Verdict::Proven;
    for input in [&mut clean.run.source, &mut clean.run.suite] {
        input.commit = Some("abc".into());
        input.dirty = Some(false);
    }
    let subject = serde_json::json!({ "digest": Digest::ZERO, "mode": "built" });
    let build = serde_json::json!({ "status": "pass", "cached": false, "fetch_cached": false, "steps": [] });
    clean.run.subject = serde_json::from_value(subject).unwrap();
    clean.run.build = serde_json::from_value(build).unwrap();
    let is_met = |suite: Option<&str>, change: fn(&mut RunRecord)| {
        let mut manifest = clean.clone();
        change(&mut manifest.run);
        Demands { commit: Some("abc".into()), suite: suite.map(String::from), integrity_only: false }
            .check(&manifest)
            .is_ok()
    };
    assert!(is_met(None, |_| {}) && is_met(Some("def"), |run| run.suite.commit = Some("def".into())));
    let changes: [fn(&mut RunRecord); 9] = [
        |run| run.source.commit = None,
        |run| run.source.commit = Some("def".into()),
        |run| run.suite.commit = Some("def".into()),
        |run| run.source.dirty = Some(true),
        |run| run.suite.dirty = None,
        |run| run.subject.as_mut().unwrap().mode = SubjectMode::Candidate,
        |run| run.subject.as_mut().unwrap().digest = None,
        |run| run.build.as_mut().unwrap().quick = true,
        |run| run.build.as_mut().unwrap().incremental = true,
    ];
    assert_eq!(changes.map(|change| is_met(None, change)), [false; 9]);
}
