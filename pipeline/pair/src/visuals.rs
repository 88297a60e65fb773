//! A step's pictures. Each is drawn from bytes that the gate has cleared, and its screens pass the gate as text too.

use proofrun_check::record;
use proofrun_model::text::{boundary, one_line};
use proofrun_model::{
    CheckKind, CheckRecord, Command, Found, Limits, PictureFormat, ScreenSize, Step, Visual, VisualRecord, inside,
};
use proofrun_sandbox::Sandbox;
use proofrun_scan::ClearedBytes;
use proofrun_screen::{Recording, describe_picture};
use proofrun_step::{BundleError, Execution, Shown, StageError, StepRecorder, text_of};

use crate::dialogue::Conversation;

/// The screen on which the end of the output is drawn where the step had no terminal.
const PAGE: ScreenSize = ScreenSize { columns: 100, rows: 60 };
const DRAWN_BYTES: usize = 64 << 10;

struct PictureRenderer<'a, 'b> {
    recorder: &'a mut StepRecorder<'b>,
    stem: String,
    /// The step's command, as the gate has cleared it.
    command: String,
    shown: Shown,
    checks: Vec<CheckRecord>,
}

/// Draws and stores a step's pictures, and returns a check for each. `command` is the step's, as it was written.
pub(crate) fn render(
    sandbox: &mut dyn Sandbox,
    recorder: &mut StepRecorder,
    step: &Step,
    command: &Command,
    ran: &Execution,
    conversation: Option<&Conversation>,
    limits: Limits,
) -> Result<(Shown, Vec<CheckRecord>), StageError> {
    if conversation.is_none() && step.visuals.is_empty() && step.screenshots.is_empty() {
        return Ok(Default::default());
    }
    let stem = recorder.next_stem(&step.name);
    let mut renderer =
        PictureRenderer { recorder, stem, command: String::new(), shown: Shown::default(), checks: Vec::new() };
    renderer.command = renderer.cleared_text(&command.to_string());
    if let Some(conversation) = conversation {
        renderer.of_terminal(conversation, ran.stdout.storable(), &step.visuals)?;
    } else if !step.visuals.is_empty() {
        renderer.of_output(ran, &step.visuals)?;
    }
    for path in &step.screenshots {
        let found = sandbox.read(&inside::join(&step.cwd, path), limits.output)?;
        renderer.screenshot(path, found)?;
    }
    Ok((renderer.shown, renderer.checks))
}

impl PictureRenderer<'_, '_> {
    /// The name of the step's asciicast. Allow entries are matched against it for all that is made from a recording.
    fn cast(&self) -> String {
        format!("{}.cast", self.stem)
    }

