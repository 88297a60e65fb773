//! The stages of a run: images, the build, the pairs, and the seal. It emits events and never prints.

mod build;
mod captured;
mod checkup;
mod compare;
mod database;
mod doctor;
mod environment;
mod execute;
mod export;
mod halt;
mod history;
mod host_lock;
mod images;
mod journal;
mod lock;
mod network;
mod origin;
mod pair;
mod remote;
mod repeat;
mod reuse;
mod schedule;
mod stages;
mod stash;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use proofrun_config::{Origin, Plan};
use proofrun_evidence::Staging;
use proofrun_image::Store;

use proofrun_model::{
    Allowed, CANARY, Environment, Event, Exit, InputRecord, LeftOut, PASSED_SECRET, PairEntry, RunRecord, ScanRecord,
    Status, SubjectMode, SubjectRecord, milliseconds,
};
use proofrun_scan::Gate;

pub use self::checkup::{Check, Level};
pub use self::doctor::doctor;
use self::halt::Halt;
use self::history::Latest;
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

/// What every stage works with.
#[derive(Clone)]
struct Context<'a> {
    /// Of this subject: the plan's own, or the base of a comparison.
    origin: &'a Origin,
    plan: &'a Plan,
    gate: &'a Gate,
    canaries: &'a Environment,
    store: Store,
    staging: &'a Staging,
    emit: &'a (dyn Fn(&Event) + Sync),
    interrupt: &'a AtomicBool,
    latest: &'a HashMap<String, Latest>,
    reusable: &'a Reusable,
    visitor: Option<&'a dyn Visitor>,
}

impl Run {
    /// Starts nothing.
    pub fn new(mut plan: Plan) -> Result<Run> {
        if plan.overrides.failed {
            select_failed(&mut plan)?;
        }
        let mut canaries = Environment::new();
        for name in plan.selected().flat_map(|pair| &pair.scenario.canaries) {
            canaries.entry(name.clone()).or_insert_with(new_canary);
        }
        let mut passwords = network::proxy_passwords(&plan);
        for value in plan
            .selected()
            .flat_map(|pair| pair.scenario.all_secrets())
            .filter_map(|name| plan.host_variables.get(name))
        {
            // A program may well print one line of a key, or trim its ends. Short lines of several words are only its frame.
            let parts = value
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= 32 || !line.contains(' '))
                .chain([value.trim()]);
            passwords.extend(parts.filter(|part| part.len() >= pair::prerequisites::SHORTEST_SECRET).map(String::from));
        }
        passwords.sort();
        passwords.dedup();
        let known = canaries
            .values()
            .flat_map(|value| pieces_of(value).map(|piece| (CANARY, piece)))
            .chain(passwords.iter().map(|value| (PASSED_SECRET, value.as_str())));
        let gate = Gate::new(&plan.policy, &proofrun_config::this_host(), &known.collect::<Vec<_>>());
        // An id is also a folder's name and the key to its results, so it cannot be redacted.
        let mut names = plan.pairs.iter().map(|pair| &pair.id).chain(plan.images.keys());
        if let Some(name) = names.find(|name| gate.mask_text(name) != **name) {
            return Err(Error::Refused(format!(
                "the name `{}` would put a secret in the bundle; rename it",
                gate.mask_text(name)
            )));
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
            .for_each(|text| *text = self.gate.mask_text(text).into_owned());
        overrides
    }

