//! Bytes as text that is safe to show: nothing in it moves a cursor, reorders a line or hides.

use std::fmt::Write;

/// Control characters, and those that change how their neighbours are drawn.
pub fn is_invisible(character: char) -> bool {
    let reorders =
        matches!(character, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Writes each character for which `escaped` holds, and each byte that is not UTF-8, as an escape.
pub fn escape(bytes: &[u8], escaped: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    let hex =
        |text: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| write!(text, "\\x{byte:02x}").unwrap_or(()));
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                _ if !escaped(character) => text.push(character),
                '\\' | '"' => text.extend(['\\', character]),
                '\n' => text.push_str("\\n"),
                '\r' => text.push_str("\\r"),
                '\t' => text.push_str("\\t"),
                _ => hex(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        hex(&mut text, chunk.invalid());
    }
    text
}

/// Keeps line breaks and tabs.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |character| is_invisible(character) && !matches!(character, '\n' | '\t'))
}

pub fn one_line(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), is_invisible)
}

/// In double quotes, and cut to about `limit` bytes.
pub fn quoted(bytes: &[u8], limit: usize) -> String {
    let shown = &bytes[..boundary(bytes, limit)];
    let text = escape(shown, |character| is_invisible(character) || matches!(character, '"' | '\\'));
    match bytes.len() - shown.len() {
        0 => format!("\"{text}\""),
        rest => format!("\"{text}\" and {rest} more bytes"),
    }
}

pub const TAIL_LINES: usize = 20;

/// The end of `bytes`, for a failure report.
pub fn tail(bytes: &[u8]) -> String {
    last_lines(bytes, TAIL_LINES)
}

pub fn last_lines(bytes: &[u8], lines: usize) -> String {
    let bytes = bytes.trim_ascii_end();
    let window = &bytes[boundary(bytes, bytes.len().saturating_sub(200 * lines))..];
    let mut breaks = window.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n');
    let shown = &window[breaks.nth(lines - 1).map_or(0, |(at, _)| at + 1)..];
    format!("{}{}", if shown.len() < bytes.len() { "…\n" } else { "" }, printable(shown))
}

/// The nearest offset at or before `at` that does not split a character.
pub fn boundary(bytes: &[u8], at: usize) -> usize {
    let at = at.min(bytes.len());
    let starts_character = |offset: &usize| bytes.get(*offset).is_none_or(|byte| byte & 0xc0 != 0x80);
    (at.saturating_sub(3)..=at).rev().find(starts_character).unwrap_or(at)
}

/// A path as a URI: relative, or with `file://`.
pub fn as_uri(path: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", path.trim_start_matches("./").bytes().map(encode).collect::<String>())
}

/// `1 pair`, `2 pairs`.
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

    proptest! {
        #[test]
        fn nothing_invisible_survives(bytes: Vec<u8>, text in "\\PC*[\\x00-\\x1f\\x7f-\\x9f\u{202e}]\\PC*") {
            prop_assert!(!one_line(&bytes).chars().chain(one_line(&text).chars()).any(is_invisible));
        }
    }
}
