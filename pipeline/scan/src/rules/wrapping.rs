//! Where a token goes on when a line break, a narrow terminal or a table's cell has cut it.

use std::ops::Range;

use super::randomness::{has_both_cases, looks_random};
use crate::bits::{Bits, equal, within};

/// The widest line that may have been wrapped.
const WIDEST: usize = 400;
/// The length of the longest fixed start of a format.
const LONGEST_START: usize = 12;

pub(super) fn is_in_token(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.+/=~".contains(byte)
}

/// Whether the byte is `|`, or the first of a character that draws a box.
fn is_bar(byte: &u8) -> bool {
    matches!(byte, b'|' | 0xe2)
}

/// Returns the run of a token's characters that starts at `start`.
pub(super) fn piece_at(bytes: &[u8], start: usize) -> Range<usize> {
    start..start + bytes[start..].iter().take(WIDEST).take_while(|byte| is_in_token(byte)).count()
}

/// Returns the run on the next line that would continue `piece`, if nothing but a frame follows `piece` on its own
/// line.
pub(super) fn next_piece(bytes: &[u8], piece: &Range<usize>) -> Option<Range<usize>> {
    let rest = &bytes[piece.end..bytes.len().min(piece.end + WIDEST)];
    let after = rest.iter().find(|byte| !b" \r\\".contains(byte))?;
    if *after != b'\n' && !is_bar(after) {
        return None;
    }
    let next_start = piece.end + memchr::memchr(b'\n', rest)? + 1;
    let next = &bytes[next_start..bytes.len().min(next_start + WIDEST)];
    let next = &next[..memchr::memchr(b'\n', next).unwrap_or(next.len())];
    let lead = &bytes[piece.start.saturating_sub(WIDEST)..piece.start];
    let lead = &lead[memchr::memrchr(b'\n', lead).map_or(0, |end| end + 1)..];

    let bars = if is_bar(after) { lead.iter().filter(|byte| is_bar(byte)).count() } else { 0 };
    let from = if bars > 0 {
        next.iter().enumerate().filter(|(_, byte)| is_bar(byte)).nth(bars - 1)?.0
    } else if has_same_prefix(lead, next) {
        next.trim_ascii_end().iter().rposition(|byte| !is_in_token(byte))?
    } else {
        0
    };
    let start = from + next[from..].iter().position(is_in_token)?;
    Some(piece_at(bytes, next_start + start))
}

/// Whether two lines start with words of one shape, as the times in a log do.
fn has_same_prefix(line: &[u8], next: &[u8]) -> bool {
    let first_word = |line: &[u8]| memchr::memchr(b' ', line).filter(|end| *end >= 2);
    first_word(line).is_some() && first_word(line) == first_word(next) && line[..2] == next[..2]
}

/// Whether a piece is more of a token that is whole without it, and not the start of something else.
pub(super) fn is_more_of_token(bytes: &[u8], piece: &Range<usize>) -> bool {
    let text = &bytes[piece.clone()];
    let is_short_and_mixed = text.len() < 8 && (has_both_cases(&text[1..]) || text.iter().any(u8::is_ascii_digit));
    let is_assignment = text.iter().rev().skip_while(|byte| **byte == b'=').any(|byte| *byte == b'=');
    let stands_alone =
        bytes.get(piece.end).is_none_or(|byte| byte.is_ascii_whitespace() || is_bar(byte) || b"\"'".contains(byte));
    (looks_random(text) || is_short_and_mixed) && !is_assignment && stands_alone
}

/// Returns where a value ends once the lines that continue it are counted.
pub(super) fn end_of_wrapped(bytes: &[u8], value: &Range<usize>) -> usize {
    let pieces = std::iter::successors(Some(value.clone()), |piece| {
        next_piece(bytes, piece).filter(|next| is_more_of_token(bytes, next))
    });
    pieces.take(200).last().map_or(value.end, |last| last.end)
}

/// Visits each short word at the end of a line or a cell. It may be the first part of a format's fixed start.
pub(super) fn each_line_end(bytes: &[u8], mut visit: impl FnMut(Range<usize>)) {
    let stops = |bytes| equal(bytes, b'\n') | equal(bytes, b'|') | equal(bytes, 0xe2);
    // Most lines end in a quote, a comma or a bracket.
    let closers = |bytes| within(bytes, b'!', b',') | within(bytes, b'{', b'}');
    let [stops, closers] = Bits::of(bytes, |bytes| [stops(bytes), closers(bytes)]);
    stops.each_not_after(&closers, |line_end| {
        let is_frame = |byte: &&u8| matches!(byte, b' ' | b'\r' | b'\\');
        let end = line_end - bytes[..line_end].iter().rev().take(WIDEST).take_while(is_frame).count();
        let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
        let length = bytes[..end].iter().rev().take(LONGEST_START).take_while(is_in_word).count();
        if length > 0 && length < LONGEST_START && bytes[end - length].is_ascii_alphabetic() {
            visit(end - length..end);
        }
    });
}