    /// Passes bytes through the gate. What is found here is reported when the streams themselves are stored.
    fn cleared<'c>(&self, raw: &'c [u8], keep: usize) -> Option<ClearedBytes<'c>> {
        self.recorder.writer.view(&self.cast(), raw, keep).cleared
    }

    fn cleared_text(&self, text: &str) -> String {
        text_of(self.cleared(text.as_bytes(), usize::MAX))
    }

    fn of_terminal(&mut self, conversation: &Conversation, keep: usize, last: &[Visual]) -> Result<(), BundleError> {
        self.shown.tty = Some(conversation.recording.size);
        let Some(cleared) = self.cleared(&conversation.recording.bytes, keep) else { return Ok(()) };
        let recording = conversation.recording.with_bytes(cleared.into_owned());
        let transcript = recording.transcript();
        let midway: Vec<_> =
            conversation.visuals.iter().map(|(visual, turn)| (visual, recording.until(*turn))).collect();
        let taken = midway.iter().map(|(_, recording)| recording.screen().unwrapped()).chain([transcript.unwrapped()]);
        if self.draws_a_secret(&recording, taken) {
            self.shown.text = Some("[withheld]".into());

            return Ok(());
        }
        self.shown.text = Some(transcript.text());
        self.recorder.writer.store_report(&self.cast(), &recording.cast(&self.command))?;
        self.shown.cast = Some(self.cast());
        for (visual, until) in &midway {
            self.draw(visual, until)?;
        }
        for visual in last {
            self.draw(visual, &recording)?;
        }
        Ok(())
    }

    fn of_output(&mut self, ran: &Execution, visuals: &[Visual]) -> Result<(), BundleError> {
        let streams = [&ran.stdout, &ran.stderr].map(|stream| self.cleared(&stream.bytes, stream.storable()));
        let output = streams.map(|stream| stream.map(ClearedBytes::into_owned).unwrap_or_default()).concat();
        let end = &output[boundary(&output, output.len().saturating_sub(DRAWN_BYTES))..];
        let recording = Recording::still(PAGE, end.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
        if self.draws_a_secret(&recording, [recording.screen().unwrapped()].into_iter()) {
            return Ok(());
        }
        for visual in visuals {
            self.draw(visual, &recording)?;
        }
        Ok(())
    }

    /// Whether any screen shows a secret, which is then recorded. A program can move the cursor, and so show a secret that its bytes do not hold in order.
    fn draws_a_secret(&mut self, recording: &Recording, taken: impl Iterator<Item = String>) -> bool {
        let found_in = |text: String| self.recorder.writer.view(&self.cast(), text.as_bytes(), 0).findings;
        // A frame may be half drawn.
        let screens = recording.frames().into_iter().map(|frame| frame.screen).chain([recording.screen()]);
        let passing = screens.flat_map(|screen| [screen.unwrapped(), screen.run_together()]).flat_map(found_in);
        let found = taken.flat_map(found_in).chain(passing.filter(|found| !found.could_come_of_a_cut())).next();
        let Some(found) = found else { return false };
        let found = proofrun_scan::Finding { line: None, detail: Some("drawn on the screen".into()), ..found };
        self.recorder.writer.note(&self.cast(), vec![found]);
        self.shown.is_withheld = true;
        true
    }

    fn draw(&mut self, Visual { name, format }: &Visual, recording: &Recording) -> Result<(), BundleError> {
        let screen = recording.screen();
        let command = &self.command;
        let (file, text) = match format {
            PictureFormat::Gif => {
                let frames = recording.frames();
                let texts = frames.iter().map(|frame| frame.screen.text()).filter(|text| !text.is_empty());
                (proofrun_screen::gif(&frames, command), texts.collect::<Vec<_>>().join("──\n"))
            }
            PictureFormat::Svg | PictureFormat::Png | PictureFormat::Jpeg if screen.is_blank() => (None, String::new()),
            PictureFormat::Svg => (Some(proofrun_screen::svg(&screen, command).into()), screen.text()),
            _ => (Some(proofrun_screen::png(&screen, command)), screen.text()),
        };
        let hint =
            if self.shown.tty.is_some() { "" } else { "; for a picture that the step writes itself, use `screenshot`" };
        let seen = format!("a screen of {}", recording.size);
        self.store("visual", name, file.map(|file| (file, text, seen)).ok_or(format!("a blank screen{hint}")))
    }

    fn screenshot(&mut self, path: &str, found: Found) -> Result<(), BundleError> {
        let picture = match found {
            Found::File { content: Some(file), .. } => {
                describe_picture(&file).map(|size| (file, format!("A picture that the step wrote, of {size}.\n"), size))
            }
            Found::File { .. } => Err("a file that is past the `output` cap".into()),
            _ => Err("no file at that path".into()),
        };
        self.store("screenshot", &one_line(path.rsplit('/').next().unwrap_or(path)).replace('\\', "%"), picture)
    }

    /// Stores a picture and adds its check. `picture` holds the file, its text, and what the check has seen.
    fn store(
        &mut self,
        key: &str,
        name: &str,
        picture: Result<(Vec<u8>, String, String), String>,
    ) -> Result<(), BundleError> {
        let check = format!("{key}.\"{name}\"");
        let expected = "a picture that is not blank";
        let (bytes, text, seen) = match picture {
            Ok(picture) => picture,
            Err(seen) => {
                self.checks.push(record(check, false, expected, seen).of_kind(CheckKind::Picture));
                return Ok(());
            }
        };
        let number = self.recorder.steps.len() + 1;
        let file = format!("visuals/{number:02}-{name}");
        let text_file = format!("{file}.txt");
        if self.recorder.writer.store(&file, &bytes, usize::MAX)?.is_some() {
            self.recorder
                .writer
                .store_report(&text_file, &format!("$ {}\n{text}", self.command.replace('\n', "\n> ")))?;
            self.shown.visuals.push(VisualRecord { file, text: text_file });
            self.checks.push(record(check, true, expected, seen).of_kind(CheckKind::Picture));
        }
        Ok(())
    }
}
