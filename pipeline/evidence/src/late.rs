//! Secrets that were recognised only after some of the evidence was stored.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use proofrun_model::{Artifact, Doing, PairSummary, PictureFormat, RunRecord, StepRecord, StreamRecord};
use proofrun_scan::{Cleared, Gate, Place, Role};

use crate::writer::MAX_REDACTED;
use crate::{BundleWriter, Result, Staging};

const SUMMARY: &str = "summary.json";
const WHY_WITHHELD: &str =
    "withheld, because another shard found a secret that may stand in this output; its own shard's bundle has it";

enum SecondLook {
    Unchanged,
    /// Without a secret, it had only the copy of an example.
    Redacted {
        had_secret: bool,
    },
    Withheld,
}

impl Staging {
    /// Takes every stored file through the gate again, which knows more by now. Gives the files that are withheld.
    pub(crate) fn redact_copies(&self, gate: &Gate) -> Result<Vec<String>> {
        let (mut stored, mut withheld, mut tainted_steps) = (self.take_artifacts(), Vec::new(), HashSet::new());
        // A recording or a picture holds a secret in a form that no search finds, so it goes by its step's text.
        stored.sort_by_key(|file| is_drawn(&file.path));
        for file in stored {
            let step = step_of(&file.path);
            let is_tainted =
                is_drawn(&file.path) && tainted_steps.contains(&step) || gate.mask(&file.path).is_changed();
            let second_look = if is_tainted { SecondLook::Withheld } else { self.look_again(gate, &file)? };
            match second_look {
                SecondLook::Unchanged => self.list(file),
                SecondLook::Redacted { had_secret: false } => {}
                SecondLook::Redacted { had_secret: true } => _ = tainted_steps.insert(step),
                SecondLook::Withheld => {
                    fs::remove_file(self.folder.join(&file.path)).doing("remove", &file.path)?;
                    tainted_steps.insert(step);
                    withheld.push(file.path);
                }
            }
        }
        self.forget_in_summaries(gate, &withheld)?;
        Ok(withheld.iter().map(|path| gate.mask(path).into_string()).collect())
    }

    /// Stores the file anew if it can be redacted.
    fn look_again(&self, gate: &Gate, Artifact { path, size, .. }: &Artifact) -> Result<SecondLook> {
        let (on_disk, place) = (self.folder.join(path), Place::output(path).with_role(Role::View));
        if *size > MAX_REDACTED {
            let file = File::open(&on_disk).doing("read", path)?;
            let is_clear = Cleared::file(gate, place, &file, 0).doing("read", path)?.is_some();
            return Ok(if is_clear { SecondLook::Unchanged } else { SecondLook::Withheld });
        }
        let bytes = fs::read(&on_disk).doing("read", path)?;
        let Some(cleared) = gate.clear(place, &bytes, usize::MAX).cleared else { return Ok(SecondLook::Withheld) };
        if !cleared.is_changed() {
            return Ok(SecondLook::Unchanged);
        }
        fs::remove_file(&on_disk).doing("remove", path)?;
        self.write(path.clone(), &cleared)?;
        // A snapshot is refused for a secret, and not for an example.
        Ok(SecondLook::Redacted {
            had_secret: gate.clear(place.with_role(Role::Snapshot), &bytes, 0).cleared.is_none(),
        })
    }

    /// So that no report points to a file that is gone.
    fn forget_in_summaries(&self, gate: &Gate, gone: &[String]) -> Result<()> {
        let folders: HashSet<&Path> = gone
            .iter()
            .filter_map(|path| {
                Path::new(path).ancestors().find(|folder| self.folder.join(folder).join(SUMMARY).is_file())
            })
            .collect();
        for folder in folders {
            let is_there = |name: &str| self.folder.join(folder).join(name).exists();
            self.edit_summary(gate, &folder.to_string_lossy(), |summary| {
                summary.artifacts.retain(|name| is_there(name));
                for step in &mut summary.steps {
                    step.visuals.retain(|visual| is_there(&visual.file));
                    for file in [&mut step.cast, &mut step.stdout.file, &mut step.stderr.file] {
                        file.take_if(|name| !is_there(name));
                    }
                }
            })?;
        }
        Ok(())
    }

