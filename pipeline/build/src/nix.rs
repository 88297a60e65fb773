//! A subject that Nix builds, on the host and in its own sandbox.

use std::time::Instant;

use proofrun_check::check_exit;
use proofrun_image::{Nix, NixBuild};
use proofrun_model::{BuildRecord, ExpectedExit, milliseconds};
use proofrun_scan::Gate;
use proofrun_source::Tree;
use proofrun_step::{Captured, Execution, Executor, StageError};

use crate::built::Built;
use crate::commands::BuildCommands;
use crate::job::{BuildJob, BuildReuse};
use crate::reproducible::{compare_builds, wait_for_another_second};

/// Builds the flake's `output`, and fills in `record`. Returns `None` where a failure has been recorded.
pub(crate) fn build_with_nix(
    commands: &mut BuildCommands,
    job: &BuildJob,
    output: &str,
    twice: bool,
    record: &mut BuildRecord,
    gate: &Gate,
) -> Result<Option<Built>, StageError> {
    let Executor { cache, interrupt } = commands.executor;
    let folder = job.source.tree.root().join(&job.source.start);
    let nix = Nix { cache, folder: &folder, interrupt };
    commands.events.working("building the subject with Nix");
    let started = Instant::now();
    let first = nix.build(output, &[])?;
    record_step(commands, job, &first, started, gate)?;
    let Some(result) = &first.output else { return Ok(None) };
    // Only Nix's log tells whether it built anything.
    record.cached = !String::from_utf8_lossy(&first.log).contains("building '");

    // Nix's store may have held it already, or a cache have served it. `--rebuild` builds it here and compares.
    if twice || record.cached && job.reuse == BuildReuse::Nothing {
        wait_for_another_second(interrupt)?;
        let started = Instant::now();
        let second = nix.build(output, &["--rebuild", "--keep-failed"])?;
        let differing = result.path().with_added_extension("check");
        if second.output.is_some() {
            record.reproducible = Some(true);
        } else if differing.exists() {
            let trees = [Tree::of_folder(result.path())?, Tree::of_folder(&differing)?];
            record.reproducible = Some(compare_builds(&trees[0], &trees[1], &mut commands.recorder, gate)?);
        }
        if !commands.recorder.has_failed() {
            record_step(commands, job, &second, started, gate)?;
        }
        record.cached = false;
    }
    if commands.recorder.has_failed() {
        return Ok(None);
    }
    match commands.accept(Built::copy_of(cache, result.path())?) {
        Some(built) => Ok(Some(built.with_closure(nix.closure(result)?))),
        None => Ok(None),
    }
}

fn record_step(
    commands: &mut BuildCommands,
    job: &BuildJob,
    build: &NixBuild,
    started: Instant,
    gate: &Gate,
) -> Result<(), StageError> {
    // Nix names paths of the host, which is no fault of the subject's.
    let log = gate.mask_message(&String::from_utf8_lossy(&build.log)).into_owned();
    let ran = Execution {
        exit: Some(build.exit),
        duration_ms: milliseconds(started.elapsed()),
        stderr: Captured::whole(log.into()),
        interrupted: commands.executor.interrupt.is_raised(),
        ..Execution::default()
    };
    commands.recorder.step("build", &job.subject.build, &ran, vec![check_exit(ExpectedExit::Code(0), build.exit)])
}
