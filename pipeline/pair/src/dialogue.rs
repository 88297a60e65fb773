//! Works through a step's `input`: waits on the emulated screen, and types.

use std::time::{Duration, Instant};

use proofrun_check::{Mask, holds, record};
use proofrun_model::text::quoted;
use proofrun_model::{CheckRecord, Input, Terminal, TextCheck, Visual};
use proofrun_screen::{Emulator, Recording, Screen};

/// A screen is taken once the program has been quiet for this long, so that it is not half drawn.
const QUIET: Duration = Duration::from_millis(50);
/// A program that animates is never quiet.
const WAIT_FOR_PICTURE: Duration = Duration::from_millis(500);
/// A program that asks and never reads must not be able to fill the way to it.
const MAX_ANSWERED: usize = 32 << 10;

/// The snapshots that are taken on the way.
pub(crate) struct Expected<'a> {
    /// Given the screens so far, it says whether the last is the recorded one.
    pub is_recorded: &'a dyn Fn(&[Screen]) -> bool,
    /// How long a screen may take to become that.
    pub timeout: Duration,
}

pub(crate) struct Dialogue<'a> {
    script: &'a [Input],
    expected: Expected<'a>,
    emulator: Emulator,
    answered: usize,
    started: Instant,
    /// When the last item was done with.
    reached: Instant,
    /// When the last output came, or the last key was typed.
    heard: Instant,
    result: Conversation,
}

/// What happened on the terminal.
pub(crate) struct Conversation {
    /// The output as it came, before the gate.
    pub recording: Recording,
    pub screens: Vec<Screen>,
    /// The pictures to draw, each with the point of the recording at which it was asked for.
    pub visuals: Vec<(Visual, usize)>,
    /// What the screen never showed.
    pub missed: Option<TextCheck>,
    pub has_unsent_keys: bool,
}

impl<'a> Dialogue<'a> {
    pub fn new(terminal: &'a Terminal, expected: Expected<'a>) -> Dialogue<'a> {
        let now = Instant::now();
        let recording = Recording::still(terminal.size, Vec::new());
        Dialogue {
            script: &terminal.input,
            expected,
            emulator: Emulator::new(terminal.size, 0),
            answered: 0,
            started: now,
            reached: now,
            heard: now,
            result: Conversation {
                recording,
                screens: Vec::new(),
                visuals: Vec::new(),
                missed: None,
                has_unsent_keys: false,
            },
        }
    }

    /// Takes all output so far, and gives what to type now.
    pub fn react(&mut self, output: &[u8]) -> String {
        self.go_on(output, false)
    }

    /// Takes the last of the output. Keys that were still to be typed are dropped, because whether a program that ends by itself gets them is chance.
    pub fn finish(mut self, output: &[u8]) -> Conversation {
        self.go_on(output, true);
        self.result.recording.bytes = output.into();
        if let Some(Input::Wait(check)) = self.script.first() {
            self.result.missed = Some(check.clone());
        }
        self.result
    }

    fn go_on(&mut self, output: &[u8], has_ended: bool) -> String {
        let arrivals = &mut self.result.recording.arrivals;
        if arrivals.last().is_none_or(|(_, length)| *length < output.len()) {
            self.heard = Instant::now();
            arrivals.push((self.started.elapsed().as_secs_f64(), output.len()));
        }
        let mut typed = String::new();
        while let Some((input, rest)) = self.script.split_first() {
            if !self.take(input, output, has_ended, &mut typed) {
                break;
            }
            self.script = rest;
            self.reached = Instant::now();
        }
        self.emulator.catch_up(output);
        let answers = std::mem::take(&mut self.emulator.answers);
        self.answered += answers.len();
        if self.answered <= MAX_ANSWERED { answers + &typed } else { typed }
    }

    /// Tries one item of `input`, and returns whether it is done with.
    fn take(&mut self, input: &Input, output: &[u8], has_ended: bool, typed: &mut String) -> bool {
        let is_quiet = self.heard.elapsed() >= QUIET;
        let is_overdue = |timeout| has_ended || self.reached.elapsed() >= timeout;
        match input {
            Input::Wait(check) => loop {
                if self.emulator.shows(|text| holds(check, text)) {
                    return true;
                }
                if !self.emulator.advance(output) {
                    return false;
                }
            },
            Input::Send(_) | Input::Key(_) if has_ended => self.result.has_unsent_keys = true,
            Input::Send(text) => *typed += text,
            Input::Key(key) => *typed += self.emulator.sent_by(key),
            Input::Visual(visual) if is_quiet || is_overdue(WAIT_FOR_PICTURE) => {
                self.result.visuals.push((visual.clone(), self.result.recording.turns.len()));
            }
            Input::Snapshot if is_quiet || is_overdue(self.expected.timeout) => {
                self.emulator.catch_up(output);
                self.result.screens.push(self.emulator.screen());
                if !is_overdue(self.expected.timeout) && !(self.expected.is_recorded)(&self.result.screens) {
                    self.result.screens.pop();
                    return false;
                }
            }
            Input::Visual(_) | Input::Snapshot => return false,
        }
        if matches!(input, Input::Send(_) | Input::Key(_)) {
            self.heard = Instant::now();
        }
        self.result.recording.turns.push(output.len());
        true
    }
}

impl Conversation {
    /// Describes what the screen never showed.
    pub fn awaited(&self, mask: Mask) -> Option<String> {
        self.missed.as_ref().map(|check| match check {
            TextCheck::Matches(regex) => format!("/{regex}/ on the screen"),
            TextCheck::Contains(text) => format!("{} on the screen", quoted(&mask(text.as_bytes()), 200)),
            _ => unreachable!("a wait is for a text or a regex"),
        })
    }

    /// The check of the waits, for a step that has ended by itself.
    pub fn check(&self, mask: Mask) -> CheckRecord {
        match self.awaited(mask) {
            Some(awaited) => record("input.wait", false, awaited, "the program ended without showing it"),
            None => record("input.wait", true, "each text on the screen, in order", "they came"),
        }
    }
}
