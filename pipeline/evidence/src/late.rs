//! Removes secrets that were recognised only after some of the evidence was stored.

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

/// What became of a stored file when it passed the gate again.
enum SecondLook {
    Unchanged,
    /// It was stored anew. If `had_secret` is false, it held only the copy of an example.
    Redacted {
        had_secret: bool,
    },
    Withheld,
}

impl Staging {
    /// Takes every stored file through the gate again, which knows more secrets by now. Returns the files that it
    /// withheld.
    pub(crate) fn redact_copies(&self, gate: &Gate) -> Result<Vec<String>> {
        let mut stored = self.take_artifacts();
        let mut withheld = Vec::new();
        let mut tainted_steps = HashSet::new();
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
                SecondLook::Redacted { had_secret: true } => {
                    tainted_steps.insert(step);
                }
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

    /// Takes one stored file through the gate again, and stores it anew if it needs redacting and can be redacted.
    fn look_again(&self, gate: &Gate, Artifact { path, size, .. }: &Artifact) -> Result<SecondLook> {
        let on_disk = self.folder.join(path);
        let place = Place::output(path).with_role(Role::View);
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

    /// Removes withheld files from their pairs' summaries, so that no report points to a file that is gone.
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
                for folder in on_disk.ancestors().skip(1) {
                    if folder == self.folder || fs::remove_dir(folder).is_err() {
                        break;
                    }
                }
            }
        }
        if let Some(build) = &mut run.build {
            strip_output(&mut build.steps);
            build.receipt = None;
            run.scan.withheld.push("build".into());
        }
        for pair in &mut run.pairs {
            let Some(folder) = pair.path.as_ref().filter(|folder| !safe.contains(Path::new(folder))) else { continue };
            pair.receipt.clear();
            run.scan.withheld.push(folder.clone());
            self.edit_summary(gate, folder, |summary| {
                strip_output(&mut summary.steps);
                summary.description = None;
                summary.artifacts.clear();
                summary.notes = vec![format!("The output is {WHY_WITHHELD}.")];
                summary.receipt.clear();
            })?;
        }
        Ok(())
    }

    /// Changes the stored summary of the pair in `folder`. One that cannot be parsed is left as it is.
    fn edit_summary(&self, gate: &Gate, folder: &str, edit: impl FnOnce(&mut PairSummary)) -> Result<()> {
        let path = format!("{folder}/{SUMMARY}");
        let on_disk = self.folder.join(&path);
        let Ok(mut summary) = serde_json::from_slice(&fs::read(&on_disk).doing("read", &path)?) else { return Ok(()) };
        edit(&mut summary);
        fs::remove_file(&on_disk).doing("remove", &path)?;
        self.unlist(&path);
        BundleWriter::new(self, gate, folder.into()).store_record(SUMMARY, summary).map(drop)
    }
}

/// Removes everything from the steps that their pair's digest does not cover.
fn strip_output(steps: &mut [StepRecord]) {
    for step in steps {
        for stream in [&mut step.stdout, &mut step.stderr] {
            *stream = StreamRecord { file: None, cut: stream.cut, tail: stream.tail.as_ref().map(|_| String::new()) };
        }
        for check in &mut step.checks {
            check.expected.clear();
            check.seen = if check.passed { String::new() } else { WHY_WITHHELD.into() };
            check.diff = None;
        }
        step.command.clear();
        step.cast = None;
        step.visuals.clear();
        step.service_logs.clear();
    }
}

/// Whether the file is a recording or a picture of a step.
fn is_drawn(path: &str) -> bool {
    path.ends_with(".cast") || path.contains("/visuals/") && PictureFormat::of(path).is_some()
}

/// Identifies the step that a file belongs to, by its pair's folder and its number.
fn step_of(path: &str) -> String {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    format!("{}/{}", folder.trim_end_matches("/visuals"), name.split('-').next().unwrap_or_default())
}
