//! Checks on values: JSON output, rows of a database, and what a step captures.

use proofrun_model::text::{boundary, quoted};
use proofrun_model::{Capture, CheckRecord, Query, Selector};
use serde_json::Value;

use crate::Mask;
use crate::assertions::{EXCERPT, record};

fn parse(bytes: &[u8], mask: Mask) -> Result<Value, String> {
    serde_json::from_slice(bytes).map_err(|error| format!("no JSON ({error}) in {}", quoted(&mask(bytes), EXCERPT)))
}

pub(crate) fn shown(value: &Value, mask: Mask) -> String {
    let text = mask(value.to_string().as_bytes());
    let end = boundary(&text, EXCERPT);
    String::from_utf8_lossy(&text[..end]).into_owned() + if end < text.len() { "…" } else { "" }
}

/// `1` is `1.0`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

fn select(selector: &Selector, bytes: &[u8], mask: Mask) -> Result<Value, String> {
    let document = parse(bytes, mask)?;
    let mut values: Vec<Value> = selector.path.query(&document).into_iter().cloned().collect();
    match selector.is_singular {
        true => values.pop().ok_or_else(|| format!("nothing at that path in {}", shown(&document, mask))),
        false => Ok(values.into()),
    }
}

pub(crate) fn compare(selector: &Selector, expected: &Value, bytes: &[u8], mask: Mask) -> (bool, String) {
    select(selector, bytes, mask).map_or_else(|why| (false, why), |seen| (is_same(&seen, expected), shown(&seen, mask)))
}

/// With sorted keys, one value on each line. `Err` is the check that fails.
pub fn sorted_json(bytes: &[u8], mask: Mask) -> Result<Vec<u8>, CheckRecord> {
    let mut value = parse(bytes, mask).map_err(|why| record("stdout", false, "JSON, for the snapshot", why))?;
    value.sort_all_objects();
    Ok(format!("{value:#}\n").into())
}

/// `rows` is `Err` with the reason where there are none to compare.
pub fn check_rows(query: &Query, rows: Result<Value, String>, mask: Mask) -> CheckRecord {
    let (passed, seen) = rows.map_or_else(|why| (false, why), |rows| (is_same(&rows, &query.rows), shown(&rows, mask)));
    record("sqlite", passed, format!("{} from `{}` in {}", shown(&query.rows, mask), query.sql, query.db), seen)
}

/// An empty value is refused, because any output would contain it.
pub fn capture(name: &str, from: &Capture, stdout: &[u8], mask: Mask) -> (CheckRecord, Option<String>) {
    let (source, value) = match from {
        Capture::Json(selector) => {
            let text = |value: Value| match value {
                Value::String(text) => Ok(text),
                Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
                other => Err(shown(&other, mask)),
            };
            let only = |value: Value| match value {
                Value::Array(mut all) if !selector.is_singular && all.len() == 1 => all.remove(0),
                other => other,
            };
            (selector.text.clone(), select(selector, stdout, mask).map(only).and_then(text))
        }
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
