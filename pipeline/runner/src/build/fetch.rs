//! `fetch`: the one build command with a network. What it writes in `/deps` and `/src` is kept for the build.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use proofrun_cache::{EntryKind, Key};
use proofrun_model::{Command, Digest, Digester, Doing, Reason, inside};
use proofrun_sandbox::Prepared;
use proofrun_source::Tree;
use proofrun_system::Stamp;
use serde::{Deserialize, Serialize};

use super::Build;
use super::source::Sources;
use super::stored::StoredStep;
use crate::execute::Ran;
use crate::fingerprint::{ImageFingerprint, MethodFingerprint};
use crate::halt::Halt;
use crate::network::lend_network_settings;
use crate::stash;

pub(super) struct Fetched {
    pub tar: PathBuf,
    /// Changes whenever `fetch` has run again.
    pub version: Digest,
}

impl Fetched {
    /// For each thing that `fetch` left, a digest of its path, its kind and mode, and a link's target.
    pub fn shapes(&self) -> Result<HashSet<Digest>, Halt> {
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

#[derive(Serialize, Deserialize)]
struct Remembered {
    stamp: Stamp,
    /// What `fetch` wrote in `/src`, which the build sees in place of the source's own files.
    written: Vec<String>,
    /// Of the source's files at those paths. If they have changed, the kept ones would hide the change.
    covered: Digest,
    /// Of the whole source that it ran on.
    source: Digest,
    step: StoredStep,
}

impl Build<'_> {
    /// `None` where the journal holds a failure.
    pub(super) fn fetch(
        &mut self,
        prepared: &dyn Prepared,
        sources: &Sources,
        command: &Command,
    ) -> Result<Option<Fetched>, Halt> {
        let (cache, source) = (&self.context.cache, self.source);
        let mut key = Digester::new("fetch");
        key.field(MethodFingerprint::of_fetch(self.subject, ImageFingerprint::of(&self.image), source));
        key.field(match &self.subject.fetch_inputs[..] {
            [] => source.tree.digest(),
            patterns => Tree::digest_of(patterns.iter().flat_map(|pattern| source.matching(pattern))),
        });
        // Two projects with one lock file may still fetch different things.
        key.field(self.context.plan.places.project.as_os_str().as_encoded_bytes());
        let key = Key::new(EntryKind::Fetch, key.finish());
        let covered =
            |written: &[String]| Tree::digest_of(written.iter().filter_map(|path| sources.get(Path::new(path))));
        let fetched = |stamp: &Stamp| Some(Fetched { tar: cache.path(&key), version: stamp.digest() });

        let _turn = cache.lock(&key)?;
        if let Some(known) = cache
            .record::<Remembered>(&key)
            .filter(|known| self.may_reuse() && known.stamp.is_current() && covered(&known.written) == known.covered)
            .filter(|known| known.source == source.tree.digest() || !self.must_be_fresh())
            && let Some(ran) = known.step.load(cache)
        {
            self.record.fetch_cached = true;
            self.has_older_fetch = known.source != source.tree.digest();
            self.repeat_step(&known.step, command, &Ran { duration_ms: 0.0, ..ran })?;
            self.steps.push(known.step);
            return Ok(fetched(&known.stamp));
        }

        self.context.working("fetching the subject's dependencies");
        let mut sandbox = self.sandbox(prepared, true)?;
        sources.put(&mut *sandbox, inside::EPOCH, |_| inside::EPOCH)?;
        let env = lend_network_settings(&mut *sandbox)?;
        self.command(&mut *sandbox, "fetch", command, &env)?;
        if self.journal.has_failed() {
            return Ok(None);
        }

        let step = self.steps.last().expect("a command that passed is kept").clone();
        let mut written = Vec::new();
        let folders = [inside::DEPS.to_owned(), inside::SOURCE.to_owned()];
        let kept = stash::keep(cache, &key, &mut *sandbox, (&folders, self.subject.limits.disk), |path, header| {
            let kind = header.entry_type();
            let is_untouched = |entry: &proofrun_source::Entry| {
                let same_mode =
                    header.mode().is_ok_and(|mode| (mode & 0o100 != 0) == (entry.kind != proofrun_source::Kind::File));
                kind.is_symlink() || same_mode && header.mtime().is_ok_and(|mtime| mtime == inside::EPOCH)
            };
            let is_old_folder = kind.is_dir() && header.mtime().is_ok_and(|mtime| mtime == inside::EPOCH);
            let wanted =
                !path.starts_with("/src/.git") && !is_old_folder && !sources.get(path).is_some_and(is_untouched);
            written.extend((wanted && path.starts_with(inside::SOURCE)).then(|| path.to_string_lossy().into_owned()));
            wanted
        })?;
        sandbox.destroy()?;
        match kept {
            Ok(stamp) => {
                let fetched = fetched(&stamp);
                cache.write_record(
                    &key,
                    &Remembered { stamp, covered: covered(&written), source: source.tree.digest(), written, step },
                )?;
                Ok(fetched)
            }
            Err(problem) => {
                self.journal.fail(Reason::Disk, format!("what `fetch` wrote is refused: {problem}"));
                Ok(None)
            }
        }
    }
}
