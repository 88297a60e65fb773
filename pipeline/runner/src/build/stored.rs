//! Finished builds in the cache, and the output of their commands.

use std::fs;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_check::check_exit;
use proofrun_model::{Command, Digest, Digester, ExpectedExit};
use serde::{Deserialize, Serialize};

use super::{Build, Built};
use crate::captured::Captured;
use crate::execute::Ran;
use crate::fingerprint::{BuildFingerprint, ImageFingerprint};
use crate::halt::Halt;

/// What a build took over from an earlier one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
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
pub(super) struct StoredStep {
    name: String,
    duration_ms: f64,
    peak_memory: Option<u64>,
    output: [Digest; 2],
}

impl StoredStep {
    pub fn keep(cache: &Cache, name: &str, ran: &Ran) -> Result<StoredStep, Halt> {
        let keep = |stream: &Captured| cache.write_blob(|out| out.write_all(&stream.bytes)).map(|(digest, _)| digest);
        let output = [keep(&ran.stdout)?, keep(&ran.stderr)?];
        Ok(StoredStep { name: name.into(), duration_ms: ran.duration_ms, peak_memory: ran.peak_memory, output })
    }

    /// `None` where the cache has lost its output.
    pub fn load(&self, cache: &Cache) -> Option<Ran> {
        let read = |digest: Digest| fs::read(cache.blob(digest)).ok().filter(|bytes| Digest::of(bytes) == digest);
        Some(Ran {
            exit: Some(0),
            duration_ms: self.duration_ms,
            peak_memory: self.peak_memory,
            stdout: Captured::whole(read(self.output[0])?),
            stderr: Captured::whole(read(self.output[1])?),
            ..Ran::default()
        })
    }
}

impl Build<'_> {
    pub(super) fn stored_key(&self, start: Start) -> Key {
        let fingerprint = BuildFingerprint::of(self.subject, ImageFingerprint::of(&self.image), self.source);
        Key::new(EntryKind::Build, Digester::new("stored build").field(fingerprint).field([start as u8]).finish())
    }

    /// The subject that an earlier build of the same inputs made, if this run may use it. Its steps enter the journal.
    pub(super) fn recall(&mut self) -> Result<Option<Built>, Halt> {
        let cache = &self.context.cache;
        let starts: &[Start] = if !self.may_reuse() {
            &[]
        } else if self.must_be_fresh() {
            &[Start::FromNothing]
        } else if self.may_use_cache {
            &[Start::FromNothing, Start::OnOlderFetch, Start::OnCache]
        } else {
            &[Start::FromNothing, Start::OnOlderFetch]
        };
        let load = |start: &Start| {
            let stored = cache.record::<StoredBuild>(&self.stored_key(*start))?;
            let outputs: Vec<Ran> = stored.steps.iter().map(|step| step.load(cache)).collect::<Option<_>>()?;
            Some((*start, Built::find(cache, stored.subject)?, stored.steps, outputs))
        };
        let Some((start, built, steps, outputs)) = starts.iter().find_map(load) else { return Ok(None) };
        (self.record.cached, self.record.incremental) = (true, start == Start::OnCache);
        self.has_older_fetch = start == Start::OnOlderFetch;
        let subject = self.subject;
        let commands = subject.fetch.iter().chain([&subject.build]);
        for ((step, ran), command) in steps.iter().zip(outputs).zip(commands) {
            self.repeat_step(step, command, &ran)?;
        }
        Ok(Some(built))
    }

    /// Enters a step into the journal that did not have to run again.
    pub(super) fn repeat_step(&mut self, step: &StoredStep, command: &Command, ran: &Ran) -> Result<(), Halt> {
        self.journal.step(&step.name, command, ran, vec![check_exit(ExpectedExit::Code(0), 0)])
    }

    pub(super) fn store(&mut self, built: &Built) -> Result<(), Halt> {
        let stored = StoredBuild { subject: built.digest, steps: std::mem::take(&mut self.steps) };
        Ok(self.context.cache.write_record(&self.stored_key(self.start()), &stored)?)
    }

    /// `[subject.quick]` has cache entries of its own, which a fresh build would leave as they are, however stale. So a
    /// quick build notes their keys, and `--fresh` drops them.
    pub(super) fn track_quick_leftovers(&self) -> Result<(), Halt> {
        let (cache, plan) = (&self.context.cache, self.context.plan);
        let note = Key::new(
            EntryKind::Build,
            Digester::new("quick leftovers").field(plan.places.project.as_os_str().as_encoded_bytes()).finish(),
        );
        if self.subject.stands_in_for.is_some() && self.may_use_cache {
            cache.write_record(
                &note,
                &[super::caches::key_of(self), self.stored_key(Start::OnCache), self.stored_key(Start::OnOlderFetch)],
            )?;
        } else if plan.overrides.fresh && plan.build_to.is_none() {
            for key in cache.record::<Vec<Key>>(&note).unwrap_or_default() {
                cache.forget(&key)?;
            }
        }
        Ok(())
    }
}
