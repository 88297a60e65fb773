//! Carriers that leave most of a text as it is: terminal codes, escapes, markup and UTF-16.
//! Only the surroundings of each are decoded, because the rest has been searched already.

use std::cell::LazyCell;

use super::view::{View, WHOLE};
use crate::bits::{Bits, equal, repeated, within};

/// The most bytes between a name and its value, as in `": "token `.
const JOINT: usize = 12;
/// Escapes that are at most this far apart share one part of the view.
const NEAR: usize = 24;
/// How far a part reaches around a private key's first line. From the middle of that line, this is well into the key's
/// body.
const KEY_HEAD: usize = 400;
/// How far a token is followed from the escape in it.
const LONGEST_WORD: usize = 4096;

/// How many bytes an escape takes, and the character that it stands for, if any.
type Escape = (usize, Option<Decoded>);

/// What an escape stands for.
enum Decoded {
    Byte(u8),
    Character(char),
}

/// Decodes backslash escapes, percent-encoding and HTML entities, and drops terminal codes. No library does this,
/// because each decoded byte must be traced back to its place in the input.
pub(super) fn unescape(bytes: &[u8], view: &mut View) {
    let [starts] = Bits::of(bytes, |bytes| [equal(bytes, 0x1b) | equal(bytes, b'\\') | within(bytes, b'%', b'&')]);
    rewrite(
        bytes,
        view,
        |from| starts.next_set(from),
        |text| match text[0] {
            0x1b => terminal_code(text).map(|length| (length, None)),
            b'\\' => backslash(text),
            b'%' => number(text.get(1..3)?, 16).map(|byte| (3, Some(Decoded::Byte(byte as u8)))),
            _ => entity(text),
        },
    );
}

/// Drops the tags of HTML and XML, so that text which they split is joined.
pub(super) fn strip_tags(bytes: &[u8], view: &mut View) {
    rewrite(
        bytes,
        view,
        |from| Some(from + memchr::memchr(b'<', bytes.get(from..)?)?),
        |text| {
            let length = tag(text)?;
            // Indentation between two tags is layout, not text.
            let blank = text[length..].iter().take(200).take_while(|byte| byte.is_ascii_whitespace()).count();
            let is_layout = text[length..length + blank].contains(&b'\n') && text.get(length + blank) == Some(&b'<');
            Some((if is_layout { length + blank } else { length }, None))
        },
    );
}

/// Finds ASCII in which every second byte is zero, in either byte order.
pub(super) fn narrow_utf16(bytes: &[u8], view: &mut View) {
    if memchr::memchr(0, bytes).is_none() {
        return;
    }
    let [zero, text] = Bits::of(bytes, |bytes| [equal(bytes, 0), within(bytes, 9, 0x7e)]);
    let starts = zero.matching(|zero| zero >> 1).and(&text).matching(|units| repeated(units, 2, 1) & units >> 4);
    let mut at = 0;
    while let Some(start) = starts.next_set(at) {
        // Big-endian text ends without a zero.
        let characters = bytes[start..].chunks(2).enumerate().take_while(|(index, unit)| {
            (9..0x7f).contains(&unit[0]) && (*index == 0 || bytes[start + 2 * index - 1] == 0)
        });
        at = bytes.len().min(start + 2 * characters.count());
        view.begin(start..at, (2, 1));
        view.bytes.extend(bytes[start..at].iter().step_by(2));
        view.separate();
    }
}

