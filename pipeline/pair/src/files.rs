//! A step's checks on paths.

use proofrun_check::{Mask, check_file};
use proofrun_model::text::one_line;
use proofrun_model::{CheckRecord, FileChecks, Limits, PathPattern, inside};
use proofrun_sandbox::Sandbox;
use proofrun_step::{StageError, each_entry};

pub(crate) fn check(
    sandbox: &mut dyn Sandbox,
    checks: &FileChecks,
    cwd: &str,
    limits: Limits,
    mask: Mask,
) -> Result<Vec<CheckRecord>, StageError> {
    let limit = if checks.text.is_empty() { 0 } else { limits.output };
    let mut records = check_file(checks, &sandbox.read(&inside::join(cwd, &checks.path), limit)?, mask);
    // A checked path is literal. But where it reads like a glob, its author may mean one, and would see it pass for ever.
    let is_like_glob = checks.path.contains(['?', '[', '{']);
    if !checks.exists
        && records[0].passed
        && is_like_glob
        && let Some(path) = first_match(sandbox, &checks.path, cwd, limits)?
    {
        records[0].passed = false;
        records[0].seen = format!("{path}, which that path matches as a glob. Name each file that must not exist");
    }
    Ok(records)
}

/// The first path that `glob` matches.
fn first_match(sandbox: &mut dyn Sandbox, glob: &str, cwd: &str, limits: Limits) -> Result<Option<String>, StageError> {
    let Ok(pattern) = PathPattern::new(glob) else { return Ok(None) };
    let base = inside::join(cwd, pattern.base());
    let mut found = None;
    let searched = each_entry(sandbox, &base, limits.disk, |path, _| {
        if found.is_none() && path.strip_prefix(&base).is_ok_and(|below| pattern.matches_below_base(below)) {
            found = Some(one_line(path.as_os_str().as_encoded_bytes()));
        }
        Ok(())
    })?;
    searched.map(|()| found).map_err(StageError::blocked)
}
