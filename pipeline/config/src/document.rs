//! A TOML file, and errors that point into it.

use std::fs;
use std::ops::Range;
use std::path::Path;

use proofrun_model::{Digest, Doing, Problem, marked_number};
use proofrun_source::{Entry, Kind};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::suggest::suggest;
use crate::{Error, Result};

/// The size of the largest file that is read. It is far above any that a person writes, even with inline data.
pub(crate) const MAX_SIZE: u64 = 16 << 20;

/// A value with its place in the file. Unlike toml's own, it can have a schema.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Spanned<T>(toml::Spanned<T>);

impl<T> Spanned<T> {
    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }

    pub fn get_ref(&self) -> &T {
        self.0.get_ref()
    }

    /// Returns the place and the value.
    pub fn into_parts(self) -> (Range<usize>, T) {
        (self.span(), self.into_inner())
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

/// The text of a file that a user wrote, with the name by which errors refer to it.
pub(crate) struct Document {
    name: String,
    text: String,
    digest: Digest,
}

impl Document {
    /// Reads a document of `size` bytes with `read`, unless it is too large.
    pub fn new(name: String, size: u64, read: impl FnOnce() -> Result<Vec<u8>>) -> Result<Document> {
        if size > MAX_SIZE {
            return Err(Error::Invalid(
                Problem::new(format!("{name} is larger than 16 MiB")).with_help("move its data into a fixture"),
            ));
        }
        let text = String::from_utf8(read()?)
            .map_err(|_| Error::Invalid(Problem::new(format!("{name} is not UTF-8")).with_help("save it as UTF-8")))?;
        // Otherwise a multi-line string would mean something else after a Windows checkout.
        Ok(Document {
            name,
            digest: Digest::of(&text),
            text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        })
    }

    pub fn open(name: &str, path: &Path) -> Result<Document> {
        Document::new(name.into(), fs::metadata(path).doing("read", path)?.len(), || {
            Ok(fs::read(path).doing("read", path)?)
        })
    }

    /// Whether `entry` was hashed from the bytes that were parsed. A link is hashed by its target's name.
    pub fn is_the_file(&self, entry: &Entry) -> bool {
        entry.kind == Kind::Link || entry.digest == self.digest
    }

    /// Parses the text as TOML.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = DeTable::parse(&self.text).and_then(|mut table| {
            keep_expected_digits(table.get_mut(), false);
            T::deserialize(toml::de::Deserializer::from(table))
        });
        parsed.map_err(|error| {
            let message = explain_unknown_key(error.message())
                .unwrap_or_else(|| error.message().replace("missing field", "missing key"));
            self.error(error.span().unwrap_or(0..0), message)
        })
    }

    /// Returns the digest of the bytes that were parsed.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Makes the error for a mistake that has no one place.
    pub fn whole_error(&self, message: impl AsRef<str>) -> Error {
        Error::Invalid(Problem::new(format!("{}: {}", self.name, message.as_ref())))
    }

    /// Makes the error for a mistake that has no one place, with what the user can do about it.
    pub fn whole_error_with_help(&self, message: impl Into<String>, help: impl Into<String>) -> Error {
        Error::Invalid(Problem::new(message).with_help(help).about(&self.name))
    }

    /// Makes an error that starts with `FILE:LINE:COLUMN:`, and shows that line with carets under `span`.
    ///
    /// A remedy belongs in `message`, because a problem's help would be printed after the carets.
    ///
    /// This does not use `annotate-snippets`. That crate shortens a long line, which could leave half of a secret. It
    /// also prints the place on a line of its own, where editors look for it at the start of the message.
    pub fn error(&self, span: Range<usize>, message: impl AsRef<str>) -> Error {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let number = before.matches('\n').count() + 1;
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.lines().next().unwrap_or_default();
        let place = format!("{}:{number}:{}: {}", self.name, lead.chars().count() + 1, message.as_ref().trim_end());
        // A line is shown whole or not at all: half of a secret would get past the gate.
        if lead.len() + rest.len() > 400 {
            return Error::Invalid(Problem::new(place));
        }
        let indent: String = lead.chars().map(|character| if character == '\t' { '\t' } else { ' ' }).collect();
        let marks = "^".repeat(rest[..rest.floor_char_boundary(span.len())].chars().count().max(1));
        Error::Invalid(Problem::new(format!("{place}\n{number:>5} | {lead}{rest}\n      | {indent}{marks}")))
    }
}

/// Marks each number in a `json` or `rows` check that would otherwise be rounded, or be too large to read.
fn keep_expected_digits(table: &mut DeTable, is_expected: bool) {
    fn visit(value: &mut DeValue, is_expected: bool) {
        let marked = match value {
            DeValue::Table(table) => return keep_expected_digits(table, is_expected),
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    visit(item.get_mut(), is_expected);
                }
                return;
            }
            DeValue::Float(number) if is_expected => marked_number(number.as_str()),
            DeValue::Integer(number) if is_expected && number.radix() == 10 => marked_number(number.as_str()),
            _ => None,
        };
        if let Some(marked) = marked {
            *value = DeValue::String(marked.into());
        }
    }
    for (key, value) in table.iter_mut() {
        visit(value.get_mut(), is_expected || ["json", "rows"].contains(&&**key.get_ref()));
    }
}

/// Rewords serde's ``unknown field `x`, expected one of `a`, `b` ``, and suggests the nearest key.
fn explain_unknown_key(message: &str) -> Option<String> {
    let (key, expected) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    Some(format!("unknown key `{key}`; {}", suggest(key, expected.split('`').skip(1).step_by(2), "keys")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_parses_or_gives_an_error_with_a_place(text in "([a-zé=\\[\\]\"'.{}, \t]|\r?\n){0,60}") {
            let document = Document::new("a.toml".into(), 0, || Ok(text.into_bytes())).unwrap();
            if let Err(error) = document.parse::<crate::scenario::ScenarioFile>() {
                prop_assert!(error.to_string().starts_with("a.toml:"));
            }
        }
    }
}
