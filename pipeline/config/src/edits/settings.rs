//! How `proofrun.toml` differs from an earlier one.

use std::collections::{BTreeMap, BTreeSet};

use proofrun_model::text::counted;
use proofrun_model::{Edit, SuiteEdit, SuitePart};
use toml::{Table, Value};

use crate::PROJECT_FILE;

/// The value of each setting, by table and key.
type Settings = BTreeMap<(String, String), Value>;

/// Returns the edits between two texts of the file, and whether one of them can change what any pair expects.
pub(super) fn edits(earlier: Option<&str>, now: &str) -> (Vec<SuiteEdit>, bool) {
    let whole_file = |edit| vec![SuiteEdit { edit, part: SuitePart::File, name: PROJECT_FILE.into() }];
    let Some(earlier) = earlier else { return (whole_file(Edit::Added), false) };
    let Some((earlier, now)) = settings_in(earlier).zip(settings_in(now)) else {
        return (whole_file(Edit::Changed), true);
    };

    let keys: BTreeSet<&(String, String)> = earlier.keys().chain(now.keys()).collect();
    let mut edits = Vec::new();
    let mut affects_every_pair = false;
    for place in keys.into_iter().filter(|place| earlier.get(place) != now.get(place)) {
        let (table, key) = (place.0.as_str(), place.1.as_str());
        let old = earlier.get(place);
        let new = now.get(place);
        affects_every_pair |=
            matches!((table, key), ("run", "env" | "shell") | ("paths", "scenarios" | "fixtures" | "snapshots"));
        edits.extend(match (table, key) {
            ("scan", "allow") => edits_of_items(old, new, SuitePart::AllowEntry, |entry| {
                let field = |name| entry.get(name).and_then(Value::as_str).unwrap_or_default();
                format!("{} in {}", field("rule"), field("path"))
            }),
            ("scan", "deny") => edits_of_denied_terms(old, new),
            ("changes" | "paths", _) | ("doctor", "allow" | "forbid") => {
                edits_of_items(old, new, SuitePart::PathRule, |rule| {
                    format!("{table}.{key} = {}", rule.as_str().unwrap_or_default())
                })
            }
            _ => {
                let edit = if old.is_none() {
                    Edit::Added
                } else if new.is_none() {
                    Edit::Removed
                } else {
                    Edit::Changed
                };
                vec![SuiteEdit { edit, part: SuitePart::Setting, name: format!("{table}.{key}") }]
            }
        });
    }
    (edits, affects_every_pair)
}

fn settings_in(text: &str) -> Option<Settings> {
    let tables: Table = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").parse().ok()?;
    let mut settings = Settings::new();
    for (table, keys) in tables {
        settings.extend(keys.as_table()?.iter().map(|(key, value)| ((table.clone(), key.clone()), value.clone())));
    }
    Some(settings)
}

/// Returns the items that were removed from and added to a setting, which holds one item or a list.
fn edits_of_items(
    old: Option<&Value>,
    new: Option<&Value>,
    part: SuitePart,
    name: impl Fn(&Value) -> String,
) -> Vec<SuiteEdit> {
    let names = |value: Option<&Value>| -> BTreeSet<String> {
        match value {
            Some(Value::Array(items)) => items.iter().map(&name).collect(),
            other => other.map(&name).into_iter().collect(),
        }
    };
    let (old, new) = (names(old), names(new));
    let removed = old.difference(&new).map(|name| (Edit::Removed, name));
    let added = new.difference(&old).map(|name| (Edit::Added, name));
    removed.chain(added).map(|(edit, name)| SuiteEdit { edit, part, name: name.clone() }).collect()
}

/// Counts the edits of `scan.deny`. The terms are not named, because one that is no longer denied would then be
/// published.
fn edits_of_denied_terms(old: Option<&Value>, new: Option<&Value>) -> Vec<SuiteEdit> {
    let terms = edits_of_items(old, new, SuitePart::Setting, Value::to_string);
    let groups = terms.chunk_by(|a, b| a.edit == b.edit);
    groups
        .map(|group| SuiteEdit { name: format!("{} of scan.deny", counted(group.len(), "term")), ..group[0] })
        .collect()
}
