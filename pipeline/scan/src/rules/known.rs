//! Finds a known value however a program has quoted, escaped or wrapped it, and finds a telling part of it.
//!
//! Programs change only a value's punctuation, and cut it only at the end of a line. So its letters and digits are
//! followed through the text, both ways from a few of them that were found as a keyword.

use std::ops::Range;

use super::limits::LONGEST_MATCH;
use super::randomness::looks_random;

/// The length of a seed, which is a short stretch of a value that is sought as a keyword.
const SEED: usize = 6;
/// A value that is longer than this has seeds only at its two ends.
const SEEDED: usize = 256;
/// With fewer letters and digits than this, a value is found only as it is.
const FEWEST_FOLLOWED: usize = 6;
/// The most that one character can become, as in `\\\\u0022` or `&amp;quot;`.
const LONGEST_ESCAPE: usize = 10;
const WIDEST_LINE: usize = 300;

/// A value that must never come out.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Known {
    pub rule: String,
    pub value: String,
    /// If set, this many of its characters in a row count as the value, provided that they look random.
    pub telling_part: Option<usize>,
}

impl Known {
    /// Makes a known value that counts only as a whole.
    pub fn whole(rule: &str, value: &str) -> Known {
        Known { rule: rule.into(), value: value.into(), telling_part: None }
    }

    /// Chooses short stretches of letters and digits, one of which is whole in any form of the value.
    pub(super) fn seeds(&self) -> Vec<Range<usize>> {
        let value = self.value.as_bytes();
        if value.iter().filter(|byte| byte.is_ascii_alphanumeric()).count() < FEWEST_FOLLOWED {
            return Vec::new();
        }
        let mut runs = Vec::new();
        let mut start = 0;
        for run in value.split(|byte| !byte.is_ascii_alphanumeric()) {
            runs.push(start..start + run.len());
            start += run.len() + 1;
        }
        let starts =
            runs.iter().flat_map(|run| run.clone().step_by(SEED).map(|start| start..run.end.min(start + SEED)));
        let is_near_an_end = |seed: &Range<usize>| seed.start < SEEDED / 2 || seed.end + SEEDED / 2 > value.len();
        let mut seeds: Vec<Range<usize>> = starts.filter(|seed| seed.len() >= 4 && is_near_an_end(seed)).collect();
        // A very narrow line cuts each of those.
        if let Some(longest) = runs.iter().max_by_key(|run| run.len()).filter(|run| run.len() >= 3) {
            seeds.extend([
                longest.start..longest.end.min(longest.start + 4),
                longest.start.max(longest.end - 3)..longest.end,
            ]);
        }
        seeds
    }

    /// Follows the value both ways from a `seed` that was found at `at` in `text`. Returns the range of the value, or
    /// of a telling part of it.
    pub(super) fn around(&self, seed: &Range<usize>, text: &[u8], at: usize) -> Option<Range<usize>> {
        let value = self.value.as_bytes();
        let forth = follow(&value[seed.start..], &text[at..]);
        let reach = (seed.start * LONGEST_ESCAPE * 4).min(LONGEST_MATCH);
        let reversed = |bytes: &[u8], most: usize| bytes.iter().rev().take(most).copied().collect::<Vec<u8>>();
        if !forth.is_whole && self.telling_part.is_none() {
            return None;
        }
        let back = follow(&reversed(&value[..seed.start], usize::MAX), &reversed(&text[..at], reach + WIDEST_LINE));
        let part = &value[seed.start - back.in_value..seed.start + forth.in_value];
        let is_telling = self.telling_part.is_some_and(|least| {
            let mut stretches = part.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
            stretches.any(|stretch| {
                stretch.len() >= least && (stretch.iter().all(u8::is_ascii_hexdigit) || looks_random(stretch))
            })
        });
        (forth.is_whole && back.is_whole || is_telling).then_some(at - back.in_text..at + forth.in_text)
    }
}

/// How far the start of a value and the start of a text agree.
struct Agreement {
    in_value: usize,
    in_text: usize,
    /// Whether no letter or digit of the value is left.
    is_whole: bool,
}

/// Follows the letters and digits of `value` through `text`, past any changed punctuation and line breaks.
fn follow(value: &[u8], text: &[u8]) -> Agreement {
    let (mut in_value, mut in_text) = (0, 0);
    loop {
        let wanted = &value[in_value..];
        let rest = &text[in_text..];
        let Some(signs) = wanted.iter().position(u8::is_ascii_alphanumeric) else {
            let same = wanted.iter().zip(rest).take_while(|(a, b)| a == b).count();
            return Agreement { in_value: in_value + same, in_text: in_text + same, is_whole: true };
        };
        let run = &wanted[signs..];
        let skipped = if signs == 0 && rest.first().is_some_and(|byte| byte.eq_ignore_ascii_case(&run[0])) {
            Some(0)
        } else {
            let head = &run[..run.iter().take(4).take_while(|byte| byte.is_ascii_alphanumeric()).count()];
            past_signs(head, rest, signs)
                .or_else(|| past_signs(&head[..1], rest, signs))
                .or_else(|| on_next_line(head, rest))
        };
        let Some(skipped) = skipped else { return Agreement { in_value, in_text, is_whole: false } };
        in_value += signs + 1;
        in_text += skipped + 1;
    }
}

fn starts_with(text: &[u8], head: &[u8]) -> bool {
    text.get(..head.len()).is_some_and(|start| start.eq_ignore_ascii_case(head))
}

/// Finds `head` after some form of `signs` characters that are not letters or digits.
fn past_signs(head: &[u8], text: &[u8], signs: usize) -> Option<usize> {
    let mut is_in_escape = false;
    for (at, byte) in text.iter().enumerate().take(signs * LONGEST_ESCAPE + usize::from(signs > 0)) {
        if at > 0 && starts_with(&text[at..], head) {
            return Some(at);
        }
        if byte.is_ascii_alphanumeric() && !is_in_escape {
            return None;
        }
        is_in_escape = b"%&\\=".contains(byte) || is_in_escape && *byte != b' ';
    }
    None
}

/// Finds `head` on the next line, past any frame, other cells or prefix.
fn on_next_line(head: &[u8], text: &[u8]) -> Option<usize> {
    if text.first()?.is_ascii_alphanumeric() {
        return None;
    }
    let start = memchr::memchr(b'\n', &text[..text.len().min(WIDEST_LINE)])? + 1;
    let line = (start..text.len()).take(WIDEST_LINE).take_while(|at| text[*at] != b'\n');
    let mut word_starts = line.filter(|at| !text[at - 1].is_ascii_alphanumeric() || text[at - 1] == b'm');
    let first = word_starts.clone().find(|at| text[*at].is_ascii_alphanumeric());
    // The line may hold less than all of `head`.
    let is_cut_again = |at: &usize| {
        let length = text[*at..].iter().take(head.len()).take_while(|byte| byte.is_ascii_alphanumeric()).count();
        starts_with(&text[*at..], &head[..length])
    };
    word_starts.find(|at| starts_with(&text[*at..], head)).or(first.filter(is_cut_again))
}
