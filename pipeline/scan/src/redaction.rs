//! Joins hits that overlap, and replaces each with its rule's name.

use crate::classes::Class;
use crate::hit::{Hit, Hits};
use crate::rule_names::UNREADABLE;

/// The start of what replaces a secret. The rule's name and `]` follow it.
pub(crate) const MARK: &str = "[REDACTED";

/// Sorts hits by their place, and joins those that overlap under the most telling rule.
pub(crate) fn ordered(mut hits: Hits) -> Hits {
    let rank = |hit: &Hit| (hit.is_known, !hit.is_example, Class::of(hit.rule));
    let is_labelled = |hit: &Hit| !hit.is_known && matches!(Class::of(hit.rule), Class::Labelled(_));
    hits.sort_by_key(|hit| hit.range.start);
    hits.dedup_by(|next, earlier| {
        let overlaps = next.range.start < earlier.range.end
            && (next.detail == earlier.detail && next.detail.is_none() || next.rule == earlier.rule);
        if overlaps {
            // These are one value, as two decoders read it. Only one reading is how the scenario spells it.
            let is_example = if is_labelled(earlier) && is_labelled(next) && next.range.start == earlier.range.start {
                earlier.is_example || next.is_example
            } else {
                earlier.is_example && next.is_example
            };
            if rank(next) > rank(earlier) && (next.rule != UNREADABLE || earlier.is_example) {
                earlier.rule = next.rule;
                earlier.is_known = next.is_known;
                earlier.unreadable = next.unreadable;
            }
            earlier.range.end = earlier.range.end.max(next.range.end);
            earlier.is_example = is_example;
        }
        overlaps
    });
    hits
}

/// Replaces each of the ordered hits with a mark. Returns `None` if one has no place in `bytes`, because it is inside
/// an archive.
pub(crate) fn redact(bytes: &[u8], hits: &[Hit]) -> Option<Vec<u8>> {
    let mut redacted = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    for hit in hits {
        if hit.range.is_empty() {
            return None;
        }
        if (copied..bytes.len()).contains(&hit.range.start) {
            redacted.extend_from_slice(&bytes[copied..hit.range.start]);
            redacted.extend_from_slice(format!("{MARK} {}]", hit.rule).as_bytes());
        }
        if hit.range.start < bytes.len() {
            copied = copied.max(hit.range.end.min(bytes.len()));
        }
    }
    redacted.extend_from_slice(&bytes[copied..]);
    Some(redacted)
}
