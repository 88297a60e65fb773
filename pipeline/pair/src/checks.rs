//! The checks of a step that has ended by itself.

use std::cell::LazyCell;

use proofrun_cache::Cache;
use proofrun_check::snapshot::Section;
use proofrun_check::{Mask, capture, check_exit, check_receipt, check_rows, check_text, sorted_json};
use proofrun_evidence::BundleWriter;
use proofrun_model::{
    Action, CheckRecord, Doing, Environment, ExpectedExit, Input, Limits, ReceiptFields, SnapshotKind, Step,
};
use proofrun_sandbox::Sandbox;
use proofrun_scan::Role;
use proofrun_screen::Screen;
use proofrun_step::{BundleError, Execution, StageError, StepRecorder, judge_exit};

use crate::dialogue::Conversation;
use crate::snapshots::Snapshots;
use crate::stubs::Calls;
use crate::tree::Listing;
use crate::{database, files};

/// Collects one step's checks, in the order in which a report lists them.
pub(crate) struct StepChecks<'a> {
    /// The step with its variables put in, and with an absolute `cwd`.
    pub step: &'a Step,
    pub ran: &'a Execution,
    pub limits: Limits,
    pub mask: Mask<'a>,
    pub records: Vec<CheckRecord>,
}

impl StepChecks<'_> {
    /// `shell_notes` is the file in which a guarded script has noted which of its commands failed.
    pub fn exit(&mut self, sandbox: &mut dyn Sandbox, exit: i32, shell_notes: &str) -> Result<(), StageError> {
        let Step { action, exit: expected, .. } = self.step;
        let was_signalled = matches!(action, Action::Signal { signal, .. } if exit == signal.exit_code());
        if !was_signalled {
            self.records.push(judge_exit(sandbox, &action.command(), shell_notes, *expected, exit)?);
            return Ok(());
        }
        // A service that ends by the signal that it was sent has not crashed.
        let expected = if *expected == ExpectedExit::Nonzero { ExpectedExit::Code(exit as u8) } else { *expected };
        let mut check = check_exit(expected, exit);
        if !check.passed {
            check.seen += "\nThe signal ended it. If a script starts the program that handles the signal, put `exec` before that.";
        }
        self.records.push(check);
        Ok(())
    }

    pub fn streams(&mut self) -> Result<(), StageError> {
        let streams =
            [("stdout", &self.step.stdout, &self.ran.stdout), ("stderr", &self.step.stderr, &self.ran.stderr)];
        for (name, checks, stream) in streams {
            for check in checks {
                self.records.push(stream.check(name, check, self.mask).doing("read", name)?);
            }
        }
        Ok(())
    }

    pub fn files(&mut self, sandbox: &mut dyn Sandbox) -> Result<(), StageError> {
        for file in &self.step.files {
            self.records.extend(files::check(sandbox, file, &self.step.cwd, self.limits, self.mask)?);
        }
        Ok(())
    }

    pub fn calls(&mut self, calls: &Calls) {
        for (tool, checks) in &self.step.calls {
            let name = format!("calls.{tool}");
            let text = calls.of(tool);
            self.records.extend(checks.iter().map(|check| check_text(&name, check, text.as_bytes(), self.mask)));
        }
    }

    pub fn queries(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cache: &Cache,
        writer: &BundleWriter,
    ) -> Result<(), StageError> {
        for query in &self.step.sqlite {
            let rows = database::rows(cache, sandbox, query, &self.step.cwd, self.limits)?;
            if let Ok(rows) = &rows {
                // The record has no names of columns, so the gate must first learn from those which values to hide.
                writer.view("summary.json", rows.labelled().as_bytes(), 0);
            }
            self.records.push(check_rows(query, rows.map(|rows| rows.values.into()), self.mask));
        }
        Ok(())
    }

    /// Adds what the step captures to `values`.
    pub fn captures(&mut self, values: &mut Environment) {
        for (name, from) in &self.step.capture {
            let (check, value) = capture(name, from, &self.ran.stdout.bytes, self.mask);
            if let Some(value) = value {
                values.insert(name.clone(), value);
            }
            self.records.push(check);
        }
    }

    /// Adds the named groups of the step's receipt to `fields`.
    pub fn receipt(&mut self, commit: Option<&str>, fields: &mut ReceiptFields) {
        if let Some(pattern) = &self.step.receipt {
            let (check, found) =
                check_receipt(pattern, [&self.ran.stdout.bytes, &self.ran.stderr.bytes], commit, self.mask);
            fields.extend(found.into_iter().flatten());
            self.records.push(check);
        }
    }

    /// Checks what a terminal has shown, and returns the screens for the step's snapshot.
    pub fn screens(&mut self, conversation: &Conversation) -> Vec<String> {
        if self.step.input().iter().any(|input| matches!(input, Input::Wait(_))) {
            self.records.push(conversation.check(self.mask));
        }
        let screen = conversation.recording.screen();
        let last = screen.text();
        // What may not be there must not be hidden by a wrapped row, or by having scrolled away.
        let whole = LazyCell::new(|| conversation.recording.scrolled_text() + &screen.unwrapped());
        for check in self.step.terminal.iter().flat_map(|terminal| &terminal.checks) {
            let text = if check.forbids_text() { &*whole } else { &last };
            self.records.push(check_text("screen", check, text.as_bytes(), self.mask));
        }
        let mut screens: Vec<String> = conversation.screens.iter().map(Screen::text).collect();
        if self.step.snapshot == Some(SnapshotKind::Text) {
            screens.push(last);
        }
        screens
    }

    /// `before` is the listing of the work folder from before the step, for a tree snapshot.
    pub fn snapshot(
        &mut self,
        sandbox: &mut dyn Sandbox,
        snapshots: &mut Snapshots,
        recorder: &mut StepRecorder,
        exit: i32,
        before: Option<Listing>,
        screens: Vec<String>,
    ) -> Result<(), StageError> {
        if !self.step.has_snapshot() {
            return Ok(());
        }
        snapshots.load()?;
        let index = recorder.steps.len();
        let stdout = &self.ran.stdout.bytes;
        let mut section = Section { exit, screens: screens.into_iter().map(Vec::from).collect(), ..Section::default() };
        if let Some(before) = before {
            let changes = before.changes_to(&Listing::of(sandbox, self.limits.disk)?, snapshots.format());
            // Unlike the streams, these files would not pass the gate otherwise.
            let name = format!("{:02}-tree.txt", index + 1);
            recorder.writer.store(&name, changes.as_bytes(), usize::MAX).map_err(BundleError::from)?;
            section.stdout = changes.into();
        } else if self.step.snapshot == Some(SnapshotKind::Json) {
            section.stdout = match sorted_json(stdout, snapshots.format(), self.mask) {
                Ok(sorted) => sorted,
                Err(check) => {
                    self.records.push(*check);
                    return Ok(());
                }
            };
            // Sorting can bring a value next to its label.
            let name = format!("{}.stdout", recorder.next_stem(&self.step.name));
            if recorder.writer.view(&name, stdout, 0).findings.is_empty() {
                recorder.writer.clear(&name, Role::View, &section.stdout, 0);
            }
        } else if self.step.terminal.is_none() {
            section.stdout = stdout.clone();
            section.stderr = self.ran.stderr.bytes.clone();
        }
        self.records.extend(snapshots.check(index, section));
        Ok(())
    }
}
