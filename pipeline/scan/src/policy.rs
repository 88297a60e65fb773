//! What a project adds to the built-in rules, and what it allows.

use globset::{GlobBuilder, GlobMatcher};

use crate::rules::{ASSIGNED_SECRET, PASSWORD, Pattern};

#[derive(Clone, Default)]
pub struct Policy {
    /// Terms that must not appear, in any case. Each is at least three bytes long.
    pub deny: Vec<String>,
    pub allow: Vec<Allow>,
    pub rules: Vec<OwnRule>,
}

#[derive(Clone)]
pub struct Allow {
    pub rule: String,
    pub path: String,
    pub reason: String,
    matcher: GlobMatcher,
}

impl Allow {
    pub fn new(rule: String, path: String, reason: String) -> Result<Allow, String> {
        let glob = GlobBuilder::new(&path).literal_separator(true).build().map_err(|error| error.to_string())?;
        Ok(Allow { rule, path, reason, matcher: glob.compile_matcher() })
    }

    /// A name such as `API_SECRET` is a password's and a secret's alike, so an entry for one of those rules is for both.
    pub(crate) fn is_for(&self, rule: &str) -> bool {
        let is_by_label = |rule: &str| [PASSWORD, ASSIGNED_SECRET].contains(&rule);
        self.rule == rule || is_by_label(&self.rule) && is_by_label(rule)
    }

    /// The empty path is what nothing covers. A bundle's `base` folder repeats its paths, for the other subject of a comparison.
    pub(crate) fn covers(&self, path: &str) -> bool {
        let repeated = ["base/pairs/", "base/build/", "base/recipes/"].iter().any(|folder| path.starts_with(folder));
        !path.is_empty() && self.matcher.is_match(path) || repeated && self.matcher.is_match(&path["base/".len()..])
    }
}

#[derive(Clone)]
pub struct OwnRule {
    pub name: String,
    pub(crate) pattern: Pattern,
}

impl OwnRule {
    /// `^` and `$` match at each line. `sample` must match, if there is one.
    pub fn new(name: String, pattern: &str, sample: Option<&str>) -> Result<OwnRule, String> {
        let pattern =
            Pattern::new(&format!("(?mR){pattern}")).map_err(|problem| format!("invalid regex: {problem}"))?;
        match sample {
            _ if pattern.regex.is_match("") => Err("the pattern matches the empty text, and so everything".into()),
            Some(sample) if !pattern.regex.is_match(sample) => Err("the pattern does not match its `sample`".into()),
            _ => Ok(OwnRule { name, pattern }),
        }
    }
}

/// The machine that proofrun runs on, whose names do not belong in a proof.
#[derive(Clone, Default)]
pub struct Host {
    pub user: String,
    pub name: String,
    pub home: String,
}
