//! Takes data through the gate that is not one block of bytes in memory: a large file, or a record.

use std::fs::File;
use std::io::{self, Read, Seek, Take};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::search::Search;
use crate::{Cleared, ClearedBytes, Finding, Gate, Place, Role};

impl<'a> Cleared<Take<&'a File>> {
    /// Searches a file of any size, and returns a reader of its first `limit` bytes. Returns `None` if anything in the
    /// whole file would have to be redacted.
    pub fn file(gate: &Gate, place: Place, mut raw: &'a File, limit: u64) -> io::Result<Option<Self>> {
        raw.rewind()?;
        let mut is_clear = gate.judged(place, Search::run(&gate.rules, &mut raw)).is_empty();
        for copies in [&gate.secrets, &gate.examples] {
            raw.rewind()?;
            is_clear = is_clear && !copies.are_in(&mut raw);
        }
        raw.rewind()?;
        Ok(if is_clear { Some(Cleared(raw.take(limit))) } else { None })
    }
}

impl<T: Serialize + DeserializeOwned> Cleared<T> {
    /// Redacts each string of a record by itself, so that the record stays valid. What is found is added to `findings`.
    pub fn record(gate: &Gate, place: Place, record: T, findings: &mut Vec<Finding>) -> serde_json::Result<Self> {
        let mut value = serde_json::to_value(&record)?;
        let mut is_changed = false;
        each_string(&mut value, &mut |text| {
            let clearance = gate.clear(place.with_role(Role::Report), text.as_bytes(), usize::MAX);
            findings.extend(clearance.findings);
            if let Some(cleared) = clearance.cleared.filter(ClearedBytes::is_changed) {
                *text = cleared.into_string();
                is_changed = true;
            }
        });
        Ok(Cleared(if is_changed { serde_json::from_value(value)? } else { record }))
    }

    /// Renders a record whose strings have been cleared, and returns the record with its JSON. That is searched as a
    /// whole, because a key and its value may together be a finding. Returns `None` if there is such a finding, or if
    /// redacting would leave no valid JSON.
    pub fn json(gate: &Gate, place: Place, record: T) -> Option<(Self, ClearedBytes<'static>)> {
        let text = serde_json::to_string_pretty(&record).ok()? + "\n";
        let clearance = gate.clear(place.with_role(Role::Report), text.as_bytes(), usize::MAX);
        let cleared = clearance.cleared?;
        if !clearance.findings.is_empty()
            || cleared.is_changed() && serde_json::from_slice::<IgnoredAny>(&cleared).is_err()
        {
            return None;
        }
        let record = if cleared.is_changed() { serde_json::from_slice(&cleared).ok()? } else { record };
        Some((Cleared(record), Cleared(cleared.into_owned().into())))
    }
}

/// Visits every string value in a JSON document, but not its keys.
pub fn each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => {
            for item in items {
                each_string(item, visit);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                each_string(field, visit);
            }
        }
        _ => {}
    }
}
