//! All that a program wrote to its terminal, and when.

use std::fmt::Write;

use proofrun_model::ScreenSize;
use proofrun_model::text::boundary;
use serde_json::json;

use crate::{Emulator, Screen, TERM};

/// How many of the rows that scrolled away a transcript keeps.
const HISTORY: usize = 500;
const MAX_FRAMES: usize = 200;
/// The bounds of a frame's time, in seconds. A program that a script drives is too fast to watch, and one that waits is
/// too slow.
const SHORTEST_FRAME: f64 = 0.04;
const LONGEST_FRAME: f64 = 1.0;

/// The output of a program in a terminal, from which its screen at any moment can be replayed.
#[derive(Clone)]
pub struct Recording {
    pub size: ScreenSize,
    pub bytes: Vec<u8>,
    /// For each piece of output, the seconds since the start and how many bytes had come by then.
    pub arrivals: Vec<(f64, usize)>,
    /// For each turn of the dialogue, how many bytes had come by then. A turn is when something is typed or a screen is
    /// taken.
    pub turns: Vec<usize>,
}

/// One screen of an animation, and how long it is shown.
pub struct Frame {
    pub screen: Screen,
    pub seconds: f64,
}

impl Recording {
    /// Makes a recording of output whose times are not known.
    pub fn still(size: ScreenSize, bytes: Vec<u8>) -> Recording {
        Recording { size, arrivals: vec![(0.0, bytes.len())], bytes, turns: Vec::new() }
    }

    /// Returns the same recording with other bytes, such as redacted ones. A position within the part that changed
    /// moves to that part's end.
    pub fn with_bytes(&self, bytes: Vec<u8>) -> Recording {
        let head = self.bytes.iter().zip(&bytes).take_while(|(old, new)| old == new).count();
        let tails = self.bytes[head..].iter().rev().zip(bytes[head..].iter().rev());
        let tail = tails.take_while(|(old, new)| old == new).count();
        let moved = |at: usize| {
            if at <= head && at < self.bytes.len() { at } else { bytes.len() - tail.min(self.bytes.len() - at) }
        };
        Recording {
            size: self.size,
            arrivals: self.arrivals.iter().map(|(seconds, at)| (*seconds, moved(*at))).collect(),
            turns: self.turns.iter().copied().map(moved).collect(),
            bytes,
        }
    }

    /// Returns the recording as it was at one of its turns.
    pub fn until(&self, turn: usize) -> Recording {
        let end = self.turns[turn];
        let mut arrivals: Vec<_> = self.arrivals.iter().copied().take_while(|(_, at)| *at < end).collect();
        arrivals.extend(self.arrivals.get(arrivals.len()).map(|(seconds, _)| (*seconds, end)));
        Recording { size: self.size, bytes: self.bytes[..end].into(), arrivals, turns: self.turns[..turn].into() }
    }

    /// Returns the screen at the end or, if a full-screen program has left that blank, the program's last view.
    pub fn screen(&self) -> Screen {
        self.shown(0)
    }

    /// Like [`Recording::screen`], with the rows that have scrolled away above it.
    pub fn transcript(&self) -> Screen {
        self.shown(HISTORY)
    }

    /// Returns the text of all rows that have scrolled off the top, with wrapped ones joined.
    pub fn scrolled_text(&self) -> String {
        let mut emulator = Emulator::new(self.size, 0);
        emulator.scrolled = Some(String::new());
        emulator.catch_up(&self.bytes);
        emulator.scrolled.unwrap_or_default()
    }

    fn shown(&self, history: usize) -> Screen {
        let replay = |end: usize| {
            let mut emulator = Emulator::new(self.size, history);
            emulator.catch_up(&self.bytes[..end]);
            emulator
        };
        let ended = replay(self.bytes.len());
        match (ended.screen(), ended.last_full_view) {
            (screen, Some(left)) if screen.is_blank() => replay(left).screen(),
            (screen, _) => screen,
        }
    }

    /// Replays the recording as an animation, with a frame for each turn and for each pause in the output.
    pub fn frames(&self) -> Vec<Frame> {
        let gaps = self.arrivals.windows(2).map(|pair| (pair[0].1, (pair[1].0 - pair[0].0).min(LONGEST_FRAME)));
        let mut moments = Vec::new();
        let mut passed = 0.0;
        for (at, gap) in gaps {
            passed += gap;
            if passed >= SHORTEST_FRAME {
                moments.push((at, std::mem::take(&mut passed)));
            }
        }
        moments = moments.iter().copied().step_by(moments.len().div_ceil(MAX_FRAMES).max(1)).collect();
        let turns = self.turns.iter().step_by(self.turns.len().div_ceil(MAX_FRAMES).max(1));
        moments.extend(turns.chain([&self.bytes.len()]).map(|at| (*at, LONGEST_FRAME)));
        moments.sort_by_key(|(at, _)| *at);

        let mut emulator = Emulator::new(self.size, 0);
        let mut frames = Vec::<Frame>::new();
        for (at, seconds) in moments {
            emulator.catch_up(&self.bytes[..at]);
            let screen = emulator.screen();
            match frames.last_mut() {
                Some(last) if last.screen == screen => last.seconds = last.seconds.max(seconds),
                _ => frames.push(Frame { screen, seconds }),
            }
        }
        frames
    }

    /// Renders the recording as an asciicast of version 2. What was typed is left out, because it may not have been
    /// echoed.
    pub fn cast(&self, command: &str) -> String {
        let ScreenSize { columns, rows } = self.size;
        let header =
            json!({ "version": 2, "width": columns, "height": rows, "command": command, "env": { "TERM": TERM } });
        let mut cast = format!("{header}\n");
        let mut start = 0;
        for (seconds, at) in &self.arrivals {
            let end = boundary(&self.bytes, *at).max(start);
            if end > start {
                let event =
                    json!([(seconds * 1e6).round() / 1e6, "o", String::from_utf8_lossy(&self.bytes[start..end])]);
                writeln!(cast, "{event}").unwrap_or(());
            }
            start = end;
        }
        cast
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_full_screen_program_that_leaves_nothing_behind_gives_its_last_view() {
        let screen = |output: &str| Recording::still(ScreenSize::USUAL, output.into()).screen().text();
        assert_eq!(screen("\x1b[?1049hmenu\r\nstatus\r\x1b[K\x1b[?1049l"), "menu\nstatus\n");
        assert_eq!(screen("\x1b[?1049hmenu\x1b[?1049lerror\x1b[2J"), "");
        assert_eq!(screen("\x1b[?1049hmenu\x1b[?1049lchosen"), "chosen\n");
    }

    proptest! {
        #[test]
        fn the_cast_gives_back_the_text_after_any_part_is_replaced(old in "[aé漢\n]{0,12}", new in "[aé漢\n]{0,12}") {
            let arrivals = (0..=old.len()).map(|at| (at as f64, at)).collect();
            let recording = Recording { arrivals, turns: vec![old.len() / 2], ..Recording::still(ScreenSize::USUAL, old.into()) };
            let replaced = recording.with_bytes(new.clone().into());
            let event = |line| serde_json::from_str::<(f64, String, String)>(line).unwrap().2;
            prop_assert_eq!(replaced.cast("c").lines().skip(1).map(event).collect::<String>(), new);
            prop_assert_eq!(replaced.until(0).frames().pop().unwrap().screen, replaced.until(0).screen());
        }
    }
}
