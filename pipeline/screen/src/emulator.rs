//! Turns a program's bytes into a screen, and answers the questions that programs wait on.

use avt::ansi::Function;
use avt::{Observation, Observer, Operation, ScreenKind};
use proofrun_model::{Key, ScreenSize};

use crate::Screen;

const ESCAPE: u8 = 0x1b;
/// How many bytes of an escape sequence are remembered. That is more than any question has.
const REMEMBERED: usize = 5;

/// A terminal that is fed a program's output as it grows.
pub struct Emulator {
    terminal: avt::Terminal,
    /// The start of a character whose end has not come yet.
    undecoded: Vec<u8>,
    /// The start of the last escape sequence.
    sequence: Vec<u8>,
    /// How many bytes of output it has taken.
    pub position: usize,
    /// The position after the last text, if that text went to a full-screen view. What follows it is the program
    /// tidying up.
    pub last_full_view: Option<usize>,
    /// The answers to the program's questions that have not been sent to it yet.
    pub answers: String,
    /// The text of the rows that have scrolled out of the history, with wrapped ones joined. It is gathered only if this is set.
    pub scrolled: Option<String>,
}

/// What one piece of output did.
#[derive(Default)]
struct Effects {
    has_printed: bool,
    has_erased: bool,
    /// The text that has scrolled away, or `None` if nobody asks for it.
    scrolled: Option<String>,
}

impl Observer for Effects {
    type Output = Effects;

    fn before(&mut self, _: &mut Observation, operation: &Operation) {
        self.has_printed |= matches!(operation, Operation::Function(Function::Print(text)) if !text.trim().is_empty());
        self.has_erased |= matches!(operation, Operation::Function(Function::Ed(_)));
    }

    fn evicted(&mut self, _: &mut Observation, row: &avt::Row) {
        // Clearing the screen moves its rows into the history too, but the program meant those to be gone.
        if let Some(text) = &mut self.scrolled
            && !self.has_erased
        {
            text.extend(row.chars());
            if !row.wraps_to_next() {
                text.truncate(text.trim_end_matches(' ').len());
                text.push('\n');
            }
        }
    }

    fn end(&mut self, _: &mut Observation) -> Effects {
        std::mem::take(self)
    }
}

impl Emulator {
    /// Makes an empty terminal. `history` is how many rows are kept once they have scrolled away.
    pub fn new(size: ScreenSize, history: usize) -> Emulator {
        let terminal = avt::Terminal::with_scrollback(size.columns.into(), size.rows.into(), Some(history));
        Emulator {
            terminal: terminal.expect("a size is never zero"),
            undecoded: Vec::new(),
            sequence: Vec::new(),
            position: 0,
            last_full_view: None,
            answers: String::new(),
            scrolled: None,
        }
    }

    /// Takes all new output. `output` is everything that the program has written so far.
    pub fn catch_up(&mut self, output: &[u8]) {
        while self.advance(output) {}
    }

    /// Takes new output only as far as the next byte that could erase something. So a caller that looks after each
    /// call sees whatever was shown, however the output was split. Returns `false` if nothing was new.
    pub fn advance(&mut self, output: &[u8]) -> bool {
        let new = &output[self.position..];
        let mut length = 0;
        let mut is_asking = false;
        for byte in new.iter().take(self.terminal.size().0) {
            if *byte < b' ' && length > 0 || is_asking {
                break;
            }
            length += 1;
            if *byte == ESCAPE {
                self.sequence.clear();
            }
            if self.sequence.len() < REMEMBERED {
                self.sequence.push(*byte);
                is_asking = self.answer().is_some();
            }
        }

        let has_printed = self.decode(&new[..length]);
        if is_asking {
            self.answers.extend(self.answer());
        }
        self.position += length;
        if has_printed {
            self.last_full_view =
                (self.terminal.active_screen_kind() == ScreenKind::Alternate).then_some(self.position);
        }
        length > 0
    }

