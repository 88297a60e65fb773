//! Folders kept between builds, and the file times that keep them honest.
//!
//! Build tools compare times, not content. So a source file keeps its time for as long as its content is the same as
//! in the last build, and otherwise gets one that is later than anything in the cache.

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, SystemTime};

use proofrun_image::Key;
use proofrun_model::{Digest, Digester, inside};
use proofrun_sandbox::Sandbox;
use proofrun_source::{Entry, Stamp, Tree};
use serde::{Deserialize, Serialize};

use super::Build;
use super::fetch::Fetched;
use super::source::Sources;
use crate::{Context, Halt, stash};

/// In seconds. A cache with files from further in the future is not used.
const LONGEST_WAIT: u64 = 3;

#[derive(Serialize, Deserialize)]
struct Ledger {
    stamp: Stamp,
    /// No cached file is later. A daemon may round times up, or have a clock of its own.
    newest: u64,
    times: Times,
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
    _turn: Option<File>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl<'a> Caches<'a> {
    pub fn open(build: &Build<'a>) -> Result<Caches<'a>, Halt> {
        let context = build.context;
        let folders: Vec<String> = build
            .subject
            .cache
            .iter()
            .filter(|_| build.may_reuse())
            .map(|folder| inside::join(&build.cwd(), folder))
            .collect();
        let mut key = build.key("cache", Some(&build.subject.build));
        key.field(context.plan.places.project.as_os_str().as_encoded_bytes()).field(folders.join("\0"));
        let key = Key::new("caches", key.finish());
        let turn = (!folders.is_empty()).then(|| context.store.lock(&key)).transpose()?;
        Ok(Caches {
            context,
            folders,
            limit: build.subject.limits.disk,
            epoch: build.epoch,
            key,
            times: Times::new(),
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
        let store = &self.context.store;
        let ledger = store
            .record::<Ledger>(&self.key)
            .filter(|ledger| ledger.stamp.is_current() && ledger.newest <= now() + LONGEST_WAIT);
        if let Some(ledger) = &ledger {
            stash::put_back(&store.path(&self.key), sandbox, None)?;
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

        sources.put(sandbox, self.times[&names.finish()], |entry| self.times[&identity(entry)])?;
        fetched.map_or(Ok(()), |fetched| stash::put_back(&fetched.tar, sandbox, Some(self.times[&fetched.version])))?;
        Ok(is_restored)
    }

    pub fn save(self, sandbox: &mut dyn Sandbox, sources: &Sources) -> Result<(), Halt> {
        if self.folders.is_empty() {
            return Ok(());
        }
        let store = &self.context.store;
        let mut newest = 0;
        let wanted = |path: &std::path::Path, header: &tar::Header| {
            newest = header.mtime().unwrap_or(0).max(newest);
            // A source file must not outlive its removal by lying in a cached folder.
            sources.get(path).is_none()
        };
        match stash::keep(store, &self.key, sandbox, (&self.folders, self.limit), wanted)? {
            Ok(stamp) => store.keep_record(&self.key, &Ledger { stamp, newest, times: self.times })?,
            Err(problem) => self.context.note(&format!("the build's cache is not kept: {problem}")),
        }
        Ok(())
    }
}
