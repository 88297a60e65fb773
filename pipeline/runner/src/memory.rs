//! What a project remembers from one run to the next: its history, and the evidence of the pairs that passed.

use std::collections::HashMap;

use proofrun_cache::Cache;
use proofrun_config::Plan;
use proofrun_evidence::BundlePart;
use proofrun_history::{History, Latest};
use proofrun_model::{Events, Manifest, Pair};
use proofrun_pair::Outcome;
use proofrun_scan::Cleared;
use proofrun_step::BundleError;
use proofrun_system::Interrupt;

use crate::reuse::PassedPairs;
use crate::selection::Selection;
use crate::stages::Inputs;

/// Pairs that are faster than this stay in order of id.
const NOTICEABLE_MS: f64 = 100.0;

/// It saves time and feeds `status`. No verdict depends on it, so a failure to use it is only a note.
pub(crate) struct Memory<'a> {
    /// There is none for a run that is not in the project that the user works in.
    project: Option<Remembered<'a>>,
    /// How each pair last ended.
    latest: HashMap<String, Latest>,
}

struct Remembered<'a> {
    plan: &'a Plan,
    events: Events<'a>,
    passed: PassedPairs<'a>,
}

impl<'a> Memory<'a> {
    pub fn open(plan: &'a Plan, cache: &Cache, events: Events<'a>, interrupt: &Interrupt) -> Memory<'a> {
        let latest = History::of(&plan.places, &|message| events.note(message))
            .with_interrupt(interrupt)
            .latest()
            .unwrap_or_default();
        Memory { project: Some(Remembered { plan, events, passed: PassedPairs::new(plan, cache, interrupt) }), latest }
    }

    /// A memory that knows nothing and learns nothing.
    pub fn none() -> Memory<'a> {
        Memory { project: None, latest: HashMap::new() }
    }

    /// Orders the pairs so that no slow one is left to run alone at the end. A new pair may be slow too.
    pub fn put_slowest_first(&self, pairs: &mut [&Pair]) {
        let time_of = |pair: &Pair| self.latest.get(&pair.id).and_then(|latest| latest.duration_ms).unwrap_or(f64::MAX);
        pairs.sort_by_cached_key(|pair| std::cmp::Reverse((time_of(pair) / NOTICEABLE_MS) as u64));
    }

    /// Notes what each local pair depends on. Under `--reuse`, it also settles those that have passed on the same inputs.
    pub fn reuse_passed(
        &mut self,
        inputs: &Inputs,
        selection: &mut Selection,
        bundle: BundlePart,
        events: Events,
    ) -> Result<(), BundleError> {
        let (Some(Remembered { plan, passed, .. }), Some(engine)) = (&mut self.project, &inputs.engine) else {
            return Ok(());
        };
        // Under these two flags, a pass does not mean that the pair's checks hold.
        if plan.overrides.update || plan.overrides.expect.is_some() {
            return Ok(());
        }
        passed.note_inputs(&selection.here, inputs, &engine.record());
        if plan.overrides.reuse {
            selection.settled.extend(passed.restore(&mut selection.here, bundle, events)?);
        }
        Ok(())
    }

    /// Keeps a result that rests on more than its fingerprint covers from being reused.
    pub fn exclude_unsure(&mut self, outcomes: &[Outcome]) {
        let Some(project) = &mut self.project else { return };
        for outcome in outcomes.iter().filter(|outcome| outcome.rests_on_source) {
            project.passed.exclude(&outcome.entry.id);
        }
    }

    /// Adds a run whose bundle has been sealed. An interrupted one is added too, so this wait is not cut short.
    pub fn remember(self, manifest: &Cleared<Manifest>) {
        let Some(Remembered { plan, events, passed }) = self.project else { return };
        if let Err(error) = History::of(&plan.places, &|message| events.note(message)).add(manifest) {
            events.note(&format!("the history lacks this run: {error}"));
        }
        if let Err(error) = passed.save(manifest) {
            events.note(&format!("--reuse will not know of this run: {error}"));
        }
    }
}
