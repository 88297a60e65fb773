//! The gate: applies the policy to what a search finds, and redacts it.
//!
//! | method | for | gives |
//! |---|---|---|
//! | [`Gate::scan`] | a file of any size that is not to be stored | findings |
//! | [`Gate::clear`] | what is to be stored | findings, and what may be stored |
//! | [`Gate::mask`] | what is to be shown | the bytes with every secret hidden, even an allowed one |

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::classes::{self, Class};
use crate::copies::Copies;
use crate::hit::{Hit, Hits, MAX_HITS, Unreadable};
use crate::redaction::{MARK, ordered, redact};
use crate::rule_names::HOME_PATH;
use crate::rules::{Rules, looks_random};
use crate::search::Search;
use crate::{Allow, Cleared, ClearedBytes, ClearedText, Examples, Host, Known, Place, Policy, Role};

/// How many times a redacted text is searched again, because redacting can join what was apart.
const ROUNDS: usize = 3;

/// Finds and redacts secrets under one policy. It remembers the secrets that it finds, and redacts their copies from
/// then on.
pub struct Gate {
    pub(crate) rules: Rules,
    /// The secrets that have been found so far.
    pub(crate) secrets: Copies,
    /// The passwords that scenarios have spelt out themselves.
    pub(crate) examples: Copies,
    /// The allow entries, each with how many findings it has excused.
    allowed: Vec<(Allow, AtomicU64)>,
    /// This machine's home folder, without a slash at its end.
    home: String,
}

/// A secret that was found, or something that could not be searched. It never holds the secret itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub rule: String,
    pub line: Option<u64>,
    /// The member of an archive, or why something is unreadable.
    pub detail: Option<String>,
    /// Whether it is a canary or a passed secret, which no allow entry covers.
    pub is_known: bool,
}

impl Finding {
    /// Whether harmless text that is cut short could give it, as half of `/home/user` does.
    pub fn could_come_of_a_cut(&self) -> bool {
        Class::of(&self.rule) != Class::Certain
    }
}

/// The result of [`Gate::clear`].
pub struct Clearance<'a> {
    pub findings: Vec<Finding>,
    /// The bytes that may be stored. It is `None` if something was found that cannot be redacted.
    pub cleared: Option<ClearedBytes<'a>>,
    pub redactions: u64,
}

impl Default for Gate {
    fn default() -> Gate {
        Gate::new(&Policy::default(), &Host::default(), &[])
    }
}

impl Gate {
    /// Makes a gate with the built-in rules and the project's policy. It also looks for the host's names and the known
    /// values.
    pub fn new(policy: &Policy, host: &Host, known: &[Known]) -> Gate {
        Gate {
            rules: Rules::new(policy, host, known),
            secrets: Copies::default(),
            examples: Copies::default(),
            allowed: policy.allow.iter().map(|entry| (entry.clone(), AtomicU64::new(0))).collect(),
            home: host.home.trim_end_matches('/').into(),
        }
    }

    /// Searches a file of any size, in bounded memory. What cannot be read is a finding.
    pub fn scan(&self, place: Place, input: &mut dyn Read) -> Vec<Finding> {
        let hits = self.judged(place, Search::run(&self.rules, input));
        self.findings(place, &ordered(hits))
    }

