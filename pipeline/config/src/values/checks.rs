//! The values that only scenarios hold.

use std::collections::BTreeMap;

use proofrun_model::{Capture, Noise, Normalizer, SIGNALS, Selector, SnapshotKind, TextCheck, Wait};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use super::general::{Needles, Regexes, Size};
use super::readers::{inner_path, is_identifier, items, plain_name, string, table, word};
use super::regexes::{line_regex, needs_a_control_character, nontrivial_regex, regex};
use crate::suggest::suggest;

/// The built-in `normalize` rules: each one's name, its pattern, and whether its values are numbered. Times and
/// durations are not, because whether two are equal is chance.
pub(crate) const NORMALIZERS: [(&str, &str, bool); 4] = [
    ("uuid", r"(?-u)\b[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}\b", true),
    ("time", r"(?-u)\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,]\d+)?(Z| ?[+-]\d\d:?\d\d)?", false),
    ("duration", r"(?-u:\b)([0-9]+h)?([0-9]+m ?)?[0-9]+(\.[0-9]+)? ?(ns|us|µs|ms|s|secs?|seconds?)(?-u:\b)", false),
    ("commit", r"(?-u)\b([0-9a-f]{64}|[0-9a-f]{40})\b", true),
];

fn json(value: Value) -> serde_json::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Boolean(flag) => flag.into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(list) => list.into_iter().map(json).collect(),
        Value::Table(table) => table.into_iter().map(|(key, value)| (key, json(value))).collect(),
    }
}

/// Reads a value that a check compares with.
fn expected_json(value: Value) -> Result<serde_json::Value, String> {
    fn is_finite(value: &Value) -> bool {
        match value {
            Value::Float(number) => number.is_finite(),
            Value::Array(list) => list.iter().all(is_finite),
            Value::Table(table) => table.values().all(is_finite),
            _ => true,
        }
    }
    if is_finite(&value) {
        Ok(json(value))
    } else {
        Err("`inf` and `nan` cannot be expected; JSON has no such numbers".into())
    }
}

