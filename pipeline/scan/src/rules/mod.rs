//! What a secret looks like in plain text. A cheap search for fixed starts decides which regexes are ever compiled.

mod checks;
mod formats;
mod keywords;
mod known;
mod labels;
mod literals;
mod randomness;
mod urls;
mod wrapping;

use std::ops::Range;

use regex_automata::Input;

pub(crate) use self::formats::{Pattern, Rule, built_in};
use self::keywords::{Keyword, Keywords};
pub use self::known::Known;
use self::labels::Finder;
use self::literals::Literal;
pub(crate) use self::randomness::looks_random;
use crate::containers::EMBEDDED_MAGIC;
use crate::{Host, OwnRule, Policy};

pub(crate) const DENIED: &str = "deny";
pub(crate) const HOST_NAME: &str = "host-name";
pub(crate) const USER_NAME: &str = "user-name";
pub(crate) const PASSWORD: &str = "password";
pub(crate) const ASSIGNED_SECRET: &str = "assigned-secret";
pub(crate) const BEARER_TOKEN: &str = "bearer-token";
pub(crate) const URL_PASSWORD: &str = "url-password";

/// How far `before` looks.
const LOOK_BACK: usize = 128;
/// Longer than any secret. It also bounds the work that one keyword can cause.
pub(crate) const LONGEST_MATCH: usize = 16 << 10;

pub(crate) enum Sighting<'a> {
    Secret {
        rule: &'a str,
        range: Range<usize>,
        is_known: bool,
    },
    /// Perhaps the start of an archive.
    Magic(usize),
}

/// What a keyword is the sign of.
enum Lead {
    Literal(Literal),
    Format(&'static Rule),
    Label(Finder),
    Magic,
}

pub(crate) struct Rules {
    /// By the keyword's id.
    leads: Vec<Lead>,
    own: Vec<OwnRule>,
    keywords: Keywords,
    /// How far a term or rule of the project's may reach over spaces.
    pub reach: usize,
}

impl Rules {
    pub fn new(policy: &Policy, host: &Host, known: &[Known]) -> Rules {
        let formats = built_in()
            .iter()
            .flat_map(|rule| rule.starts.iter().map(move |start| (start.as_str(), rule.any_case, Lead::Format(rule))));
        let labels = labels::FINDERS
            .iter()
            .flat_map(|(words, finder)| words.iter().map(|word| (*word, true, Lead::Label(*finder))));
        Rules::with(policy, host, known, formats.chain(labels))
    }

    /// Finds these values, and nothing else.
    pub fn of_known(known: &[Known]) -> Rules {
        Rules::with(&Policy::default(), &Host::default(), known, std::iter::empty())
    }

