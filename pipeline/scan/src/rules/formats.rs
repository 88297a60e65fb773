//! Tokens of known formats, as `rules.toml` describes them.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex_automata::{Anchored, Input};
use serde::Deserialize;

use super::checks::{self, Check};
use super::limits::{LONGEST_MATCH, LOOK_BACK};
use super::{randomness, wrapping};
use crate::pattern::Pattern;

/// The built-in rules, as TOML. Tests and benchmarks make their samples from it.
pub const RULES: &str = include_str!("rules.toml");

/// The regex that `<=>` stands for in a rule: an operator such as `=` or `:`, with any quotes and spaces around it.
const ASSIGNMENT: &str = r#"(?:\\*["'])?[ \t]{0,20}(?:=>|:=|[=:])[ \t]{0,20}(?:\\*["'])?"#;
/// The most lines over which a token is followed.
const MOST_PIECES: usize = 100;
/// If this many bytes follow a fixed start and are not random, no token is coming.
const LONGEST_WORDS: usize = 32;

/// One entry of `rules.toml`, whose opening comment describes the fields.
#[derive(Deserialize)]
pub(crate) struct Rule {
    pub name: String,
    pub(super) starts: Vec<String>,
    then: Option<String>,
    before: Option<String>,
    #[serde(default)]
    pub(super) any_case: bool,
    check: Option<Check>,
    /// Whether the rule finds a token by the token's own start, wherever that stands, and needs no label.
    #[serde(skip)]
    pub is_self_evident: bool,
    /// The regexes of `then` and `before`, each compiled at its first use.
    #[serde(skip)]
    compiled: [OnceLock<Pattern>; 2],
}

/// Returns the built-in rules, which are parsed at the first call.
pub(crate) fn built_in() -> &'static [Rule] {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Rule>,
    }
    static PARSED: LazyLock<File> = LazyLock::new(|| {
        let mut file: File = toml::from_str(RULES).expect("the rules are tested");
        for rule in &mut file.rule {
            let is_token = !matches!(rule.check, Some(Check::PrivateHost));
            rule.is_self_evident =
                is_token && rule.before.is_none() && rule.then.as_ref().is_some_and(|then| !then.contains("<secret>"));
        }
        file
    });
    &PARSED.rule
}

impl Rule {
    /// Returns the range of a token that goes on over the following lines. Its fixed start begins at `start` and has
    /// `length` bytes. `is_whole` says that its first line matches by itself.
    pub(super) fn confirm_wrapped(
        &self,
        bytes: &[u8],
        start: usize,
        length: usize,
        mut is_whole: bool,
    ) -> Option<Range<usize>> {
        if !self.is_self_evident
            || bytes[..start].last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_+/".contains(byte))
        {
            return None;
        }
        let mut piece = wrapping::piece_at(bytes, start);
        let mut joined = Vec::new();
        let mut end = None;
        for _ in 0..MOST_PIECES {
            let Some(next) = wrapping::next_piece(bytes, &piece) else { break };
            if is_whole && !wrapping::is_more_of_token(bytes, &next) {
                break;
            }
            if joined.is_empty() {
                joined.extend(&bytes[piece]);
            }
            let before = joined.len();
            joined.extend(&bytes[next.clone()]);
            if joined.len() > length + LONGEST_WORDS && !randomness::looks_random(&joined[length..]) {
                break;
            }
            let found = if joined.len() > length { self.confirm(&joined, 0..length) } else { None };
            // Lines of words must not add up to a token.
            if let Some(found) =
                found.filter(|found| found.end > before && randomness::looks_random(&joined[length..found.end]))
            {
                end = Some(next.start + found.end - before);
                is_whole = true;
            }
            piece = next;
        }
        Some(start..end?)
    }

    /// Returns the range to redact, if the rule matches around the fixed start that was found at `start`.
    pub(super) fn confirm(&self, bytes: &[u8], start: Range<usize>) -> Option<Range<usize>> {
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
