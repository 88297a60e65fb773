//! A JSON document that is read without losing anything: no digit of a number, and no value of a repeated key.

use std::fmt;
use std::sync::LazyLock;

use proofrun_model::marked_number;
use regex::bytes::{Captures, Regex};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};
use serde_json_path::JsonPath;

/// Matches a JSON number. Strings are matched too, so that digits within them are passed over.
static STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|-?[0-9][-+.0-9eE]*"#).expect("it is valid"));

/// A parsed JSON document.
pub(super) struct Document {
    /// The document with long numbers rounded. A JSONPath's filters need them as numbers.
    pub rounded: Value,
    /// The document with long numbers marked, if it has any.
    exact: Option<Value>,
}

/// Returns the numbers that stand in JSON text or in a JSONPath, as they are written.
pub(super) fn numbers_in(text: &[u8]) -> impl Iterator<Item = &str> {
    let tokens = STRING_OR_NUMBER.find_iter(text).map(|token| token.as_bytes());
    tokens.filter(|token| token[0] != b'"').filter_map(|token| str::from_utf8(token).ok())
}

impl Document {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Document> {
        let Unambiguous(rounded) = serde_json::from_slice(bytes)?;
        if numbers_in(bytes).all(|number| marked_number(number).is_none()) {
            return Ok(Document { rounded, exact: None });
        }
        let marked = STRING_OR_NUMBER.replace_all(bytes, |token: &Captures| {
            match str::from_utf8(&token[0]).ok().and_then(marked_number) {
                Some(marked) => Value::String(marked).to_string().into_bytes(),
                None => token[0].to_vec(),
            }
        });
        let Unambiguous(exact) = serde_json::from_slice(&marked)?;
        Ok(Document { rounded, exact: Some(exact) })
    }

    pub fn exact(&self) -> &Value {
        self.exact.as_ref().unwrap_or(&self.rounded)
    }

    pub fn into_exact(self) -> Value {
        self.exact.unwrap_or(self.rounded)
    }

    /// Returns the values that `path` selects, with all their digits.
    pub fn select(&self, path: &JsonPath) -> Vec<Value> {
        let Some(exact) = &self.exact else { return path.query(&self.rounded).into_iter().cloned().collect() };
        let places = path.query_located(&self.rounded);
        places.locations().filter_map(|place| exact.pointer(&place.to_json_pointer())).cloned().collect()
    }
}

/// A value in which no object gives one key two values. Readers disagree on which of those counts.
struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Unambiguous, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Unambiguous)
    }
}

struct UnambiguousVisitor;

macro_rules! visit_plain {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UnambiguousVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_plain!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut all = Vec::new();
        while let Some(Unambiguous(item)) = items.next_element()? {
            all.push(item);
        }
        Ok(all.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut all = Map::new();
        while let Some((key, Unambiguous(value))) = fields.next_entry::<String, _>()? {
            match all.entry(key) {
                Entry::Vacant(free) => _ = free.insert(value),
                Entry::Occupied(earlier) if *earlier.get() == value => {}
                Entry::Occupied(_) => return Err(A::Error::custom("one key has two different values")),
            }
        }
        Ok(all.into())
    }
}
