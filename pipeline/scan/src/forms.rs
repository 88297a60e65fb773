//! Clearing what is not one block of bytes in memory: a large file, and a record.

use std::fs::File;
use std::io::{self, Read, Seek, Take};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::search::Search;
use crate::{Cleared, ClearedBytes, Finding, Gate, Place, Role};

impl<'a> Cleared<Take<&'a File>> {
    /// The first `keep` bytes of a file of any size. `None` where all of it cannot stay as it is.
    pub fn file(gate: &Gate, place: Place, mut raw: &'a File, keep: u64) -> io::Result<Option<Self>> {
        raw.rewind()?;
        let mut is_clear = gate.judged(place, Search::run(&gate.rules, &mut raw)).is_empty();
        for copies in [&gate.secrets, &gate.examples] {
            raw.rewind()?;
            is_clear = is_clear && !copies.are_in(&mut raw);
        }
        raw.rewind()?;
        Ok(is_clear.then(|| Cleared(raw.take(keep))))
    }
}

impl<T: Serialize + DeserializeOwned> Cleared<T> {
    /// Each string of the record is cleared by itself, so that it stays valid. What is found is added to `findings`.
    pub fn record(gate: &Gate, place: Place, record: T, findings: &mut Vec<Finding>) -> serde_json::Result<Self> {
        let (mut value, mut is_changed) = (serde_json::to_value(&record)?, false);
        each_string(&mut value, &mut |text| {
            let clearance = gate.clear(place.with_role(Role::Report), text.as_bytes(), usize::MAX);
            findings.extend(clearance.findings);
            if let Some(cleared) = clearance.cleared.filter(ClearedBytes::is_changed) {
                (*text, is_changed) = (cleared.into_string(), true);
            }
        });
        Ok(Cleared(if is_changed { serde_json::from_value(value)? } else { record }))
    }

    /// For a record whose strings have been cleared: the record, and its JSON. That is searched as a whole, because a key
    /// and its value may together be a finding. `None` where it would not be valid JSON without that.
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

pub fn each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, visit)),
        _ => {}
    }
}
