//! The gate against a corpus that is generated from its rules, against harmless text, and against damaged input.

mod carriers;
mod corpus;
mod damage;
mod harmless;
mod known;
mod labels;
mod policy;
mod samples;
mod wrapped;

use proofrun_scan::{Finding, Gate, Place};

fn findings(gate: &Gate, bytes: impl AsRef<[u8]>) -> Vec<Finding> {
    gate.scan(Place::output("file"), &mut bytes.as_ref())
}

fn rules_found(gate: &Gate, bytes: impl AsRef<[u8]>) -> Vec<String> {
    findings(gate, bytes).into_iter().map(|finding| finding.rule).collect()
}

fn masked(gate: &Gate, text: &str) -> String {
    gate.mask(text).into_string()
}
