//! A step's pictures. Each is drawn from bytes that the gate has cleared, and its screens pass the gate as text too.

use proofrun_check::record;
use proofrun_model::text::{boundary, one_line};
use proofrun_model::{CheckKind, CheckRecord, Found, PictureFormat, ScreenSize, Step, Visual, VisualRecord, inside};
use proofrun_sandbox::Sandbox;
use proofrun_scan::ClearedBytes;
use proofrun_screen::{Recording, describe_picture};

use super::PairRun;
use super::dialogue::Talk;
use crate::execute::{Ran, Shown};
use crate::journal::{Journal, text_of};
use crate::{Error, Halt};

/// For output that went to no terminal, of which the end is drawn.
const PAGE: ScreenSize = ScreenSize { columns: 100, rows: 60 };
const DRAWN_BYTES: usize = 64 << 10;

struct Studio<'a, 'b> {
    journal: &'a mut Journal<'b>,
    stem: String,
    /// Cleared.
    command: String,
    shown: Shown,
    checks: Vec<CheckRecord>,
}

impl PairRun<'_> {
    /// Gives a check for each picture that the step asks for. `command` is as it was written.
    pub(super) fn show(
        &mut self,
        sandbox: &mut dyn Sandbox,
        (step, command): (&Step, &str),
        ran: &Ran,
        talk: Option<&Talk>,
    ) -> Result<(Shown, Vec<CheckRecord>), Halt> {
        if talk.is_none() && step.visuals.is_empty() && step.screenshots.is_empty() {
            return Ok(Default::default());
        }
        let stem = self.journal.next_stem(&step.name);
        let mut studio = Studio {
            journal: &mut self.journal,
            stem,
            command: String::new(),
            shown: Shown::default(),
            checks: Vec::new(),
        };
        studio.command = studio.cleared_text(command);
        match talk {
            Some(talk) => studio.of_terminal(talk, ran.stdout.keep(), &step.visuals)?,
            None if step.visuals.is_empty() => {}
            None => studio.of_output(ran, &step.visuals)?,
        }
        for path in &step.screenshots {
            let found = sandbox.read(&inside::join(&step.cwd, path), self.pair.scenario.limits.output)?;
            studio.screenshot(path, found)?;
        }
        Ok((studio.shown, studio.checks))
    }
}

impl Studio<'_, '_> {
    /// Allow entries are matched against this path, for all that is made from a recording.
    fn cast(&self) -> String {
        format!("{}.cast", self.stem)
    }

