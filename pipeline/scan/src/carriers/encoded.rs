//! base64 and hex, at any alignment and over any number of lines.
//!
//! Most of what looks encoded is a hash, a path or a name, and decodes to noise. So only those decoded stretches are
//! kept that are text, or that start an archive.

use std::ops::Range;

use super::bits::Bits;
use super::{View, WHOLE};
use crate::containers::starts_container;

/// Twelve bytes of base64.
const MIN_RUN: u32 = 16;
/// In bytes. Noise has such a stretch once in ten thousand.
const MIN_TEXT: usize = 10;

const fn table(digits: &[u8]) -> [u8; 256] {
    let (mut table, mut index) = ([u8::MAX; 256], 0);
    while index < digits.len() {
        table[digits[index] as usize] = index as u8;
        index += 1;
    }
    table
}

const SEXTETS: [u8; 256] = {
    let mut table = table(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    (table[b'-' as usize], table[b'_' as usize]) = (62, 63);
    table
};

fn is_digit(byte: u8) -> bool {
    byte.wrapping_sub(b'0') < 10
}

fn is_hex(byte: u8) -> bool {
    is_digit(byte) | ((byte | 0x20).wrapping_sub(b'a') < 6)
}

fn is_base64(byte: u8) -> bool {
    is_digit(byte)
        | ((byte | 0x20).wrapping_sub(b'a') < 26)
        | (byte == b'+')
        | (byte == b'/')
        | (byte == b'-')
        | (byte == b'_')
}

fn nibble(digit: u8) -> u8 {
    (digit & 0xf) + 9 * (digit >> 6)
}

/// Digits of an encoding, gathered from the lines that they are spread over.
#[derive(Default)]
struct Run {
    values: Vec<u8>,
    /// For each line, its first digit's index and its place in the input.
    lines: Vec<(usize, Range<usize>)>,
    decoded: Vec<u8>,
}

pub(super) fn decode_runs(bytes: &[u8], view: &mut View) {
    let mut run = Run::default();
    each_run(bytes, &Bits::of(bytes, is_base64), &mut run, |run| {
        // Encoded text is rich in capitals, and paths and hashes are not.
        let capitals = |line: &Range<usize>| {
            bytes[line.clone()].iter().map(|byte| usize::from(byte.is_ascii_uppercase())).sum::<usize>()
        };
        if run.lines.iter().map(|(_, line)| capitals(line)).sum::<usize>() < 3 {
            return;
        }
        run.gather(bytes, |digit| SEXTETS[usize::from(digit)]);
        for skipped in 0..4 {
            let (groups, rest) = run.values[skipped..].as_chunks::<4>();
            let decode = |[a, b, c, d]: &[u8; 4]| [a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d];
            run.decoded.clear();
            run.decoded.extend(groups.iter().flat_map(decode));
            run.decoded.extend(
                &decode(&std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)))
                    [..rest.len().saturating_sub(1)],
            );
            run.keep_readable(view, skipped, (4, 3));
        }
    });
    each_run(bytes, &Bits::of(bytes, is_hex), &mut run, |run| {
        run.gather(bytes, nibble);
        for skipped in 0..2 {
            run.decoded.clear();
            run.decoded.extend(run.values[skipped..].as_chunks().0.iter().map(|[high, low]| high << 4 | low));
            run.keep_readable(view, skipped, (2, 1));
        }
    });
}

fn each_run(bytes: &[u8], digits: &Bits, run: &mut Run, mut visit: impl FnMut(&mut Run)) {
    let long = digits.and_ahead(1).and_ahead(2).and_ahead(4).and_ahead(MIN_RUN / 2);
    let mut at = 0;
    while let Some(mut start) = long.next_set(at) {
        run.lines.clear();
        let mut count = 0;
        loop {
            at = digits.next_clear(start);
            run.lines.push((count, start..at));
            count += at - start;
            // A line break, perhaps with indentation, does not end a run. A short line does.
            let gap = bytes[at..].iter().take(64).take_while(|byte| byte.is_ascii_whitespace()).count();
            let goes_on = at - start >= MIN_RUN as usize
                && bytes[at..at + gap].contains(&b'\n')
                && digits.next_clear(at + gap) > at + gap;
            if !goes_on {
                break;
            }
            start = at + gap;
        }
        visit(run);
    }
}

