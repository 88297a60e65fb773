//! Values whose label is the heading of their column: in printed tables, CSV, and SQL's `INSERT` and `COPY`.

use std::ops::Range;

use super::extent::secret_at;
use super::name::Label;
use super::text::{Found, has_assignment, past, rest_of_line};
use crate::rules::judge::{self, Bar};
use crate::rules::limits::LONGEST_MATCH;

const WIDEST: usize = 400;
/// After so many rows in a row with no secret, the table is taken to have ended.
const MOST_MISSES: usize = 4;
const MOST_NESTED: usize = 4;
const SEPARATORS: [&str; 6] = ["|", "│", "┃", "\t", ",", ";"];

fn is_in_heading(byte: &&u8) -> bool {
    byte.is_ascii_alphabetic()
        || matches!(byte, b' ' | b'\t' | b'\r' | b'_' | b'-' | b'|' | b',' | b';' | b'"' | b'`' | b'#' | 0x80..)
}

/// Finds the secrets in the column that the label heads, if its line is a table's heading.
pub(super) fn values_of(bytes: &[u8], label: &Label, found: &mut Found) {
    let name = &label.name;
    let start = name.start - bytes[..name.start].iter().rev().take(WIDEST).take_while(is_in_heading).count();
    let before = start.checked_sub(1).map(|at| bytes[at]);
    if !matches!(before, None | Some(b'\n' | b'(')) {
        return;
    }
    let end = name.end + bytes[name.end..].iter().take(WIDEST).take_while(is_in_heading).count();
    let heading = &bytes[start..end];
    let lead = &bytes[start..name.start];
    let bar = label.bar.max(Bar::Random);
    let mut add = |value| found.push((label.rule, value));
    match (before, bytes.get(end)) {
        (Some(b'('), Some(b')')) => in_sql(bytes, end + 1, count(lead, b","), label.bar.max(Bar::Password), &mut add),
        (None | Some(b'\n'), Some(b'\n')) => {
            let mut separators = SEPARATORS.iter().map(|separator| separator.as_bytes());
            if let Some(separator) = separators.find(|separator| count(heading, separator) > 0) {
                each_row(bytes, end + 1, &mut add, |row| in_cell(bytes, row, separator, count(lead, separator), bar));
                return;
            }
            // A heading may have two words.
            let column = memchr::memmem::rfind(lead, b"  ").map_or(0, |gap| gap + 2);
            let is_cell = count(&lead[column..], b" ") <= 1
                && matches!(bytes[name.end..], [b'\r' | b'\n', ..] | [b' ', b' ' | b'\n', ..]);
            // A line with only the name may be anything, such as Python's `pass`.
            if heading.trim_ascii().len() == name.len() {
                if label.bar != Bar::Random
                    && let Some(value) = only_word_of_row(bytes, end + 1, bar)
                {
                    add(value);
                }
            } else if is_cell {
                each_row(bytes, end + 1, &mut add, |row| in_column(bytes, row, column, bar));
            }
        }
        _ => {}
    }
}

/// Finds a secret that is the only word of the row at `row_start`.
fn only_word_of_row(bytes: &[u8], row_start: usize, bar: Bar) -> Option<Range<usize>> {
    let row = rest_of_line(bytes, row_start, 10 * WIDEST);
    let start = row_start + row.len() - row.trim_ascii_start().len();
    let text = row.trim_ascii();
    if text.contains(&b' ') { None } else { in_column(bytes, start..start + text.len(), 0, bar) }
}

fn count(text: &[u8], part: &[u8]) -> usize {
    text.windows(part.len()).filter(|window| *window == part).count()
}

/// Looks for a secret in each row from `start`, until the table seems to end.
fn each_row(
    bytes: &[u8],
    mut start: usize,
    add: &mut impl FnMut(Range<usize>),
    secret_in: impl Fn(Range<usize>) -> Option<Range<usize>>,
) {
    let mut misses = 0;
    while start < bytes.len() && misses < MOST_MISSES {
        let row = rest_of_line(bytes, start, 10 * WIDEST);
        if row.trim_ascii().is_empty() {
            return;
        }
        match secret_in(start..start + row.len()) {
            Some(value) => {
                add(value);
                misses = 0;
            }
            None => misses += 1,
        }
        start += row.len() + 1;
    }
}

/// Finds a secret in the cell with this index, in a row whose cells have a separator.
fn in_cell(bytes: &[u8], row: Range<usize>, separator: &[u8], index: usize, bar: Bar) -> Option<Range<usize>> {
    // The rows of a box may have a thinner line than its heading.
    let separator = if separator == "┃".as_bytes() { "│".as_bytes() } else { separator };
    let ends: Vec<usize> = memchr::memmem::find_iter(&bytes[row.clone()], separator).map(|at| row.start + at).collect();
    let start = if index == 0 { row.start } else { ends.get(index - 1)? + separator.len() };
    let end = ends.get(index).copied().or(ends.first().map(|_| row.end))?;
    let start = past(bytes, start, b" \"").min(end);
    let end = end - bytes[start..end].iter().rev().take_while(|byte| b" \r\"".contains(byte)).count();
    judge::meets(&bytes[start..end], bar).then_some(start..end)
}

/// Finds a secret at this offset, in a row whose cells are aligned with spaces.
fn in_column(bytes: &[u8], row: Range<usize>, column: usize, bar: Bar) -> Option<Range<usize>> {
    let at = row.start + column;
    if at >= row.end {
        return None;
    }
    // A heading may be centred over its values.
    let start = if bytes[at] == b' ' {
        past(bytes, at, b" ").min(at + 4)
    } else {
        at - bytes[row.start..at].iter().rev().take_while(|byte| **byte != b' ').count()
    };
    let word = bytes[start.min(row.end)..row.end].split(|byte| *byte <= b' ').next()?;
    let is_assignment = word.contains(&b':') || has_assignment(word);
    (!is_assignment && judge::meets(word, bar)).then_some(start..start + word.len())
}

/// Finds the secrets in the rows of an `INSERT` or a `COPY`. `at` is just after the list of columns, in which the
/// secret's has this index.
fn in_sql(bytes: &[u8], at: usize, index: usize, bar: Bar, add: &mut impl FnMut(Range<usize>)) {
    let at = past(bytes, at, b" \r\n");
    let starts_with =
        |words: &str| bytes.get(at..at + words.len()).is_some_and(|text| text.eq_ignore_ascii_case(words.as_bytes()));
    if starts_with("from stdin;\n") {
        return each_row(bytes, at + "from stdin;\n".len(), add, |row| in_cell(bytes, row, b"\t", index, bar));
    }
    if !starts_with("values") {
        return;
    }
    let mut depth = 0;
    let mut column = 0;
    let mut is_in_text = false;
    for at in (at + "values".len()..bytes.len()).take(LONGEST_MATCH) {
        if is_in_text && bytes[at] != b'\'' {
            continue;
        }
        match bytes[at] {
            b'\'' => {
                let opens = !is_in_text && bytes[at - 1] != b'\'';
                if opens
                    && column == index
                    && let Some(value) = secret_at(bytes, at, bar)
                {
                    add(value);
                }
                is_in_text = !is_in_text;
            }
            b'(' if depth == MOST_NESTED => return,
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b',' if depth == 1 => column += 1,
            b',' if depth == 0 => column = 0,
            other if depth == 0 && !other.is_ascii_whitespace() => return,
            _ => {}
        }
    }
}