    /// Once `interrupt` is set, the run stops what it has started and seals what it has.
    pub fn execute(
        &self,
        emit: &(dyn Fn(&Event) + Sync),
        interrupt: &AtomicBool,
        visitor: Option<&dyn Visitor>,
    ) -> Result<Exit> {
        let (plan, places) = (&self.plan, &self.plan.places);
        let told = std::sync::Once::new();
        let keep_waiting = || {
            told.call_once(|| {
                emit(&Event::Note { message: "waiting for another run to finish with the output folder" })
            });
            !interrupt.load(Ordering::Relaxed)
        };
        let Some(staging) = Staging::claim(&places.out, &places.out_state, keep_waiting)? else {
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
            subject: mode.map(|mode| SubjectRecord { digest: None, mode, commit: None, files: Vec::new() }),
            overrides: self.recorded_overrides(),
            pull_request: plan.pull_request.clone().filter(|_| matches!(plan.origin, Origin::WorkingTree)),
            not_required: plan.not_required.clone(),
            ..RunRecord::default()
        };
        emit(&Event::Planned { pairs: plan.pairs.len(), selected: plan.selected().count() });
        plan.notes.iter().for_each(|message| emit(&Event::Note { message }));

        let note = |message: &str| emit(&Event::Note { message });
        let history = plan.is_remembered().then(|| History::of(places, &note));
        let latest = history.as_ref().and_then(|history| history.latest().ok()).unwrap_or_default();
        let (store, reusable) = (Store::leased(&places.cache), Reusable::default());
        let context = Context {
            origin: &plan.origin,
            plan,
            gate: &self.gate,
            canaries: &self.canaries,
            store: store.clone(),
            latest: &latest,
            reusable: &reusable,
            visitor,
            staging: &staging,
            emit,
            interrupt,
        };

        if plan.not_required.is_some() {
            record.pairs =
                plan.pairs.iter().map(|pair| PairEntry::not_run(&pair.id, Status::Skip, "not required")).collect();
        } else {
            record.base = plan.base.as_ref().map(|origin| compare::run_base(&context, origin, &record)).transpose()?;
            stages::run(&context, &mut record)?;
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
                ("--reuse will not know of this run", reusable.keep(plan, &store, &manifest)),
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
            emit(&Event::Compared { base, pairs: &manifest.run.compared() });
        }
        emit(&Event::finished(&manifest, &conclusion, milliseconds(started.elapsed()), places.out.clone()));
        Ok(conclusion.exit)
    }
}

fn select_failed(plan: &mut Plan) -> Result<()> {
    let damage = std::cell::OnceCell::new();
    let latest = History::of(&plan.places, &|note| _ = damage.set(note.to_owned())).latest().map_err(Error::Refused)?;
    for pair in &mut plan.pairs {
        pair.keep_if(latest.get(&pair.id).is_some_and(|latest| !latest.has_passed), LeftOut::NotSelected);
    }
    let usual = "no selected pair failed or was blocked when it last ran here; a live one also needs --live";
    let none = || Error::Refused(format!("--failed: {}", damage.get().map_or(usual, String::as_str)));
    plan.selected().next().map(drop).ok_or_else(none)
}

/// Shaped like a token, so that programs treat it as one.
fn new_canary() -> String {
    let mut random = [0; 16];
    getrandom::fill(&mut random).expect("the system has no source of randomness");
    format!("canary_{}", hex::encode(random))
}

/// The canary, and each run of 12 of its digits. So it is found where a program wraps it in a box, or prints only a part.
fn pieces_of(canary: &str) -> impl Iterator<Item = &str> {
    const PIECE: usize = 12;
    (canary.len() - 32..=canary.len() - PIECE).map(|start| &canary[start..start + PIECE]).chain([canary])
}

impl Context<'_> {
    fn is_base(&self) -> bool {
        !std::ptr::eq(self.origin, &self.plan.origin)
    }

    /// Where this subject's evidence goes in the bundle.
    fn folder(&self) -> &'static str {
        if self.is_base() { proofrun_model::BASE_FOLDER } else { "" }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    fn note(&self, message: &str) {
        (self.emit)(&Event::Note { message });
    }

    fn working(&self, message: &str) {
        (self.emit)(&Event::Working { message });
    }

    fn mask(&self, bytes: &[u8]) -> Vec<u8> {
        self.gate.mask(bytes).into_owned()
    }

    /// The cause to record for what was blocked, or the error that ends the run.
    fn cause_of(&self, halt: Halt) -> Result<String> {
        match halt {
            Halt::Fatal(error) => Err(error),
            // Ctrl-C also reaches git and an image's script, whose complaints would only mislead.
            _ if self.is_interrupted() => Ok(halt::INTERRUPTED.into()),
            halt => Ok(halt.cause(self.gate)),
        }
    }

    /// Something that pairs need, or the cause that blocks them.
    fn needed<T>(&self, result: Result<T, Halt>) -> Result<Result<T, String>> {
        result.map_or_else(|halt| self.cause_of(halt).map(Err), |value| Ok(Ok(value)))
    }
}
