//! The stages of a run: images, the build, the pairs, and the seal. It emits events and never prints.

mod build;
mod captured;
mod checkup;
mod compare;
mod context;
mod database;
mod doctor;
mod environment;
mod examples;
mod execute;
mod export;
mod fingerprint;
mod halt;
mod history;
mod images;
mod journal;
mod lock;
mod network;
mod origin;
mod pair;
mod ready;
mod remote;
mod repeat;
mod reuse;
mod schedule;
mod secrets;
mod stages;
mod stash;

use std::time::Instant;

use proofrun_cache::Cache;
use proofrun_config::{Origin, Plan, source_uri};
use proofrun_evidence::Staging;
use proofrun_model::{
    Allowed, Environment, Event, Exit, InputRecord, PairEntry, Problem, RunRecord, ScanRecord, Status, SubjectMode,
    SubjectRecord, SuiteEdits, milliseconds,
};
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

pub use self::checkup::{Check, Level};
use self::context::Context;
pub use self::doctor::doctor;
pub use self::fingerprint::InputsFingerprint;
use self::halt::Halt;
pub use self::history::{History, PastResult, PastRun};
pub use self::lock::{Pinned, lock};
pub use self::pair::Visitor;
pub use self::remote::serve;
use self::reuse::Reusable;

/// A run gives an error only where it cannot leave a bundle.
pub use proofrun_evidence::Error;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Run {
    plan: Plan,
    gate: Gate,
    canaries: Environment,
}

