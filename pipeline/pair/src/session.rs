//! Runs a session, such as a cram file, as one step.

use std::path::Path;

use proofrun_image::Image;
use proofrun_model::{Command, Environment, Events, Scenario, Session, SessionResult, SessionStart};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_scan::Gate;
use proofrun_step::{BundleError, Captured, Executor, StageError, StepRecorder, compose_environment, mask_with};

pub(crate) struct SessionRun<'a> {
    session: &'a dyn Session,
    scenario: &'a Scenario,
    mark: String,
    shown: Command,
    pub process: Process,
}

impl<'a> SessionRun<'a> {
    /// Makes the session's folders in the sandbox, and starts nothing.
    pub fn prepare(
        session: &'a dyn Session,
        scenario: &'a Scenario,
        image: &Image,
        sandbox: &mut dyn Sandbox,
    ) -> Result<SessionRun<'a>, StageError> {
        let mark = format!("PROOFRUN{:016x}", getrandom::u64().expect("the system has random numbers"));
        let SessionStart { folders, command, shown, cwd, variables, stdin } = session.start(sandbox.layout(), &mark);
        sandbox.put_with(&mut |tar| {
            for folder in &folders {
                tar.folder(Path::new(folder))?;
            }
            Ok(())
        })?;
        let variables: Environment = variables.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let env = compose_environment(image, sandbox.layout(), [&variables, &scenario.env]);
        let process = Process { argv: command.words(), env, cwd, stdin, ..Process::default() };
        Ok(SessionRun { session, scenario, mark, shown, process })
    }

    /// Runs and records it. Returns how it was judged, unless it did not end by itself.
    pub fn run(
        self,
        sandbox: &mut dyn Sandbox,
        executor: Executor,
        recorder: &mut StepRecorder,
        gate: &Gate,
    ) -> Result<Option<SessionResult>, StageError> {
        let name = self.session.format_name();
        let mut ran = executor.run(sandbox, self.process, self.scenario.limits)?;
        let Some(exit) = ran.own_exit() else {
            recorder.step(name, &self.shown, &ran, Vec::new())?;
            return Ok(None);
        };
        let mut result = self.session.judge(sandbox.layout(), &self.mark, &ran.stdout.bytes, exit, &mask_with(gate));
        let mut checks = std::mem::take(&mut result.checks);
        // A failure before the skip stands.
        if checks.iter().any(|check| !check.passed) {
            result.skipped = None;
        }
        if result.skipped.is_some() {
            checks.clear();
        }
        ran.stdout = Captured::whole(std::mem::take(&mut result.output));
        recorder.step(name, &self.shown, &ran, checks)?;
        Ok(Some(result))
    }
}

/// Stores the patch that would make the session's file pass, if it needs one. `--update` never edits such a file.
pub(crate) fn store_patch(
    session: &dyn Session,
    updated: &str,
    recorder: &mut StepRecorder,
    events: Events,
) -> Result<(), BundleError> {
    let patch = session.patch(updated);
    if !patch.is_empty() {
        recorder.writer.store_report("update.patch", &patch)?;
        events.note(&format!(
            "{}/update.patch in the bundle would make {} pass",
            recorder.writer.folder(),
            session.path()
        ));
    }
    Ok(())
}
