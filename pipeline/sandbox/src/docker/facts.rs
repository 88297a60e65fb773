//! The answers of `agent.sh`.

use std::collections::HashMap;

/// What the agent measured: rows of words, by their first word.
#[derive(Default)]
pub(super) struct Facts(HashMap<String, Vec<String>>);

impl Facts {
    /// Parses the line that follows a marker, in which `;` separates the rows.
    pub fn parse(line: &str) -> Facts {
        let mut facts = Facts::default();
        for (name, row) in line.split(';').filter_map(|row| row.split_once(' ')) {
            facts.0.entry(name.into()).or_default().extend(row.split_whitespace().map(str::to_owned));
        }
        facts
    }

    /// Returns the numbers under the first of `names` that is there. A cgroup file has one name in v1 and another in
    /// v2.
    pub fn numbers(&self, names: &[&str]) -> Vec<u64> {
        self.words(names).iter().filter_map(|word| word.parse().ok()).collect()
    }

    /// Returns the first word under the first of `names` that is there, if it is a number.
    pub fn number(&self, names: &[&str]) -> Option<u64> {
        self.words(names).first()?.parse().ok()
    }

    /// Returns the number that follows `key` in a file of counters, or 0 if there is none.
    pub fn counter(&self, names: &[&str], key: &str) -> u64 {
        self.words(names)
            .iter()
            .skip_while(|word| *word != key)
            .nth(1)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0)
    }

    fn words(&self, names: &[&str]) -> &[String] {
        names.iter().find_map(|name| self.0.get(*name)).map_or(&[], Vec::as_slice)
    }
}