    /// Searches all of `raw`, and returns its first `limit` bytes with secrets redacted. A secret that straddles the
    /// cut is redacted whole.
    pub fn clear<'a>(&self, place: Place, raw: &'a [u8], limit: usize) -> Clearance<'a> {
        let hits = self.judged(place, Search::run_on(&self.rules, raw));
        if place.role != Role::Report {
            self.learn_from(&hits);
        }
        let is_complete = hits.len() <= MAX_HITS;
        let hits = ordered(hits);
        let findings = self.findings(place, &hits);
        let cleared = match place.role {
            Role::Snapshot if !findings.is_empty() || self.secrets.are_in(&mut &*raw) => None,
            Role::Snapshot if hits.is_empty() => Some(Cow::Borrowed(raw)),
            Role::Snapshot => redact(raw, &hits).map(Cow::Owned),
            Role::Report => Some(self.redacted(place, raw, &hits).unwrap_or_else(|| only_a_mark(&hits))),
            Role::Output | Role::View => {
                let can_be_redacted = hits.is_empty() || is_complete && memchr::memchr(0, raw).is_none();
                if can_be_redacted { self.redacted(place, &raw[..limit.min(raw.len())], &hits) } else { None }
            }
        };
        Clearance {
            redactions: if cleared.is_some() { hits.len() as u64 } else { 0 },
            findings,
            cleared: cleared.map(Cleared),
        }
    }

    /// Replaces every secret in `raw` with its rule's name, even one that is allowed. This machine's names are left.
    pub fn mask<'a>(&self, raw: &'a (impl AsRef<[u8]> + ?Sized)) -> ClearedBytes<'a> {
        self.masked(Place::default(), raw.as_ref())
    }

    /// Like [`Gate::mask`], for a message about this machine. Its names are hidden too, and the home folder is shown as
    /// `~`.
    pub fn mask_message<'a>(&self, text: &'a str) -> ClearedText<'a> {
        let place = Place { sees_host: true, ..Place::default() };
        let home = format!("{}/", self.home);
        if self.home.len() > 1 && text.contains(&home) && self.masked(place, home.as_bytes()).is_changed() {
            return Cleared(Cow::Owned(self.masked(place, text.replace(&home, "~/").as_bytes()).into_string()));
        }
        self.masked(place, text.as_bytes()).into_text()
    }

    /// Lists each allow entry, with how many findings it has excused so far.
    pub fn allowed(&self) -> impl Iterator<Item = (&Allow, u64)> {
        self.allowed.iter().map(|(entry, count)| (entry, count.load(Ordering::Relaxed)))
    }

    /// Whether it has found a value whose copies may lie in what it cleared before.
    pub fn has_learnt(&self) -> bool {
        !self.secrets.is_empty() || !self.examples.is_empty()
    }

    /// Returns the secrets that it has found, each with its rule, for the gate on another machine to [`Gate::learn`].
    pub fn learnt(&self) -> BTreeMap<String, String> {
        self.secrets.values()
    }

    /// Adds secrets that another gate has found, so that their copies are redacted here too.
    pub fn learn(&self, secrets: &BTreeMap<String, String>) {
        self.secrets.learn(secrets.iter().map(|(value, rule)| (value.as_str(), rule.as_str())));
    }

    fn masked<'a>(&self, place: Place, raw: &'a [u8]) -> ClearedBytes<'a> {
        let hits = ordered(self.judged(place, Search::run_on(&self.rules, raw)));
        Cleared(self.redacted(place, raw, &hits).unwrap_or_else(|| only_a_mark(&hits)))
    }

    /// Drops the hits that do not count at this place, and marks those that are examples.
    pub(crate) fn judged<'a>(&self, place: Place, mut hits: Hits<'a>) -> Hits<'a> {
        if hits.len() > MAX_HITS {
            hits.push(Hit::unreadable(Unreadable::OverLimit, "it has too many findings to list".into()));
            return hits;
        }
        let mut excused: BTreeMap<usize, Hits> = BTreeMap::new();
        hits.retain_mut(|hit| {
            let class = Class::of(hit.rule);
            if hit.is_known {
                return true;
            }
            if class == Class::OfHost && !place.sees_host {
                return false;
            }
            let covers =
                |entry: &Allow| entry.is_for(hit.rule) && (place.role == Role::Snapshot || entry.covers(place.path));
            if let Some(index) = self.allowed.iter().position(|(entry, _)| covers(entry)) {
                excused.entry(index).or_default().push(hit.clone());
                return false;
            }
            let is_image_home = |examples: &dyn Examples| {
                hit.rule == HOME_PATH && examples.has_home(&classes::name_of(HOME_PATH, &hit.value)[1..])
            };
            if place.role == Role::Snapshot && class != Class::Certain {
                hit.is_example =
                    place.examples.is_some_and(|examples| !is_written_down(examples, hit) && is_image_home(examples));
                return hit.is_example;
            }
            hit.is_example =
                place.examples.is_some_and(|examples| is_written_down(examples, hit) || is_image_home(examples));
            true
        });
        if place.role == Role::Output {
            for (index, hits) in excused {
                // One secret is often seen several times, through different carriers.
                self.allowed[index].1.fetch_add(ordered(hits).len() as u64, Ordering::Relaxed);
            }
        }
        hits
    }

    /// Remembers the values of these hits, as secrets or as examples, so that their copies are redacted too.
    pub(crate) fn learn_from(&self, hits: &[Hit]) {
        let examples: HashSet<usize> = hits.iter().filter(|hit| hit.is_example).map(|hit| hit.range.start).collect();
        let values = |wants_examples: bool| {
            let examples = &examples;
            let wanted = hits.iter().filter(move |hit| {
                classes::has_copies(hit.rule)
                    && wants_examples == (Class::of(hit.rule) != Class::Certain && examples.contains(&hit.range.start))
            });
            wanted.filter_map(|hit| Some((str::from_utf8(&hit.value).ok()?, hit.rule)))
        };
        self.secrets.learn(values(false));
        // An example that is made of words may well be a scenario's or a file's name too.
        self.examples.learn(values(true).filter(|(value, _)| looks_random(value.as_bytes())));
    }

    /// Redacts the hits and all known copies. Returns `None` if something cannot be redacted, or if new secrets still
    /// appear after [`ROUNDS`].
    fn redacted<'a>(&self, place: Place, bytes: &'a [u8], hits: &[Hit]) -> Option<Cow<'a, [u8]>> {
        if hits.is_empty() {
            return self.without_copies(Cow::Borrowed(bytes));
        }
        let mut redacted = redact(bytes, hits)?;
        for _ in 0..ROUNDS {
            match &ordered(self.judged(place.with_role(Role::View), Search::run_on(&self.rules, &redacted)))[..] {
                [] => return self.without_copies(Cow::Owned(redacted)),
                more => redacted = redact(&redacted, more)?,
            }
        }
        None
    }

    fn without_copies<'a>(&self, bytes: Cow<'a, [u8]>) -> Option<Cow<'a, [u8]>> {
        self.examples.redact(self.secrets.redact(bytes)?)
    }

    /// Turns ordered hits into distinct findings, without those that are examples or that a report only repeats.
    fn findings(&self, place: Place, hits: &[Hit]) -> Vec<Finding> {
        let may_be_excused = |hit: &Hit| {
            !hit.is_known
                && (Class::of(hit.rule) != Class::Certain
                    || self.allowed.iter().any(|(entry, _)| entry.is_for(hit.rule)))
        };
        let faults = hits.iter().filter(|hit| !(hit.is_example || place.role == Role::Report && may_be_excused(hit)));
        let mut seen = HashSet::new();
        let distinct = faults.filter(|hit| seen.insert((hit.rule, hit.line, &hit.detail)));
        let detail = |hit: &Hit| hit.detail.as_ref().map(|detail| self.mask(detail).into_string());
        distinct
            .map(|hit| Finding { rule: hit.rule.into(), line: hit.line, detail: detail(hit), is_known: hit.is_known })
            .collect()
    }
}

/// Returns the mark that replaces a whole text which cannot be redacted in place.
fn only_a_mark<'a>(hits: &[Hit]) -> Cow<'a, [u8]> {
    Cow::Owned(format!("{MARK} {}]", hits.first().map_or("copy", |hit| hit.rule)).into())
}

/// Whether the project's own files hold what was found, in a way that makes it an example.
fn is_written_down(examples: &dyn Examples, hit: &Hit) -> bool {
    let has = |value: &[u8]| !value.is_empty() && examples.has_value(value);
    match Class::of(hit.rule) {
        Class::Name => examples.has_name(&classes::name_of(hit.rule, &hit.value)),
        Class::Labelled(_) => {
            has(&hit.value) || password_in_login(&hit.value).is_some_and(|password| has(password.as_bytes()))
        }
        Class::OfHost | Class::Certain => false,
    }
}

/// Returns the password of a login, which is sent as base64 of `USER:PASSWORD`, unless it is very short.
fn password_in_login(encoded: &[u8]) -> Option<String> {
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (_user, password) = login.split_once(':')?;
    if password.len() >= 4 { Some(password.into()) } else { None }
}
