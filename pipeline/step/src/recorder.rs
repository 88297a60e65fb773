//! Records the steps of a pair or a build in its folder of the bundle, and keeps the reason why it failed.

use std::borrow::Cow;

use proofrun_evidence::BundleWriter;
use proofrun_evidence::report::Transcript;
use proofrun_model::text::{TAIL_LINES, last_lines, tail};
use proofrun_model::{CheckKind, CheckRecord, Command, Reason, Status, StepRecord, StreamRecord, describe_exit};
use proofrun_scan::{Cleared, ClearedBytes, Gate, Role};

use crate::captured::Captured;
use crate::error::{BundleError, StageError};
use crate::execute::Execution;

pub struct StepRecorder<'a> {
    pub writer: BundleWriter<'a>,
    pub steps: Vec<StepRecord>,
    transcript: Transcript,
    failure: Option<(Reason, String)>,
}

/// What was stored of a stream. It is `None` where the gate has withheld it.
type StoredBytes<'a> = Option<Cow<'a, [u8]>>;

/// How a pair or a build has ended.
pub struct Ending {
    pub status: Status,
    pub reason: Option<Reason>,
    pub cause: Option<String>,
}

impl<'a> StepRecorder<'a> {
    pub fn new(writer: BundleWriter<'a>) -> StepRecorder<'a> {
        StepRecorder { writer, steps: Vec::new(), transcript: Transcript::default(), failure: None }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some() || !self.writer.scan.findings.is_empty()
    }

    /// Records a failure. Of several, the one with the gravest reason is kept.
    pub fn fail(&mut self, reason: Reason, cause: String) {
        if self.failure.as_ref().is_none_or(|(earlier, _)| reason < *earlier) {
            self.failure = Some((reason, cause));
        }
    }

    /// What the names of the next step's files start with.
    pub fn next_stem(&self, name: &str) -> String {
        let cleared = self.writer.view("transcript.txt", name.as_bytes(), usize::MAX).cleared;
        format!("{:02}-{}", self.steps.len() + 1, slug(&text_of(cleared)))
    }

    /// Stores a step's output, and records a failure if the step reached a cap or failed a check.
    pub fn step(
        &mut self,
        name: &str,
        command: &Command,
        ran: &Execution,
        checks: Vec<CheckRecord>,
    ) -> Result<(), StageError> {
        let number = self.steps.len() + 1;
        let stem = self.next_stem(name);
        let mut clear =
            |text: &str| text_of(self.writer.clear("transcript.txt", Role::Output, text.as_bytes(), usize::MAX));
        let name = clear(name);
        let command = clear(&command.to_string());
        let shown = &ran.shown;
        let (stdout, stdout_bytes) = self.stream(format!("{stem}.stdout"), &ran.stdout, shown.is_withheld)?;
        let stdout_bytes = shown.text.as_ref().map(|text| text.as_bytes().into()).or(stdout_bytes);
        let (stderr, stderr_bytes) = self.stream(format!("{stem}.stderr"), &ran.stderr, false)?;
        let mut step = StepRecord {
            name,
            command,
            exit: ran.exit,
            duration_ms: ran.duration_ms,
            peak_memory: ran.peak_memory,
            stdout,
            stderr,
            checks,
            tty: shown.tty,
            cast: shown.cast.clone(),
            visuals: shown.visuals.clone(),
            service_logs: ran.service_logs.clone(),
        };

        let title = step.title(number);
        let failed_snapshot = step.checks.iter_mut().find(|check| check.kind == CheckKind::Snapshot && !check.passed);
        if let Some(check) = failed_snapshot
            && let Some(file) = &step.stdout.file
        {
            check.seen += &format!(" (the raw output is {}/{file})", self.writer.folder());
        }
        if let Some((reason, what)) = &ran.breach {
            self.fail(*reason, format!("{title} {what}"));
        }
        for check in step.checks.iter().filter(|check| !check.passed) {
            let (reason, cause) = failure_of(check, &title);
            self.fail(reason, cause);
        }
        if self.has_failed() {
            // A screen is shown whole, because its top is as telling as its bottom.
            let lines = shown.tty.map_or(TAIL_LINES, |size| size.rows.into());
            step.stdout.tail = Some(last_lines(stdout_bytes.as_deref().unwrap_or_default(), lines));
            step.stderr.tail = Some(tail(stderr_bytes.as_deref().unwrap_or_default()));
        }
        self.transcript.add(number, &step, [stdout_bytes.as_deref(), stderr_bytes.as_deref()]);
        self.steps.push(step);
        if ran.interrupted { Err(StageError::Interrupted) } else { Ok(()) }
    }

    /// Stores a stream, and returns its record with what was stored of it.
    fn stream<'b>(
        &mut self,
        file: String,
        stream: &'b Captured,
        is_withheld: bool,
    ) -> Result<(StreamRecord, StoredBytes<'b>), BundleError> {
        let stored = if is_withheld {
            self.writer.withhold(&file, &stream.bytes);
            None
        } else if let Some(whole) = &stream.file {
            self.writer.store_large(&file, whole, stream.storable() as u64)?.map(Cow::Owned)
        } else {
            self.writer.store(&file, &stream.bytes, stream.storable())?.map(Cleared::into_inner)
        };
        Ok((StreamRecord { file: stored.is_some().then_some(file), cut: stream.is_cut(), tail: None }, stored))
    }

