//! Runs a fixture's recipe once for an image, and keeps what it leaves under a hash of all that it could depend on.

use std::path::PathBuf;
use std::sync::Arc;

use proofrun_cache::{EntryKind, Key};
use proofrun_evidence::report;
use proofrun_model::{Pair, Problem, ScanRecord, Scenario, inside};
use proofrun_system::Stamp;

use super::{Fixtures, PairRun, spec};
use crate::context::Context;
use crate::fingerprint::PairFingerprint;
use crate::halt::Halt;
use crate::ready::Ready;
use crate::stash;

/// Gives a tar of `/work` and the home folder.
pub(crate) fn make(
    context: &Context,
    pair: &Pair,
    recipe: &Arc<Scenario>,
    (ready, fingerprint): (&Ready, PairFingerprint),
    fixtures: &Fixtures,
    scan: &mut ScanRecord,
) -> Result<PathBuf, Halt> {
    let (cache, name) = (&context.cache, &recipe.name);
    let key = Key::new(EntryKind::Fixture, fingerprint.into());
    let known = || {
        cache
            .record::<Stamp>(&key)
            .filter(|stamp| stamp.is_current() && !context.plan.overrides.starts_from_nothing())
            .map(drop)
    };

    cache.find_or_make(&key, known, || {
        context.working(&format!("making the fixture `{name}`"));
        let as_pair = Pair::new(recipe.clone(), Some(name.clone()));
        let mut run = PairRun::new(context, &as_pair, ready, format!("recipes/{name}/{}", pair.scenario.image));
        let mut sandbox = ready.prepared.create(&spec(recipe))?;
        fixtures.put(&mut *sandbox, &as_pair)?;
        run.steps(&mut *sandbox, ready)?;
        sandbox.stop(&mut |_, _| {})?;
        run.collect(&mut *sandbox)?;
        run.journal.store_transcript()?;
        let (cause, journal) = (run.journal.ending(None).cause, run.journal);
        let blocks = report::explain(&journal.steps, &journal.writer.scan.findings);
        scan.absorb(journal.writer.scan);
        if let Some(cause) = cause {
            let details: String = blocks.iter().map(|block| format!("\n{}: {}", block.label, block.text)).collect();
            return Err(Halt::Blocked(Problem::new(format!(
                "the recipe of the fixture `{name}` failed: {cause}{details}"
            ))));
        }
        let folders = [inside::WORK, inside::HOME].map(String::from);
        let stamp = stash::keep(cache, &key, &mut *sandbox, (&folders, recipe.limits.disk), |_, _| true)?;
        sandbox.destroy()?;
        Ok(cache.write_record(&key, &stamp.map_err(|message| Halt::Blocked(Problem::new(message)))?)?)
    })?;
    Ok(cache.path(&key))
}
