//! What a terminal shows at one moment.

use proofrun_model::text::is_invisible;

use crate::style::{PAPER, Style};

/// The rows of a terminal at one moment, each as spans of styled text.
#[derive(Clone, Debug, PartialEq)]
pub struct Screen {
    pub(crate) columns: usize,
    pub rows: Vec<Vec<Span>>,
    /// For each row, whether its text goes on in the next.
    wraps: Vec<bool>,
}

/// A run of cells in one style. It holds either ASCII or one other character, because no font can be trusted with that
/// character's width.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub(crate) column: usize,
    pub(crate) width: usize,
    pub text: String,
    pub style: Style,
}

impl Screen {
    pub(crate) fn of(terminal: &avt::Terminal) -> Screen {
        let rows = || terminal.screen().all_rows();
        Screen {
            columns: terminal.size().0,
            rows: rows().map(spans).collect(),
            wraps: rows().map(avt::Row::wraps_to_next).collect(),
        }
    }

    /// Returns the text, with each row as a line that has no spaces at its end. Empty rows at the bottom are left out.
    pub fn text(&self) -> String {
        self.lines(|_| false)
    }

    /// Like [`Screen::text`], with wrapped rows joined.
    pub fn unwrapped(&self) -> String {
        self.lines(|row| self.wraps[row])
    }

    /// Returns the text for the gate to search. Each row that reaches the right edge runs on into the next, without
    /// borders and line numbers, so that a program which wraps text itself cannot hide a token that way.
    pub fn run_together(&self) -> String {
        let mut text = String::new();
        for line in self.text().lines() {
            text += without_frame(line);
            let reaches_edge = line.chars().count() + 3 >= self.columns || line.ends_with(['│', '┃', '║', '|']);
            if !reaches_edge {
                text.push('\n');
            }
        }
        text
    }

    /// Returns the text, with no line break after each row for which `goes_on` holds.
    fn lines(&self, goes_on: impl Fn(usize) -> bool) -> String {
        let mut text = String::new();
        for (index, row) in self.rows.iter().enumerate() {
            text.extend(row.iter().map(|span| span.text.as_str()));
            if goes_on(index) {
                text.extend(std::iter::repeat_n(
                    ' ',
                    self.columns - row.last().map_or(0, |span| span.column + span.width),
                ));
            } else {
                text.truncate(text.trim_end_matches(' ').len());
                text.push('\n');
            }
        }
        let text = text.trim_end();
        if text.is_empty() { String::new() } else { format!("{text}\n") }
    }

    /// Whether nothing stands out: no character can be seen, and the background is of one colour.
    pub fn is_blank(&self) -> bool {
        let spans = || self.rows.iter().flatten();
        let is_filled = spans().map(|span| span.width).sum::<usize>() == self.columns * self.rows.len();
        let paper = match spans().next() {
            Some(first) if is_filled => first.style.paper,
            _ => PAPER,
        };
        spans().all(|span| span.style.paper == paper && (span.text.trim().is_empty() || span.style.ink == paper))
    }

    /// Counts the rows down to the last that holds anything. It is at least one.
    pub fn used_rows(&self) -> usize {
        self.rows.iter().rposition(|row| !row.is_empty()).map_or(1, |last| last + 1)
    }
}

/// Strips a row of any border around it, and of a line number at its start.
fn without_frame(line: &str) -> &str {
    let is_frame = |character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character);
    let text = line.trim_matches(is_frame);
    match text.split_once(' ') {
        Some((first, rest)) if first.parse::<u32>().is_ok() => rest.trim_matches(is_frame),
        _ => text,
    }
}

/// Groups a row's cells into spans, and leaves out the empty cells at its end.
fn spans(row: &avt::Row) -> Vec<Span> {
    let is_empty = |cell: &avt::Cell| cell.char() == ' ' && Style::of(cell.pen()).paper == PAPER;
    let used = row.cells().iter().rposition(|cell| !is_empty(cell)).map_or(0, |last| last + 1);
    let mut spans: Vec<Span> = Vec::new();
    for (column, cell) in row.cells()[..used].iter().enumerate().filter(|(_, cell)| cell.width() > 0) {
        let character = if is_invisible(cell.char()) { char::REPLACEMENT_CHARACTER } else { cell.char() };
        let style = Style::of(cell.pen());
        let width = usize::from(cell.width());
        match spans.last_mut() {
            Some(last) if last.style == style && character.is_ascii() && last.text.is_ascii() => {
                last.text.push(character);
                last.width += width;
            }
            _ => spans.push(Span { column, width, text: character.into(), style }),
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use crate::emulator::tests::after;

    #[test]
    fn wrapped_rows_can_be_joined() {
        let screen = after("12345678 漢x\r\n".as_bytes()).screen();
        assert_eq!(
            [screen.text(), after(b"123456789 abc").screen().unwrapped()],
            ["12345678\n漢x\n", "123456789 abc\n"]
        );
    }

    #[test]
    fn a_screen_is_blank_unless_something_stands_out() {
        let outputs = ["", "  \r\n", "a\x1b[2J", "\x1b[44m\x1b[2J", "\x1b[31;41m\x1b[2Jx", "a", "\x1b[44m "];
        let blank = outputs.map(|output| after(output.as_bytes()).screen().is_blank());
        assert_eq!(blank, [true, true, true, true, true, false, false]);
    }
}
