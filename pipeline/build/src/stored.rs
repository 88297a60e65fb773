//! Finished builds in the cache, and the output of their commands.

use std::fs;
use std::path::Path;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, Digester, IoFailure};
use proofrun_step::{Captured, Execution, StageError};
use serde::{Deserialize, Serialize};

use crate::built::Built;
use crate::fingerprint::{BuildFingerprint, ImageFingerprint};
use crate::job::{BuildJob, BuildReuse};

/// What a build took over from an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Start {
    FromNothing,
    OnCache,
    /// Only what `fetch` left for another source.
    OnOlderFetch,
}

#[derive(Serialize, Deserialize)]
struct StoredBuild {
    subject: Digest,
    steps: Vec<StoredStep>,
}

/// A command that succeeded. The gate found nothing in its output, and looks at it again whenever it is used.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredStep {
    pub name: String,
    duration_ms: f64,
    peak_memory: Option<u64>,
    output: [Digest; 2],
}

impl StoredStep {
    pub fn write(cache: &Cache, name: &str, ran: &Execution) -> Result<StoredStep, StageError> {
        let write = |stream: &Captured| cache.write_blob(|out| out.write_all(&stream.bytes)).map(|(digest, _)| digest);
        let output = [write(&ran.stdout)?, write(&ran.stderr)?];
        Ok(StoredStep { name: name.into(), duration_ms: ran.duration_ms, peak_memory: ran.peak_memory, output })
    }

    /// Returns `None` where the cache has lost its output.
    pub fn load(&self, cache: &Cache) -> Option<Execution> {
        let read = |digest: Digest| fs::read(cache.blob(digest)).ok().filter(|bytes| Digest::of(bytes) == digest);
        Some(Execution {
            exit: Some(0),
            duration_ms: self.duration_ms,
            peak_memory: self.peak_memory,
            stdout: Captured::whole(read(self.output[0])?),
            stderr: Captured::whole(read(self.output[1])?),
            ..Execution::default()
        })
    }
}

/// An earlier build that this run may use in place of its own.
pub(crate) struct Recalled {
    pub start: Start,
    pub built: Built,
    /// Each command, with its output.
    pub steps: Vec<(StoredStep, Execution)>,
}

/// The key of the job's finished build. Builds that started differently are stored apart.
pub(crate) fn build_key(job: &BuildJob, start: Start) -> Key {
    let fingerprint = BuildFingerprint::of(job.subject, ImageFingerprint::of(&job.image), job.source);
    Key::new(EntryKind::Build, Digester::new("stored build").field(fingerprint).field([start as u8]).finish())
}

/// Finds an earlier build of the same inputs, as far as the job may use one. The freshest comes first.
pub(crate) fn recall_build(cache: &Cache, job: &BuildJob) -> Option<Recalled> {
    let starts: &[Start] = match job.reuse {
        BuildReuse::Nothing => &[],
        BuildReuse::FreshBuilds => &[Start::FromNothing],
        BuildReuse::OlderFetches => &[Start::FromNothing, Start::OnOlderFetch],
        BuildReuse::CacheFolders => &[Start::FromNothing, Start::OnOlderFetch, Start::OnCache],
    };
    starts.iter().find_map(|&start| {
        let stored = cache.record::<StoredBuild>(&build_key(job, start))?;
        let outputs: Vec<Execution> = stored.steps.iter().map(|step| step.load(cache)).collect::<Option<_>>()?;
        Some(Recalled {
            start,
            built: Built::find(cache, stored.subject)?,
            steps: stored.steps.into_iter().zip(outputs).collect(),
        })
    })
}

pub(crate) fn store_build(
    cache: &Cache,
    job: &BuildJob,
    start: Start,
    built: &Built,
    steps: Vec<StoredStep>,
) -> Result<(), IoFailure> {
    cache.write_record(&build_key(job, start), &StoredBuild { subject: built.digest, steps })
}

fn quick_keys_key(project: &Path) -> Key {
    Key::new(EntryKind::Build, Digester::new("quick leftovers").field(project.as_os_str().as_encoded_bytes()).finish())
}

/// Notes the cache entries of a `[subject.quick]` build, which a fresh build would otherwise leave as they are, however stale.
pub(crate) fn note_quick_build(cache: &Cache, job: &BuildJob) -> Result<(), IoFailure> {
    let keys = [job.cache_folders_key(), build_key(job, Start::OnCache), build_key(job, Start::OnOlderFetch)];
    cache.write_record(&quick_keys_key(job.project), &keys)
}

/// Drops what the project's last `[subject.quick]` build has left. `--fresh` does this.
pub fn forget_quick_builds(cache: &Cache, project: &Path) -> Result<(), IoFailure> {
    for key in cache.record::<Vec<Key>>(&quick_keys_key(project)).unwrap_or_default() {
        cache.forget(&key)?;
    }
    Ok(())
}
