//! Runs the commands of a build, and records each as a step.

use proofrun_check::check_exit;
use proofrun_model::{Command, Environment, Events, ExpectedExit, Layout, Reason};
use proofrun_sandbox::{Engine, Prepared, Process, Sandbox};
use proofrun_step::{
    Execution, Executor, StageError, StepRecorder, compose_environment, in_sandbox, judge_exit, with_logins,
};

use crate::built::Built;
use crate::job::BuildJob;
use crate::stored::StoredStep;

pub(crate) struct BuildCommands<'a> {
    pub engine: &'a dyn Engine,
    pub executor: Executor<'a>,
    pub events: Events<'a>,
    pub recorder: StepRecorder<'a>,
    /// The commands that have succeeded, as the cache stores them.
    pub succeeded: Vec<StoredStep>,
}

impl<'a> BuildCommands<'a> {
    /// Prepares the job's image, with `subject` in it if there is one.
    pub fn prepare(&self, job: &BuildJob, subject: Option<&Built>) -> Result<Box<dyn Prepared + 'a>, StageError> {
        let announce = || self.events.working(&format!("preparing the image `{}`", job.subject.image));
        let image = match subject {
            Some(subject) => subject.image(self.executor.cache, &job.image)?,
            None => job.image.clone(),
        };
        Ok(self.engine.prepare(&image, subject.map(Built::for_engine), &announce)?)
    }

    /// Runs a command, and then stops the sandbox. Returns whether the command ended by itself, within its caps.
    ///
    /// `lent` holds what `fetch` is lent of the host.
    pub fn run(
        &mut self,
        job: &BuildJob,
        sandbox: &mut dyn Sandbox,
        name: &str,
        command: &Command,
        lent: Option<&Environment>,
    ) -> Result<bool, StageError> {
        let layout = sandbox.layout();
        let process =
            Process { cwd: job.cwd(layout), ..process_of(job, layout, command, lent.unwrap_or(&Environment::new())) };
        let ran = self.executor.run(sandbox, process, job.subject.limits)?;
        sandbox.stop(&mut |_, _| {})?;
        let mut checks = Vec::new();
        if let Some(code) = ran.own_exit() {
            checks.push(judge_exit(sandbox, command, layout.shell_notes, ExpectedExit::Code(0), code)?);
        }
        self.recorder.writer.sees_host = lent.is_some();
        self.recorder.step(name, command, &ran, checks)?;
        self.recorder.writer.sees_host = false;
        if !self.recorder.has_failed() {
            self.succeeded.push(StoredStep::write(self.executor.cache, name, &ran)?);
        }
        Ok(ran.own_exit().is_some())
    }

    /// Records a command that did not have to run again, with the output that it had.
    pub fn record_again(&mut self, step: StoredStep, command: &Command, ran: &Execution) -> Result<(), StageError> {
        self.recorder.step(&step.name, command, ran, vec![check_exit(ExpectedExit::Code(0), 0)])?;
        self.succeeded.push(step);
        Ok(())
    }

    /// Runs the receipt's command in a sandbox with no source, so that only what was built in can answer. Nothing is recorded.
    pub fn ask_for_receipt(&self, job: &BuildJob, built: &Built, command: &Command) -> Result<Execution, StageError> {
        let prepared = self.prepare(job, Some(built))?;
        in_sandbox(&*prepared, &job.spec(Vec::new(), false), |sandbox| {
            let process = process_of(job, sandbox.layout(), command, &Environment::new());
            let ran = self.executor.run(sandbox, process, job.subject.limits)?;
            sandbox.stop(&mut |_, _| {})?;
            Ok(ran)
        })
    }

    /// Passes on what was installed, or records why it is no subject.
    pub fn accept(&mut self, installed: Result<Built, String>) -> Option<Built> {
        if let Err(problem) = &installed {
            self.recorder.fail(Reason::Artifact, format!("the build left no usable subject: {problem}"));
        }
        installed.ok()
    }
}

fn process_of(job: &BuildJob, layout: &Layout, command: &Command, lent: &Environment) -> Process {
    let own = Environment::from([
        ("PREFIX".into(), layout.subject.into()),
        ("SOURCE_DATE_EPOCH".into(), job.epoch.to_string()),
    ]);
    Process {
        argv: command.argv(layout.shell_notes),
        secrets: with_logins(lent).collect(),
        env: compose_environment(&job.image, layout, [&own, lent, &job.subject.env]),
        cwd: layout.work.into(),
        ..Process::default()
    }
}
