//! The gate against a corpus that is generated from its rules, against harmless text, and against damaged input.

mod carriers;
mod corpus;
mod damage;
mod harmless;
mod policy;
mod samples;

use proofrun_scan::{Finding, Gate};

fn findings(gate: &Gate, bytes: impl AsRef<[u8]>) -> Vec<Finding> {
    gate.scan("file", &mut bytes.as_ref())
}

fn rules_found(gate: &Gate, bytes: impl AsRef<[u8]>) -> Vec<String> {
    findings(gate, bytes).into_iter().map(|finding| finding.rule).collect()
}