    /// Returns the answer to the last escape sequence, if that is a question.
    fn answer(&self) -> Option<String> {
        let cursor = self.terminal.cursor();
        let (columns, _) = self.terminal.size();
        match &self.sequence[..] {
            b"\x1b[6n" => Some(format!("\x1b[{};{}R", cursor.row + 1, columns.min(cursor.col + 1))),
            b"\x1b[5n" => Some("\x1b[0n".into()),
            // A VT220 with colour. Programs also send this to end their wait for answers that never come.
            b"\x1b[c" | b"\x1b[0c" => Some("\x1b[?62;22c".into()),
            _ => None,
        }
    }

    /// Feeds bytes to the terminal, holding back an unfinished character. Returns whether anything visible was printed.
    fn decode(&mut self, bytes: &[u8]) -> bool {
        self.undecoded.extend_from_slice(bytes);
        let invalid = self.undecoded.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(invalid).is_err_and(|error| error.error_len().is_none());
        let whole = self.undecoded.len() - if is_unfinished { invalid.len() } else { 0 };
        let effects = Effects { scrolled: self.scrolled.take(), ..Effects::default() };
        let effects = self.terminal.feed_with(&*String::from_utf8_lossy(&self.undecoded[..whole]), effects);
        self.scrolled = effects.scrolled;
        self.undecoded.drain(..whole);
        effects.has_printed
    }

    /// Returns what a key sends in the terminal's current mode.
    pub fn sent_by<'k>(&self, key: &'k Key) -> &'k str {
        if self.terminal.cursor_key_app_mode() { &key.application } else { &key.normal }
    }

    /// Whether `test` holds for the screen's text, either row by row or with wrapped rows joined.
    pub fn shows(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        let screen = self.terminal.screen();
        let mut rows = String::new();
        for row in screen.visible_rows() {
            rows.extend(row.chars());
            rows.truncate(rows.trim_end_matches(' ').len());
            rows.push('\n');
        }
        let wraps = || screen.visible_rows().any(avt::Row::wraps_to_next);
        // A prompt may be named with the space that ends it.
        test(rows.as_bytes())
            || test(rows.replace('\n', " \n").as_bytes())
            || wraps() && test(screen.text().join("\n").as_bytes())
    }

    /// Returns what the terminal shows, below its history if it keeps any.
    pub fn screen(&self) -> Screen {
        Screen::of(&self.terminal)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn output() -> impl Strategy<Value = Vec<u8>> {
        let pieces = [
            "\r",
            "\n",
            "\x08",
            "\t",
            "ab",
            "é",
            "漢",
            "<&]]>\"",
            "\u{202e}",
            "\u{fffe}",
            "\x1b[31m",
            "\x1b[7m",
            "\x1b[2J",
            "\x1b[2;3H",
            "\x1b[6n",
            "\x1b[?1049h",
            "\x1b[?1049l",
            "\x1b]0;title\x07",
            "\x1b[48;5;200m",
            "\x1b[8;9;9t",
            "\x1b",
        ];
        let piece = prop_oneof![
            4 => prop::sample::select(pieces.to_vec()).prop_map(Vec::from),
            1 => any::<[u8; 1]>().prop_map(Vec::from)
        ];
        prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
    }

    pub fn after(output: &[u8]) -> Emulator {
        let mut emulator = Emulator::new(ScreenSize { columns: 10, rows: 3 }, 0);
        emulator.catch_up(output);
        emulator
    }

    #[test]
    fn the_cursor_is_reported_where_it_stood_when_the_program_asked() {
        assert_eq!(after(b"a\r\nbc\x1b[6nmore\x1b[c").answers, "\x1b[2;3R\x1b[?62;22c");
    }

    #[test]
    fn text_that_scrolls_away_at_once_is_still_seen() {
        let mut emulator = after(b"");
        let mut seen = false;
        while emulator.advance(b"ready\r\n1\r\n2\r\n3\r\n") {
            seen |= emulator.shows(|text| text.starts_with(b"ready"));
        }
        assert_eq!((seen, emulator.screen().text().as_str()), (true, "2\n3\n"));
    }

    proptest! {
        #[test]
        fn the_result_does_not_depend_on_how_output_is_split(output in output(), size in 1..7usize) {
            let whole = after(&output);
            let mut split = after(b"");
            for end in (0..output.len()).step_by(size) {
                split.catch_up(&output[..end]);
            }
            split.catch_up(&output);
            prop_assert_eq!((whole.screen(), whole.answers), (split.screen(), split.answers));
        }
    }
}