    /// What is found here is reported when the streams themselves are stored.
    fn cleared<'c>(&self, raw: &'c [u8], keep: usize) -> Option<ClearedBytes<'c>> {
        self.journal.writer.view(&self.cast(), raw, keep).cleared
    }

    fn cleared_text(&self, text: &str) -> String {
        text_of(self.cleared(text.as_bytes(), usize::MAX))
    }

    fn of_terminal(&mut self, talk: &Talk, keep: usize, last: &[Visual]) -> Result<(), Error> {
        self.shown.tty = Some(talk.recording.size);
        let Some(cleared) = self.cleared(&talk.recording.bytes, keep) else { return Ok(()) };
        let recording = talk.recording.with_bytes(cleared.into_owned());
        let transcript = recording.transcript();
        let midway: Vec<_> = talk.visuals.iter().map(|(visual, turn)| (visual, recording.until(*turn))).collect();
        let taken = midway.iter().map(|(_, recording)| recording.screen().unwrapped()).chain([transcript.unwrapped()]);
        if self.draws_a_secret(&recording, taken) {
            self.shown.text = Some("[withheld]".into());

            return Ok(());
        }
        self.shown.text = Some(transcript.text());
        self.journal.writer.store_report(&self.cast(), &recording.cast(&self.command))?;
        self.shown.cast = Some(self.cast());
        let all =
            midway.iter().map(|(visual, until)| (*visual, until)).chain(last.iter().map(|visual| (visual, &recording)));
        all.into_iter().try_for_each(|(visual, recording)| self.draw(visual, recording))
    }

    fn of_output(&mut self, ran: &Ran, visuals: &[Visual]) -> Result<(), Error> {
        let streams = [&ran.stdout, &ran.stderr].map(|stream| self.cleared(&stream.bytes, stream.keep()));
        let output = streams.map(|stream| stream.map(ClearedBytes::into_owned).unwrap_or_default()).concat();
        let end = &output[boundary(&output, output.len().saturating_sub(DRAWN_BYTES))..];
        let recording = Recording::still(PAGE, end.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
        if self.draws_a_secret(&recording, [recording.screen().unwrapped()].into_iter()) {
            return Ok(());
        }
        visuals.iter().try_for_each(|visual| self.draw(visual, &recording))
    }

    /// A program can move the cursor, and so show a secret that its bytes do not hold in order.
    fn draws_a_secret(&mut self, recording: &Recording, taken: impl Iterator<Item = String>) -> bool {
        let found_in = |text: String| self.journal.writer.view(&self.cast(), text.as_bytes(), 0).findings;
        // A frame may be half drawn.
        let screens = recording.frames().into_iter().map(|frame| frame.screen).chain([recording.screen()]);
        let passing = screens.flat_map(|screen| [screen.unwrapped(), screen.run_together()]).flat_map(found_in);
        let found = taken.flat_map(found_in).chain(passing.filter(|found| !found.could_come_of_a_cut())).next();
        let Some(found) = found else { return false };
        let found = proofrun_scan::Finding { line: None, detail: Some("drawn on the screen".into()), ..found };
        self.journal.writer.note(&self.cast(), vec![found]);
        self.shown.is_withheld = true;
        true
    }

    fn draw(&mut self, Visual { name, format }: &Visual, recording: &Recording) -> Result<(), Error> {
        let (screen, command) = (recording.screen(), &self.command);
        let (file, text) = match format {
            PictureFormat::Gif => {
                let frames = recording.frames();
                let texts = frames.iter().map(|frame| frame.screen.text()).filter(|text| !text.is_empty());
                (proofrun_screen::gif(&frames, command), texts.collect::<Vec<_>>().join("──\n"))
            }
            _ if screen.is_blank() => (None, String::new()),
            PictureFormat::Svg => (Some(proofrun_screen::svg(&screen, command).into()), screen.text()),
            _ => (Some(proofrun_screen::png(&screen, command)), screen.text()),
        };
        let hint =
            if self.shown.tty.is_some() { "" } else { "; for a picture that the step writes itself, use `screenshot`" };
        let seen = format!("a screen of {}", recording.size);
        self.keep("visual", name, file.map(|file| (file, text, seen)).ok_or(format!("a blank screen{hint}")))
    }

    fn screenshot(&mut self, path: &str, found: Found) -> Result<(), Error> {
        let picture = match found {
            Found::File { content: Some(file), .. } => {
                describe_picture(&file).map(|size| (file, format!("A picture that the step wrote, of {size}.\n"), size))
            }
            Found::File { .. } => Err("a file that is past the `output` cap".into()),
            _ => Err("no file at that path".into()),
        };
        self.keep("screenshot", &one_line(path.rsplit('/').next().unwrap_or(path)).replace('\\', "%"), picture)
    }

    /// `picture` holds the file, its text, and what the check has seen.
    fn keep(&mut self, key: &str, name: &str, picture: Result<(Vec<u8>, String, String), String>) -> Result<(), Error> {
        let (check, expected) = (format!("{key}.\"{name}\""), "a picture that is not blank");
        let (bytes, text, seen) = match picture {
            Ok(picture) => picture,
            Err(seen) => {
                self.checks.push(record(check, false, expected, seen).of_kind(CheckKind::Picture));
                return Ok(());
            }
        };
        let number = self.journal.steps.len() + 1;
        let (file, companion) = (format!("visuals/{number:02}-{name}"), format!("visuals/{number:02}-{name}.txt"));
        if self.journal.writer.store(&file, &bytes, usize::MAX)?.is_some() {
            self.journal
                .writer
                .store_report(&companion, &format!("$ {}\n{text}", self.command.replace('\n', "\n> ")))?;
            self.shown.visuals.push(VisualRecord { file, text: companion });
            self.checks.push(record(check, true, expected, seen).of_kind(CheckKind::Picture));
        }
        Ok(())
    }
}
