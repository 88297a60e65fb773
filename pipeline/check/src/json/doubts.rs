//! Reasons why what a JSONPath selects does not show what its author meant it to.

use std::sync::LazyLock;

use proofrun_model::Decimal;
use regex::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::document::numbers_in;

const STRING: &str = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#;
const COMPARISON: [char; 4] = ['=', '<', '>', '!'];

/// A string, or else a query of names and indices that starts at `@` or `$`.
static STRING_OR_QUERY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"{STRING}|[@$](?:\.[\w\x{{80}}-\x{{10ffff}}]+|\[\s*(?:{STRING}|-?\d+)\s*\])*"))
        .expect("it is valid")
});

/// A string, or else a character that can start or end a segment.
static STRING_OR_DELIMITER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{STRING}|\.\.?|[\[\]]")).expect("it is valid"));

/// The pattern of a `match` or `search`, where that is a string.
static FUNCTION_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?:match|search)\([^,]*,\s*({STRING})")).expect("it is valid"));

/// Describes the first invalid regex in the path's filters. A filter would take it for one that matches nothing.
pub(super) fn invalid_regex(path: &str) -> Option<String> {
    let literals = FUNCTION_PATTERN.captures_iter(path).map(|groups| groups.extract::<1>().1[0]);
    // Only an escaped backslash means something else to the regex than it does in the string.
    let is_invalid = |literal: &&str| Regex::new(&literal[1..literal.len() - 1].replace(r"\\", r"\")).is_err();
    literals
        .into_iter()
        .find(is_invalid)
        .map(|literal| format!("a filter whose regex {literal} is not valid, so it matches nothing"))
}

/// Explains why a path selects nothing, if that is because a name is nowhere, as when it is misspelt. An empty list is
/// a fair result only of a wildcard, a slice or a filter that had something to look at.
pub(super) fn unknown_name(path: &str, document: &Value) -> Option<String> {
    let select = |path: &str| JsonPath::parse(path).map(|path| path.query(document).all()).unwrap_or_default();
    let ends = segment_ends(path);
    let (start, end) =
        ends.windows(2).map(|ends| (ends[0], ends[1])).find(|(_, end)| select(&path[..*end]).is_empty())?;
    let before = &path[..start];
    let segment = path[start..end].trim();
    let selector = segment.trim_start_matches('.').trim_start_matches('[').trim_start();

    let is_name = selector.starts_with(['\'', '"']) || !segment.ends_with([']', '*']);
    let is_index = selector.trim_end_matches(']').trim().parse::<i64>().is_ok();
    if is_name || is_index {
        return Some(format!(
            "nothing at `{}`. To check that no item has a key, use a filter such as `[?@.key]`",
            &path[..end]
        ));
    }
    if select(before).iter().all(|node| !node.is_array() && !node.is_object()) {
        return Some(format!("no array or object at `{before}`"));
    }

    let items = format!("{before}{}", if segment.starts_with("..") { "..*" } else { "[*]" });
    if select(&items).is_empty() {
        return None;
    }
    let is_nowhere = |query: &&str| match query.strip_prefix('@') {
        Some(rest) => select(&format!("{items}{rest}")).is_empty(),
        None => select(query).is_empty(),
    };
    let unknown = compared_queries(segment).find(is_nowhere)?;
    Some(format!("nothing at `{unknown}` for the filter to compare. To check that it is absent, use `[?{unknown}]`"))
}

/// Returns the offsets at which `$` and each segment after it end.
fn segment_ends(path: &str) -> Vec<usize> {
    let mut ends = Vec::new();
    let mut depth = 0;
    let mut after_dots = None;
    for token in STRING_OR_DELIMITER.find_iter(path) {
        if matches!(token.as_str(), "." | ".." | "[") && depth == 0 && after_dots != Some(token.start()) {
            ends.push(token.start());
        }
        match token.as_str() {
            "[" => depth += 1,
            "]" => depth -= 1,
            ".." => after_dots = Some(token.end()),
            _ => {}
        }
    }
    ends.push(path.len());
    ends.into_iter().map(|end| path[..end].trim_end().len()).collect()
}

/// The queries of a filter whose values are used, as opposed to those that only ask whether something is there.
fn compared_queries(segment: &str) -> impl Iterator<Item = &str> {
    // Within a second filter, `@` is something else.
    let nested = segment.match_indices("[?").nth(1).map_or(segment.len(), |(offset, _)| offset);
    let queries = STRING_OR_QUERY
        .find_iter(segment)
        .filter(move |found| found.start() < nested && found.as_str().starts_with(['@', '$']));
    let is_compared = |query: &regex::Match| {
        let before = segment[..query.start()].trim_end();
        let after = segment[query.end()..].trim_start();
        let is_argument = ["length(", "match(", "search("].iter().any(|function| before.ends_with(function));
        is_argument || after.starts_with(COMPARISON) || before.ends_with(['=', '<', '>'])
    };
    queries.filter(is_compared).map(|query| query.as_str())
}

/// Describes two different numbers that a filter would take for the same, because filters compare numbers as `f64`.
pub(super) fn confused_numbers(path: &str, json: &[u8]) -> Option<String> {
    let filters = &path[path.find('?')?..];
    let literals: Vec<&str> = numbers_in(filters.as_bytes()).collect();
    let compares_two_values = compares_two_queries(filters);
    if literals.is_empty() && !compares_two_values {
        return None;
    }

    let rounded = |number: &str| number.parse::<f64>().map(|number| (number + 0.0).to_bits()).ok();
    let mut known: std::collections::HashMap<_, &str> =
        literals.iter().map(|literal| (rounded(literal), *literal)).collect();
    for number in numbers_in(json) {
        match known.get(&rounded(number)) {
            Some(other) if Decimal::parse(other) != Decimal::parse(number) => {
                return Some(format!(
                    "a filter that cannot tell {other} from {number}. Select by another key, and expect the number itself"
                ));
            }
            None if compares_two_values => _ = known.insert(rounded(number), number),
            _ => {}
        }
    }
    None
}

/// Whether the filters compare one query with another, as in `@.id == @.twin`.
fn compares_two_queries(filters: &str) -> bool {
    STRING_OR_QUERY.find_iter(filters).any(|query| {
        let before = filters[..query.start()].trim_end();
        let operand = before.trim_end_matches(COMPARISON).trim_end();
        operand.len() < before.len()
            && query.as_str().starts_with(['@', '$'])
            && STRING_OR_QUERY
                .find_iter(operand)
                .last()
                .is_some_and(|left| left.end() == operand.len() && left.as_str().starts_with(['@', '$']))
    })
}
