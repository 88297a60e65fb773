//! Applies the policy to what a search finds, and redacts it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::copies::Copies;
use crate::rules::Rules;
use crate::search::{Hit, Hits, MAX_HITS, Search};
use crate::{Allow, Host, Policy, UNREADABLE};

const MARK: &str = "[REDACTED";
/// Redacting can join what was apart, so the result is searched again, this many times at most.
const ROUNDS: usize = 3;

/// Rules that go by a value's surroundings, the least telling first.
const GENERAL: [&str; 7] =
    ["user-name", "host-name", "assigned-secret", "password", "bearer-token", "url-password", "npmrc-token"];

pub struct Gate {
    rules: Rules,
    copies: Copies,
    /// With how many findings each has swallowed.
    allowed: Vec<(Allow, AtomicU64)>,
    home: String,
}

/// It never holds what was found.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub rule: String,
    pub line: Option<u64>,
    /// The member of an archive, or why something is unreadable.
    pub detail: Option<String>,
    /// It is a canary or a passed secret, which no allow entry covers.
    pub is_known: bool,
}

impl Finding {
    /// Whether harmless text that is cut short could give it, as half of `/home/user` does.
    pub fn could_come_of_a_cut(&self) -> bool {
        GENERAL.iter().chain(&["home-path", "private-endpoint"]).any(|rule| *rule == self.rule)
    }
}

pub struct Inspection<'a> {
    pub findings: Vec<Finding>,
    /// What may be stored. `None` where something was found that cannot be redacted.
    pub cleared: Option<Cow<'a, [u8]>>,
    pub redactions: u64,
}

impl Default for Gate {
    fn default() -> Gate {
        Gate::new(&Policy::default(), &Host::default(), &[])
    }
}

impl Gate {
    /// `known` holds rule names with values that must never come out.
    pub fn new(policy: &Policy, host: &Host, known: &[(&str, &str)]) -> Gate {
        let allowed = policy.allow.iter().map(|entry| (entry.clone(), AtomicU64::new(0))).collect();
        Gate {
            rules: Rules::new(policy, host, known),
            copies: Copies::default(),
            allowed,
            home: host.home.trim_end_matches('/').into(),
        }
    }

    /// Each allow entry, with how many findings it has swallowed so far.
    pub fn allowed(&self) -> impl Iterator<Item = (&Allow, u64)> {
        self.allowed.iter().map(|(entry, count)| (entry, count.load(Ordering::Relaxed)))
    }

