//! The first stage and the last: claiming the output folder, and sealing the bundle in it.

use std::path::Path;
use std::time::Instant;

use proofrun_cache::Cache;
use proofrun_config::Plan;
use proofrun_evidence::{BundlePart, Staging};
use proofrun_model::{Allowed, Conclusion, Event, Events, Exit, Manifest, RunRecord, ScanRecord, milliseconds};
use proofrun_scan::Cleared;
use proofrun_step::{BundleError, Executor};
use tracing::debug;

use crate::run::{Caller, Run};
use crate::stages::Stages;

/// A command's hold on the output folder and the cache.
pub(crate) struct Output<'a> {
    run: &'a Run,
    caller: Caller<'a>,
    staging: Staging,
    pub cache: Cache,
    started: Instant,
}

/// A bundle that is in its place.
pub(crate) struct SealedBundle<'a> {
    pub manifest: Cleared<Manifest>,
    pub conclusion: Conclusion,
    folder: &'a Path,
    events: Events<'a>,
    started: Instant,
}

impl<'a> Output<'a> {
    /// Waits for the output folder, and reports the plan. Returns `None` if the wait is interrupted.
    pub fn claim(run: &'a Run, caller: Caller<'a>) -> Result<Option<Output<'a>>, BundleError> {
        debug!("stage: claiming the output folder");
        let Plan { places, overrides, pairs, notes, .. } = &run.plan;
        let announce = || caller.events.note("waiting for another run to finish with the output folder");
        let Some(staging) = Staging::claim(&places.out, &places.out_state, caller.interrupt, announce)? else {
            return Ok(None);
        };
        // `--reuse` first takes what it can from the bundle that is on its way out.
        if !overrides.reuse {
            staging.start_removal();
        }
        let started = Instant::now();
        caller.events.emit(&Event::Planned { pairs: pairs.len(), selected: run.plan.selected().count() });
        for note in notes {
            caller.events.note(note);
        }
        Ok(Some(Output { run, caller, staging, cache: Cache::leased(&places.cache, caller.interrupt), started }))
    }

    /// The stages that write to the top of this bundle.
    pub fn stages(&self) -> Stages<'_> {
        Stages {
            plan: &self.run.plan,
            canaries: &self.run.canaries,
            executor: Executor { cache: &self.cache, interrupt: self.caller.interrupt },
            events: self.caller.events,
            bundle: BundlePart { staging: &self.staging, gate: self.run.gate(), prefix: "" },
            open_engine: self.caller.open_engine,
        }
    }

    pub fn seal(self, mut record: RunRecord) -> Result<SealedBundle<'a>, BundleError> {
        debug!("stage: sealing the bundle");
        self.count_allow_entries(&mut record);
        record.interrupted = self.caller.interrupt.is_raised();
        record.duration_ms = milliseconds(self.started.elapsed());
        let (manifest, conclusion) = self.staging.seal(self.run.gate(), record)?;
        Ok(SealedBundle {
            manifest,
            conclusion,
            folder: &self.run.plan.places.out,
            events: self.caller.events,
            started: self.started,
        })
    }

    /// Records how often each allow entry was used. Where every pair has run, it also names those that were not.
    fn count_allow_entries(&self, record: &mut RunRecord) {
        let allowed = self.run.gate().allowed().map(|(entry, count)| Allowed {
            rule: entry.rule.clone(),
            path: entry.path.clone(),
            reason: entry.reason.clone(),
            count,
        });
        record.scan.absorb(ScanRecord { allowed: allowed.collect(), ..ScanRecord::default() });
        if record.pairs.iter().all(|pair| pair.path.is_some() && !pair.reused) {
            for Allowed { rule, path, .. } in record.scan.allowed.iter().filter(|entry| entry.count == 0) {
                self.caller
                    .events
                    .note(&format!("the allow entry for `{rule}` in `{path}` matched nothing; remove it"));
            }
        }
    }
}

impl SealedBundle<'_> {
    /// Reports the comparison, if there is one, and the verdict. Returns the exit code.
    pub fn announce(self) -> Exit {
        let run = &self.manifest.run;
        if let Some(base) = &run.base {
            self.events.emit(&Event::Compared { base, pairs: &run.compared(), gap: run.comparison_gap() });
        }
        if let Some(edits) = &run.suite_edits
            && !edits.edits.is_empty()
        {
            self.events.emit(&Event::SuiteEdited(edits));
        }
        let duration_ms = milliseconds(self.started.elapsed());
        self.events.emit(&Event::finished(&self.manifest, &self.conclusion, duration_ms, self.folder.into()));
        self.conclusion.exit
    }
}