/// Reads a `normalize` rule: the name of a built-in one, or a table.
fn normalizer(value: Value) -> Result<Normalizer, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Own {
        pattern: OneRegex,
        r#as: Name,
        numbered: Option<bool>,
    }
    let Some(wanted) = value.as_str() else {
        let own: Own = value.try_into().map_err(|error: toml::de::Error| error.message().replace("field", "key"))?;
        return Ok(Normalizer { name: own.r#as.0, pattern: own.pattern.0, numbered: own.numbered.unwrap_or(true) });
    };
    let unknown =
        || format!("unknown rule `{wanted}`; {}", suggest(wanted, NORMALIZERS.map(|(name, ..)| name), "rules"));
    let (name, pattern, numbered) = NORMALIZERS.into_iter().find(|(name, ..)| *name == wanted).ok_or_else(unknown)?;
    Ok(Normalizer { name: name.to_uppercase(), pattern: regex(pattern)?, numbered })
}

/// Reads one entry of `stub`: a tool, and the path of its simulator if it has one.
fn stub(tool: String, value: Value) -> Result<(String, Option<String>), String> {
    if tool == "sh" {
        return Err("`sh` runs the steps, and cannot be a stub".into());
    }
    match value {
        Value::Boolean(false) => Ok((plain_name(tool)?, None)),
        Value::String(path) => Ok((plain_name(tool)?, Some(inner_path(&path)?))),
        _ => Err(format!("`{tool}`: expected false, or the path of a simulator")),
    }
}

/// Reads one entry of `capture`: a variable, and the JSONPath or regex that gives its value.
fn capture(name: String, from: Value) -> Result<(String, Capture), String> {
    if name.is_empty() || !is_identifier(&name) {
        return Err(format!("`{name}` cannot be the name of a variable; use letters, digits and `_`"));
    }
    let from = string(from)?;
    let capture =
        if from.starts_with('$') { Capture::Json(Selector::new(&from)?) } else { Capture::Regex(regex(&from)?) };
    Ok((name, capture))
}

value!(AnyTable(serde_json::Value) = |value| table(value).map(|table| json(table.into())));
value!(Name(String) = |value| plain_name(string(value)?));
value!(OneRegex(Regex) = |value| regex(&string(value)?));
value!(LineRegex(Regex) = |value| line_regex(&string(value)?));
value!(NoiseRegex(Regex) = |value| nontrivial_regex(&string(value)?));
value!(Normalizers(Vec<Normalizer>) = |value| items(value, normalizer));

value!(
    Explanation(String) = |value| {
        Some(string(value)?).filter(|text| !text.trim().is_empty()).ok_or_else(|| "say why this is harmless".into())
    }
);

value!(
    Signal(proofrun_model::Signal) = |value| {
        let wanted = string(value)?;
        match SIGNALS.into_iter().find(|(name, _)| *name == wanted) {
            Some((name, number)) => Ok(proofrun_model::Signal { name, number }),
            None => Err(format!(
                "unknown signal `{wanted}`; {}",
                suggest(&wanted, SIGNALS.map(|(name, _)| name), "signals")
            )),
        }
    }
);

value!(
    Awaited(Wait) = |value| match &Vec::from_iter(table(value)?)[..] {
        [(key, Value::Integer(port @ 1..=65535))] if key == "port" => Ok(Wait::Port(*port as u16)),
        [(key, path)] if key == "file" => word(path.clone()).map(Wait::File),
        [(key, Value::String(pattern))] if key == "line" => nontrivial_regex(pattern).map(Wait::Line),
        _ => Err("expected one of { port = 8080 }, { file = \"PATH\" } and { line = 'REGEX' }".into()),
    }
);

value!(Snapshot(Option<SnapshotKind>) = |value| match (value.as_bool(), value.as_str()) {
    (Some(wanted), _) => Ok(if wanted { Some(SnapshotKind::Text) } else { None }),
    (_, Some("json")) => Ok(Some(SnapshotKind::Json)),
    (_, Some("tree")) => Ok(Some(SnapshotKind::Tree)),
    _ => Err("expected true, \"json\" or \"tree\"".into()),
});

value!(
    Rows(serde_json::Value) = |value| match value.as_array() {
        Some(rows) if rows.iter().all(Value::is_array) => expected_json(value),
        _ => Err("expected a list of rows, such as [[1, \"a\"]]".into()),
    }
);

value!(Stubs(BTreeMap<String, Option<String>>) = |value| {
    table(value)?.into_iter().map(|(tool, value)| stub(tool, value)).collect()
});

value!(Captures(BTreeMap<String, Capture>) = |value| {
    table(value)?.into_iter().map(|(name, from)| capture(name, from)).collect()
});

value!(JsonChecks(Vec<TextCheck>) = |value| {
    let read = |(path, expected): (String, Value)| match Selector::new(&path)? {
        selector if selector.is_singular || expected.is_array() => Ok(TextCheck::Json(selector, expected_json(expected)?)),
        _ => Err(format!("`{path}` can select several values, so expect a list of them")),
    };
    let checks = Some(table(value)?).filter(|checks| !checks.is_empty());
    checks.ok_or("an empty table checks nothing")?.into_iter().map(read).collect()
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `matches` and `reason`")]
pub(crate) struct NoiseTable {
    matches: NoiseRegex,
    reason: Explanation,
}

/// Declares the two tables that have the keys of text checks, so that each key is written once.
macro_rules! text_tables {
    ($($(#[$comment:meta])* $key:ident: $kind:ty,)*) => {
        /// The keys that `stdout`, `stderr`, a stub's calls and a checked file share.
        #[derive(Deserialize, JsonSchema)]
        #[serde(
            deny_unknown_fields,
            expecting = "a table of checks, such as { contains = \"text\" } or { equals = \"text\\n\" }"
        )]
        pub(crate) struct TextTable {
            $($(#[$comment])* $key: Option<$kind>,)*
        }

        impl TextTable {
            pub fn is_empty(&self) -> bool {
                $(self.$key.is_none())&&*
            }
        }

        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table of checks, such as { contains = \"text\" }")]
        pub(crate) struct FileTable {
            pub exists: Option<bool>,
            pub min_size: Option<Size>,
            $($(#[$comment])* $key: Option<$kind>,)*
        }

        impl FileTable {
            pub fn into_text_table(self) -> TextTable {
                TextTable { $($key: self.$key,)* }
            }
        }
    };
}

text_tables! {
    equals: String,
    contains: Needles,
    excludes: Needles,
    matches: Regexes,
    /// Expected values by JSONPath.
    json: JsonChecks,
    /// A regex that no line may match.
    no_line: LineRegex,
    /// Known noise that `no_line` passes over.
    except: Vec<NoiseTable>,
}

impl TextTable {
    pub fn into_checks(self) -> Result<Vec<TextCheck>, &'static str> {
        let TextTable { equals, contains, excludes, matches, json, no_line, except } = self;
        if except.is_some() && no_line.is_none() {
            return Err("`except` needs `no_line`");
        }
        let mut checks: Vec<TextCheck> = equals.into_iter().map(TextCheck::Equals).collect();
        checks.extend(contains.into_iter().flat_map(|list| list.0).map(TextCheck::Contains));
        checks.extend(excludes.into_iter().flat_map(|list| list.0).map(TextCheck::Excludes));
        checks.extend(matches.into_iter().flat_map(|list| list.0).map(TextCheck::Matches));
        checks.extend(json.into_iter().flat_map(|list| list.0));
        let noise =
            except.into_iter().flatten().map(|noise| Noise { pattern: noise.matches.0, reason: noise.reason.0 });
        checks.extend(no_line.map(|regex| TextCheck::NoLine(regex.0, noise.collect())));
        Ok(checks)
    }
}

/// The extra check that a terminal's raw output needs. A terminal turns each line break into CRLF, so an excluded text
/// that has one could never be found as it is written.
pub(crate) fn as_a_terminal_sends_it(check: &TextCheck) -> Option<TextCheck> {
    match check {
        TextCheck::Excludes(text) if text.contains('\n') && !text.contains('\r') => {
            Some(TextCheck::Excludes(text.replace('\n', "\r\n")))
        }
        TextCheck::Excludes(_)
        | TextCheck::Equals(_)
        | TextCheck::Contains(_)
        | TextCheck::Matches(_)
        | TextCheck::Json(..)
        | TextCheck::NoLine(..) => None,
    }
}

/// Adapts checks to a screen, which holds no control characters, and whose rows have lost the spaces at their ends.
pub(crate) fn for_a_screen(mut checks: Vec<TextCheck>) -> Result<Vec<TextCheck>, String> {
    let unseen =
        "a screen holds no tabs, carriage returns or escape codes, so this check could never fail; check `stdout`";
    let ends_in_spaces = |text: &str| text.ends_with(' ') && !text.trim().is_empty();
    let mut at_row_ends = Vec::new();
    for check in &checks {
        if let TextCheck::Excludes(text) = check {
            if text.contains(|character: char| character.is_control() && character != '\n') {
                return Err(unseen.into());
            }
            if ends_in_spaces(text) {
                at_row_ends.push(TextCheck::Excludes(format!("{}\n", text.trim_end_matches(' '))));
            }
        }
        if let TextCheck::NoLine(pattern, noise) = check {
            if needs_a_control_character(pattern.as_str()) {
                return Err(unseen.into());
            }
            if ends_in_spaces(pattern.as_str()) {
                let trimmed = regex(&format!("{}$", pattern.as_str().trim_end_matches(' ')))?;
                at_row_ends.push(TextCheck::NoLine(trimmed, noise.clone()));
            }
        }
    }
    checks.extend(at_row_ends);
    Ok(checks)
}
