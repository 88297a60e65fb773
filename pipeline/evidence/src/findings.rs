//! Turns what the gate has found into the findings that a bundle records.

use proofrun_model::{Finding, IN_NAME};
use proofrun_scan::{Gate, Place};

/// Attaches a finding of the gate to the file that it was found in. `path` must have passed the gate itself.
pub fn placed(path: &str, found: proofrun_scan::Finding) -> Finding {
    Finding { path: path.into(), rule: found.rule, line: found.line, detail: found.detail }
}

/// Searches a file's name for secrets. No allow entry covers those, because the manifest must repeat the name.
pub fn findings_in_name(gate: &Gate, path: &str) -> Vec<Finding> {
    let found = gate.clear(Place::default(), path.as_bytes(), 0).findings.into_iter();
    found
        .map(|found| Finding {
            line: None,
            detail: Some(IN_NAME.into()),
            ..placed(&gate.mask(path).into_text(), found)
        })
        .collect()
}
