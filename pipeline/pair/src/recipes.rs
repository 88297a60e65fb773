//! Runs a fixture's recipe once for an image, and caches what it leaves.

use std::path::PathBuf;

use proofrun_cache::{EntryKind, Key};
use proofrun_evidence::report;
use proofrun_model::{Digest, Pair, ScanRecord};
use proofrun_step::{StageError, StepRecorder, in_sandbox, save_folders};
use proofrun_system::Stamp;

use crate::ready::ReadyImage;
use crate::runner::{PairRun, PairRunner};

/// Returns a tar of the work folder and the home folder as the pair's recipe leaves them.
///
/// `fingerprint` covers all that the recipe could depend on. What the gate finds in its output is added to `scan`.
pub fn make_fixture(
    runner: &PairRunner,
    pair: &Pair,
    image: &ReadyImage,
    fingerprint: Digest,
    may_reuse: bool,
    scan: &mut ScanRecord,
) -> Result<PathBuf, StageError> {
    let cache = runner.executor.cache;
    let recipe = pair.recipe.as_ref().expect("only a fixture with a recipe is made");
    let name = &recipe.name;
    let key = Key::new(EntryKind::Fixture, fingerprint);
    let find = || match cache.record::<Stamp>(&key) {
        Some(stamp) if may_reuse && stamp.is_current() => Some(()),
        _ => None,
    };
    cache.find_or_make(&key, find, || {
        runner.events.working(&format!("making the fixture `{name}`"));
        let as_pair = Pair::new(recipe.clone(), Some(name.clone()));
        let mut run = PairRun::new(runner, &as_pair, image, &format!("recipes/{name}/{}", pair.scenario.image));
        let stamp = in_sandbox(&*image.prepared, &run.spec(), |sandbox| {
            runner.fixtures.put(sandbox, &as_pair)?;
            run.run_body(sandbox)?;
            sandbox.stop(&mut |_, _| {})?;
            run.collect(sandbox)?;
            run.recorder.store_transcript()?;
            let failure = describe_failure(&run.recorder);
            scan.absorb(std::mem::take(&mut run.recorder.writer.scan));
            if let Some(failure) = failure {
                return Err(StageError::blocked(format!("the recipe of the fixture `{name}` failed: {failure}")));
            }
            let folders = [sandbox.layout().work, sandbox.layout().home].map(String::from);
            save_folders(cache, &key, sandbox, &folders, recipe.limits.disk, |_, _| true)?.map_err(StageError::blocked)
        })?;
        Ok::<_, StageError>(cache.write_record(&key, &stamp)?)
    })?;
    Ok(cache.path(&key))
}

fn describe_failure(recorder: &StepRecorder) -> Option<String> {
    let mut text = recorder.ending(None).cause?;
    for block in report::explain(&recorder.steps, &recorder.writer.scan.findings) {
        text += &format!("\n{}: {}", block.label, block.text);
    }
    Some(text)
}
