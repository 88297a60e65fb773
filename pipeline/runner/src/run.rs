//! What a command is given: a plan with its gate, and the ways to its caller.

use std::sync::Arc;

use proofrun_cache::Cache;
use proofrun_config::Plan;
use proofrun_history::History;
use proofrun_model::{EngineChoice, Environment, Events, LeftOut, Problem};
use proofrun_sandbox::Engine;
use proofrun_scan::Gate;
use proofrun_step::BundleError;
use proofrun_system::Interrupt;

use crate::secrets::gate_and_canaries;

/// A plan, with the gate that knows its secrets. Making one starts nothing.
pub struct Run {
    pub(crate) plan: Plan,
    gate: Arc<Gate>,
    /// The made-up secret for each name under `canaries`.
    pub(crate) canaries: Environment,
}

impl Run {
    pub fn new(mut plan: Plan) -> Result<Run, BundleError> {
        if plan.overrides.failed {
            select_failed(&mut plan)?;
        }
        let (gate, canaries) = gate_and_canaries(&plan);
        // An id is also a folder's name and the key to its results, so it cannot be redacted.
        let mut names = plan.pairs.iter().map(|pair| &pair.id).chain(plan.images.keys());
        if let Some(name) = names.find(|name| gate.mask(name).is_changed()) {
            let problem =
                Problem::new(format!("the name `{}` would put a secret in the bundle", gate.mask_message(name)));
            return Err(BundleError::Refused(problem.with_help("rename it")));
        }
        Ok(Run { plan, gate: Arc::new(gate), canaries })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The gate that knows this run's secrets. Whatever shows the run's events must use it too.
    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }
}

/// `--failed`: leaves out every pair that did not fail, and was not blocked, when it last ran.
fn select_failed(plan: &mut Plan) -> Result<(), BundleError> {
    let damage = std::cell::OnceCell::new();
    let latest = History::of(&plan.places, &|note| _ = damage.set(note.to_owned())).latest();
    let latest = latest.map_err(|error| BundleError::Refused(Problem::new(error.to_string())))?;
    for pair in &mut plan.pairs {
        pair.select_if(latest.get(&pair.id).is_some_and(|latest| !latest.has_passed), LeftOut::NotSelected);
    }
    if plan.selected().next().is_some() {
        return Ok(());
    }
    let problem = match damage.into_inner() {
        Some(damage) => Problem::new(damage),
        None => Problem::new("no selected pair failed or was blocked when it last ran here")
            .with_help("a live one also needs --live"),
    };
    Err(BundleError::Refused(problem.about("--failed")))
}

/// Opens the engine that was chosen. Its last argument is told what the user should know about the choice.
pub type EngineOpener<'a> =
    &'a (dyn Fn(EngineChoice, &Cache, &dyn Fn(&str)) -> proofrun_sandbox::Result<Box<dyn Engine>> + Sync);

/// Whoever has started a command.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub events: Events<'a>,
    /// Once this is raised, the command stops what it has started and seals what it has.
    pub interrupt: &'a Interrupt,
    pub open_engine: EngineOpener<'a>,
}

impl<'a> Caller<'a> {
    /// A caller that uses the real engines.
    pub fn new(events: Events<'a>, interrupt: &'a Interrupt) -> Caller<'a> {
        Caller { events, interrupt, open_engine: &proofrun_sandbox::open_engine }
    }
}
