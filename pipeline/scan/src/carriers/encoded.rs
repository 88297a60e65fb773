//! base64 and hex, at any alignment and over any number of lines.
//!
//! Most of what looks encoded is a hash, a path or a name, and decodes to noise. So only those decoded stretches are
//! kept that are text, or that start an archive.

use std::ops::Range;

use super::decoded::{MIN_TEXT, nibble, readable_parts};
use super::view::{View, WHOLE};
use crate::bits::{Bits, equal, repeated, within};
use crate::magic::may_start_container;

/// The fewest digits that are decoded. In base64 they make twelve bytes.
const MIN_RUN: u32 = 16;
/// A run of this many digits is decoded at every alignment. A shorter one is decoded only where a first look shows text
/// or an archive's start.
const ALWAYS_DECODED: usize = 512;

/// Lines of at least this many digits are joined whatever stands before them.
const PREFIXED: usize = 48;
const LONGEST_PREFIX: usize = 200;

/// Makes the table of each digit's value in an alphabet.
const fn table(digits: &[u8]) -> [u8; 256] {
    let mut table = [u8::MAX; 256];
    let mut index = 0;
    while index < digits.len() {
        table[digits[index] as usize] = index as u8;
        index += 1;
    }
    table
}

/// The value of each digit of base64, in both of its alphabets.
const SEXTETS: [u8; 256] = {
    let mut table = table(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    table[b'-' as usize] = 62;
    table[b'_' as usize] = 63;
    table
};

/// Digits of an encoding, gathered from the lines that they are spread over.
#[derive(Default)]
struct Run {
    values: Vec<u8>,
    /// For each line, its first digit's index and its place in the input.
    lines: Vec<(usize, Range<usize>)>,
    decoded: Vec<u8>,
}

/// Decodes each run of base64, each run of hex, and each hex dump.
pub(super) fn decode(bytes: &[u8], view: &mut View) {
    let [base64, capitals, hex, low_digits] = Bits::of(bytes, |bytes| {
        let digits = within(bytes, b'0', b'9');
        let folded = bytes | wide::u8x16::splat(0x20);
        let signs = equal(bytes, b'+') | equal(bytes, b'/') | equal(bytes, b'-') | equal(bytes, b'_');
        [
            digits | within(folded, b'a', b'z') | signs,
            within(bytes, b'A', b'Z'),
            digits | within(folded, b'a', b'f'),
            within(bytes, b'0', b'7'),
        ]
    });
    let mut run = Run::default();
    each_run(bytes, &base64, &mut run, |run| {
        // Encoded text is rich in capitals, and paths and hashes are not.
        if run.lines.iter().map(|(_, line)| capitals.count_few(line.clone())).sum::<usize>() >= 3 {
            run.decode_base64(bytes, view);
        }
    });
    // In hex of ASCII, every second digit is below 8. Most runs are hashes, which this rules out at once.
    let text_starts = low_digits.matching(|low| {
        let eight = repeated(low, 2, 3);
        eight & eight >> (2 * (MIN_TEXT as u32 - 8))
    });
    each_run(bytes, &hex, &mut run, |run| {
        let is_noise = matches!(&run.lines[..], [(_, line)] if line.len() < ALWAYS_DECODED
            && text_starts.count_few(line.clone()) == 0
            && !may_start_hex_container(&bytes[line.clone()]));
        if !is_noise {
            run.decode_hex(bytes, view);
        }
    });
    super::dumps::decode(bytes, &hex, view);
}

/// Whether hex digits could start a container, at either alignment. There must be at least [`MIN_RUN`] of them.
fn may_start_hex_container(digits: &[u8]) -> bool {
    let head = digits[..13].iter().fold(0, |head, digit| head << 4 | u64::from(nibble(*digit)));
    may_start_container(head << 12) || may_start_container(head << 16)
}

/// Visits each run of `digits` that is long enough, with the lines that continue it. `run` is reused as a buffer.
fn each_run(bytes: &[u8], digits: &Bits, run: &mut Run, mut visit: impl FnMut(&mut Run)) {
    let long = digits.matching(|digits| repeated(digits, 1, MIN_RUN.ilog2()));
    let mut at = 0;
    while let Some(mut start) = long.next_set(at) {
        run.lines.clear();
        let mut count = 0;
        let mut was_signed = false;
        loop {
            at = digits.next_clear(start);
            // The sign of a diff is a digit too.
            let is_sign = (at - start) % 4 == 1 && at - start > PREFIXED && matches!(bytes[start], b'+' | b'-');
            let is_signed = is_sign && bytes.get(at..at + 2) == Some(&[b'\n', bytes[start]]) || was_signed;
            let first = start + usize::from(is_signed && at > start + 1);
            run.lines.push((count, first..at));
            count += at - first;
            // A line break, perhaps with indentation, does not end a run. A short line does.
            let gap = bytes[at..].iter().take(64).take_while(|byte| byte.is_ascii_whitespace()).count();
            let indented = || {
                Some(at + gap).filter(|next| {
                    at - start >= MIN_RUN as usize
                        && bytes[at..*next].contains(&b'\n')
                        && digits.next_clear(*next) > *next
                })
            };
            let Some(next) = under_prefix(bytes, digits, first..at).or_else(indented) else { break };
            was_signed = is_signed && bytes[next] == bytes[start];
            start = next;
        }
        visit(run);
    }
}

/// Returns where the digits go on if the next line has some from the same column up to its end, as in a log that puts a
/// prefix on each line.
fn under_prefix(bytes: &[u8], digits: &Bits, line: Range<usize>) -> Option<usize> {
    if line.len() < PREFIXED || !line.len().is_multiple_of(4) {
        return None;
    }
    let line_end = |at: usize| {
        let closing = bytes[at..].iter().take(6).take_while(|byte| b"=\"',\r".contains(byte)).count();
        bytes.get(at + closing).is_none_or(|byte| *byte == b'\n').then_some(at + closing + 1)
    };
    let next_line = line_end(line.end)?;
    let lead = &bytes[line.start.saturating_sub(LONGEST_PREFIX)..line.start];
    let next = next_line + memchr::memrchr(b'\n', lead).map_or(lead.len(), |at| lead.len() - at - 1);
    let is_under = next > next_line
        && next < bytes.len()
        && digits.next_clear(next - 1) == next - 1
        && !bytes[next_line..next].contains(&b'\n');
    if !is_under {
        return None;
    }
    let end = digits.next_clear(next);
    (end > next && end - next <= line.len() && line_end(end).is_some()).then_some(next)
}

impl Run {
    fn decode_base64(&mut self, bytes: &[u8], view: &mut View) {
        self.gather(bytes, |digit| SEXTETS[usize::from(digit)]);
        // These three bits of a group become the top bits of its three bytes.
        let [first, second, third] = [0, 1, 2].map(|offset| &self.values[offset..]);
        self.decoded.clear();
        self.decoded.extend(first.iter().zip(second).zip(third).map(|((a, b), c)| a & 32 | b & 8 | c & 2));
        let with_text = self.alignments_with_text(4, 3);
        let may_be_archive = |from: usize| {
            may_start_container(
                self.values[from..].iter().take(8).fold(0, |head, value| head << 6 | u64::from(*value)) << 16,
            )
        };
        // The data may be the last part of a URL's path.
        let last_part =
            memchr::memrchr(b'/', &bytes[self.lines[0].1.clone()]).map(|at| at + 1).filter(|at| may_be_archive(*at));
        let wanted: [bool; 4] = std::array::from_fn(|skipped| {
            with_text & 1 << skipped != 0 || last_part.is_some_and(|at| at % 4 == skipped) || may_be_archive(skipped)
        });
        for skipped in (0..4).filter(|skipped| wanted[*skipped]) {
            let (groups, rest) = self.values[skipped..].as_chunks::<4>();
            let decode = |[a, b, c, d]: &[u8; 4]| [a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d];
            self.decoded.clear();
            self.decoded.extend(groups.iter().flat_map(decode));
            self.decoded.extend(
                &decode(&std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)))
                    [..rest.len().saturating_sub(1)],
            );
            self.add_readable(view, skipped, (4, 3));
        }
    }

    fn decode_hex(&mut self, bytes: &[u8], view: &mut View) {
        self.gather(bytes, nibble);
        self.decoded.clear();
        self.decoded.extend(self.values.iter().map(|value| value & 8));
        let with_text = self.alignments_with_text(2, MIN_TEXT);
        for skipped in 0..2 {
            let head =
                self.values[skipped..].iter().take(12).fold(0, |head, value| head << 4 | u64::from(*value)) << 16;
            if with_text & 1 << skipped != 0 || may_start_container(head) {
                self.decoded.clear();
                self.decoded.extend(self.values[skipped..].as_chunks().0.iter().map(|[high, low]| high << 4 | low));
                self.add_readable(view, skipped, (2, 1));
            }
        }
    }

    /// Returns a bit for each alignment at which `count` groups of `size` digits in a row are ASCII. `decoded` must be
    /// zero at each digit that starts such a group.
    #[inline(always)]
    fn alignments_with_text(&mut self, size: u32, count: usize) -> u64 {
        if self.values.len() >= ALWAYS_DECODED {
            return u64::MAX;
        }
        let length = self.decoded.len();
        self.decoded.resize(length + 128, 1);
        let mut starts = 0;
        for window in (0..length).step_by(64).filter_map(|at| self.decoded[at..].first_chunk::<96>()) {
            let mask = |sixteen: &[u8; 16]| u128::from(equal(wide::u8x16::from_array(*sixteen), 0).to_bitmask());
            let ascii = window.as_chunks().0.iter().rev().fold(0, |ascii, sixteen| ascii << 16 | mask(sixteen));
            starts |= (0..count as u32).fold(u128::MAX, |all, group| all & ascii >> (group * size)) as u64;
        }
        [32, 16, 8, 4, 2].into_iter().filter(|half| *half >= size).fold(starts, |starts, half| starts | starts >> half)
    }

    /// Fills `values` with the value of each digit of the run.
    fn gather(&mut self, bytes: &[u8], value: impl Fn(u8) -> u8) {
        self.values.clear();
        for (_, line) in &self.lines {
            self.values.extend(bytes[line.clone()].iter().map(|digit| value(*digit)));
        }
    }

    /// Adds the readable parts of `decoded` to the view. It came from the digits after the first `skipped`, at `ratio`
    /// digits to a byte.
    fn add_readable(&self, view: &mut View, skipped: usize, ratio: (u8, u8)) {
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
                let reach = if is_split { self.lines.get(next).map(|(_, next)| next.start + 1) } else { None };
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
