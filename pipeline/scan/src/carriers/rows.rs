//! What `od`, `xxd` and `hexdump` print: rows that start with an offset, in any width and in most of their notations.

use super::decoded::{nibble, readable_parts};
use super::view::{View, WHOLE};

const LONGEST_ROW: usize = 1024;

/// Decodes each dump. Every decoded byte stands for its whole row, which may show it more than once.
pub(super) fn decode(bytes: &[u8], view: &mut View) {
    // Every dump starts at zero, or soon passes an offset that starts with it.
    let starts = memchr::memmem::find_iter(bytes, b"\n00").map(|at| at + 1);
    let mut at = 0;
    let mut decoded = Vec::new();
    let mut rows = Vec::new();
    for start in bytes.starts_with(b"00").then_some(0).into_iter().chain(starts) {
        if start < at {
            continue;
        }
        decoded.clear();
        rows.clear();
        at = start;
        while at < bytes.len() {
            let rest = &bytes[at..bytes.len().min(at + LONGEST_ROW)];
            let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
            // `od` puts a second notation of the same bytes on an indented line.
            let is_more_of_row = !rows.is_empty() && line.starts_with(b"      ");
            if !is_more_of_row {
                let Some(row) = row(line.strip_suffix(b"\r").unwrap_or(line)) else { break };
                rows.push((decoded.len(), at..at));
                decoded.extend(row);
            }
            if let Some((_, place)) = rows.last_mut() {
                place.end = at + line.len();
            }
            at += line.len() + 1;
        }
        readable_parts(&decoded, |part| {
            for index in part {
                view.begin(rows[rows.partition_point(|(first, _)| *first <= index) - 1].1.clone(), WHOLE);
                view.bytes.push(decoded[index]);
            }
            view.separate();
        });
    }
}

/// Decodes one row of a dump, or returns `None` if the line is not one.
fn row(line: &[u8]) -> Option<Vec<u8>> {
    let (offset, rest) = line.split_at(line.iter().position(|byte| !byte.is_ascii_hexdigit())?);
    if !(6..=8).contains(&offset.len()) {
        return None;
    }
    if let Some(groups) = rest.strip_prefix(b": ") {
        // `xxd` keeps the bytes in order, and two spaces end them.
        let groups = &groups[..memchr::memmem::find(groups, b"  ").unwrap_or(groups.len())];
        let digits: Vec<u8> = groups.iter().copied().filter(|byte| *byte != b' ').collect();
        if !digits.iter().all(u8::is_ascii_hexdigit) {
            return None;
        }
        return Some(digits.as_chunks().0.iter().map(|[high, low]| nibble(*high) << 4 | nibble(*low)).collect());
    }
    let words = rest.strip_prefix(b" ")?.split(|byte| *byte == b' ').filter(|word| !word.is_empty());
    let words = words.take_while(|word| word.len() == 1 || !matches!(word[0], b'>' | b'|'));
    let numbers: Option<Vec<Vec<u8>>> = words.map(number).collect();
    if let Some(bytes) = numbers.map(|numbers| numbers.concat())
        && !bytes.is_empty()
    {
        return Some(bytes);
    }
    let (cells, left_over) = rest.as_chunks::<4>();
    if left_over.is_empty() { cells.iter().map(character).collect() } else { None }
}

/// Decodes one word of a row, whose length tells whether it is hex or octal. Words are little-endian.
fn number(word: &[u8]) -> Option<Vec<u8>> {
    let (radix, size) = match word.len() {
        2 | 4 | 8 | 16 => (16, word.len() / 2),
        3 | 6 => (8, word.len() / 3),
        _ => return None,
    };
    Some(u64::from_str_radix(str::from_utf8(word).ok()?, radix).ok()?.to_le_bytes()[..size].into())
}

/// Decodes one cell of `od -c`.
fn character(cell: &[u8; 4]) -> Option<u8> {
    match cell {
        [b' ', b' ', b' ', byte] => Some(*byte),
        [b' ', b' ', b'\\', b'n'] => Some(b'\n'),
        [b' ', b' ', b'\\', b'r'] => Some(b'\r'),
        [b' ', b' ', b'\\', b't'] => Some(b'\t'),
        [b' ', b' ', b'\\', _] => Some(0),
        [b' ', octal @ ..] => number(octal).map(|bytes| bytes[0]),
        _ => None,
    }
}
