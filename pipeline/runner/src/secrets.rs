//! The values that a run hands to its sandboxes, and that must never come out.

use proofrun_config::Plan;
use proofrun_model::{CANARY, Environment, PASSED_SECRET};
use proofrun_scan::{Gate, Known};
use proofrun_step::proxy_passwords;

const CANARY_PREFIX: &str = "canary_";
/// This many digits of a canary count as the canary.
const CANARY_PART: usize = 12;

pub(crate) fn gate_and_canaries(plan: &Plan) -> (Gate, Environment) {
    let mut canaries = Environment::new();
    for name in plan.selected().flat_map(|pair| &pair.scenario.canaries) {
        canaries.entry(name.clone()).or_insert_with(new_canary);
    }
    let mut known = Vec::new();
    for canary in canaries.values() {
        let digits = Known { telling_part: Some(CANARY_PART), ..Known::whole(CANARY, &canary[CANARY_PREFIX.len()..]) };
        known.extend([Known::whole(CANARY, canary), digits]);
    }
    let passed =
        plan.selected().flat_map(|pair| pair.scenario.all_secrets()).filter_map(|name| plan.host_variables.get(name));
    known.extend(passed.flat_map(|value| Known::with_parts(PASSED_SECRET, value)));
    let has_fetch = plan.subject.as_ref().is_some_and(|subject| subject.fetch.is_some());
    if has_fetch || plan.selected().any(|pair| pair.scenario.network) {
        known.extend(proxy_passwords().iter().map(|password| Known::whole(PASSED_SECRET, password)));
    }
    known.sort();
    known.dedup();
    (Gate::new(&plan.policy, &proofrun_config::this_host(), &known), canaries)
}

/// A random value that is shaped like a token, so that programs treat it as one.
fn new_canary() -> String {
    let mut random = [0; 16];
    getrandom::fill(&mut random).expect("the system has no source of randomness");
    format!("{CANARY_PREFIX}{}", hex::encode(random))
}
