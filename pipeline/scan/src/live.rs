//! Masks output that must be shown as it comes, and that may bring a secret in pieces.

use std::borrow::Cow;

use crate::hit::Hit;
use crate::redaction::{ordered, redact};
use crate::rules::LONGEST_MATCH;
use crate::search::Search;
use crate::{Cleared, ClearedBytes, Gate, Place};

/// The longest unfinished word that is held back. A longer one is shown without waiting for its end.
const LONGEST_HELD: usize = 4096;

/// A stream of output that is masked piece by piece.
pub struct Live<'a> {
    gate: &'a Gate,
    /// The end of what has been shown, raw, and then what has not.
    recent: Vec<u8>,
    /// How many bytes of `recent` have been shown.
    shown: usize,
}

impl<'a> Live<'a> {
    pub fn new(gate: &'a Gate) -> Live<'a> {
        Live { gate, recent: Vec::new(), shown: 0 }
    }

    /// Adds output that has just come.
    pub fn push(&mut self, raw: &[u8]) {
        self.recent.extend(raw);
    }

    /// How many bytes have not been shown.
    pub fn pending(&self) -> usize {
        self.recent.len() - self.shown
    }

    /// Masks and returns what has come, without a last word that may be the first piece of a secret.
    pub fn take_finished(&mut self) -> ClearedBytes<'static> {
        let pending = &self.recent[self.shown..];
        let word =
            pending.iter().rev().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_+/=.".contains(byte)).count();
        // A terminal's code ends in a letter too, and must not wait.
        let lead = &pending[..pending.len() - word];
        let is_in_code = lead.iter().rev().find(|byte| !b"0123456789;?[(".contains(byte)) == Some(&0x1b);
        let code = if is_in_code {
            pending[lead.len()..].iter().position(|byte| !byte.is_ascii_digit()).map_or(word, |last| last + 1)
        } else {
            0
        };
        self.take(self.recent.len() - if word > LONGEST_HELD { 0 } else { word - code })
    }

    /// Masks and returns all that has come. If it ends in the first piece of a secret, the later pieces are still
    /// masked.
    pub fn take_all(&mut self) -> ClearedBytes<'static> {
        self.take(self.recent.len())
    }

    fn take(&mut self, end: usize) -> ClearedBytes<'static> {
        let start = self.shown;
        if end == start {
            return Cleared(Cow::Borrowed(&[]));
        }
        let hits = self.gate.judged(Place::default(), Search::run_on(&self.gate.rules, &self.recent));
        self.gate.learn_from(&hits);
        let new = ordered(hits).into_iter().filter(|hit| hit.range.end > start);
        let hits: Vec<Hit> =
            new.map(|hit| Hit { range: hit.range.start.saturating_sub(start)..hit.range.end - start, ..hit }).collect();
        let redacted = redact(&self.recent[start..end], &hits).unwrap_or_default();
        let forgotten = end.saturating_sub(LONGEST_MATCH);
        self.recent.drain(..forgotten);
        self.shown = end - forgotten;
        Cleared(Cow::Owned(self.gate.mask(&redacted).into_owned()))
    }
}
