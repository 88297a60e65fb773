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

/// Joins the bundles of shards into one, and prints its verdict.
pub fn merge(start: Option<PathBuf>, Merge { bundles, out }: Merge) -> Result<Exit, Failure> {
    let (mut policy, _) = proofrun_config::policy_near(start.as_deref())?;
    let host = proofrun_config::this_host();
    let out = proofrun_config::resolve(&out)?;
    if bundles
        .iter()
        .any(|bundle| bundle.canonicalize().is_ok_and(|bundle| bundle.starts_with(&out) || out.starts_with(bundle)))
    {
        return Err(
            Failure::new(Exit::Usage, "--out is one of the shards, or in or around one").with_help("name a new folder")
        );
    }
    let announce = || Terminal::new(&Gate::default()).log("waiting for another run to finish with the output folder");
    let staging = Staging::claim(&out, &proofrun_config::state_of(&out), &Interrupt::default(), announce)?
        .expect("nothing raises that interrupt");
    let run = staging.merge(&bundles, &policy)?;
    allow_as_recorded(&mut policy, &run);
    let gate = Gate::new(&policy, &host, &[]);
    let (manifest, conclusion) = staging.seal(&gate, run)?;
    let note = |message: &str| Terminal::new(&gate).line(&format!("note     {message}"));
    // If the shards are of the project around here, the run goes into its history, so that `status` knows of it.
    if let Ok(plan) = Plan::new(Request { start, ..Request::default() })
        && plan.suite.record.digest == manifest.run.suite.digest
        && let Err(problem) = History::of(&plan.places, &note).add(&manifest)
    {
        note(&problem.to_string());
    }
    let reporter = Reporter::without_pairs(Terminal::new(&gate));
    for entry in manifest.run.pairs.iter().filter(|pair| matches!(pair.status, Status::Fail | Status::Blocked)) {
        reporter.show(&Event::Pair { entry, summary: None });
    }
    reporter.show(&Event::finished(&manifest, &conclusion, manifest.run.duration_ms, out));
    Ok(conclusion.exit)
}
