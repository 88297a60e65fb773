//! What every report is drawn from. Anything that is not in the run's record is read back from the bundle, so it has
//! passed the gate.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use proofrun_model::{
    Artifact, BASE_FOLDER, BuildRecord, Change, Compared, Conclusion, Finding, PairEntry, PairSummary, PictureFormat,
    RunRecord, Status, conclude,
};
use proofrun_scan::Gate;

use crate::files::excerpt;

/// The largest picture that is embedded in a report, in bytes.
const MAX_EMBEDDED: u64 = 2 << 20;

/// A run's record, its conclusion, and access to the files of its bundle.
pub(crate) struct ReportModel<'a> {
    pub run: &'a RunRecord,
    pub conclusion: Conclusion,
    /// Each pair beside its result on the base. It is empty unless the run is a comparison.
    pub compared: Vec<Compared<'a>>,
    folder: &'a Path,
    /// The bundle's files. Nothing else is read, whatever path a record holds.
    files: HashSet<&'a str>,
    gate: &'a Gate,
    /// The folders that have a picture somewhere below them.
    illustrated: HashSet<&'a Path>,
}

/// A pair, beside its result on the base if there is one.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub entry: &'a PairEntry,
    pub before: Option<&'a PairEntry>,
    run: &'a RunRecord,
}

impl Row<'_> {
    pub fn change(&self) -> Option<Change> {
        self.before.map(|before| self.run.change_between(before, self.entry))
    }

    /// Returns the one word that reports show for the pair: what the change did to it, or else its status.
    pub fn word(&self) -> &'static str {
        match (self.change(), self.entry.status) {
            (Some(Change::Fixed), _) => "fixed",
            (Some(Change::ReRecorded), _) => "re-recorded",
            (Some(Change::Broken), _) => "broken",
            (_, Status::Pass) => "pass",
            (_, Status::Fail) => "fail",
            (_, Status::Skip) => "skip",
            (_, Status::Blocked) => "blocked",
        }
    }

    /// Whether a reviewer should look at the pair, because it failed or its result differs from the base's.
    pub fn needs_a_look(&self) -> bool {
        self.entry.status == Status::Fail || self.change().is_some_and(Change::is_flip)
    }
}

/// A picture that a step or a program made.
pub(super) struct Picture {
    /// The picture's path within the bundle.
    pub path: String,
    pub name: String,
    /// The path of the file that holds the same screen as text, if there is one.
    pub text: Option<String>,
}

/// A build that did not pass, with the findings in its output.
pub(super) struct FailedBuild<'a> {
    pub title: &'static str,
    pub build: &'a BuildRecord,
    pub findings: Vec<Finding>,
}

