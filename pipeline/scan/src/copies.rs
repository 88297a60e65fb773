//! Values that only their surroundings gave away, such as a password. Once seen, they are redacted wherever else they stand.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::RwLock;

use crate::gate::{ordered, redact};
use crate::rules::{DENIED, HOST_NAME, Rules, USER_NAME};
use crate::search::{Hit, MAX_HITS, Search};
use crate::{Host, Policy};

const MAX_VALUES: usize = 1000;
const LENGTHS: std::ops::RangeInclusive<usize> = 8..=512;
/// These find names, which are no secret in another place.
const NAMES: [&str; 5] = [DENIED, HOST_NAME, USER_NAME, "home-path", "private-endpoint"];

#[derive(Default)]
pub(crate) struct Copies(RwLock<Seen>);

#[derive(Default)]
struct Seen {
    /// With the rule that found each.
    values: BTreeMap<String, String>,
    rules: Option<Rules>,
}

impl Copies {
    pub fn any(&self) -> bool {
        self.0.read().expect("searching does not panic").rules.is_some()
    }

    pub fn learn(&self, bytes: &[u8], hits: &[Hit]) {
        let secrets = hits.iter().filter(|hit| !hit.is_known && hit.detail.is_none() && !NAMES.contains(&hit.rule));
        let values = secrets.filter_map(|hit| Some((str::from_utf8(&bytes[hit.range.clone()]).ok()?, hit.rule)));
        // A plain word would be redacted in places that have nothing to do with it.
        let is_word = |value: &str| value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
        let mut values = values.filter(|(value, _)| LENGTHS.contains(&value.len()) && !is_word(value)).peekable();
        if values.peek().is_none() {
            return;
        }
        let mut seen = self.0.write().expect("searching does not panic");
        let before = seen.values.len();
        seen.values.extend(values.take(MAX_VALUES - before).map(|(value, rule)| (value.into(), rule.into())));
        if seen.values.len() > before {
            let known: Vec<_> = seen.values.iter().map(|(value, rule)| (rule.as_str(), value.as_str())).collect();
            seen.rules = Some(Rules::new(&Policy::default(), &Host::default(), &known));
        }
    }

    /// `None` where a copy cannot be redacted.
    pub fn redact<'a>(&self, bytes: Cow<'a, [u8]>) -> Option<Cow<'a, [u8]>> {
        let seen = self.0.read().expect("searching does not panic");
        let mut hits = seen.rules.as_ref().map(|rules| Search::run_on(rules, &bytes)).unwrap_or_default();
        let is_complete = hits.len() <= MAX_HITS;
        hits.retain(|hit| hit.is_known);
        match hits.is_empty() {
            true => Some(bytes),
            false if is_complete && memchr::memchr(0, &bytes).is_none() => {
                redact(&bytes, &ordered(hits)).map(Cow::Owned)
            }
            false => None,
        }
    }
}
