//! What a call of proofrun printed and left.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    /// Both streams.
    pub printed: String,
    pub bundle: PathBuf,
    _project: Arc<TempDir>,
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

impl Outcome {
    pub fn new(output: Output, bundle: PathBuf, _project: Arc<TempDir>) -> Outcome {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code(), printed: format!("{stdout}{stderr}"), stdout, bundle, _project }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        assert_eq!(self.code, Some(code), "{}", self.printed);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Outcome {
        assert!(self.printed.contains(text), "expected {text:?} in:\n{}", self.printed);
        self
    }

    #[track_caller]
    pub fn has_verdict(self, verdict: &str) -> Outcome {
        assert_eq!(self.manifest()["verdict"], verdict, "{}", self.printed);
        self
    }

    #[track_caller]
    pub fn proves(self) -> Outcome {
        self.exits(0).has_verdict("proven")
    }

    /// Every pair must have failed for this reason.
    #[track_caller]
    pub fn fails_for(self, reason: &str) -> Outcome {
        let outcome = self.exits(1).has_verdict("failed");
        for pair in outcome.manifest()["pairs"].as_array().unwrap() {
            assert_eq!((&pair["status"], &pair["reason"]), (&"fail".into(), &reason.into()), "{}", outcome.printed);
        }
        outcome
    }

    #[track_caller]
    pub fn blocks_on(self, cause: &str) -> Outcome {
        let outcome = self.exits(3).has_verdict("unproven").says("BLOCKED");
        let recorded = outcome.manifest()["pairs"][0]["cause"].to_string();
        assert!(recorded.contains(cause), "expected {cause:?} in {recorded}");
        outcome
    }

    #[track_caller]
    pub fn file(&self, path: &str) -> String {
        let bytes =
            fs::read(self.bundle.join(path)).unwrap_or_else(|error| panic!("{path}: {error}\n{}", self.printed));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.file("proof-manifest.json")).unwrap()
    }

    /// Of the scenario `case`, which has no fixture.
    #[track_caller]
    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.file("pairs/case/_/summary.json")).unwrap()
    }

    #[track_caller]
    pub fn first_stdout(&self) -> String {
        self.file("pairs/case/_/01-step.stdout")
    }

    pub fn first_duration_ms(&self) -> f64 {
        self.summary()["steps"][0]["duration_ms"].as_f64().unwrap()
    }

    /// Looks at what was printed, and at every name and byte of the bundle.
    #[track_caller]
    pub fn never_shows(self, secret: &str) -> Outcome {
        assert!(!self.printed.contains(secret), "{secret} was printed:\n{}", self.printed);
        for file in files_in(&self.bundle) {
            let text = format!("{} {}", file.display(), String::from_utf8_lossy(&fs::read(&file).unwrap()));
            assert!(!text.contains(secret), "{secret} is in {}", file.display());
        }
        self
    }
}
