//! `proofrun merge`.

use std::path::PathBuf;

use proofrun_config::{Plan, Request};
use proofrun_evidence::{Staging, allow_as_recorded};
use proofrun_history::History;
use proofrun_model::{Event, Exit, Status};
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

use crate::arguments::Merge;
use crate::failure::Failure;
use crate::reporter::Reporter;
use crate::terminal::Terminal;

pub fn merge(start: Option<PathBuf>, Merge { bundles, out }: Merge) -> Result<Exit, Failure> {
    let ((mut policy, _), host, out) = (
        proofrun_config::policy_near(start.as_deref())?,
        proofrun_config::this_host(),
        proofrun_config::resolve(&out)?,
    );
    if bundles
        .iter()
        .any(|bundle| bundle.canonicalize().is_ok_and(|bundle| bundle.starts_with(&out) || out.starts_with(bundle)))
    {
        return Err(Failure::new(Exit::Usage, "--out is one of the shards, or in or around one; name a new folder"));
    }
    let staging = Staging::claim(&out, &proofrun_config::state_of(&out), &Interrupt::default(), || {})?
        .expect("nothing raises that interrupt");
    let run = staging.merge(&bundles, &policy)?;
    allow_as_recorded(&mut policy, &run);
    let gate = Gate::new(&policy, &host, &[]);
    let (manifest, conclusion) = staging.seal(&gate, run)?;
    // So that `status` knows of it, where the shards are of the project around here.
    let plan = Plan::new(Request { start, ..Request::default() })
        .ok()
        .filter(|plan| plan.suite.record.digest == manifest.run.suite.digest);
    let note = |message: &str| Terminal::new(&gate).line(&format!("note     {message}"));
    plan.map_or(Ok(()), |plan| History::of(&plan.places, &note).add(&manifest))
        .unwrap_or_else(|problem| note(&problem.to_string()));
    let reporter = Reporter::without_pairs(Terminal::new(&gate));
    for entry in manifest.run.pairs.iter().filter(|pair| matches!(pair.status, Status::Fail | Status::Blocked)) {
        reporter.show(&Event::Pair { entry, summary: None });
    }
    reporter.show(&Event::finished(&manifest, &conclusion, manifest.run.duration_ms, out));
    Ok(conclusion.exit)
}
