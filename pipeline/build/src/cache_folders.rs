//! Folders kept between builds, and the file times that keep them honest.
//!
//! Build tools compare times, not content. So a source file keeps its time for as long as its content is the same as
//! in the last build, and otherwise gets one that is later than anything in the cache.
//!
//! No time can say that a file is gone, that a link leads elsewhere, or that a Makefile means something else now. So
//! each build notes the *shapes* of its files, which are digests of such facts, and the folders are used only if the
//! next build still has every one of them.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proofrun_cache::{Cache, Key};
use proofrun_model::{Digest, Digester, Events, Layout, inside};
use proofrun_sandbox::Sandbox;
use proofrun_source::{Entry, Tree};
use proofrun_step::{StageError, restore_folders, save_folders};
use proofrun_system::{Interrupt, Stamp};
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::fetch::Fetched;
use crate::job::{BuildJob, BuildReuse};
use crate::sources::Sources;

/// A cache with files from more than this many seconds in the future is not used.
const LONGEST_WAIT: u64 = 3;

/// The cache's record of the folders, and of the build that left them.
#[derive(Serialize, Deserialize)]
struct Ledger {
    stamp: Stamp,
    /// No cached file is later. A daemon may round times up, or have a clock of its own.
    newest: u64,
    times: Times,
    /// The shape of each file that the build was given.
    shapes: HashSet<Digest>,
}

/// The time that each input was given, by the digest of a file's path, mode and content together, or of what `fetch` left.
type Times = HashMap<Digest, u64>;

/// The `cache` folders of one build. While this lives, no other build uses them.
pub(crate) struct CacheFolders<'a> {
    cache: &'a Cache,
    job: &'a BuildJob<'a>,
    /// Absolute paths in the sandbox. It is empty where this build neither uses nor leaves any.
    folders: Vec<String>,
    key: Key,
    times: Times,
    /// Those of `times` that the last build had too.
    settled: Times,
    shapes: HashSet<Digest>,
    _lock: Option<File>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl<'a> CacheFolders<'a> {
    /// `folders` are as `[subject] cache` declares them.
    pub fn open(
        cache: &'a Cache,
        job: &'a BuildJob<'a>,
        layout: &Layout,
        folders: &[String],
    ) -> Result<CacheFolders<'a>, StageError> {
        let folders: Vec<String> = folders.iter().map(|folder| inside::join(&job.cwd(layout), folder)).collect();
        let key = job.cache_folders_key();
        let lock = if folders.is_empty() { None } else { Some(cache.lock(&key)?) };
        Ok(CacheFolders {
            cache,
            job,
            folders,
            key,
            times: Times::new(),
            settled: Times::new(),
            shapes: HashSet::new(),
            _lock: lock,
        })
    }

    /// Puts in the cached folders, the source over them, and what `fetch` wrote over that. Returns whether there were any.
    pub fn put(
        &mut self,
        sandbox: &mut dyn Sandbox,
        sources: &Sources,
        fetched: Option<&Fetched>,
        interrupt: &Interrupt,
    ) -> Result<bool, StageError> {
        if !self.folders.is_empty() {
            self.shapes = fetched.map(Fetched::shapes).transpose()?.unwrap_or_default();
            self.shapes.extend(sources.shapes());
        }
        let ledger = self.usable_ledger();
        let is_restored = ledger.is_ok();
        let (earlier, new_time) = match ledger {
            Ok(ledger) => {
                debug!("cache: the build starts on the `cache` folders of the last one");
                restore_folders(&self.cache.path(&self.key), sandbox, None)?;
                // Times are whole seconds, and an equal time counts as up to date.
                while now() <= ledger.newest {
                    interrupt.sleep(Duration::from_millis(10))?;
                }
                (ledger.times, now())
            }
            Err(reason) => {
                debug!("cache: the build starts with no `cache` folders, because {reason}");
                // With nothing cached to be later than, a time that every build of the commit shares will do.
                (Times::new(), self.job.epoch.min(now()))
            }
        };

        let identity = |entry: &Entry| Tree::digest_of([entry]);
        // A folder's time must change when a file comes or goes, so all folders go by the list of names.
        let mut names = Digester::new("names");
        for entry in sources.entries() {
            names.field(entry.path.as_os_str().as_encoded_bytes());
        }
        let names = names.finish();
        let inputs = sources.entries().map(identity).chain([names]).chain(fetched.map(|fetched| fetched.version));
        self.times = inputs.map(|input| (input, earlier.get(&input).copied().unwrap_or(new_time))).collect();
        self.settled = earlier.into_iter().filter(|(input, _)| self.times.contains_key(input)).collect();

        sources.put(sandbox, self.times[&names], |entry| self.times[&identity(entry)])?;
        if let Some(fetched) = fetched {
            restore_folders(&fetched.tar, sandbox, Some(self.times[&fetched.version]))?;
        }
        Ok(is_restored)
    }

    /// The record of the last build's folders, or the reason why this build cannot start on them.
    fn usable_ledger(&self) -> Result<Ledger, &'static str> {
        if self.job.reuse < BuildReuse::CacheFolders {
            return Err("it must not depend on an earlier one");
        }
        if self.folders.is_empty() {
            return Err("the subject declares none");
        }
        let ledger = self.cache.record::<Ledger>(&self.key).ok_or("no earlier build has left any")?;
        if !ledger.stamp.is_current() {
            return Err("they have been touched since they were saved");
        }
        if ledger.newest > now() + LONGEST_WAIT {
            return Err("they hold files from the future");
        }
        if !ledger.shapes.is_subset(&self.shapes) {
            return Err("a file was removed or renamed, or a mode, a link or a Makefile has changed");
        }
        Ok(ledger)
    }

    /// Saves the folders for the next build.
    ///
    /// A build that failed may have left half an output that looks up to date. So what changed for it counts as changed
    /// for the next build too.
    pub fn save(
        self,
        sandbox: &mut dyn Sandbox,
        sources: &Sources,
        has_failed: bool,
        events: Events,
    ) -> Result<(), StageError> {
        if self.folders.is_empty() {
            return Ok(());
        }
        let mut newest = 0;
        let times = if has_failed { self.settled } else { self.times };
        let wanted = |path: &Path, header: &tar::Header| {
            newest = header.mtime().unwrap_or(0).max(newest);
            // A source file must not outlive its removal by lying in a cached folder.
            sources.get(path).is_none()
        };
        match save_folders(self.cache, &self.key, sandbox, &self.folders, self.job.subject.limits.disk, wanted)? {
            Ok(stamp) => self.cache.write_record(&self.key, &Ledger { stamp, newest, times, shapes: self.shapes })?,
            Err(problem) => events.note(&format!("the build's cache is not kept: {problem}")),
        }
        Ok(())
    }
}
