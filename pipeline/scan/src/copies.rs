//! Values that only their surroundings gave away, such as a password. Once seen, they are redacted wherever else they stand.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::RwLock;

use crate::Known;
use crate::hit::{LONGEST_VALUE, MAX_HITS};
use crate::redaction::{ordered, redact};
use crate::rules::Rules;
use crate::search::Search;

const MAX_VALUES: usize = 1000;
const SHORTEST: usize = 8;
/// How many characters of a value in a row count as a copy, because an excerpt may end in the middle of one.
const TELLING_PART: usize = 11;

/// A growing set of values, and a search for their copies. All threads share it.
#[derive(Default)]
pub(crate) struct Copies(RwLock<Seen>);

#[derive(Default)]
struct Seen {
    /// Each value, with the rule that found it.
    values: BTreeMap<String, String>,
    /// The search for those values. It is `None` while there are none.
    rules: Option<Rules>,
}

impl Copies {
    /// Returns each value with its rule.
    pub fn values(&self) -> BTreeMap<String, String> {
        self.0.read().expect("searching does not panic").values.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().expect("searching does not panic").values.is_empty()
    }

    /// Adds values, each with its rule. Those that are too short, too long or a plain word are left out.
    pub fn learn<'a>(&self, values: impl Iterator<Item = (&'a str, &'a str)>) {
        // A plain word would be redacted in places that have nothing to do with it.
        let is_word = |value: &str| value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
        let mut values =
            values.filter(|(value, _)| (SHORTEST..=LONGEST_VALUE).contains(&value.len()) && !is_word(value)).peekable();
        if values.peek().is_none() {
            return;
        }
        let mut seen = self.0.write().expect("searching does not panic");
        let before = seen.values.len();
        for (value, rule) in values {
            if seen.values.len() < MAX_VALUES && !seen.values.contains_key(value) {
                seen.values.insert(value.into(), rule.into());
            }
        }
        if seen.values.len() > before {
            let known = seen
                .values
                .iter()
                .map(|(value, rule)| Known { telling_part: Some(TELLING_PART), ..Known::whole(rule, value) });
            seen.rules = Some(Rules::of_known(&known.collect::<Vec<_>>()));
        }
    }

    /// Whether the input holds a copy of any value.
    pub fn are_in(&self, input: &mut dyn Read) -> bool {
        let seen = self.0.read().expect("searching does not panic");
        seen.rules.as_ref().is_some_and(|rules| Search::run(rules, input).iter().any(|hit| hit.is_known))
    }

    /// Redacts every copy. Returns `None` if one cannot be redacted.
    pub fn redact<'a>(&self, bytes: Cow<'a, [u8]>) -> Option<Cow<'a, [u8]>> {
        let seen = self.0.read().expect("searching does not panic");
        let mut hits = seen.rules.as_ref().map(|rules| Search::run_on(rules, &bytes)).unwrap_or_default();
        let is_complete = hits.len() <= MAX_HITS;
        hits.retain(|hit| hit.is_known);
        if hits.is_empty() {
            return Some(bytes);
        }
        if !is_complete || memchr::memchr(0, &bytes).is_some() {
            return None;
        }
        redact(&bytes, &ordered(hits)).map(Cow::Owned)
    }
}
