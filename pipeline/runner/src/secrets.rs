//! The values that a run hands to its sandboxes, and that must never come out.

use proofrun_config::Plan;
use proofrun_model::{CANARY, Environment, PASSED_SECRET};
use proofrun_scan::Gate;

use crate::network;
use crate::pair::prerequisites::SHORTEST_SECRET;

pub(crate) fn gate_and_canaries(plan: &Plan) -> (Gate, Environment) {
    let mut canaries = Environment::new();
    for name in plan.selected().flat_map(|pair| &pair.scenario.canaries) {
        canaries.entry(name.clone()).or_insert_with(new_canary);
    }
    let mut passwords = network::proxy_passwords(plan);
    for value in
        plan.selected().flat_map(|pair| pair.scenario.all_secrets()).filter_map(|name| plan.host_variables.get(name))
    {
        // A program may well print one line of a key, or trim its ends. Short lines of several words are only its frame.
        let parts =
            value.lines().map(str::trim).filter(|line| line.len() >= 32 || !line.contains(' ')).chain([value.trim()]);
        passwords.extend(parts.filter(|part| part.len() >= SHORTEST_SECRET).map(String::from));
    }
    passwords.sort();
    passwords.dedup();
    let known = canaries
        .values()
        .flat_map(|value| pieces_of(value).map(|piece| (CANARY, piece)))
        .chain(passwords.iter().map(|value| (PASSED_SECRET, value.as_str())));
    let gate = Gate::new(&plan.policy, &proofrun_config::this_host(), &known.collect::<Vec<_>>());
    (gate, canaries)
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