    /// Searches all of `bytes`, and clears the first `keep` of them. A secret that straddles the cut is redacted whole.
    pub fn inspect<'a>(&self, path: &str, bytes: &'a [u8], keep: usize) -> Inspection<'a> {
        self.examine(path, bytes, keep, true)
    }

    /// The same for another form of what is inspected elsewhere, so that no allow entry counts it twice.
    pub fn inspect_again<'a>(&self, path: &str, bytes: &'a [u8], keep: usize) -> Inspection<'a> {
        self.examine(path, bytes, keep, false)
    }

    fn examine<'a>(&self, path: &str, bytes: &'a [u8], keep: usize, counted: bool) -> Inspection<'a> {
        let hits = self.without_allowed(path, Search::run_on(&self.rules, bytes), counted);
        self.copies.learn(bytes, &hits);
        let kept = &bytes[..keep.min(bytes.len())];
        let is_text = hits.is_empty()
            || hits.len() <= MAX_HITS
                && hits.iter().all(|hit| !hit.range.is_empty())
                && memchr::memchr(0, bytes).is_none();
        let cleared =
            is_text.then(|| self.redact_fully(kept, &hits, |hits| self.without_allowed(path, hits, false))).flatten();
        Inspection {
            redactions: if cleared.is_some() { hits.len() as u64 } else { 0 },
            findings: self.findings(&hits),
            cleared,
        }
    }

    /// For text that repeats what has been inspected under another path, such as a report. It is redacted like any
    /// other, but what an allow entry might have covered there is no finding here, and nothing is counted twice.
    pub fn inspect_repeated<'a>(&self, path: &str, text: &'a str) -> (Cow<'a, str>, Vec<Finding>) {
        let mut hits = self.without_allowed(path, Search::run_on(&self.rules, text.as_bytes()), false);
        let cleared = self.redact_fully(text.as_bytes(), &hits, |hits| self.without_allowed(path, hits, false));
        hits.retain(|hit| hit.is_known || self.allowed.iter().all(|(entry, _)| entry.rule != hit.rule));
        (as_text(text, cleared.unwrap_or(Cow::Owned(format!("{MARK}]").into()))), self.findings(&hits))
    }

    /// Whether a secret has been found whose copies may lie in what was cleared before it.
    pub fn knows_of_copies(&self) -> bool {
        self.copies.any()
    }

    /// For what was cleared before. `None` where a copy cannot be redacted.
    pub fn without_copies<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        self.copies.redact(Cow::Borrowed(bytes))
    }

    /// Searches a file of any size, in bounded memory. What cannot be read is a finding.
    pub fn scan(&self, path: &str, input: &mut dyn Read) -> Vec<Finding> {
        self.findings(&self.without_allowed(path, Search::run(&self.rules, input), true))
    }

    /// `bytes` with every secret replaced by its rule's name, whatever is allowed.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let hits = ordered(Search::run_on(&self.rules, bytes));
        self.redact_fully(bytes, &hits, ordered)
            .unwrap_or_else(|| Cow::Owned(format!("{MARK} {}]", hits.first().map_or("copy", |hit| hit.rule)).into()))
    }

    /// For proofrun's own messages, where the home folder is better shown as `~` than hidden.
    pub fn mask_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let home = format!("{}/", self.home);
        match self.home.len() > 1 && text.contains(&home) && matches!(self.mask(home.as_bytes()), Cow::Owned(_)) {
            true => Cow::Owned(String::from_utf8_lossy(&self.mask(text.replace(&home, "~/").as_bytes())).into_owned()),
            false => as_text(text, self.mask(text.as_bytes())),
        }
    }

    fn without_allowed<'a>(&self, path: &str, hits: Hits<'a>, counted: bool) -> Hits<'a> {
        if hits.len() > MAX_HITS {
            return ordered([hits, vec![Hit::unreadable("it has too many findings to list")]].concat());
        }
        // One secret is often seen several times, through different carriers.
        let mut swallowed: Vec<(usize, Hit)> = Vec::new();
        let mut remaining = Vec::new();
        for hit in hits {
            match self
                .allowed
                .iter()
                .position(|(entry, _)| !hit.is_known && entry.rule == hit.rule && entry.covers(path))
            {
                Some(index) => swallowed.push((index, hit)),
                None => remaining.push(hit),
            }
        }
        for (index, (_, count)) in self.allowed.iter().enumerate().filter(|_| counted && !swallowed.is_empty()) {
            let own = swallowed.iter().filter(|(entry, _)| *entry == index).map(|(_, hit)| hit.clone());
            count.fetch_add(ordered(own.collect()).len() as u64, Ordering::Relaxed);
        }
        ordered(remaining)
    }

    /// `None` where something cannot be redacted, or will not stay so.
    fn redact_fully<'a, 'r>(
        &'r self,
        bytes: &'a [u8],
        hits: &[Hit],
        wanted: impl Fn(Hits<'r>) -> Hits<'r>,
    ) -> Option<Cow<'a, [u8]>> {
        if hits.is_empty() {
            return self.copies.redact(Cow::Borrowed(bytes));
        }
        let mut redacted = redact(bytes, hits)?;
        for _ in 0..ROUNDS {
            match &wanted(Search::run_on(&self.rules, &redacted))[..] {
                [] => return self.copies.redact(Cow::Owned(redacted)),
                more => redacted = redact(&redacted, more)?,
            }
        }
        None
    }

    fn findings(&self, hits: &[Hit]) -> Vec<Finding> {
        let mut seen = HashSet::new();
        let distinct = hits.iter().filter(|hit| seen.insert((hit.rule, hit.line, &hit.detail)));
        let detail = |hit: &Hit| hit.detail.as_ref().map(|detail| self.mask_text(detail).into_owned());
        distinct
            .map(|hit| Finding { rule: hit.rule.into(), line: hit.line, detail: detail(hit), is_known: hit.is_known })
            .collect()
    }
}

fn as_text<'a>(original: &'a str, cleared: Cow<[u8]>) -> Cow<'a, str> {
    match cleared {
        Cow::Borrowed(_) => Cow::Borrowed(original),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// In order of place, with overlapping ones joined under the most telling rule.
pub(crate) fn ordered(mut hits: Hits) -> Hits {
    let rank = |hit: &Hit| {
        if hit.is_known {
            usize::MAX
        } else {
            GENERAL.iter().position(|rule| *rule == hit.rule).unwrap_or(GENERAL.len())
        }
    };
    hits.sort_by_key(|hit| hit.range.start);
    hits.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end
            && (next.detail == kept.detail && next.detail.is_none() || next.rule == kept.rule);
        if overlaps {
            let range = kept.range.start..kept.range.end.max(next.range.end);
            if rank(next) > rank(kept) && next.rule != UNREADABLE {
                (kept.rule, kept.is_known) = (next.rule, next.is_known);
            }
            kept.range = range;
        }
        overlaps
    });
    hits
}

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
