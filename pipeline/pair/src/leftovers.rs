//! Looks for canaries in what a pair left behind. None of it is published, so no other rule applies there.

use proofrun_evidence::placed;
use proofrun_model::{Finding, IN_NAME};
use proofrun_sandbox::Sandbox;
use proofrun_scan::{Gate, Place, UNREADABLE};
use proofrun_step::{StageError, each_entry};

const MAX_LISTED: usize = 20;

/// Searches every writable folder. Each finding's path is the one in the sandbox.
pub(crate) fn search(sandbox: &mut dyn Sandbox, gate: &Gate, limit: u64) -> Result<Vec<Finding>, StageError> {
    let mut findings = Vec::new();
    for folder in sandbox.layout().writable {
        let searched = each_entry(sandbox, folder, limit, |path, entry| {
            let names =
                [path.as_os_str().as_encoded_bytes(), b"\n", &entry.link_name_bytes().unwrap_or_default()].concat();
            let in_names = gate
                .scan(Place::default(), &mut &names[..])
                .into_iter()
                .map(|found| proofrun_scan::Finding { line: None, detail: Some(IN_NAME.into()), ..found });
            let known = in_names
                .chain(gate.scan(Place::default(), entry))
                .filter(|found| found.is_known)
                .take(MAX_LISTED.saturating_sub(findings.len()));
            findings.extend(
                known.map(|found| placed(&gate.mask_message(&path.to_string_lossy()), found)).collect::<Vec<_>>(),
            );
            Ok(())
        })?;
        let unsearched = |why: String| Finding {
            path: folder.to_string(),
            rule: UNREADABLE.into(),
            line: None,
            detail: Some(gate.mask_message(&why).into_owned()),
        };
        findings.extend(searched.err().map(unsearched));
    }
    Ok(findings)
}
