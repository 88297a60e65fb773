//! Encodings that can hide a secret from a plain search.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// Shorter runs cannot hold a secret.
const MIN_RUN: usize = 20;
const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_allow_trailing_bits(true)
    .with_decode_padding_mode(DecodePaddingMode::Indifferent);
const BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);

/// Takes decoded bytes, and the way from a range of them back to the range that they came from.
pub(crate) type Visitor<'a> = dyn FnMut(&[u8], &dyn Fn(Range<usize>) -> Range<usize>) + 'a;

pub(crate) fn decode(bytes: &[u8], visit: &mut Visitor) {
    without_terminal_codes(bytes, visit);
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/-_\r\n".contains(&byte);
    let mut start = 0;
    for run in bytes.split(|byte| !is_base64(*byte)) {
        if run.len() >= MIN_RUN {
            let whole = start..start + run.len();
            let digits = run.iter().filter(|byte| !byte.is_ascii_whitespace());
            let digits: Vec<u8> = digits
                .map(|byte| match byte {
                    b'-' => b'+',
                    b'_' => b'/',
                    other => *other,
                })
                .collect();
            for skipped in 0..4.min(digits.len()) {
                let aligned = &digits[skipped..];
                let decoded = BASE64.decode(&aligned[..aligned.len() - usize::from(aligned.len() % 4 == 1)]);
                visit(&decoded.unwrap_or_default(), &|_| whole.clone());
            }
            for hex in digits.split(|byte| !byte.is_ascii_hexdigit()).filter(|hex| hex.len() >= MIN_RUN) {
                for aligned in [hex, &hex[1..]] {
                    visit(&hex::decode(&aligned[..aligned.len() & !1]).unwrap_or_default(), &|_| whole.clone());
                }
            }
        }
        start += run.len() + 1;
    }
}

fn without_terminal_codes(bytes: &[u8], visit: &mut Visitor) {
    let (mut plain, mut copied) = (Vec::new(), 0);
    // Where each kept stretch starts, in the plain text and in the original.
    let mut stretches = vec![(0, 0)];
    for at in memchr::memmem::find_iter(bytes, b"\x1b[") {
        let Some(length) = bytes[at + 2..].iter().take(64).position(|byte| !(0x20..0x40).contains(byte)) else {
            continue;
        };
        if at >= copied {
            plain.extend_from_slice(&bytes[copied..at]);
            copied = at + 2 + length + usize::from(bytes[at + 2 + length] >= 0x40);
            stretches.push((plain.len(), copied));
        }
    }
    if copied > 0 {
        plain.extend_from_slice(&bytes[copied..]);
        let origin = |at: usize| {
            let (plain_start, start) = stretches[stretches.partition_point(|(start, _)| *start <= at) - 1];
            start + at - plain_start
        };
        visit(&plain, &|range| origin(range.start)..origin(range.end - 1) + 1);
    }
}
