//! A scenario's steps, one after another, each with its checks.

use std::cell::LazyCell;

use proofrun_check::snapshot::Section;
use proofrun_check::{capture, check_exit, check_receipt, check_rows, check_text, sorted_json};
use proofrun_model::{
    Action, CheckRecord, Doing, ExpectedExit, Input, Limits, Problem, SnapshotKind, Step, TextCheck, expand, inside,
};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_scan::Role;

use super::dialogue::Talk;
use super::services::ServiceStep;
use super::tree::Listing;
use super::{PairRun, database, files, stubs, terminal};
use crate::captured::Hold;
use crate::execute::{Ran, converse, judge_exit};
use crate::network::{lend_network_settings, with_logins};
use crate::ready::Ready;
use crate::{Error, Halt, environment};

impl PairRun<'_> {
    pub(super) fn steps(&mut self, sandbox: &mut dyn Sandbox, ready: &Ready) -> Result<(), Halt> {
        let (context, scenario) = (self.context, &self.pair.scenario);
        let passed =
            scenario.requires.variables.iter().map(|name| (name.clone(), context.plan.host_variables[name].clone()));
        self.variables =
            scenario.canaries.iter().map(|name| (name.clone(), context.canaries[name].clone())).chain(passed).collect();
        stubs::put(sandbox, scenario)?;
        if scenario.network {
            self.network = lend_network_settings(sandbox)?;
        }
        match self.lacking(sandbox, ready)? {
            Some(why) if !scenario.optional => return Err(Halt::Blocked(Problem::new(why))),
            why => self.skipped = why,
        }
        if self.skipped.is_some() {
            return Ok(());
        }
        for (step, number) in scenario.steps.iter().zip(1..) {
            let mut step = step.expanded(&self.variables).expect("the plan has checked the names");
            step.cwd = inside::join(inside::WORK, &step.cwd);

            let shell_notes = format!("{}-{number}.log", inside::SHELL_NOTES);
            let process = Process {
                argv: step.action.command().argv(&shell_notes),
                cwd: step.cwd.clone(),
                stdin: step.stdin.clone(),
                terminal: step.terminal.as_ref().map(|terminal| terminal.size),
                ..self.environment(ready, Some(&step))
            };
            if self.opens_shell(sandbox, number, &process)? {
                break;
            }
            let limits = Limits { timeout: step.timeout, ..scenario.limits };
            let before =
                (step.snapshot == Some(SnapshotKind::Tree)).then(|| Listing::of(sandbox, limits.disk)).transpose()?;
            let mut talk = None;
            let (mut ran, awaited) = match (&step.action, &step.terminal) {
                (_, Some(terminal)) => {
                    let (ran, said) = self.on_terminal(sandbox, terminal, process, limits)?;
                    talk = Some(said);
                    (ran, None)
                }
                (Action::Run(_), _) => (
                    converse(context, sandbox, process, (limits, Hold::for_step(&step)), &mut |_| String::new())?,
                    None,
                ),
                (Action::Start { service, .. }, _) => self.services.start(
                    sandbox,
                    &ServiceStep { context, name: service, wait: step.wait.as_ref(), process, limits },
                )?,
                (Action::Signal { service, signal }, _) => {
                    let signalling = ServiceStep { context, name: service, wait: step.wait.as_ref(), process, limits };
                    self.services.signal(sandbox, &signalling, *signal)?
                }
            };
            let mut checks = Vec::from_iter(awaited);
            checks.extend(self.calls.look(sandbox, scenario, &format!("step {number}"))?);
            // As written, so that no variable's value gets into a record or a snapshot.
            let command = scenario.steps[number - 1].action.command();
            let pictures;
            (ran.shown, pictures) = self.show(sandbox, (&step, &command.to_string()), &ran, talk.as_ref())?;
            // Output that was cut or stopped is not what the program meant to say, so nothing is checked on it.
            if let Some(exit) = ran.exit.filter(|_| ran.breach.is_none()) {
                checks.push(match (&step.action, step.exit) {
                    // A service that ends by the signal that it was sent has not crashed.
                    (Action::Signal { signal, .. }, ExpectedExit::Nonzero) if exit == signal.exit_code() => {
                        check_exit(ExpectedExit::Code(exit as u8), exit)
                    }
                    (Action::Signal { signal, .. }, expected) if exit == signal.exit_code() => {
let mut check = check_exit(expected, exit);
if !check.passed { check.seen += "\nThe signal ended it. If a script starts the program that handles the signal, put `exec` before that."; }
check }
_ => judge_exit(sandbox, &command, &shell_notes, step.exit, exit)?,
                });
                checks.extend(self.checks(sandbox, ready, &step, &ran)?);
                let screens = talk.map(|talk| self.screens(&step, talk, &mut checks)).unwrap_or_default();
                checks.extend(self.snapshot(sandbox, &step, (exit, &ran), before, screens)?);
                checks.extend(pictures);
                let is_last = number == scenario.steps.len() || checks.iter().any(|check| !check.passed);
                if is_last {
                    self.services.settle(context, sandbox, &self.environment(ready, None).env, limits)?;
                }
                // First, because a service's death explains whatever else went wrong.
                checks.splice(0..0, self.services.failures(sandbox)?);
            }
            if ran.breach.is_some() || checks.iter().any(|check| !check.passed) {
                ran.service_logs = self.services.log_tails(context, sandbox, limits)?;
                // A step of the service's own shows that log as its output.
                ran.service_logs.retain(|name, _| Some(name) != step.action.service());
            }
            self.journal.step(&step.name, &command, &ran, checks)?;
            if self.journal.has_failed() {
                break;
            }
        }
        Ok(())
    }

    /// A process that has only its variables so far.
    pub(super) fn environment(&self, ready: &Ready, step: Option<&Step>) -> Process {
        let scenario = &self.pair.scenario;
        // It may name what only a later step captures.
        let mut shared = scenario.env.clone();
        shared.values_mut().for_each(|value| expand(value, &self.variables, |_| {}));
        let for_terminal =
            step.filter(|step| step.terminal.is_some()).map(|_| terminal::variables()).unwrap_or_default();
        let declared =
            [&self.network, &for_terminal, &shared, &self.variables].into_iter().chain(step.map(|step| &step.env));
        let mut env = environment::compose(&ready.image, declared);
        stubs::add_variables(scenario, &mut env);
        let mut secrets: Vec<String> =
            scenario.secrets.iter().chain(step.iter().flat_map(|step| &step.secrets)).cloned().collect();
        env.extend(secrets.iter().map(|name| (name.clone(), self.context.plan.host_variables[name].clone())));
        secrets.extend(with_logins(&self.network));
        Process { env, secrets, ..Process::default() }
    }

    fn checks(
        &mut self,
        sandbox: &mut dyn Sandbox,
        ready: &Ready,
        step: &Step,
        ran: &Ran,
    ) -> Result<Vec<CheckRecord>, Halt> {
        let (context, limits) = (self.context, Limits { timeout: step.timeout, ..self.pair.scenario.limits });
        let mask = |bytes: &[u8]| context.mask(bytes);
        let mut checks = Vec::new();
        for (name, wanted, stream) in [("stdout", &step.stdout, &ran.stdout), ("stderr", &step.stderr, &ran.stderr)] {
            for check in wanted {
                checks.push(stream.check(name, check, &mask).doing("read", name)?);
            }
        }
        for file in &step.files {
            checks.extend(files::check(sandbox, file, &step.cwd, limits, &mask)?);
        }
        for (tool, wanted) in &step.calls {
            let (subject, calls) = (format!("calls.{tool}"), self.calls.of(tool));
            checks.extend(wanted.iter().map(|check| check_text(&subject, check, calls.as_bytes(), &mask)));
        }
        for query in &step.sqlite {
            let rows = database::rows(context, sandbox, query, &step.cwd, limits)?;
            if let Ok(rows) = &rows {
                // The record has no names of columns, so the gate must first learn from those which values to hide.
                self.journal.writer.view("summary.json", rows.labelled().as_bytes(), 0);
            }
            checks.push(check_rows(query, rows.map(|rows| rows.values.into()), &mask));
        }
        for (name, from) in &step.capture {
            let (check, value) = capture(name, from, &ran.stdout.bytes, &mask);
            self.variables.extend(value.map(|value| (name.clone(), value)));
            checks.push(check);
        }
        if let Some(pattern) = &step.receipt {
            let (check, fields) =
                check_receipt(pattern, [&ran.stdout.bytes, &ran.stderr.bytes], ready.commit.as_deref(), &mask);
            self.receipt.extend(fields.into_iter().flatten());
            checks.push(check);
        }
        Ok(checks)
    }

    /// Adds the checks of a terminal, and gives the screens for its snapshot.
    fn screens(&self, step: &Step, talk: Talk, checks: &mut Vec<CheckRecord>) -> Vec<String> {
        let (mask, screen) = (|bytes: &[u8]| self.context.mask(bytes), talk.recording.screen());
        let last = screen.text();
        checks.extend(step.input().iter().any(|input| matches!(input, Input::Wait(_))).then(|| talk.check(&mask)));
        let wanted = step.terminal.iter().flat_map(|terminal| &terminal.checks);
        // What may not be there must not be hidden by a wrapped row, or by having scrolled away.
        let whole = LazyCell::new(|| talk.recording.scrolled_text() + &screen.unwrapped());
        let text = |check: &TextCheck| {
            if check.forbids_text() { &*whole } else { &last }
        };
        checks.extend(wanted.map(|check| check_text("screen", check, text(check).as_bytes(), &mask)));
        let last = (step.snapshot == Some(SnapshotKind::Text)).then_some(last);
        talk.screens.iter().map(|screen| screen.text()).chain(last).collect()
    }

    fn snapshot(
        &mut self,
        sandbox: &mut dyn Sandbox,
        step: &Step,
        (exit, ran): (i32, &Ran),
        before: Option<Listing>,
        screens: Vec<String>,
    ) -> Result<Option<CheckRecord>, Halt> {
        let (scenario, index) = (&self.pair.scenario, self.journal.steps.len());
        if !step.has_snapshot() {
            return Ok(None);
        }
        self.snapshots.load()?;
        let format = self.snapshots.format();
        let [stdout, stderr] = match (step.snapshot, before) {
            (_, Some(before)) => {
                let changes = before.changes_to(&Listing::of(sandbox, scenario.limits.disk)?, format);
                // Unlike the streams, these files would not pass the gate otherwise.
                let name = format!("{:02}-tree.txt", index + 1);
                self.journal.writer.store(&name, changes.as_bytes(), usize::MAX).map_err(Error::from)?;
                [changes.into(), Vec::new()]
            }
            (Some(SnapshotKind::Json), _) => {
                match sorted_json(&ran.stdout.bytes, format, &|bytes| self.context.mask(bytes)) {
                    Ok(sorted) => {
                        // Sorting can bring a value next to its label.
                        let name = format!("{}.stdout", self.journal.next_stem(&step.name));
                        if self.journal.writer.view(&name, &ran.stdout.bytes, 0).findings.is_empty() {
                            self.journal.writer.clear(&name, Role::View, &sorted, 0);
                        }
                        [sorted, Vec::new()]
                    }
                    Err(check) => return Ok(Some(*check)),
                }
            }
            _ if step.terminal.is_some() => Default::default(),
            _ => [ran.stdout.bytes.clone(), ran.stderr.bytes.clone()],
        };
        let screens = screens.into_iter().map(Vec::from).collect();
        Ok(self.snapshots.check(index, Section { exit, stdout, stderr, screens }))
    }
}
