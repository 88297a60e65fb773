//! What a project adds to the built-in rules, and what it allows.

use globset::{GlobBuilder, GlobMatcher};

use crate::pattern::Pattern;
use crate::rule_names::{ASSIGNED_SECRET, PASSWORD};

/// A project's `[scan]` settings.
#[derive(Clone, Default)]
pub struct Policy {
    /// Terms that must not appear, in any case. Each is at least three bytes long.
    pub deny: Vec<String>,
    pub allow: Vec<Allow>,
    pub rules: Vec<OwnRule>,
}

/// An entry that excuses one rule's findings in the files that match a glob.
#[derive(Clone)]
pub struct Allow {
    pub rule: String,
    pub path: String,
    pub reason: String,
    matcher: GlobMatcher,
}

impl Allow {
    /// Makes an entry. It fails if `path` is not a valid glob.
    pub fn new(rule: String, path: String, reason: String) -> Result<Allow, String> {
        let glob = GlobBuilder::new(&path).literal_separator(true).build().map_err(|error| error.to_string())?;
        Ok(Allow { rule, path, reason, matcher: glob.compile_matcher() })
    }

    /// Whether the entry is for this rule. A name such as `API_SECRET` is a password's and a secret's alike, so an
    /// entry for one of those two rules is for both.
    pub(crate) fn is_for(&self, rule: &str) -> bool {
        let is_by_label = |rule: &str| [PASSWORD, ASSIGNED_SECRET].contains(&rule);
        self.rule == rule || is_by_label(&self.rule) && is_by_label(rule)
    }

    /// Whether the entry covers this path. None covers the empty path. A bundle's `base` folder repeats its paths for
    /// the other subject of a comparison, and is covered in the same way.
    pub(crate) fn covers(&self, path: &str) -> bool {
        let repeated = ["base/pairs/", "base/build/", "base/recipes/"].iter().any(|folder| path.starts_with(folder));
        !path.is_empty() && self.matcher.is_match(path) || repeated && self.matcher.is_match(&path["base/".len()..])
    }
}

/// A rule that a project has added.
#[derive(Clone)]
pub struct OwnRule {
    pub name: String,
    pub(crate) pattern: Pattern,
}

impl OwnRule {
    /// Compiles a rule, in which `^` and `$` match at each line. The pattern must match `sample`, if there is one.
    pub fn new(name: String, pattern: &str, sample: Option<&str>) -> Result<OwnRule, String> {
        let pattern =
            Pattern::new(&format!("(?mR){pattern}")).map_err(|problem| format!("invalid regex: {problem}"))?;
        if pattern.regex.is_match("") {
            return Err("the pattern matches the empty text, and so everything".into());
        }
        if sample.is_some_and(|sample| !pattern.regex.is_match(sample)) {
            return Err("the pattern does not match its `sample`".into());
        }
        Ok(OwnRule { name, pattern })
    }
}

/// The machine that proofrun runs on, whose names do not belong in a proof.
#[derive(Clone, Default)]
pub struct Host {
    pub user: String,
    pub name: String,
    pub home: String,
}
