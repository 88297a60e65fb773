//! Regexes on output, which need not be UTF-8.
//!
//! In the regex syntax, `.` and the classes match only valid characters. One stray byte would end every such match.

use regex::bytes::Regex;

/// Returns the number of the first line on which `regex` matches. A byte that is not UTF-8 counts as one character.
pub fn find(regex: &Regex, bytes: &[u8]) -> Option<usize> {
    match str::from_utf8(bytes) {
        Ok(_) => line_of_match(regex, bytes),
        Err(_) => {
            line_of_match(regex, bytes).or_else(|| line_of_match(regex, String::from_utf8_lossy(bytes).as_bytes()))
        }
    }
}

fn line_of_match(regex: &Regex, bytes: &[u8]) -> Option<usize> {
    let start = regex.find(bytes)?.start();
    // No line follows the last line break, so `^\d*$` must not match there.
    let is_past_last_line = start == bytes.len() && bytes.ends_with(b"\n");
    if is_past_last_line { None } else { Some(line_at(bytes, start)) }
}

/// The number of the line that holds the byte at `offset`.
pub(crate) fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &bytes[..offset]).count()
}

/// Whether any fair reading of a line matches: with or without the spaces at its end, and as UTF-8 or Latin-1.
pub(crate) fn matches_any_reading(regex: &Regex, line: &[u8]) -> bool {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let matches = |line: &[u8]| regex.is_match(line) || regex.is_match(line.trim_ascii_end());
    if str::from_utf8(line).is_ok() {
        return matches(line);
    }
    let mut as_latin_1 = String::new();
    for chunk in line.utf8_chunks() {
        as_latin_1.push_str(chunk.valid());
        as_latin_1.extend(chunk.invalid().iter().copied().map(char::from));
    }
    matches(line) || matches(String::from_utf8_lossy(line).as_bytes()) || matches(as_latin_1.as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn regex(pattern: &str) -> Regex {
        Regex::new(&format!("(?m){pattern}")).unwrap()
    }

    #[test]
    fn a_match_has_its_line_and_there_is_none_after_the_last() {
        assert_eq!(find(&regex(r"^\d*$"), b"a\n12\n"), Some(2));
        assert_eq!(find(&regex(r"^\d*$"), b"a\nb\n"), None);
        assert_eq!(find(&regex("^$"), b"a\n\nb\n"), Some(2));
        assert_eq!(find(&regex("^$"), b""), Some(1));
        assert_eq!(find(&regex("^$"), b"a"), None);
    }

    #[test]
    fn latin_1_does_not_pass_for_utf_8_but_cannot_hide_a_forbidden_line() {
        assert_eq!(find(&regex("café"), b"caf\xe9"), None);
        assert_eq!(find(&regex(r"(?-u)caf\xe9"), b"caf\xe9"), Some(1));
        for pattern in ["café", r"^\w+$", r"(?-u)\xe9", r"\x{fffd}"] {
            assert!(matches_any_reading(&regex(pattern), b"caf\xe9\n"), "{pattern}");
        }
        assert!(!matches_any_reading(&regex("cafe"), b"caf\xe9\n"));
    }

    #[test]
    fn the_end_of_a_line_is_seen_with_and_without_its_spaces() {
        for pattern in ["a$", r"\s$", r" \r"] {
            assert!(matches_any_reading(&regex(pattern), b"a \r\n"), "{pattern}");
        }
        assert!(!matches_any_reading(&regex(r"\s$"), b"a\n"));
    }

    proptest! {
        #[test]
        fn no_bytes_stop_a_dot(middle in prop::collection::vec(11..=255u8, 0..8)) {
            let line = [b"ERROR ", &middle[..], b" failed\n"].concat();
            prop_assert_eq!(find(&regex("^ERROR.*failed$"), &line), Some(1));
            prop_assert!(matches_any_reading(&regex("^ERROR.*failed$"), &line));
        }
    }
}
