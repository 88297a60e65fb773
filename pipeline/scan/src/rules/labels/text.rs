//! Small steps through text that the finders of labels share.

use std::ops::Range;

/// The ranges of the secrets that have been found, each with its rule.
pub(crate) type Found = Vec<(&'static str, Range<usize>)>;

/// Returns the rest of the line from `start`, up to `most` bytes.
pub(super) fn rest_of_line(bytes: &[u8], start: usize, most: usize) -> &[u8] {
    let rest = &bytes[start..bytes.len().min(start + most)];
    &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
}

/// Returns the first place from `at` whose byte is not in `set`. It looks at most 200 bytes ahead.
pub(super) fn past(bytes: &[u8], at: usize, set: &[u8]) -> usize {
    at + bytes[at..].iter().take(200).take_while(|byte| set.contains(byte)).count()
}

/// Whether the text reads as `NAME=VALUE`. The padding of base64 does not.
pub(super) fn has_assignment(text: &[u8]) -> bool {
    text.split(|byte| *byte == b'=').nth(1).is_some_and(|rest| !rest.is_empty())
}
