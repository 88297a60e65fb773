//! Hex with something between its bytes or words, as `od`, `xxd`, `hexdump -C`, fingerprints and array literals have it.

use super::decoded::{nibble, readable_parts};
use super::view::{View, WHOLE};
use crate::bits::{Bits, repeated};

/// Decodes each stretch of separated hex. `hex` marks the hex digits in `bytes`.
pub(super) fn decode(bytes: &[u8], hex: &Bits, view: &mut View) {
    // Eight groups of two digits in a row at a distance of three, six at a distance of six, or six groups of four digits.
    let starts = hex.matching(|hex| {
        let narrow = hex & hex >> 1 & !hex >> 2;
        let wide = narrow >> 2 & hex & hex >> 1;
        let (apart, wide) = (repeated(narrow, 6, 2), repeated(wide, 5, 2));
        repeated(narrow, 3, 3) | apart & apart >> 12 | wide & wide >> 10
    });

    let mut at = 0;
    let mut decoded = Vec::new();
    let mut places = Vec::new();
    while let Some(start) = starts.next_set(at) {
        let width = hex.next_clear(start) - start;
        decoded.clear();
        places.clear();
        at = start;
        // Offsets and the column of characters are passed over, because their words have other lengths.
        let mut next = start;
        let mut in_row = 0;
        while let Some(word) = hex.next_set(next).filter(|word| word - at < 80) {
            next = hex.next_clear(word);
            let is_apart = !bytes.get(next).is_some_and(u8::is_ascii_alphanumeric)
                && !bytes[..word].last().is_some_and(|byte| byte.is_ascii_alphabetic() && *byte != b'x');
            let gap = &bytes[at..word];
            let is_new_row = gap.contains(&b'\n');
            let is_near = is_new_row
                || gap.len() <= 4
                    && gap.iter().all(|byte| b" :,0x-".contains(byte))
                    && !(in_row >= 16 && gap.starts_with(b"  "));
            if (next - word == width || next - word == 2) && is_apart && is_near {
                decoded.extend(
                    bytes[word..next].as_chunks().0.iter().map(|[high, low]| nibble(*high) << 4 | nibble(*low)),
                );
                in_row = if is_new_row { 0 } else { in_row } + decoded.len() - places.len();
                places.resize(decoded.len(), word);
                at = next;
            }
        }
        at = at.max(start + 1);
        readable_parts(&decoded, |part| {
            for index in part {
                // To the end of its line, where the same byte may be shown as a character.
                let rest = &bytes[places[index]..bytes.len().min(places[index] + 80)];
                view.begin(places[index]..places[index] + memchr::memchr(b'\n', rest).unwrap_or(2), WHOLE);
                view.bytes.push(decoded[index]);
            }
            view.separate();
        });
    }
}
