//! Folders kept between builds, and the file times that keep them honest.
//!
//! Build tools compare times, not content. So a source file keeps its time for as long as its content is the same as
//! in the last build, and otherwise gets one that is later than anything in the cache.
//!
//! No time can say that a file is gone, or that a link leads elsewhere. After such a change the folders are not used.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::time::{Duration, SystemTime};

use proofrun_cache::{EntryKind, Key};
use proofrun_model::{Digest, Digester, inside};
use proofrun_sandbox::Sandbox;
use proofrun_source::{Entry, Tree};
use proofrun_system::Stamp;
use serde::{Deserialize, Serialize};

use super::Build;
use super::fetch::Fetched;
use super::source::Sources;
use crate::context::Context;
use crate::fingerprint::{ImageFingerprint, MethodFingerprint};
use crate::halt::Halt;
use crate::stash;

/// In seconds. A cache with files from further in the future is not used.
const LONGEST_WAIT: u64 = 3;

#[derive(Serialize, Deserialize)]
struct Ledger {
    stamp: Stamp,
    /// No cached file is later. A daemon may round times up, or have a clock of its own.
    newest: u64,
    times: Times,
    /// The shape of each file that the build was given.
    shapes: HashSet<Digest>,
}

/// By the digest of a file's path, mode and content together, or of what `fetch` left.
type Times = HashMap<Digest, u64>;

pub(super) struct Caches<'a> {
    context: &'a Context<'a>,
    folders: Vec<String>,
    limit: u64,
    epoch: u64,
    key: Key,
    times: Times,
    /// Those of `times` that the last build had too.
    settled: Times,
    shapes: HashSet<Digest>,
    may_restore: bool,
    _turn: Option<File>,
}

/// Each project has folders of its own for each way of building.
pub(super) fn key_of(build: &Build) -> Key {
    let mut key = Digester::new("cache");
    key.field(MethodFingerprint::of_build(build.subject, ImageFingerprint::of(&build.image), build.source));
    key.field(build.context.plan.places.project.as_os_str().as_encoded_bytes());
    Key::new(EntryKind::BuildFolders, key.field([u8::from(build.source.commit.is_some())]).finish())
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl<'a> Caches<'a> {
    pub fn open(build: &Build<'a>) -> Result<Caches<'a>, Halt> {
        let context = build.context;
        // A fresh build leaves its folders for the next quick one, unless that builds in another way.
        let is_of_use =
            build.may_reuse() && !context.is_base() && (build.may_use_cache || !context.plan.has_quick_table);
        let declared = if is_of_use { &build.subject.cache[..] } else { &[] };
        let folders: Vec<String> = declared.iter().map(|folder| inside::join(&build.cwd(), folder)).collect();
        let key = key_of(build);
        let turn = (!folders.is_empty()).then(|| context.cache.lock(&key)).transpose()?;
        Ok(Caches {
            context,
            may_restore: build.may_use_cache && !folders.is_empty(),
            shapes: HashSet::new(),
            folders,
            limit: build.subject.limits.disk,
            epoch: build.epoch,
            key,
            times: Times::new(),
            settled: Times::new(),
            _turn: turn,
        })
    }

    /// Puts in the cached folders, the source over them, and what `fetch` wrote over that. Says whether there were any.
    pub fn put(
        &mut self,
        sandbox: &mut dyn Sandbox,
        sources: &Sources,
        fetched: Option<&Fetched>,
    ) -> Result<bool, Halt> {
        let cache = &self.context.cache;
        if !self.folders.is_empty() {
            self.shapes = fetched.map(Fetched::shapes).transpose()?.unwrap_or_default();
            self.shapes.extend(sources.shapes());
        }
        let ledger = if self.may_restore { cache.record::<Ledger>(&self.key) } else { None };
        let ledger = ledger.filter(|ledger| {
            ledger.stamp.is_current() && ledger.newest <= now() + LONGEST_WAIT && ledger.shapes.is_subset(&self.shapes)
        });
        if let Some(ledger) = &ledger {
            stash::put_back(&cache.path(&self.key), sandbox, None)?;
            // Times are whole seconds, and an equal time counts as up to date.
            while now() <= ledger.newest {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        let is_restored = ledger.is_some();
        // With nothing cached to be later than, a time that every build of the commit shares will do.
        let (earlier, now) = ledger.map_or((Times::new(), self.epoch.min(now())), |ledger| (ledger.times, now()));
        let identity = |entry: &Entry| Tree::digest_of([entry]);
        // A folder's time must change when a file comes or goes.
        let names = sources.entries().fold(Digester::new("names"), |mut names, entry| {
            names.field(entry.path.as_os_str().as_encoded_bytes());
            names
        });
        let all = sources.entries().map(identity).chain([names.finish()]).chain(fetched.map(|fetched| fetched.version));
        self.times = all.map(|identity| (identity, earlier.get(&identity).copied().unwrap_or(now))).collect();

        self.settled = earlier.into_iter().filter(|(identity, _)| self.times.contains_key(identity)).collect();
        sources.put(sandbox, self.times[&names.finish()], |entry| self.times[&identity(entry)])?;
        fetched.map_or(Ok(()), |fetched| stash::put_back(&fetched.tar, sandbox, Some(self.times[&fetched.version])))?;
        Ok(is_restored)
    }

    /// A build that failed may have left half an output that looks up to date. So what changed for it counts as changed
    /// for the next build too.
    pub fn save(self, sandbox: &mut dyn Sandbox, sources: &Sources, has_failed: bool) -> Result<(), Halt> {
        if self.folders.is_empty() {
            return Ok(());
        }
        let cache = &self.context.cache;
        let mut newest = 0;
        let times = if has_failed { self.settled } else { self.times };
        let wanted = |path: &std::path::Path, header: &tar::Header| {
            newest = header.mtime().unwrap_or(0).max(newest);
            // A source file must not outlive its removal by lying in a cached folder.
            sources.get(path).is_none()
        };
        match stash::keep(cache, &self.key, sandbox, (&self.folders, self.limit), wanted)? {
            Ok(stamp) => cache.write_record(&self.key, &Ledger { stamp, newest, times, shapes: self.shapes })?,
            Err(problem) => self.context.note(&format!("the build's cache is not kept: {problem}")),
        }
        Ok(())
    }
}
