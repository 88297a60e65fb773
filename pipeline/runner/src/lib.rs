//! The stages of a run: images, the build, the pairs, and the seal. It emits events and never prints.

mod build;
mod environment;
mod execute;
mod export;
mod journal;
mod pair;
mod schedule;
mod stages;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use proofrun_config::Plan;
use proofrun_evidence::Staging;
use proofrun_image::Store;
use proofrun_model::text::tail;
use proofrun_model::{Environment, Event, Exit, IoFailure, RunRecord, SubjectMode, SubjectRecord, milliseconds};
use proofrun_scan::Gate;

/// A run gives an error only where it cannot leave a bundle.
pub use proofrun_evidence::Error;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Run {
    plan: Plan,
    gate: Gate,
    canaries: Environment,
}

/// What every stage works with.
struct Context<'a> {
    plan: &'a Plan,
    gate: &'a Gate,
    canaries: &'a Environment,
    store: Store,
    staging: &'a Staging,
    emit: &'a (dyn Fn(&Event) + Sync),
    interrupt: &'a AtomicBool,
}

impl Run {
    /// Has no side effect.
    pub fn new(plan: Plan) -> Result<Run> {
        let mut gate = Gate::default();
        let mut canaries = Environment::new();
        for name in plan.selected().flat_map(|pair| &pair.scenario.canaries) {
            canaries.entry(name.clone()).or_insert_with(new_canary);
        }
        canaries.values().for_each(|value| gate.add_known("canary", value));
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

    /// Once `interrupt` is set, the run stops what it has started and seals what it has.
    pub fn execute(&self, emit: &(dyn Fn(&Event) + Sync), interrupt: &AtomicBool) -> Result<Exit> {
        let (plan, places) = (&self.plan, &self.plan.places);
        let waiting = || emit(&Event::Note { message: "waiting for another run to finish with the output folder" });
        let staging = Staging::claim(&places.out, &places.out_state, waiting)?;
        let started = Instant::now();
        let mut record = RunRecord {
            proofrun: env!("CARGO_PKG_VERSION").into(),
            started_at: jiff::Timestamp::now(),
            duration_ms: 0.0,
            source: plan.source.record.clone(),
            suite: plan.suite.clone(),
            subject: plan.subject.as_ref().map(|_| SubjectRecord { digest: None, mode: SubjectMode::Built }),
            build: None,
            images: BTreeMap::new(),
            engine: None,
            overrides: plan.overrides.clone(),
            interrupted: false,
            snapshots_changed: Vec::new(),
            pairs: Vec::new(),
            scan: Default::default(),
        };
        emit(&Event::Planned { pairs: plan.pairs.len(), selected: plan.selected().count() });
        plan.notes.iter().for_each(|message| emit(&Event::Note { message }));

        let store = Store::at(&places.cache);
        let context =
            Context { plan, gate: &self.gate, canaries: &self.canaries, store, staging: &staging, emit, interrupt };
        let failures = stages::run(&context, &mut record)?;
        record.interrupted = context.is_interrupted();
        record.duration_ms = milliseconds(started.elapsed());

        let (manifest, conclusion) = staging.seal(&self.gate, record, &failures)?;
        emit(&Event::Finished {
            verdict: conclusion.verdict,
            exit: conclusion.exit as u8,
            counts: conclusion.counts,
            open: &conclusion.open,
            scan: &manifest.run.scan,
            evidence_digest: manifest.evidence_digest,
            duration_ms: milliseconds(started.elapsed()),
            bundle: places.out.clone(),
        });
        Ok(conclusion.exit)
    }
}

/// Shaped like a token, so that programs treat it as one.
fn new_canary() -> String {
    let mut random = [0; 16];
    getrandom::fill(&mut random).expect("the system has no source of randomness");
    format!("canary_{}", hex::encode(random))
}

impl Context<'_> {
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
            // Ctrl-C also reaches an image's script, whose complaint would only mislead.
            Halt::Interrupted | Halt::Command { .. } if self.is_interrupted() => Ok(INTERRUPTED.into()),
            Halt::Interrupted => Ok(INTERRUPTED.into()),
            Halt::Blocked(cause) => Ok(self.gate.mask_text(&cause).into_owned()),
            Halt::Command { problem, output } => {
                Ok(format!("{}\n{}", self.gate.mask_text(&problem), tail(&self.mask(&output))).trim_end().to_owned())
            }
        }
    }
}

const INTERRUPTED: &str = "the run was interrupted";

/// Why a stage could not find out. A failed check is data, and never one of these.
enum Halt {
    Blocked(String),
    /// A host command failed. Its output is raw.
    Command {
        problem: String,
        output: Vec<u8>,
    },
    Interrupted,
    /// The bundle cannot be written.
    Fatal(Error),
}

impl From<proofrun_image::Error> for Halt {
    fn from(error: proofrun_image::Error) -> Halt {
        match error {
            proofrun_image::Error::Command { problem, output } => Halt::Command { problem, output },
            other => Halt::Blocked(other.to_string()),
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Fatal(error)
    }
}

macro_rules! blocks {
    ($($error:ty),*) => {$(
        impl From<$error> for Halt {
            fn from(error: $error) -> Halt {
                Halt::Blocked(error.to_string())
            }
        }
    )*};
}

blocks!(proofrun_sandbox::Error, proofrun_source::Error, IoFailure);
