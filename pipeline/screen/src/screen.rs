//! What a terminal shows at one moment.

use proofrun_model::ScreenSize;
use proofrun_model::text::is_invisible;

use crate::style::{PAPER, TITLE, TITLE_BAR};
use crate::{Emulator, Style};

#[derive(Clone, Debug, PartialEq)]
pub struct Screen {
    pub(crate) columns: usize,
    pub rows: Vec<Vec<Span>>,
    /// For each row, whether its text goes on in the next.
    wraps: Vec<bool>,
}

/// Cells of one style: either ASCII, or one other character, whose width no font can be trusted with.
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

    /// Each row is a line, with no spaces at its end. Empty rows at the bottom are left out.
    pub fn text(&self) -> String {
        self.lines(|_| false)
    }

    /// The same, with wrapped rows joined.
    pub fn unwrapped(&self) -> String {
        self.lines(|row| self.wraps[row])
    }

    /// For the gate: each row that reaches the right edge runs on into the next, less borders and line numbers. So
    /// a program that wraps text itself does not hide a token by that.
    pub fn run_together(&self) -> String {
        let is_frame = |character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character);
        let row = |line: &str| {
            let reaches_edge = line.chars().count() + 3 >= self.columns || line.ends_with(['│', '┃', '║', '|']);
            let text = line.trim_matches(is_frame);
            let after_number = text.split_once(' ').filter(|(first, _)| first.parse::<u32>().is_ok());
            format!(
                "{}{}",
                after_number.map_or(text, |(_, rest)| rest.trim_matches(is_frame)),
                if reaches_edge { "" } else { "\n" }
            )
        };
        self.text().lines().map(row).collect()
    }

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
        Some(text.trim_end()).filter(|text| !text.is_empty()).map_or_else(String::new, |text| format!("{text}\n"))
    }

    /// Nothing stands out: no character can be seen, and the background is of one colour.
    pub fn is_blank(&self) -> bool {
        let spans = || self.rows.iter().flatten();
        let is_filled = spans().map(|span| span.width).sum::<usize>() == self.columns * self.rows.len();
        let paper = spans().next().filter(|_| is_filled).map_or(PAPER, |span| span.style.paper);
        spans().all(|span| span.style.paper == paper && (span.text.trim().is_empty() || span.style.ink == paper))
    }

    /// Down to the last row that holds anything.
    pub fn used_rows(&self) -> usize {
        self.rows.iter().rposition(|row| !row.is_empty()).map_or(1, |last| last + 1)
    }

    /// The row that a picture has above the screen.
    pub(crate) fn title(&self, command: &str) -> Vec<Span> {
        let command = command.split_whitespace().collect::<Vec<_>>().join(" ").replace(is_invisible, " ");
        let mut emulator = Emulator::new(ScreenSize { columns: self.columns as u16, rows: 1 }, 0);
        let cut = if command.chars().count() + 2 > self.columns { "…" } else { "" };
        // With wrapping off, the last column takes all that does not fit.
        emulator.catch_up(format!("\x1b[?7l$ {command}{cut}").as_bytes());
        let style = Style { ink: TITLE, paper: TITLE_BAR, ..Style::PLAIN };
        emulator.screen().rows.remove(0).into_iter().map(|span| Span { style, ..span }).collect()
    }
}

fn spans(row: &avt::Row) -> Vec<Span> {
    let is_empty = |cell: &avt::Cell| cell.char() == ' ' && Style::of(cell.pen()).paper == PAPER;
    let used = row.cells().iter().rposition(|cell| !is_empty(cell)).map_or(0, |last| last + 1);
    let mut spans: Vec<Span> = Vec::new();
    for (column, cell) in row.cells()[..used].iter().enumerate().filter(|(_, cell)| cell.width() > 0) {
        let character = if is_invisible(cell.char()) { char::REPLACEMENT_CHARACTER } else { cell.char() };
        let (style, width) = (Style::of(cell.pen()), usize::from(cell.width()));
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
