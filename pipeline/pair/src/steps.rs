//! A scenario's steps, one after another, each with its checks.

use proofrun_model::{Action, CheckRecord, Events, Layout, Limits, Pair, ReceiptFields, SnapshotKind, Step, inside};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_scan::Gate;
use proofrun_step::{Execution, Executor, Hold, StageError, StepRecorder, lend_network_settings, mask_with};

use crate::checks::StepChecks;
use crate::dialogue::Conversation;
use crate::prerequisites::lacking_in_sandbox;
use crate::services::{ServiceStep, Services};
use crate::snapshots::Snapshots;
use crate::stubs::{self, Calls};
use crate::tree::Listing;
use crate::variables::Variables;
use crate::{terminal, visuals};

/// What a pair's steps hand on to one another.
pub(crate) struct Steps<'a> {
    pub pair: &'a Pair,
    pub executor: Executor<'a>,
    pub events: Events<'a>,
    pub gate: &'a Gate,
    /// The commit that a `receipt` check is held to.
    pub commit: Option<&'a str>,
    pub variables: Variables<'a>,
    pub snapshots: Snapshots<'a>,
    pub calls: Calls,
    pub services: Services,
    pub receipt: ReceiptFields,
    pub notes: Vec<String>,
}

/// A step that is about to run.
pub(crate) struct NextStep {
    /// The step with its variables put in, and with an absolute `cwd`.
    step: Step,
    /// The file in which its script notes which of its commands failed.
    shell_notes: String,
    pub process: Process,
}

impl Steps<'_> {
    /// Puts the stubs and the network's settings in place. Returns why an optional scenario is skipped, if it is.
    pub fn set_up(&mut self, sandbox: &mut dyn Sandbox) -> Result<Option<String>, StageError> {
        let scenario = &self.pair.scenario;
        stubs::put(sandbox, scenario)?;
        if scenario.network {
            self.variables.network = lend_network_settings(sandbox)?;
        }
        let layout = sandbox.layout();
        match lacking_in_sandbox(scenario, sandbox, || self.variables.process(layout, None), self.executor, self.gate)?
        {
            Some(why) if !scenario.optional => Err(StageError::blocked(why)),
            why => Ok(why),
        }
    }

    /// Runs the first `count` steps, or as many as pass.
    pub fn run(
        &mut self,
        sandbox: &mut dyn Sandbox,
        recorder: &mut StepRecorder,
        count: usize,
    ) -> Result<(), StageError> {
        for number in 1..=count {
            tracing::debug!("step {number}");
            self.run_step(sandbox, recorder, number)?;
            if recorder.has_failed() {
                break;
            }
        }
        Ok(())
    }

    /// The step with this number, counted from 1, as it would run now.
    pub fn next_step(&self, layout: &Layout, number: usize) -> NextStep {
        let written = &self.pair.scenario.steps()[number - 1];
        let mut step = written.expanded(&self.variables.values).expect("the plan has checked the names");
        step.cwd = inside::join(layout.work, &step.cwd);
        let shell_notes = format!("{}-{number}.log", layout.shell_notes);
        let process = Process {
            argv: step.action.command().argv(&shell_notes),
            cwd: step.cwd.clone(),
            stdin: step.stdin.clone(),
            terminal: step.terminal.as_ref().map(|terminal| terminal.size),
            ..self.variables.process(layout, Some(&step))
        };
        NextStep { step, shell_notes, process }
    }

    fn run_step(
        &mut self,
        sandbox: &mut dyn Sandbox,
        recorder: &mut StepRecorder,
        number: usize,
    ) -> Result<(), StageError> {
        let scenario = &self.pair.scenario;
        let NextStep { step, shell_notes, process } = self.next_step(sandbox.layout(), number);
        let limits = Limits { timeout: step.timeout, ..scenario.limits };
        let mask = mask_with(self.gate);
        let mut before = None;
        if step.snapshot == Some(SnapshotKind::Tree) {
            before = Some(Listing::of(sandbox, limits.disk)?);
        }

        let Performed { mut ran, wait, conversation } = self.perform(sandbox, &step, process, limits)?;
        if ran.exit.is_some() && conversation.as_ref().is_some_and(|conversation| conversation.has_unsent_keys) {
            let note = format!("step {number} ended before all of its `input` was typed");
            self.events.note(&format!("{}: {note}", self.pair.id));
            self.notes.push(note);
        }
        let mut records = Vec::from_iter(wait);
        records.extend(self.calls.look(sandbox, scenario, &format!("step {number}"))?);
        // The command is shown as it was written, so that no variable's value gets into a record or a snapshot.
        let command = scenario.steps()[number - 1].action.command();
        let (shown, pictures) =
            visuals::render(sandbox, recorder, &step, &command, &ran, conversation.as_ref(), limits)?;
        ran.shown = shown;

        if let Some(exit) = ran.own_exit() {
            let mut checks = StepChecks { step: &step, ran: &ran, limits, mask: &mask, records };
            checks.exit(sandbox, exit, &shell_notes)?;
            checks.streams()?;
            checks.files(sandbox)?;
            checks.calls(&self.calls);
            checks.queries(sandbox, self.executor.cache, &recorder.writer)?;
            checks.captures(&mut self.variables.values);
            checks.receipt(self.commit, &mut self.receipt);
            let screens = conversation.map(|conversation| checks.screens(&conversation)).unwrap_or_default();
            checks.snapshot(sandbox, &mut self.snapshots, recorder, exit, before, screens)?;
            records = checks.records;
            records.extend(pictures);

            if number == scenario.steps().len() || records.iter().any(|check| !check.passed) {
                let env = self.variables.process(sandbox.layout(), None).env;
                self.services.settle(self.executor, sandbox, &env, limits)?;
            }
            // These come first, because a service's death explains whatever else went wrong.
            records.splice(0..0, self.services.failures(sandbox)?);
        }
        if ran.breach.is_some() || records.iter().any(|check| !check.passed) {
            ran.service_logs = self.services.log_tails(self.gate, sandbox, limits)?;
            // A step of the service's own shows that log as its output.
            ran.service_logs.retain(|name, _| Some(name) != step.action.service());
        }
        recorder.step(&step.name, &command, &ran, records)
    }

    /// Runs the step's command, or starts or signals its service.
    fn perform(
        &mut self,
        sandbox: &mut dyn Sandbox,
        step: &Step,
        process: Process,
        limits: Limits,
    ) -> Result<Performed, StageError> {
        let executor = self.executor;
        if let Some(terminal) = &step.terminal {
            let mask = mask_with(self.gate);
            let (ran, conversation) =
                terminal::run(sandbox, terminal, process, limits, &mut self.snapshots, executor, &mask)?;
            return Ok(Performed { ran, wait: None, conversation: Some(conversation) });
        }
        let wait = step.wait.as_ref();
        let (ran, wait) = match &step.action {
            Action::Run(_) => {
                (executor.converse(sandbox, process, limits, Hold::for_step(step), &mut |_| String::new())?, None)
            }
            Action::Start { service: name, .. } => {
                self.services.start(sandbox, &ServiceStep { executor, name, wait, process, limits })?
            }
            Action::Signal { service: name, signal } => {
                self.services.signal(sandbox, &ServiceStep { executor, name, wait, process, limits }, *signal)?
            }
        };
        Ok(Performed { ran, wait, conversation: None })
    }
}

/// What a step has done, before its checks.
struct Performed {
    ran: Execution,
    /// The check of what a service's step has waited for.
    wait: Option<CheckRecord>,
    conversation: Option<Conversation>,
}
