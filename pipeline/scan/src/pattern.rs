//! The regexes of rules, both built in and a project's own.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};

/// A regex for bytes, with ASCII classes unless its own text is not ASCII.
#[derive(Clone)]
pub(crate) struct Pattern {
    pub regex: Regex,
    has_secret: bool,
}

impl Pattern {
    /// Compiles a regex. The error is one line that says what is wrong with it.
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

    /// Returns the range of the first match, and that of its group `secret` if it has one.
    pub fn find(&self, input: &Input) -> Option<(Range<usize>, Option<Range<usize>>)> {
        let whole = self.regex.search(input)?.range();
        if !self.has_secret {
            return Some((whole, None));
        }
        let mut groups = self.regex.create_captures();
        self.regex.search_captures(&input.clone().range(whole.clone()).anchored(Anchored::Yes), &mut groups);
        Some((whole, groups.get_group_by_name("secret").map(|secret| secret.range())))
    }
}