impl<'a> ReportModel<'a> {
    pub fn new(run: &'a RunRecord, folder: &'a Path, files: &'a [Artifact], gate: &'a Gate) -> ReportModel<'a> {
        let pictures = files.iter().filter(|file| PictureFormat::of(&file.path).is_some());
        let illustrated = pictures.flat_map(|file| Path::new(&file.path).ancestors()).collect();
        ReportModel {
            run,
            conclusion: conclude(run),
            compared: run.compared(),
            folder,
            files: files.iter().map(|file| file.path.as_str()).collect(),
            gate,
            illustrated,
        }
    }

    /// Lists the pairs in order of id, without those that another shard reports.
    pub(super) fn pairs(&self) -> impl Iterator<Item = Row<'a>> {
        let base = self.run.base.as_ref();
        let before = move |index: usize| base.and_then(|base| base.pairs.get(index));
        self.run
            .pairs
            .iter()
            .enumerate()
            .filter(|(_, entry)| !entry.is_in_another_shard())
            .map(move |(index, entry)| Row { entry, before: before(index), run: self.run })
    }

    /// Lists the pairs that started, in the order in which a reviewer needs them: what broke, other failures, what was
    /// fixed, what was blocked, and those with pictures.
    pub(super) fn by_interest(&self) -> Vec<Row<'a>> {
        let mut pairs: Vec<Row> = self.pairs().filter(|pair| pair.entry.path.is_some()).collect();
        pairs.sort_by_cached_key(|pair| {
            let status = pair.entry.status;
            let change = pair.change();
            let marks = [change == Some(Change::Broken), status == Status::Fail, change.is_some_and(Change::is_flip)];
            (marks.map(|mark| !mark), status != Status::Blocked, !self.has_pictures(pair.entry))
        });
        pairs
    }

    /// Lists the run's own build and the base's, where they did not pass.
    pub(super) fn failed_builds(&self) -> Vec<FailedBuild<'a>> {
        let mut builds = vec![("The build", &self.run.build, &self.run.scan)];
        if let Some(base) = &self.run.base {
            builds.push(("The build of the base", &base.build, &base.scan));
        }
        let is_of_build = |finding: &&Finding| finding.path.trim_start_matches(BASE_FOLDER).starts_with("build/");
        let mut failed = Vec::new();
        for (title, build, scan) in builds {
            if let Some(build) = build
                && build.status != Status::Pass
            {
                let findings = scan.findings.iter().filter(is_of_build).cloned().collect();
                failed.push(FailedBuild { title, build, findings });
            }
        }
        failed
    }

    pub(super) fn has_pictures(&self, entry: &PairEntry) -> bool {
        entry.path.as_ref().is_some_and(|folder| self.illustrated.contains(Path::new(folder)))
    }

    /// Reads a pair's summary back from the bundle.
    pub(super) fn summary(&self, entry: &PairEntry) -> Option<PairSummary> {
        let place = self.place(&format!("{}/summary.json", entry.path.as_ref()?))?;
        serde_json::from_slice(&fs::read(place).ok()?).ok()
    }

    /// Returns where a file is on the disk, if it is one of the bundle's.
    fn place(&self, path: &str) -> Option<PathBuf> {
        if self.files.contains(path) { Some(self.folder.join(path)) } else { None }
    }

    /// Lists a pair's pictures: its steps' visuals, and then the artifacts that are pictures.
    pub(super) fn pictures(&self, entry: &PairEntry) -> Vec<Picture> {
        if !self.has_pictures(entry) {
            return Vec::new();
        }
        let (Some(folder), Some(summary)) = (&entry.path, self.summary(entry)) else { return Vec::new() };
        let visuals =
            summary.steps.iter().flat_map(|step| &step.visuals).map(|visual| (&visual.file, Some(&visual.text)));
        let artifacts =
            summary.artifacts.iter().filter(|file| PictureFormat::of(file).is_some()).map(|file| (file, None));
        let picture = |(file, text): (&String, Option<&String>)| Picture {
            path: format!("{folder}/{file}"),
            name: file.split_once('/').map_or(&**file, |(_, name)| name).into(),
            text: text.map(|text| format!("{folder}/{text}")),
        };
        visuals.chain(artifacts).map(picture).collect()
    }

    /// Reads a file of the bundle, or `limit` bytes from its two ends. It is empty if the file cannot be read.
    pub(super) fn excerpt(&self, path: &str, limit: u64) -> Vec<u8> {
        self.place(path).and_then(|place| excerpt(&place, limit).ok()).unwrap_or_default()
    }

    /// Returns a picture as a `data:` URL, and takes its size from `room`. Returns `None` if it does not fit. A picture
    /// that only an allow entry let through is not embedded either, because it would be redacted in its new place.
    pub(super) fn embedded(&self, path: &str, room: &mut u64) -> Option<String> {
        let place = self.place(path)?;
        let size = place.metadata().ok()?.len();
        if size > MAX_EMBEDDED {
            return None;
        }
        *room = room.checked_sub(size)?;
        let url = format!(
            "data:{};base64,{}",
            PictureFormat::of(path)?.media_type(),
            BASE64_STANDARD.encode(fs::read(place).ok()?)
        );
        if self.gate.mask(&url).is_changed() { None } else { Some(url) }
    }
}