/// Adds the surroundings of each escape to the view, with the escape decoded. `next_start` finds where one may start,
/// and `parse` reads it.
fn rewrite(
    bytes: &[u8],
    view: &mut View,
    next_start: impl Fn(usize) -> Option<usize>,
    parse: impl Fn(&[u8]) -> Option<Escape>,
) {
    let reach = view.reach;
    let ends_word = |byte: &u8| *byte <= b' ' || b"\",".contains(byte);
    let forth = |at: usize| {
        let rest = &bytes[at.min(bytes.len())..bytes.len().min(at + LONGEST_WORD)];
        at.min(bytes.len()) + rest.iter().position(ends_word).map_or(rest.len(), |end| end + 1)
    };
    let back = |at: usize, floor: usize| {
        let lead = &bytes[floor.max(at.saturating_sub(LONGEST_WORD)).min(at)..at];
        floor.max(at - lead.iter().rev().position(ends_word).unwrap_or(lead.len()))
    };
    // A part is the word that holds an escape and the word on each side, with `reach` more for what has spaces in it.
    let has_key_mark = |around: usize| {
        bytes[around.saturating_sub(32)..bytes.len().min(around + 32)].windows(3).any(|three| three == b"---")
    };
    let may_hold_keys = LazyCell::new(|| memchr::memmem::find(bytes, b"---").is_some());
    let margin = |around: usize| if *may_hold_keys && has_key_mark(around) { KEY_HEAD } else { JOINT + reach };
    // A secret goes on over a line break only as wrapped digits, or as a value under its name.
    let is_line_end = |after: usize| {
        let line = bytes[..after].strip_suffix(b"\n").map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        line.is_some_and(|line| {
            !line.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b"+/-_=:>".contains(byte))
        })
    };
    let part_end = |from: usize| match (forth(from), margin(from)) {
        (end, JOINT) if is_line_end(end) => end,
        (end, margin) => forth(end + margin - 1),
    };
    let reach_back = |at: usize, floor: usize| match (back(at, floor), margin(at)) {
        (start, JOINT) if is_line_end(start) => start,
        (start, margin) => back(start.saturating_sub(margin), floor),
    };
    // `copied` is where the open part has got to.
    let mut from = 0;
    let mut copied = None::<usize>;
    while let Some(at) = next_start(from) {
        let Some((length, decoded)) = parse(&bytes[at..]) else {
            from = at + 1;
            continue;
        };
        let start = match copied {
            Some(copied) if at <= copied + NEAR => copied,
            Some(copied) => {
                let end = at.min(part_end(copied));
                view.copy(bytes, copied..end);
                let start = reach_back(at, end);
                if start > end {
                    view.separate();
                }
                start
            }
            None => reach_back(at, 0),
        };
        // Growing it step by step would copy it again and again.
        if copied.is_none() {
            view.bytes.reserve(bytes.len() - start);
        }
        view.copy(bytes, start..at);
        from = at + length;
        copied = Some(from);
        if let Some(decoded) = decoded {
            view.begin(at..from, WHOLE);
            match decoded {
                Decoded::Byte(byte) => view.bytes.push(byte),
                Decoded::Character(character) => {
                    view.bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes())
                }
            }
        }
    }
    if let Some(copied) = copied {
        view.copy(bytes, copied..part_end(copied));
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    if digits.is_empty() {
        return None;
    }
    digits
        .iter()
        .try_fold(0u32, |number, digit| number.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?))
}

/// Returns the length of the terminal code that `text` starts with. It knows the forms of ECMA-48: control sequences,
/// strings such as hyperlinks, and short ones such as `ESC ( B`.
fn terminal_code(text: &[u8]) -> Option<usize> {
    let skipping = |from: usize, range: std::ops::Range<u8>| {
        from + text[from..].iter().take(128).take_while(|byte| range.contains(byte)).count()
    };
    let last = match text.get(1)? {
        b'[' => skipping(2, 0x20..0x40),
        b']' | b'P' | b'_' | b'^' => {
            let end = 2 + memchr::memchr2(0x07, 0x1b, &text[2..text.len().min(LONGEST_WORD)])?;
            return Some(end + if text[end..].starts_with(b"\x1b\\") { 2 } else { usize::from(text[end] == 0x07) });
        }
        _ => skipping(1, 0x20..0x30),
    };
    (0x30..0x7f).contains(text.get(last)?).then_some(last + 1)
}

/// Reads a backslash escape, as JSON, C, Rust, Python and shells write them.
fn backslash(text: &[u8]) -> Option<Escape> {
    let byte = |length, byte| Some((length, Some(Decoded::Byte(byte))));
    let character = |length, code| Some((length, Some(Decoded::Character(char::from_u32(code)?))));
    match *text.get(1)? {
        b'n' => byte(2, b'\n'),
        b'r' => byte(2, b'\r'),
        b't' => byte(2, b'\t'),
        b'e' => byte(2, 0x1b),
        b'\n' => Some((2, None)),
        b'x' => byte(4, number(text.get(2..4)?, 16)? as u8),
        b'0'..=b'3' => byte(4, number(text.get(1..4)?, 8)? as u8),
        b'u' if text.get(2) == Some(&b'{') => {
            let digits = text[3..].iter().take(7).position(|byte| *byte == b'}')?;
            character(digits + 4, number(&text[3..3 + digits], 16)?)
        }
        b'u' => character(6, number(text.get(2..6)?, 16)?),
        // The rules allow for escaped quotes, and skipping them spares most JSON a second search.
        b'"' | b'\'' => None,
        other if other.is_ascii_punctuation() => byte(2, other),
        _ => None,
    }
}

/// Reads an entity of HTML, such as `&amp;` or `&#65;`.
fn entity(text: &[u8]) -> Option<Escape> {
    let end = text.iter().take(10).position(|byte| *byte == b';')?;
    let character = match &text[1..end] {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        b"nbsp" => ' ',
        b"shy" | b"zwj" | b"zwnj" => return Some((end + 1, None)),
        _ => return None,
    };
    Some((end + 1, Some(Decoded::Character(character))))
}

/// Returns the length of the tag that `text` starts with.
fn tag(text: &[u8]) -> Option<usize> {
    if !matches!(text.get(1)?, b'a'..=b'z' | b'A'..=b'Z' | b'/' | b'!') {
        return None;
    }
    let end = 1 + memchr::memchr2(b'<', b'>', &text[1..text.len().min(LONGEST_WORD)])?;
    (text[end] == b'>').then_some(end + 1)
}
