//! Bytes as text that is safe to show: nothing in it moves a cursor, reorders a line or hides.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Whether this is a control character, or one that changes how its neighbours are drawn.
pub fn is_invisible(character: char) -> bool {
    let reorders =
        matches!(character, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Writes each character for which `escaped` holds, and each byte that is not UTF-8, as an escape.
pub fn escape(bytes: &[u8], escaped: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());

    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if !escaped(character) {
                text.push(character);
                continue;
            }
            match character {
                '\\' | '"' => text.extend(['\\', character]),
                '\n' => text.push_str("\\n"),
                '\r' => text.push_str("\\r"),
                '\t' => text.push_str("\\t"),
                _ => push_hex_escapes(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        push_hex_escapes(&mut text, chunk.invalid());
    }
    text
}

fn push_hex_escapes(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

/// Escapes invisible characters, except line breaks and tabs.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |character| is_invisible(character) && !matches!(character, '\n' | '\t'))
}

/// Escapes every invisible character, so that the text stays on one line.
pub fn one_line(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), is_invisible)
}

/// Puts the text in double quotes, escaped and cut to about `limit` bytes.
pub fn quoted(bytes: &[u8], limit: usize) -> String {
    let shown = &bytes[..boundary(bytes, limit)];
    let text = escape(shown, |character| is_invisible(character) || matches!(character, '"' | '\\'));
    match bytes.len() - shown.len() {
        0 => format!("\"{text}\""),
        rest => format!("\"{text}\" and {rest} more bytes"),
    }
}

pub const TAIL_LINES: usize = 20;

/// Returns the end of `bytes` as printable text, for a failure report.
pub fn tail(bytes: &[u8]) -> String {
    last_lines(bytes, TAIL_LINES)
}

/// Returns at most the last `lines` lines as printable text. A first line of `…` shows that more came before.
pub fn last_lines(bytes: &[u8], lines: usize) -> String {
    let bytes = bytes.trim_ascii_end();
    let window = &bytes[boundary(bytes, bytes.len().saturating_sub(200 * lines))..];
    let mut breaks = window.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n');
    let shown = &window[breaks.nth(lines - 1).map_or(0, |(at, _)| at + 1)..];
    format!("{}{}", if shown.len() < bytes.len() { "…\n" } else { "" }, printable(shown))
}

/// Returns the nearest offset at or before `at` that does not split a character.
pub fn boundary(bytes: &[u8], at: usize) -> usize {
    let at = at.min(bytes.len());
    let starts_character = |offset: &usize| bytes.get(*offset).is_none_or(|byte| byte & 0xc0 != 0x80);
    (at.saturating_sub(3)..=at).rev().find(starts_character).unwrap_or(at)
}

/// Writes a path as a URI. A relative path stays relative, and an absolute one gets `file://`.
pub fn as_uri(path: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-').remove(b'~');
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), ENCODED))
}

/// Writes a count with its noun, as in `1 pair` or `2 pairs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn accents_stay_readable_and_control_bytes_become_visible() {
        assert_eq!(printable(b"\xc3\xa9\xff\x1b[m\r\n"), "é\\xff\\x1b[m\\r\n");
        assert_eq!(quoted("é\"é".as_bytes(), 4), "\"é\\\"\" and 2 more bytes");
    }

    #[test]
    fn a_uri_keeps_slashes_and_unreserved_characters() {
        assert_eq!(as_uri("./a-b/c_d.e~"), "a-b/c_d.e~");
        assert_eq!(as_uri("/a b/é#%"), "file:///a%20b/%C3%A9%23%25");
    }

    proptest! {
        #[test]
        fn nothing_invisible_survives(bytes: Vec<u8>, text in "\\PC*[\\x00-\\x1f\\x7f-\\x9f\u{202e}]\\PC*") {
            prop_assert!(!one_line(&bytes).chars().chain(one_line(&text).chars()).any(is_invisible));
        }
    }
}
