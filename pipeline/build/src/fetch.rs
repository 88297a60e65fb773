//! `fetch`: the one build command with a network. What it writes in `/deps` and `/src` is kept for the build.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use proofrun_cache::{EntryKind, Key};
use proofrun_model::{Command, Digest, Digester, Doing, Reason, inside};
use proofrun_sandbox::Prepared;
use proofrun_source::{Entry, Kind, Tree};
use proofrun_step::{Execution, StageError, in_sandbox, lend_network_settings, save_folders};
use proofrun_system::Stamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::commands::BuildCommands;
use crate::fingerprint::{ImageFingerprint, MethodFingerprint};
use crate::job::{BuildJob, BuildReuse};
use crate::sources::Sources;
use crate::stored::StoredStep;

/// What `fetch` has left.
pub(crate) struct Fetched {
    pub tar: PathBuf,
    /// Whether `fetch` did not have to run again.
    pub is_cached: bool,
    /// Whether it ran on a source that differs from this one in files which `fetch_inputs` does not name.
    pub is_older: bool,
    /// This changes whenever `fetch` has run again.
    pub version: Digest,
}

impl Fetched {
    /// For each thing that `fetch` left, a digest of its path, its kind and mode, and a link's target.
    pub fn shapes(&self) -> Result<HashSet<Digest>, StageError> {
        let read = || {
            let mut shapes = HashSet::new();
            for entry in tar::Archive::new(File::open(&self.tar)?).entries_with_seek()? {
                let entry = entry?;
                let mut shape = Digester::new("fetched");
                shape.field(entry.path_bytes()).field(entry.link_name_bytes().unwrap_or_default());
                shape.field([entry.header().entry_type().as_byte()]).field(entry.header().mode()?.to_le_bytes());
                shapes.insert(shape.finish());
            }
            std::io::Result::Ok(shapes)
        };
        Ok(read().doing("read", &self.tar)?)
    }
}

/// The cache's record of a `fetch`.
#[derive(Serialize, Deserialize)]
struct FetchEntry {
    stamp: Stamp,
    /// What `fetch` wrote in `/src`, which the build sees in place of the source's own files.
    written: Vec<String>,
    /// The digest of the source's files at those paths. If they have changed, the kept ones would hide the change.
    covered: Digest,
    /// The digest of the whole source that it ran on.
    source: Digest,
    step: StoredStep,
}

/// Runs `command`, unless the cache has what it would leave. Returns `None` where a failure has been recorded.
pub(crate) fn fetch(
    commands: &mut BuildCommands,
    job: &BuildJob,
    prepared: &dyn Prepared,
    sources: &Sources,
    command: &Command,
) -> Result<Option<Fetched>, StageError> {
    let cache = commands.executor.cache;
    let key = key_of(job);
    let _lock = cache.lock(&key)?;
    let source = job.source.tree.digest();
    if let Some(entry) = cache.record::<FetchEntry>(&key)
        && is_usable(&entry, job, sources)
        && let Some(ran) = entry.step.load(cache)
    {
        debug!("cache: `fetch` does not run again, because its inputs are unchanged");
        let fetched = Fetched {
            tar: cache.path(&key),
            is_cached: true,
            is_older: entry.source != source,
            version: entry.stamp.digest(),
        };
        commands.record_again(entry.step, command, &Execution { duration_ms: 0.0, ..ran })?;
        return Ok(Some(fetched));
    }

    debug!("cache: `fetch` runs, because nothing that this run may use was fetched for these inputs");
    commands.events.working("fetching the subject's dependencies");
    let layout = commands.engine.layout();
    let folders = vec![layout.source, layout.dependencies];
    in_sandbox(prepared, &job.spec(folders, true), |sandbox| {
        sources.put(sandbox, inside::EPOCH, |_| inside::EPOCH)?;
        let lent = lend_network_settings(sandbox)?;
        commands.run(job, sandbox, "fetch", command, Some(&lent))?;
        if commands.recorder.has_failed() {
            return Ok(None);
        }

        let mut written = Vec::new();
        let folders = [layout.dependencies, layout.source].map(String::from);
        let git_folder = Path::new(layout.source).join(".git");
        let saved = save_folders(cache, &key, sandbox, &folders, job.subject.limits.disk, |path, header| {
            let is_wanted = !path.starts_with(&git_folder) && !is_untouched(header, sources.get(path));
            if is_wanted && path.starts_with(layout.source) {
                written.push(path.to_string_lossy().into_owned());
            }
            is_wanted
        })?;
        let stamp = match saved {
            Ok(stamp) => stamp,
            Err(problem) => {
                commands.recorder.fail(Reason::Disk, format!("what `fetch` wrote is refused: {problem}"));
                return Ok(None);
            }
        };
        let fetched = Fetched { tar: cache.path(&key), is_cached: false, is_older: false, version: stamp.digest() };
        let step = commands.succeeded.last().expect("a command that succeeded is stored").clone();
        cache
            .write_record(&key, &FetchEntry { stamp, covered: digest_at(sources, &written), source, written, step })?;
        Ok(Some(fetched))
    })
}

fn key_of(job: &BuildJob) -> Key {
    let mut key = Digester::new("fetch");
    key.field(MethodFingerprint::of_fetch(job.subject, ImageFingerprint::of(&job.image), job.source));
    key.field(match &job.subject.fetch_inputs[..] {
        [] => job.source.tree.digest(),
        patterns => Tree::digest_of(patterns.iter().flat_map(|pattern| job.source.matching(pattern))),
    });
    // Two projects with one lock file may still fetch different things.
    key.field(job.project.as_os_str().as_encoded_bytes());
    Key::new(EntryKind::Fetch, key.finish())
}

fn is_usable(entry: &FetchEntry, job: &BuildJob, sources: &Sources) -> bool {
    let needed =
        if entry.source == job.source.tree.digest() { BuildReuse::FreshBuilds } else { BuildReuse::OlderFetches };
    job.reuse >= needed && entry.stamp.is_current() && digest_at(sources, &entry.written) == entry.covered
}

/// The digest of the source's own files at these paths of the sandbox.
fn digest_at(sources: &Sources, paths: &[String]) -> Digest {
    Tree::digest_of(paths.iter().filter_map(|path| sources.get(Path::new(path))))
}

/// Whether `fetch` has left a file or folder as it was put in. `original` is the source's file at the same path.
fn is_untouched(header: &tar::Header, original: Option<&Entry>) -> bool {
    let has_old_time = header.mtime().is_ok_and(|mtime| mtime == inside::EPOCH);
    if header.entry_type().is_dir() && has_old_time {
        return true;
    }
    let Some(original) = original else { return false };
    let has_old_mode = header.mode().is_ok_and(|mode| (mode & 0o100 != 0) == (original.kind != Kind::File));
    header.entry_type().is_symlink() || has_old_mode && has_old_time
}
