//! Checks on values: JSON output, rows of a database, and what a step captures.

mod document;
mod doubts;

use proofrun_model::text::{boundary, quoted};
use proofrun_model::{Capture, CheckRecord, Decimal, Query, Selector, with_numbers_unmarked};
use serde_json::Value;

use self::document::Document;
use crate::Mask;
use crate::record::{EXCERPT, record};
use crate::snapshot::Format;

fn not_json(error: serde_json::Error, bytes: &[u8], mask: Mask) -> String {
    format!("no JSON ({error}) in {}", quoted(&mask(bytes), EXCERPT))
}

/// Formats a value for a record: masked, and then cut short.
pub(crate) fn shown(value: &Value, mask: Mask) -> String {
    let text = mask(with_numbers_unmarked(&value.to_string()).as_bytes());
    let end = boundary(&text, EXCERPT);
    String::from_utf8_lossy(&text[..end]).into_owned() + if end < text.len() { "…" } else { "" }
}

/// Whether two values are equal. `1` equals `1.0`, and every digit counts.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b || Decimal::of(a).is_some_and(|a| Some(a) == Decimal::of(b)),
    }
}

/// Returns what the selector selects in the JSON text. `Err` says what was seen in place of a value.
fn select(selector: &Selector, bytes: &[u8], mask: Mask) -> Result<Value, String> {
    let document = Document::parse(bytes).map_err(|error| not_json(error, bytes, mask))?;
    if let Some(doubt) =
        doubts::invalid_regex(&selector.text).or_else(|| doubts::confused_numbers(&selector.text, bytes))
    {
        return Err(doubt);
    }
    let mut values = document.select(&selector.path);
    if selector.is_singular {
        return values.pop().ok_or_else(|| format!("nothing at that path in {}", shown(document.exact(), mask)));
    }
    if values.is_empty()
        && let Some(doubt) = doubts::unknown_name(&selector.text, &document.rounded)
    {
        return Err(format!("{doubt}. The document is {}", shown(document.exact(), mask)));
    }
    Ok(values.into())
}

/// Returns whether the selector selects the expected value, and what was seen.
pub(crate) fn compare(selector: &Selector, expected: &Value, bytes: &[u8], mask: Mask) -> (bool, String) {
    select(selector, bytes, mask).map_or_else(|why| (false, why), |seen| (is_same(&seen, expected), shown(&seen, mask)))
}

/// Formats JSON as a snapshot of this format has it: with sorted keys, and one value on each line. `Err` is the check
/// that fails.
pub fn sorted_json(bytes: &[u8], format: Format, mask: Mask) -> Result<Vec<u8>, Box<CheckRecord>> {
    let parsed = match format {
        Format::First => serde_json::from_slice(bytes),
        Format::Second => Document::parse(bytes).map(Document::into_exact),
    };
    let mut value = parsed
        .map_err(|error| Box::new(record("stdout", false, "JSON, for the snapshot", not_json(error, bytes, mask))))?;
    value.sort_all_objects();
    Ok(with_numbers_unmarked(&format!("{value:#}\n")).into())
}

/// Judges the rows that a query gave. `rows` is `Err` with the reason where there are none to compare.
pub fn check_rows(query: &Query, rows: Result<Value, String>, mask: Mask) -> CheckRecord {
    let (passed, seen) = rows.map_or_else(|why| (false, why), |rows| (is_same(&rows, &query.rows), shown(&rows, mask)));
    record("sqlite", passed, format!("{} from `{}` in {}", shown(&query.rows, mask), query.sql, query.db), seen)
}

/// Takes the value of the variable `name` from a step's output. An empty value is refused, because any output would
/// contain it.
pub fn capture(name: &str, from: &Capture, stdout: &[u8], mask: Mask) -> (CheckRecord, Option<String>) {
    let (source, value) = match from {
        Capture::Json(selector) => (selector.text.clone(), capture_json(selector, stdout, mask)),
        Capture::Regex(regex) => {
            let found = regex.captures(stdout).and_then(|groups| groups.get(usize::from(groups.len() > 1)));
            let text = found.and_then(|found| String::from_utf8(found.as_bytes().into()).ok());
            (format!("/{regex}/"), text.ok_or_else(|| format!("no match in {}", quoted(&mask(stdout), EXCERPT))))
        }
    };
    let value = value.and_then(|text| {
        if text.is_empty() || text.contains('\0') { Err("a text that is empty or has a NUL".into()) } else { Ok(text) }
    });
    // The value itself could be part of a secret, which the gate would no longer know for one.
    let seen = value.as_ref().map_or_else(String::clone, |text| format!("{} bytes", text.len()));
    (record(format!("capture.{name}"), value.is_ok(), format!("one text or number at {source}"), seen), value.ok())
}

/// Returns the one string, number or boolean that `selector` selects, as text. `Err` says what was seen instead.
fn capture_json(selector: &Selector, stdout: &[u8], mask: Mask) -> Result<String, String> {
    let value = match select(selector, stdout, mask)? {
        Value::Array(mut all) if !selector.is_singular && all.len() == 1 => all.remove(0),
        other => other,
    };
    if value.is_boolean() || Decimal::of(&value).is_some() {
        return Ok(with_numbers_unmarked(&value.to_string()));
    }
    match value {
        Value::String(text) => Ok(text),
        other => Err(shown(&other, mask)),
    }
}

#[cfg(test)]
mod tests;
