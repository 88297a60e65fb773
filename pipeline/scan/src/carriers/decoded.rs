//! What the decoders of base64, hex and dumps share: reading a digit, and telling text from noise.

use std::ops::Range;

use crate::magic::starts_container;

/// The shortest stretch of decoded bytes that counts as text. Noise has such a stretch once in ten thousand.
pub(super) const MIN_TEXT: usize = 11;

/// Returns the value of a hex digit, in either case.
pub(super) fn nibble(digit: u8) -> u8 {
    (digit & 0xf) + 9 * (digit >> 6)
}

/// Visits each range of decoded bytes that is text, and then the rest from where an archive starts.
pub(super) fn readable_parts(decoded: &[u8], mut visit: impl FnMut(Range<usize>)) {
    // Zeroes count, for UTF-16 and tar.
    let is_text = |byte: &u8| (byte.wrapping_sub(0x20) < 0x5f) | matches!(byte, 0 | b'\t' | b'\n' | b'\r' | 0x1b);
    let container = if decoded.len() >= 24 { starts_container(decoded) } else { None };
    let text = &decoded[..container.unwrap_or(decoded.len())];
    let mut at = 0;
    while let Some(window) = text.get(at..at + MIN_TEXT) {
        let others =
            window.iter().enumerate().fold(0u32, |others, (index, byte)| others | u32::from(!is_text(byte)) << index);
        if others != 0 {
            at += others.ilog2() as usize + 1;
            continue;
        }
        // Text goes on through characters that are not ASCII, as long as they are valid.
        let valid = text[at..].utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
        let end = at + text[at..at + valid].iter().position(|byte| byte.is_ascii() && !is_text(byte)).unwrap_or(valid);
        visit(at..end);
        at = end;
    }
    if let Some(start) = container {
        visit(start..decoded.len());
    }
}
