//! Joins hits that overlap, and replaces each with its rule's name.

use crate::UNREADABLE;
use crate::classes::Class;
use crate::search::{Hit, Hits};

pub(crate) const MARK: &str = "[REDACTED";

/// In order of place, with overlapping ones joined under the most telling rule.
pub(crate) fn ordered(mut hits: Hits) -> Hits {
    let rank = |hit: &Hit| (hit.is_known, !hit.is_example, Class::of(hit.rule));
    let is_labelled = |hit: &Hit| !hit.is_known && matches!(Class::of(hit.rule), Class::Labelled(_));
    hits.sort_by_key(|hit| hit.range.start);
    hits.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end
            && (next.detail == kept.detail && next.detail.is_none() || next.rule == kept.rule);
        if overlaps {
            // These are one value, as two decoders read it. Only one reading is how the scenario spells it.
            let is_example = if is_labelled(kept) && is_labelled(next) && next.range.start == kept.range.start {
                kept.is_example || next.is_example
            } else {
                kept.is_example && next.is_example
            };
            if rank(next) > rank(kept) && (next.rule != UNREADABLE || kept.is_example) {
                (kept.rule, kept.is_known) = (next.rule, next.is_known);
            }
            (kept.range.end, kept.is_example) = (kept.range.end.max(next.range.end), is_example);
        }
        overlaps
    });
    hits
}

/// `hits` are ordered. `None` where one has no place in `bytes`, because it is inside an archive.
pub(crate) fn redact(bytes: &[u8], hits: &[Hit]) -> Option<Vec<u8>> {
    let (mut redacted, mut copied) = (Vec::with_capacity(bytes.len()), 0);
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