    pub fn store_transcript(&mut self) -> Result<(), BundleError> {
        Ok(self.writer.store_report("transcript.txt", self.transcript.text())?)
    }

    /// How it has ended. `blocked` says why it could not go on, but a failure that was seen before that stands.
    pub fn ending(&self, blocked: Option<&String>) -> Ending {
        let leak = self.writer.scan.findings.first().map(|finding| (Reason::Leak, format!("the scan found {finding}")));
        match (leak.or_else(|| self.failure.clone()), blocked) {
            (Some((Reason::Cleanup, _)) | None, Some(cause)) => {
                Ending { status: Status::Blocked, reason: None, cause: Some(cause.clone()) }
            }
            (Some((reason, cause)), _) => Ending { status: Status::Fail, reason: Some(reason), cause: Some(cause) },
            (None, None) => Ending { status: Status::Pass, reason: None, cause: None },
        }
    }
}

/// The reason and the sentence for a check that has failed in the step called `title`.
fn failure_of(check: &CheckRecord, title: &str) -> (Reason, String) {
    match &check.kind {
        CheckKind::Assertion => (Reason::Check, format!("{title} failed {}", check.check)),
        CheckKind::Exit(code) => {
            (Reason::Exit, format!("{title} exited with {}, not {}", describe_exit(*code), check.expected))
        }
        CheckKind::Snapshot => (Reason::Snapshot, format!("{title} does not match its snapshot")),
        CheckKind::StubCalls => (Reason::Stub, format!("{title} made a call that no stub allows")),
        CheckKind::Service(name) => {
            (Reason::Exit, format!("the service `{name}` failed by the end of {title}: {}", check.seen))
        }
        CheckKind::Picture => (Reason::Artifact, format!("{title} gave no usable picture for {}", check.check)),
    }
}

/// The function with which a check hides secrets in what it shows.
pub fn mask_with(gate: &Gate) -> impl Fn(&[u8]) -> Vec<u8> {
    |bytes| gate.mask(bytes).into_owned()
}

/// Cleared bytes as text. It is empty for what the gate has withheld.
pub fn text_of(cleared: Option<ClearedBytes>) -> String {
    cleared.map(ClearedBytes::into_string).unwrap_or_default()
}

/// A step's name as part of a file name that any system accepts.
fn slug(name: &str) -> String {
    let words: Vec<&str> = name
        .split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let slug = words.join("-");
    if slug.is_empty() { proofrun_model::UNNAMED_STEP.into() } else { slug[..slug.floor_char_boundary(60)].into() }
}
