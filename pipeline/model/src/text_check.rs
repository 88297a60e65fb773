//! The checks on a text: a stream, a file, a screen or a stub's calls.
//!
//! A new kind of check is a variant here, a key in `config/src/values/checks.rs`, and its judgement in
//! `check/src/assertions/mod.rs`. Each of the three matches on every variant, so the compiler names the files.

use regex::bytes::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

/// One check on a text.
#[derive(Clone, Debug)]
pub enum TextCheck {
    Equals(String),
    Contains(String),
    Excludes(String),
    Matches(Regex),
    /// What the JSONPath selects equals the value.
    Json(Selector, Value),
    /// No line matches, apart from known noise.
    NoLine(Regex, Vec<Noise>),
}

impl TextCheck {
    /// The texts in which `${NAME}` stands for a variable.
    pub fn expandable_texts(&mut self) -> Vec<&mut String> {
        match self {
            TextCheck::Equals(text) | TextCheck::Contains(text) | TextCheck::Excludes(text) => vec![text],
            TextCheck::Json(_, expected) => strings_in(expected),
            TextCheck::Matches(_) | TextCheck::NoLine(..) => Vec::new(),
        }
    }

    /// Whether it says that something is absent. On a terminal, such a check also covers what has scrolled away.
    pub fn forbids_text(&self) -> bool {
        match self {
            TextCheck::Excludes(_) | TextCheck::NoLine(..) => true,
            TextCheck::Equals(_) | TextCheck::Contains(_) | TextCheck::Matches(_) | TextCheck::Json(..) => false,
        }
    }

    /// The plain text that it searches for, if that is all it does. A long stream can then be checked piece by piece.
    pub fn searched_text(&self) -> Option<&str> {
        match self {
            TextCheck::Contains(text) | TextCheck::Excludes(text) => Some(text),
            TextCheck::Equals(_) | TextCheck::Matches(_) | TextCheck::Json(..) | TextCheck::NoLine(..) => None,
        }
    }
}

/// Every string in a JSON value, apart from the keys.
pub(crate) fn strings_in(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// A JSONPath, both as it was written and parsed.
#[derive(Clone, Debug)]
pub struct Selector {
    pub text: String,
    pub path: JsonPath,
    /// Whether it can select one value at most.
    pub is_singular: bool,
}

impl Selector {
    pub fn new(text: &str) -> Result<Selector, String> {
        let path = JsonPath::parse(text).map_err(|error| format!("invalid JSONPath `{text}`: {error}"))?;
        // RFC 9535 lets only a singular query be compared.
        Ok(Selector { text: text.into(), path, is_singular: JsonPath::parse(&format!("$[?{text} == 0]")).is_ok() })
    }
}

/// Lines that `no_line` passes over, and why they are harmless.
#[derive(Clone, Debug)]
pub struct Noise {
    pub pattern: Regex,
    pub reason: String,
}