impl Run {
    /// Starts nothing.
    pub fn new(mut plan: Plan) -> Result<Run> {
        if plan.overrides.failed {
            history::select_failed(&mut plan)?;
        }
        let (gate, canaries) = secrets::gate_and_canaries(&plan);
        // An id is also a folder's name and the key to its results, so it cannot be redacted.
        let mut names = plan.pairs.iter().map(|pair| &pair.id).chain(plan.images.keys());
        if let Some(name) = names.find(|name| gate.mask(name).is_changed()) {
            return Err(Error::Refused(
                Problem::new(format!("the name `{}` would put a secret in the bundle", gate.mask_message(name)))
                    .with_help("rename it"),
            ));
        }
        Ok(Run { plan, gate, canaries })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Knows this run's canaries. Whatever shows the run's events must use it too.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// A private registry or remote is no reason to fail a run, so what the gate finds here is only hidden.
    fn recorded_overrides(&self) -> proofrun_model::Overrides {
        let mut overrides = self.plan.overrides.clone();
        overrides
            .images
            .values_mut()
            .chain(&mut overrides.from)
            .chain(&mut overrides.rev)
            .chain(&mut overrides.base)
            .chain(&mut overrides.changed_since)
            .for_each(|text| *text = self.gate.mask_message(text).into_owned());
        overrides
    }

    /// The names come from an earlier commit too, so here as well a finding is only hidden.
    fn recorded_edits(&self) -> Option<SuiteEdits> {
        let mut edits = self.plan.suite_edits.clone()?;
        for edit in &mut edits.edits {
            edit.name = self.gate.mask(&edit.name).into_string();
        }
        Some(edits)
    }

    /// Only a statement needs it, and only a clean commit gets one. An address that the gate would hide is left out.
    fn recorded_repository(&self) -> Option<String> {
        let source = &self.plan.working_tree;
        let repository = source.repository.as_ref().filter(|_| source.commit.is_some() && source.is_clean())?;
        let remote = self.plan.overrides.from.clone().or_else(|| repository.origin().ok()?)?;
        source_uri(&remote).filter(|uri| !self.gate.mask_message(uri).is_changed())
    }

    /// Once `interrupt` is set, the run stops what it has started and seals what it has.
    pub fn execute(
        &self,
        emit: &(dyn Fn(&Event) + Sync),
        interrupt: &Interrupt,
        visitor: Option<&dyn Visitor>,
    ) -> Result<Exit> {
        let (plan, places) = (&self.plan, &self.plan.places);
        let announce = || emit(&Event::Note { message: "waiting for another run to finish with the output folder" });
        let Some(staging) = Staging::claim(&places.out, &places.out_state, interrupt, announce)? else {
            return Ok(Exit::Interrupted);
        };
        if !plan.overrides.reuse {
            staging.start_clearing();
        }
        let mode = if matches!(plan.origin, Origin::Candidate(_)) {
            Some(SubjectMode::Candidate)
        } else {
            plan.subject.as_ref().map(|_| SubjectMode::Built)
        };
        let started = Instant::now();
        let mut record = RunRecord {
            proofrun: env!("CARGO_PKG_VERSION").into(),
            started_at: jiff::Timestamp::now(),

            source: match plan.origin {
                Origin::WorkingTree | Origin::Candidate(_) => stages::source_record(&plan.working_tree),
                Origin::Commit(_) | Origin::Remote { .. } => InputRecord::default(),
            },
            suite: plan.suite.clone(),
            project: plan.folder_in_repository(),
            subject: mode.map(|mode| SubjectRecord {
                digest: None,
                files_digest: None,
                mode,
                commit: None,
                files: Vec::new(),
            }),
            overrides: self.recorded_overrides(),
            pull_request: plan.pull_request.clone().filter(|_| matches!(plan.origin, Origin::WorkingTree)),
            not_required: plan.not_required.clone(),
            suite_edits: self.recorded_edits(),
            repository: self.recorded_repository(),
            ..RunRecord::default()
        };
        emit(&Event::Planned { pairs: plan.pairs.len(), selected: plan.selected().count() });
        plan.notes.iter().for_each(|message| emit(&Event::Note { message }));

        let note = |message: &str| emit(&Event::Note { message });
        let history = plan.is_remembered().then(|| History::of(places, &note));
        let latest = history.as_ref().and_then(|history| history.latest().ok()).unwrap_or_default();
        let (cache, reusable) = (Cache::leased(&places.cache, interrupt), Reusable::default());
        let context = Context {
            origin: &plan.origin,
            plan,
            gate: &self.gate,
            canaries: &self.canaries,
            names: &Default::default(),
            cache: cache.clone(),
            latest: &latest,
            reusable: &reusable,
            visitor,
            staging: &staging,
            emit,
            interrupt,
        };

        let mut unwritten = None;
        if plan.not_required.is_some() {
            record.pairs =
                plan.pairs.iter().map(|pair| PairEntry::not_run(&pair.id, Status::Skip, "not required")).collect();
        } else {
            record.base = plan.base.as_ref().map(|origin| compare::run_base(&context, origin, &record)).transpose()?;
            unwritten = stages::run(&context, &mut record)?;
            for pair in &mut record.pairs {
                pair.edited = plan.edited_pairs.contains(&pair.id);
            }
        }

        let allowed = self.gate.allowed().map(|(entry, count)| Allowed {
            rule: entry.rule.clone(),
            path: entry.path.clone(),
            reason: entry.reason.clone(),
            count,
        });
        record.scan.absorb(ScanRecord { allowed: allowed.collect(), ..ScanRecord::default() });
        if record.pairs.iter().all(|pair| pair.path.is_some() && !pair.reused) {
            for Allowed { rule, path, .. } in record.scan.allowed.iter().filter(|entry| entry.count == 0) {
                context.note(&format!("the allow entry for `{rule}` in `{path}` matched nothing; remove it"));
            }
        }
        record.interrupted = context.is_interrupted();
        record.duration_ms = milliseconds(started.elapsed());

        let (manifest, conclusion) = staging.seal(&self.gate, record)?;
        if let Some(history) = history {
            let kept = [
                ("the history lacks this run", history.add(&manifest)),
                ("--reuse will not know of this run", reusable.keep(plan, &cache, &manifest)),
            ];
            kept.iter()
                .filter_map(|(loss, kept)| Some(format!("{loss}: {}", kept.as_ref().err()?)))
                .for_each(|loss| note(&loss));
        }
        if (plan.build_to.is_some() || plan.shell.is_some())
            && conclusion.exit == Exit::Blocked
            && conclusion.counts.blocked == 0
        {
            return Ok(Exit::Passed);
        }
        if let Some(base) = &manifest.run.base {
            emit(&Event::Compared { base, pairs: &manifest.run.compared(), gap: manifest.run.comparison_gap() });
        }
        if let Some(edits) = manifest.run.suite_edits.as_ref().filter(|edits| !edits.edits.is_empty()) {
            emit(&Event::SuiteEdited(edits));
        }
        emit(&Event::finished(&manifest, &conclusion, milliseconds(started.elapsed()), places.out.clone()));
        unwritten.map_or(Ok(conclusion.exit), |failure| Err(failure.into()))
    }
}
