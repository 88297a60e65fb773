//! Sends pairs to the machines that the plan names.

use proofrun_config::Plan;
use proofrun_model::Pair;
use proofrun_pair::Outcome;
use proofrun_step::{BundleError, or_blocked};

use crate::payload::{Payload, RemoteInputs};
use crate::share::{Sender, Share};
use crate::{kubernetes, ssh};

/// Runs `pairs` on SSH hosts or in a Kubernetes Job. A pair that cannot be sent is blocked.
pub fn run_elsewhere(
    sender: Sender,
    plan: &Plan,
    pairs: &[&Pair],
    inputs: RemoteInputs,
) -> Result<Vec<Share>, BundleError> {
    let payload = or_blocked(Payload::pack(plan, pairs, inputs, sender.cache), sender.bundle.gate, sender.interrupt)?;
    let mut unsent = Share::default();
    let mut sendable = Vec::new();
    for pair in pairs {
        match payload.as_ref().and(inputs.images[&pair.scenario.image].as_ref()) {
            Ok(_) => sendable.push(*pair),
            Err(cause) => unsent.outcomes.push(Outcome::blocked(pair, cause, sender.events)),
        }
    }
    let mut shares = Vec::new();
    if let Ok(payload) = &payload
        && !sendable.is_empty()
    {
        shares = match (plan.overrides.kubernetes, &plan.machines.cluster) {
            (Some(pods), Some(cluster)) => kubernetes::run(sender, payload, &sendable, cluster, pods)?,
            _ => ssh::run(sender, payload, &sendable, &plan.machines.hosts)?,
        };
    }
    shares.push(unsent);
    Ok(shares)
}