impl Run {
    fn gather(&mut self, bytes: &[u8], value: impl Fn(u8) -> u8) {
        self.values.clear();
        self.lines
            .iter()
            .for_each(|(_, line)| self.values.extend(bytes[line.clone()].iter().map(|digit| value(*digit))));
    }

    /// `decoded` came from the digits after the first `skipped`, at `ratio` digits to a byte.
    fn keep_readable(&self, view: &mut View, skipped: usize, ratio: (u8, u8)) {
        let (per, of) = (usize::from(ratio.0), usize::from(ratio.1));
        readable_parts(&self.decoded, |part| {
            let mut at = part.start;
            while at < part.end {
                let digit = skipped + at * per / of;
                let next = self.lines.partition_point(|(first, _)| *first <= digit);
                let (first, line) = &self.lines[next - 1];
                let end = ((first + line.len() - skipped) * of).div_ceil(per).clamp(at + 1, part.end);
                // The last byte may have digits on two lines, and then stands for both and the break between them.
                let is_split = skipped + (end * per).div_ceil(of) > first + line.len();
                let reach = self.lines.get(next).filter(|_| is_split).map(|(_, next)| next.start + 1);
                view.begin(line.start + digit - first..line.end, ratio);
                view.bytes.extend_from_slice(&self.decoded[at..end - usize::from(reach.is_some())]);
                if let Some(reach) = reach {
                    view.begin(line.end.saturating_sub(2).max(line.start)..reach, WHOLE);
                    view.bytes.push(self.decoded[end - 1]);
                }
                at = end;
            }
            view.separate();
        });
    }
}

fn readable_parts(decoded: &[u8], mut keep: impl FnMut(Range<usize>)) {
    // Zeroes count, for UTF-16 and tar.
    let is_text = |byte: &u8| (byte.wrapping_sub(0x20) < 0x5f) | matches!(byte, 0 | b'\t' | b'\n' | b'\r' | 0x1b);
    let container = (decoded.len() >= 24).then(|| starts_container(decoded)).flatten();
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
        keep(at..end);
        at = end;
    }
    container.into_iter().for_each(|start| keep(start..decoded.len()));
}

/// Hex with something between its bytes or words, as `od`, `xxd`, `hexdump -C`, fingerprints and array literals have it.
pub(super) fn decode_dumps(bytes: &[u8], view: &mut View) {
    let hex = Bits::of(bytes, is_hex);
    let pair = hex.and_ahead(1);
    // Six groups in a row, of two digits at a distance of three or six, or of four digits at a distance of five.
    let groups =
        |width: u32| hex.derive(|index| pair.ahead(index, 0) & pair.ahead(index, width - 2) & !hex.ahead(index, width));
    let (narrow, wide) = (groups(2), groups(4));
    let repeats = |groups: &Bits, index, stride: u32| {
        (0..6).fold(u64::MAX, |all, count| all & groups.ahead(index, count * stride))
    };
    let starts = hex.derive(|index| repeats(&narrow, index, 3) | repeats(&narrow, index, 6) | repeats(&wide, index, 5));

    let (mut at, mut decoded, mut places) = (0, Vec::new(), Vec::new());
    while let Some(start) = starts.next_set(at) {
        let width = hex.next_clear(start) - start;
        decoded.clear();
        places.clear();
        at = start;
        // Offsets and the column of characters are passed over, because their words have other lengths.
        let mut next = start;
        while let Some(word) = hex.next_set(next).filter(|word| word - at < 80) {
            next = hex.next_clear(word);
            let is_apart = !bytes.get(next).is_some_and(u8::is_ascii_alphanumeric)
                && !bytes[..word].last().is_some_and(|byte| byte.is_ascii_alphabetic() && *byte != b'x');
            let is_near = word - at <= 4 || bytes[at..word].contains(&b'\n');
            if (next - word == width || next - word == 2) && is_apart && is_near {
                decoded.extend(
                    bytes[word..next].as_chunks().0.iter().map(|[high, low]| nibble(*high) << 4 | nibble(*low)),
                );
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
