//! What a secret looks like in plain text. A cheap search for fixed starts decides which regexes are ever compiled.

mod checks;
mod keywords;
mod literals;
mod urls;

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};
use serde::Deserialize;

use self::checks::Check;
use self::keywords::{Keyword, Keywords};
use self::literals::Literal;
use crate::containers::EMBEDDED_MAGIC;
use crate::{Host, OwnRule, Policy};

pub(crate) const DENIED: &str = "deny";
pub(crate) const HOST_NAME: &str = "host-name";
pub(crate) const USER_NAME: &str = "user-name";

const ASSIGNMENT: &str = r#"(?:\\*["'])?[ \t]{0,20}(?:=>|:=|[=:])[ \t]{0,20}(?:\\*["'])?"#;
/// How far `before` looks.
const LOOK_BACK: usize = 128;
/// Longer than any secret. It also bounds the work that one keyword can cause.
pub(crate) const LONGEST_MATCH: usize = 16 << 10;

#[derive(Deserialize)]
pub(crate) struct Rule {
    pub name: String,
    starts: Vec<String>,
    then: Option<String>,
    before: Option<String>,
    #[serde(default)]
    any_case: bool,
    check: Option<Check>,
    #[serde(skip)]
    compiled: [OnceLock<Pattern>; 2],
}

pub(crate) fn built_in() -> &'static [Rule] {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Rule>,
    }
    static RULES: LazyLock<File> = LazyLock::new(|| toml::from_str(crate::RULES).expect("the rules are tested"));
    &RULES.rule
}

/// A regex for bytes, with ASCII classes unless its own text is not ASCII.
#[derive(Clone)]
pub(crate) struct Pattern {
    pub regex: Regex,
    has_secret: bool,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Pattern, String> {
        let mut builder = Regex::builder();
        builder
            .syntax(syntax::Config::new().unicode(!text.is_ascii()).utf8(false))
            .configure(Regex::config().utf8_empty(false).dfa(false));
        let regex = builder.build(text).map_err(|error| match error.syntax_error() {
            Some(error) => error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into(),
            None => error.to_string(),
        })?;
        Ok(Pattern { has_secret: regex.group_info().to_index(Default::default(), "secret").is_some(), regex })
    }

    /// The whole match, and the group `secret` if there is one.
    fn find(&self, input: &Input) -> Option<(Range<usize>, Option<Range<usize>>)> {
        let whole = self.regex.search(input)?.range();
        if !self.has_secret {
            return Some((whole, None));
        }
        let mut groups = self.regex.create_captures();
        self.regex.search_captures(&input.clone().range(whole.clone()).anchored(Anchored::Yes), &mut groups);
        Some((whole, groups.get_group_by_name("secret").map(|secret| secret.range())))
    }
}

impl Rule {
    fn confirm(&self, bytes: &[u8], start: Range<usize>) -> Option<Range<usize>> {
        let Some(then) = &self.then else { return checks::confirm(self.check, bytes, start, 0) };
        // Words such as "password" are common, and seldom assigned to.
        if then.starts_with("<=>")
            && !bytes[start.end..]
                .iter()
                .find(|byte| !b"\\\"' \t".contains(byte))
                .is_some_and(|byte| b"=:".contains(byte))
        {
            return None;
        }
        let pattern = |index: usize, text: &str, end: &str| {
            self.compiled[index].get_or_init(|| {
                Pattern::new(&format!("(?:{}){end}", text.replace("<=>", ASSIGNMENT))).expect("the rules are tested")
            })
        };
        let rest =
            Input::new(bytes).range(start.end..bytes.len().min(start.end + LONGEST_MATCH)).anchored(Anchored::Yes);
        let (whole, secret) = pattern(0, then, "").find(&rest)?;
        let prefix = if secret.is_some() { 0 } else { start.len() };
        let mut found = secret.unwrap_or(start.start..whole.end);
        if let Some(before) = &self.before {
            let lead = Input::new(&bytes[..start.start]).range(start.start.saturating_sub(LOOK_BACK)..);
            found.start = pattern(1, before, r"\z").find(&lead)?.1.map_or(found.start, |secret| secret.start);
        }
        checks::confirm(self.check, bytes, found, prefix)
    }
}

pub(crate) enum Sighting<'a> {
    Secret {
        rule: &'a str,
        range: Range<usize>,
        is_known: bool,
    },
    /// Perhaps the start of an archive.
    Magic(usize),
}

/// Keyword ids count through the literals, then the built-in rules, then the magic numbers.
pub(crate) struct Rules {
    literals: Vec<Literal>,
    own: Vec<OwnRule>,
    keywords: Keywords,
    /// How far a term or rule of the project's may reach over spaces.
    pub reach: usize,
}

impl Rules {
    /// `known` holds rule names with values that must never come out.
    pub fn new(policy: &Policy, host: &Host, known: &[(&str, &str)]) -> Rules {
        let literals = literals::all(policy, host, known);
        let mut keywords: Vec<Keyword> =
            literals.iter().enumerate().flat_map(|(id, literal)| literal.keywords(id)).collect();
        for (rule, id) in built_in().iter().zip(literals.len()..) {
            keywords.extend(rule.starts.iter().map(|start| Keyword {
                text: start.clone().into(),
                any_case: rule.any_case,
                id,
            }));
        }
        keywords.extend(EMBEDDED_MAGIC.map(|magic| Keyword { text: magic.into(), any_case: false, id: usize::MAX }));
        let spaced = policy
            .deny
            .iter()
            .map(String::as_str)
            .chain(known.iter().map(|(_, value)| *value))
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
            literals,
            own: policy.rules.iter().cloned().chain(in_any_case).collect(),
            keywords: Keywords::new(keywords),
        }
    }

    pub fn search<'a>(&'a self, bytes: &[u8], mut found: impl FnMut(Sighting<'a>)) {
        // A token that repeats its own prefix is matched once, or a long one would take quadratic time.
        let mut last = (usize::MAX, 0);
        self.keywords.search(bytes, |keyword, at| {
            let start = at..at + keyword.text.len();
            if let Some(literal) = self.literals.get(keyword.id) {
                return literal.confirm(bytes, start).into_iter().for_each(|range| {
                    found(Sighting::Secret { rule: &literal.rule, range, is_known: literal.is_known() })
                });
            }
            let Some(rule) = built_in().get(keyword.id - self.literals.len()) else {
                return found(Sighting::Magic(at));
            };
            if let Some(range) = (keyword.id != last.0 || at >= last.1).then(|| rule.confirm(bytes, start)).flatten() {
                last = (keyword.id, range.end.saturating_sub(64).max(at));
                found(Sighting::Secret { rule: &rule.name, range, is_known: false });
            }
        });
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
}
