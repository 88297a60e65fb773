//! The gate: finds secrets in bytes, however they are dressed up, and redacts them. It does no I/O.

mod carriers;
mod rules;

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

use crate::rules::Rules;

/// How many encodings may be wrapped around a secret.
const MAX_DEPTH: usize = 3;

pub struct Gate {
    rules: Rules,
    known: Vec<(String, memmem::Finder<'static>)>,
}

/// It never holds what was found.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: String,
    pub line: Option<u64>,
}

pub struct Inspection<'a> {
    pub findings: Vec<Finding>,
    /// What may be stored. `None` where something was found that cannot be redacted.
    pub cleared: Option<Cow<'a, [u8]>>,
}

struct Hit<'a> {
    range: Range<usize>,
    rule: &'a str,
}

impl Default for Gate {
    fn default() -> Gate {
        Gate { rules: Rules::built_in(), known: Vec::new() }
    }
}

impl Gate {
    /// Adds a value that must never come out, to be reported under `rule`.
    pub fn add_known(&mut self, rule: &str, value: &str) {
        self.known.push((rule.to_owned(), memmem::Finder::new(value).into_owned()));
    }

    /// Searches all of `bytes`, and clears the first `keep` of them. A secret that straddles the cut is redacted whole.
    pub fn inspect<'a>(&self, bytes: &'a [u8], keep: usize) -> Inspection<'a> {
        let hits = self.hits(bytes);
        let is_text = hits.is_empty() || memchr::memchr(0, bytes).is_none();
        let (mut line, mut counted) = (1, 0);
        let findings = hits.iter().map(|hit| {
            line += memchr::memchr_iter(b'\n', &bytes[counted..hit.range.start]).count() as u64;
            counted = hit.range.start;
            Finding { rule: hit.rule.to_owned(), line: is_text.then_some(line) }
        });
        Inspection {
            findings: findings.collect(),
            cleared: is_text.then(|| redact(&bytes[..keep.min(bytes.len())], &hits)),
        }
    }

    /// `bytes` with every secret replaced by its rule's name.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        redact(bytes, &self.hits(bytes))
    }

    pub fn mask_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// In order, with overlapping ones joined.
    fn hits(&self, bytes: &[u8]) -> Vec<Hit<'_>> {
        let mut hits = self.search(bytes, 0);
        hits.sort_by_key(|hit| hit.range.start);
        hits.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            kept.range.end = if overlaps { kept.range.end.max(next.range.end) } else { kept.range.end };
            overlaps
        });
        hits
    }

    fn search(&self, bytes: &[u8], depth: usize) -> Vec<Hit<'_>> {
        let mut hits = Vec::new();
        for (rule, finder) in &self.known {
            hits.extend(finder.find_iter(bytes).map(|at| Hit { range: at..at + finder.needle().len(), rule }));
        }
        self.rules.search(bytes, |rule, range| hits.push(Hit { range, rule }));
        if depth < MAX_DEPTH {
            carriers::decode(bytes, &mut |decoded, origin| {
                hits.extend(
                    self.search(decoded, depth + 1).into_iter().map(|hit| Hit { range: origin(hit.range), ..hit }),
                );
            });
        }
        hits
    }
}

fn redact<'a>(bytes: &'a [u8], hits: &[Hit]) -> Cow<'a, [u8]> {
    if hits.is_empty() {
        return Cow::Borrowed(bytes);
    }
    let (mut redacted, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for hit in hits.iter().take_while(|hit| hit.range.start < bytes.len()) {
        redacted.extend_from_slice(&bytes[copied..hit.range.start]);
        redacted.extend_from_slice(format!("[REDACTED {}]", hit.rule).as_bytes());
        copied = hit.range.end.min(bytes.len());
    }
    redacted.extend_from_slice(&bytes[copied..]);
    Cow::Owned(redacted)
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_known_value_is_redacted_at_any_offset_in_each_carrier(
            secret in "[a-zA-Z0-9]{32}",
            before in "[ -~]{0,40}",
            after in "[ -~]{0,40}",
            split in 1..31usize,
        ) {
            let mut gate = Gate::default();
            gate.add_known("canary", &secret);
            let plain = format!("{before}{secret}{after}");
            let coloured = format!("{before}{}\x1b[1;32m{}{after}", &secret[..split], &secret[split..]);
            let wrapped = BASE64_STANDARD.encode(&plain).into_bytes().chunks(24).collect::<Vec<_>>().join(&b'\n');
            let carried = [plain.clone(), coloured, BASE64_URL_SAFE.encode(&plain), hex::encode_upper(&plain)];
            for carrier in carried.into_iter().map(String::into_bytes).chain([wrapped]) {
                let inspection = gate.inspect(&carrier, usize::MAX);
                prop_assert!(inspection.findings.iter().any(|finding| finding.rule == "canary"));
                prop_assert!(gate.inspect(&inspection.cleared.unwrap(), usize::MAX).findings.is_empty());
            }
        }
    }
}