    /// Removes all that programs printed or wrote, apart from that of the pairs whose folders are `safe`. Results stay.
    ///
    /// A bundle must not say what a secret was, not even by a hash, so a merge cannot search for its copies.
    pub(crate) fn withhold_output(&self, gate: &Gate, run: &mut RunRecord, safe: &[String]) -> Result<()> {
        let safe: HashSet<&Path> = safe.iter().map(Path::new).collect();
        let summaries: HashSet<String> =
            run.pairs.iter().filter_map(|pair| Some(format!("{}/{SUMMARY}", pair.path.as_ref()?))).collect();
        for file in self.take_artifacts() {
            if summaries.contains(&file.path) || Path::new(&file.path).ancestors().any(|folder| safe.contains(folder)) {
                self.list(file);
            } else {
                let on_disk = self.folder.join(&file.path);
                fs::remove_file(&on_disk).doing("remove", &file.path)?;
                // A folder's name may hold the secret too. This stops at the first one that is not empty.
                let _ = on_disk
                    .ancestors()
                    .skip(1)
                    .take_while(|folder| *folder != self.folder)
                    .try_for_each(fs::remove_dir);
            }
        }
        if let Some(build) = &mut run.build {
            build.steps.iter_mut().for_each(strip);
            build.receipt = None;
            run.scan.withheld.push("build".into());
        }
        for pair in &mut run.pairs {
            let Some(folder) = pair.path.as_ref().filter(|folder| !safe.contains(Path::new(folder))) else { continue };
            pair.receipt.clear();
            run.scan.withheld.push(folder.clone());
            self.edit_summary(gate, folder, |summary| {
                summary.steps.iter_mut().for_each(strip);
                (summary.description, summary.artifacts, summary.notes) =
                    (None, Vec::new(), vec![format!("The output is {WHY_WITHHELD}.")]);
                summary.receipt.clear();
            })?;
        }
        Ok(())
    }

    fn edit_summary(&self, gate: &Gate, folder: &str, edit: impl FnOnce(&mut PairSummary)) -> Result<()> {
        let path = format!("{folder}/{SUMMARY}");
        let on_disk = self.folder.join(&path);
        let Ok(mut summary) = serde_json::from_slice(&fs::read(&on_disk).doing("read", &path)?) else { return Ok(()) };
        edit(&mut summary);
        fs::remove_file(&on_disk).doing("remove", &path)?;
        let mut artifacts = self.artifacts.lock().expect("pushing does not panic");
        if let Some(index) = artifacts.iter().position(|file| file.path == path) {
            artifacts.swap_remove(index);
        }
        drop(artifacts);
        BundleWriter::new(self, gate, folder.into()).store_record(SUMMARY, summary).map(drop)
    }

    pub(crate) fn take_artifacts(&self) -> Vec<Artifact> {
        std::mem::take(&mut *self.artifacts.lock().expect("pushing does not panic"))
    }

    pub(crate) fn list(&self, file: Artifact) {
        self.artifacts.lock().expect("pushing does not panic").push(file);
    }
}

/// Leaves of a step what its pair's digest covers.
fn strip(step: &mut StepRecord) {
    for stream in [&mut step.stdout, &mut step.stderr] {
        *stream = StreamRecord { file: None, cut: stream.cut, tail: stream.tail.as_ref().map(|_| String::new()) };
    }
    for check in &mut step.checks {
        (check.expected, check.seen, check.diff) =
            (String::new(), if check.passed { String::new() } else { WHY_WITHHELD.into() }, None);
    }
    (step.command, step.cast, step.visuals) = (String::new(), None, Vec::new());
    step.service_logs.clear();
}

fn is_drawn(path: &str) -> bool {
    path.ends_with(".cast") || path.contains("/visuals/") && PictureFormat::of(path).is_some()
}

/// The pair's folder and the number of the step that a file belongs to.
fn step_of(path: &str) -> String {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    format!("{}/{}", folder.trim_end_matches("/visuals"), name.split('-').next().unwrap_or_default())
}
