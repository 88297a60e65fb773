//! Replaces what changes from run to run. Equal values get equal numbers, so a snapshot still shows which ids agree.

use std::collections::{BTreeMap, HashMap};

use proofrun_model::Normalizer;

/// The placeholders that have been given out. One of these lasts for a whole pair.
#[derive(Clone, Default)]
pub struct Placeholders {
    numbers: HashMap<String, HashMap<Vec<u8>, usize>>,
    /// The number of replacements that each rule has made.
    pub counts: BTreeMap<String, u64>,
}

impl Placeholders {
    /// Replaces each match of a rule with its placeholder. Of matches that overlap, the one that starts first is taken,
    /// and then that of the earlier rule.
    pub fn apply(&mut self, rules: &[Normalizer], bytes: &[u8]) -> Vec<u8> {
        let mut matches = Vec::new();
        for rule in rules {
            self.counts.entry(rule.name.clone()).or_default();
            let ranges = rule
                .pattern
                .captures_iter(bytes)
                .map(|groups| groups.name("value").unwrap_or(groups.get_match()).range());
            matches.extend(ranges.filter(|range| !range.is_empty()).map(|range| (range, rule)));
        }
        matches.sort_by_key(|(range, _)| range.start);
        let mut replaced = Vec::with_capacity(bytes.len());
        let mut copied = 0;
        for (range, Normalizer { name, numbered, .. }) in matches {
            let Some(before) = bytes.get(copied..range.start) else { continue };
            let numbers = self.numbers.entry(name.clone()).or_default();
            let next = numbers.len() + 1;
            let number = numbers.entry(bytes[range.clone()].into()).or_insert(next);
            replaced.extend_from_slice(before);
            replaced.extend(if *numbered { format!("<{name}-{number}>") } else { format!("<{name}>") }.bytes());
            *self.counts.entry(name.clone()).or_default() += 1;
            copied = range.end;
        }
        [&replaced, &bytes[copied..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use regex::bytes::Regex;

    use super::*;

    #[test]
    fn only_matches_are_replaced_and_different_values_get_different_numbers() {
        let rule = |name: &str, pattern, numbered| Normalizer {
            name: name.into(),
            pattern: Regex::new(pattern).unwrap(),
            numbered,
        };
        let rules = [rule("PID", r"pid (?<value>\d*)", true), rule("TIME", r"\d+s", false)];
        let mut placeholders = Placeholders::default();
        assert_eq!(
            placeholders.apply(&rules, b"pid 7, pid 8s, pid x, 3s."),
            b"pid <PID-1>, pid <PID-2>s, pid x, <TIME>."
        );
        assert_eq!(placeholders.apply(&rules, b"pid 8"), b"pid <PID-2>");
        assert_eq!(placeholders.counts, [("PID".into(), 3), ("TIME".into(), 1)].into());
    }
}