    /// `others` holds keywords, each with whether it counts in any case.
    fn with(
        policy: &Policy,
        host: &Host,
        known: &[Known],
        others: impl Iterator<Item = (&'static str, bool, Lead)>,
    ) -> Rules {
        let (mut keywords, mut leads) = (Vec::new(), Vec::new());
        for literal in literals::all(policy, host, known) {
            keywords.push(literal.keyword(leads.len()));
            leads.push(Lead::Literal(literal));
        }
        for (text, any_case, lead) in others {
            keywords.push(Keyword { text: text.into(), any_case, id: leads.len() });
            leads.push(lead);
        }
        keywords.extend(EMBEDDED_MAGIC.map(|magic| Keyword { text: magic.into(), any_case: false, id: leads.len() }));
        leads.push(Lead::Magic);
        let spaced = policy
            .deny
            .iter()
            .map(String::as_str)
            .chain(known.iter().map(|known| known.value.as_str()))
            .filter(|text| text.contains([' ', '"', ',', '\n']));
        let reach = spaced.map(str::len).chain(policy.rules.iter().map(|_| LOOK_BACK)).max().unwrap_or(0);
        // Literals know only the cases of ASCII.
        let in_any_case = policy.deny.iter().filter(|term| !term.is_ascii()).filter_map(|term| {
            let escaped: String = term.chars().map(|character| format!(r"\u{{{:x}}}", u32::from(character))).collect();
            OwnRule::new(DENIED.into(), &format!("(?iu){escaped}"), None)
                .ok()
                .filter(|_| term.len() >= literals::DISTINCTIVE)
        });
        Rules {
            reach,
            leads,
            own: policy.rules.iter().cloned().chain(in_any_case).collect(),
            keywords: Keywords::new(keywords),
        }
    }

    pub fn search<'a>(&'a self, bytes: &[u8], mut found: impl FnMut(Sighting<'a>)) {
        // What has been found is not searched again for its own kind, or a long token would take quadratic time.
        let (mut last_format, mut known_until, mut labelled_until, mut labelled) = (("", 0), 0, 0, Vec::new());
        let mut plain_url = usize::MAX;
        self.keywords.search(bytes, |keyword, at| {
            let start = at..at + keyword.text.len();
            match &self.leads[keyword.id] {
                Lead::Literal(literal) if literal.is_seed() && start.end <= known_until => {}
                Lead::Literal(literal) => {
                    let Some(range) = literal.confirm(bytes, start) else { return };
                    if literal.is_seed() {
                        known_until = range.end;
                    }
                    found(Sighting::Secret { rule: &literal.rule, range, is_known: literal.is_known() });
                }
                // Most addresses have no login and are not private, and that is quicker to tell once than in each rule.
                Lead::Format(_) if keyword.text == b"://" && (plain_url == at || urls::is_plain(bytes, start.end)) => {
                    plain_url = at
                }
                Lead::Format(rule) if at < last_format.1 && rule.name == last_format.0 => {}
                Lead::Format(rule) => {
                    let whole = rule.confirm(bytes, start.clone());
                    let Some(range) = rule.confirm_wrapped(bytes, at, start.len(), whole.is_some()).or(whole) else {
                        return;
                    };
                    last_format = (&rule.name, range.end.saturating_sub(64).max(at));
                    found(Sighting::Secret { rule: &rule.name, range, is_known: false });
                }
                Lead::Label(_) if at < labelled_until => {}
                Lead::Label(finder) => {
                    finder(bytes, start, &mut labelled);
                    if let [(_, only)] = &labelled[..]
                        && only.len() > LOOK_BACK
                    {
                        labelled_until = only.end;
                    }
                    for (rule, range) in labelled.drain(..) {
                        found(Sighting::Secret { rule, range, is_known: false });
                    }
                }
                Lead::Magic => found(Sighting::Magic(at)),
            }
        });
        self.search_cut_starts(bytes, &mut found);
        for rule in &self.own {
            let mut input = Input::new(bytes);
            while let Some((whole, secret)) = rule.pattern.find(&input).filter(|(whole, _)| !whole.is_empty()) {
                input.set_start(whole.end);
                found(Sighting::Secret {
                    rule: &rule.name,
                    range: secret.filter(|secret| !secret.is_empty()).unwrap_or(whole),
                    is_known: false,
                });
            }
        }
    }

    /// Finds the tokens whose fixed start a line break has cut, so that no keyword stands in the text.
    fn search_cut_starts<'a>(&'a self, bytes: &[u8], found: &mut impl FnMut(Sighting<'a>)) {
        wrapping::each_line_end(bytes, |word| {
            let Some(next) = wrapping::next_piece(bytes, &word) else { return };
            let mut joined = [0; 32];
            for (place, byte) in joined.iter_mut().zip(bytes[word.clone()].iter().chain(&bytes[next])) {
                *place = *byte;
            }
            for keyword in self.keywords.at_start(&joined).filter(|keyword| keyword.text.len() > word.len()) {
                if let Lead::Format(rule) = self.leads[keyword.id]
                    && let Some(range) = rule.confirm_wrapped(bytes, word.start, keyword.text.len(), false)
                {
                    found(Sighting::Secret { rule: &rule.name, range, is_known: false });
                }
            }
        });
    }
}
