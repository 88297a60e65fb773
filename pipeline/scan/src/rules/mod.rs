//! What a secret looks like in plain text. A cheap search for fixed starts decides which regexes are ever compiled.

mod checks;
mod formats;
mod hosts;
mod judge;
mod keywords;
mod known;
mod labels;
mod limits;
mod literals;
mod randomness;
mod urls;
mod wrapping;

use std::ops::Range;

use regex_automata::Input;

pub use self::formats::RULES;
pub(crate) use self::formats::{Rule, built_in};
use self::keywords::{Keyword, Keywords};
pub use self::known::Known;
use self::labels::Finder;
pub(crate) use self::limits::LONGEST_MATCH;
use self::limits::LOOK_BACK;
use self::literals::Literal;
pub(crate) use self::randomness::looks_random;
use crate::magic::EMBEDDED_MAGIC;
use crate::policy::{Host, OwnRule, Policy};
use crate::rule_names::{ASSIGNED_SECRET, DENIED, HOST_NAME, PASSWORD, UNREADABLE, USER_NAME};

/// Lists the built-in rules' names, some more than once.
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    let in_code = [UNREADABLE, DENIED, PASSWORD, ASSIGNED_SECRET, HOST_NAME, USER_NAME];
    built_in().iter().map(|rule| rule.name.as_str()).chain(in_code)
}

/// Something that the rules have noticed in plain text.
pub(crate) enum Sighting<'a> {
    Secret {
        rule: &'a str,
        range: Range<usize>,
        is_known: bool,
    },
    /// A magic number at this offset, which may be the start of an archive.
    Magic(usize),
}

/// What a keyword is the sign of.
enum Lead {
    Literal(Literal),
    Format(&'static Rule),
    Label(Finder),
    Magic,
}

/// All rules of one policy, ready to search with.
pub(crate) struct Rules {
    /// What each keyword is the sign of, by the keyword's id.
    leads: Vec<Lead>,
    /// The rules that have no keyword, and so search the whole text.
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

    /// Makes rules that find these values, and nothing else.
    pub fn of_known(known: &[Known]) -> Rules {
        Rules::with(&Policy::default(), &Host::default(), known, std::iter::empty())
    }

    /// Builds the keyword search. `others` holds further keywords, each with whether it matches in any case.
    fn with(
        policy: &Policy,
        host: &Host,
        known: &[Known],
        others: impl Iterator<Item = (&'static str, bool, Lead)>,
    ) -> Rules {
        let mut keywords = Vec::new();
        let mut leads = Vec::new();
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
        let needs_regex = |term: &&String| !term.is_ascii() && term.len() >= literals::DISTINCTIVE;
        let in_any_case = policy.deny.iter().filter(needs_regex).filter_map(|term| {
            let escaped: String = term.chars().map(|character| format!(r"\u{{{:x}}}", u32::from(character))).collect();
            OwnRule::new(DENIED.into(), &format!("(?iu){escaped}"), None).ok()
        });
        Rules {
            reach,
            leads,
            own: policy.rules.iter().cloned().chain(in_any_case).collect(),
            keywords: Keywords::new(keywords),
        }
    }

    /// Reports each secret and each magic number in `bytes`, without decoding anything.
    pub fn search<'a>(&'a self, bytes: &[u8], mut found: impl FnMut(Sighting<'a>)) {
        // What has been found is not searched again for its own kind, or a long token would take quadratic time.
        let mut last_format = ("", 0);
        let mut known_until = 0;
        let mut labelled_until = 0;
        let mut labelled = Vec::new();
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
