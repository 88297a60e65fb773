//! A run as reports tell it. Whatever is not in its record is read back from the bundle, so it has passed the gate.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use proofrun_model::{
    Artifact, Change, Compared, Conclusion, PairEntry, PairSummary, PictureFormat, RunRecord, Status, conclude,
};
use proofrun_scan::Gate;

const MAX_EMBEDDED: u64 = 2 << 20;

pub(crate) struct ReportModel<'a> {
    pub run: &'a RunRecord,
    pub conclusion: Conclusion,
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
}

impl Row<'_> {
    pub fn change(&self) -> Option<Change> {
        self.before.map(|before| Change::between(before, self.entry))
    }

    pub fn needs_a_look(&self) -> bool {
        self.entry.status == Status::Fail || self.change().is_some_and(Change::is_flip)
    }
}

pub(super) struct Picture {
    /// Within the bundle, as is `text`.
    pub path: String,
    pub name: String,
    pub text: Option<String>,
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

    /// In order of id, without those that another shard reports.
    pub(super) fn pairs(&self) -> impl Iterator<Item = Row<'a>> {
        let base = self.run.base.as_ref();
        let before = move |index: usize| base.and_then(|base| base.pairs.get(index));
        self.run
            .pairs
            .iter()
            .enumerate()
            .filter(|(_, entry)| !entry.is_in_another_shard())
            .map(move |(index, entry)| Row { entry, before: before(index) })
    }

    /// Those that started, as a reviewer needs them: what broke, other failures, what was fixed, blocks, pictures.
    pub(super) fn by_interest(&self) -> Vec<Row<'a>> {
        let mut pairs: Vec<Row> = self.pairs().filter(|pair| pair.entry.path.is_some()).collect();
        pairs.sort_by_cached_key(|pair| {
            let (status, change) = (pair.entry.status, pair.change());
            let marks = [change == Some(Change::Broken), status == Status::Fail, change.is_some_and(Change::is_flip)];
            (marks.map(|mark| !mark), status != Status::Blocked, !self.has_pictures(pair.entry))
        });
        pairs
    }

    pub(super) fn has_pictures(&self, entry: &PairEntry) -> bool {
        entry.path.as_ref().is_some_and(|folder| self.illustrated.contains(Path::new(folder)))
    }

    pub(super) fn summary(&self, entry: &PairEntry) -> Option<PairSummary> {
        serde_json::from_slice(&fs::read(self.place(&format!("{}/summary.json", entry.path.as_ref()?))?).ok()?).ok()
    }

    fn place(&self, path: &str) -> Option<PathBuf> {
        self.files.contains(path).then(|| self.folder.join(path))
    }

    /// Its steps' visuals, and the artifacts that are pictures.
    pub(super) fn pictures(&self, entry: &PairEntry) -> Vec<Picture> {
        let (Some(folder), Some(summary)) =
            (&entry.path, self.has_pictures(entry).then(|| self.summary(entry)).flatten())
        else {
            return Vec::new();
        };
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

    pub(super) fn excerpt(&self, path: &str, limit: u64) -> Vec<u8> {
        self.place(path).and_then(|place| excerpt(&place, limit).ok()).unwrap_or_default()
    }

    /// A picture as a URL that holds it, if `room` has that many bytes left. One that only an allow entry let through is
    /// not embedded, because it would be redacted in its new place.
    pub(super) fn embedded(&self, path: &str, room: &mut u64) -> Option<String> {
        let place = self.place(path)?;
        let size = place.metadata().ok()?.len();
        *room = room.checked_sub(size).filter(|_| size <= MAX_EMBEDDED)?;
        let url = format!(
            "data:{};base64,{}",
            PictureFormat::of(path)?.media_type(),
            BASE64_STANDARD.encode(fs::read(place).ok()?)
        );
        let is_clear = !self.gate.mask(&url).is_changed();
        is_clear.then_some(url)
    }
}

/// A file whole, or else `limit` bytes from its two ends around a line that says so.
pub(crate) fn excerpt(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let (file, mut head) = (File::open(path)?, Vec::new());
    let size = file.metadata()?.len();
    (&file).take(if size > limit { limit / 2 } else { limit }).read_to_end(&mut head)?;
    if size > limit {
        let mut tail = vec![0; head.len()];
        file.read_exact_at(&mut tail, size - head.len() as u64)?;
        head.extend(format!("\n[{} bytes left out]\n", size - 2 * tail.len() as u64).bytes().chain(tail));
    }
    Ok(head)
}
