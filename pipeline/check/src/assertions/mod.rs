//! The checks that a person writes.

use proofrun_model::text::{boundary, quoted};
use proofrun_model::{CheckRecord, FileChecks, Found, LinePattern, Noise, ReceiptFields, TextCheck, format_size};

use regex::bytes::Regex;

use crate::diff::short_diff;
use crate::record::{EXCERPT, record};
use crate::search::{find, line_at, matches_any_reading};
use crate::{Mask, json};

/// Judges one check on `bytes`. `subject` names what is checked: `stdout`, or `file."PATH"`.
pub fn check_text(subject: &str, check: &TextCheck, bytes: &[u8], mask: Mask) -> CheckRecord {
    let (name, expected) = describe(subject, check, mask);
    let position = match check {
        TextCheck::Equals(text) if text.as_bytes() == bytes => return record(name, true, expected, "the same"),
        TextCheck::Equals(text) => {
            let shown = mask(bytes);
            let diff = Some(short_diff(&mask(text.as_bytes()), &shown));
            return CheckRecord { diff, ..record(name, false, expected, quoted(&shown, EXCERPT)) };
        }
        TextCheck::Contains(_) | TextCheck::Excludes(_) | TextCheck::Matches(_) => position_of(check, bytes),
        TextCheck::Json(selector, value) => {
            let (passed, seen) = json::compare(selector, value, bytes, mask);
            return record(format!("{name}.\"{}\"", selector.text), passed, expected, seen);
        }
        TextCheck::NoLine(regex, noise) => {
            let (passed, seen) = check_no_line(regex, noise, bytes, mask);
            return record(name, passed, expected, seen);
        }
    };
    let passed = position.is_some() != matches!(check, TextCheck::Excludes(_));
    let seen = match position {
        Some(line) => format!("on line {line}"),
        None if passed => "absent".to_owned(),
        None => format!("no match in {}", quoted(&mask(bytes), EXCERPT)),
    };
    record(name, passed, expected, seen)
}

/// Whether a `Contains` or `Matches` check holds, with no record made.
pub fn holds(check: &TextCheck, bytes: &[u8]) -> bool {
    position_of(check, bytes).is_some()
}

/// Returns the line on which the text or the regex is first found.
fn position_of(check: &TextCheck, bytes: &[u8]) -> Option<usize> {
    match check {
        TextCheck::Contains(text) | TextCheck::Excludes(text) => {
            memchr::memmem::find(bytes, text.as_bytes()).map(|offset| line_at(bytes, offset))
        }
        TextCheck::Matches(regex) => find(regex, bytes),
        TextCheck::Equals(_) | TextCheck::Json(..) | TextCheck::NoLine(..) => None,
    }
}

/// Judges a `no_line` check. The text names the first matching line that is not noise, and counts each kind of noise.
fn check_no_line(regex: &Regex, noise: &[Noise], bytes: &[u8], mask: Mask) -> (bool, String) {
    let mut counts = vec![0; noise.len()];
    let mut first = None;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').zip(1..);
    for (line, number) in lines.filter(|(line, _)| matches_any_reading(regex, line)) {
        match noise.iter().position(|noise| matches_any_reading(&noise.pattern, line)) {
            Some(index) => counts[index] += 1,
            None => first = first.or(Some(number)),
        }
    }
    let found = first.map_or("none".into(), |number| format!("one on line {number}"));
    let excused = noise.iter().zip(counts).map(|(noise, count)| {
        format!("; {count} excused: {}", String::from_utf8_lossy(&mask(noise.reason.as_bytes())))
    });
    (first.is_none(), found + &excused.collect::<String>())
}

/// Returns a check's name, and what it expects in words.
fn describe(subject: &str, check: &TextCheck, mask: Mask) -> (String, String) {
    let (key, expected) = match check {
        TextCheck::Equals(text) => ("equals", quoted(&mask(text.as_bytes()), EXCERPT)),
        TextCheck::Contains(text) => ("contains", quoted(&mask(text.as_bytes()), EXCERPT)),
        TextCheck::Excludes(text) => ("excludes", format!("no {}", quoted(&mask(text.as_bytes()), EXCERPT))),
        TextCheck::Matches(regex) => ("matches", format!("/{regex}/")),
        TextCheck::Json(_, value) => ("json", json::shown(value, mask)),
        TextCheck::NoLine(regex, _) => ("no_line", format!("no line with /{regex}/")),
    };
    (format!("{subject}.{key}"), expected)
}

/// Judges the checks on one path against what was found there.
pub fn check_file(checks: &FileChecks, found: &Found, mask: Mask) -> Vec<CheckRecord> {
    let subject = format!("file.\"{}\"", checks.path);
    let seen = match found {
        Found::Nothing => "nothing at that path".to_owned(),
        Found::BrokenLink => "a link that leads nowhere".to_owned(),
        Found::Folder => "a folder".to_owned(),
        Found::Special => "a FIFO, socket or device".to_owned(),
        Found::File { size, .. } => format!("a file of {}", format_size(*size)),
    };
    // A broken link is neither: it is there, and nothing can be read through it.
    let holds = if checks.exists { found.exists() } else { *found == Found::Nothing };
    let expected = if checks.exists { "something at that path" } else { "nothing at that path" };
    let mut records = vec![record(format!("{subject}.exists"), holds, expected, &seen)];
    if !found.exists() {
        return records;
    }
    if let Some(least) = checks.min_size {
        let passed = matches!(found, Found::File { size, .. } if *size >= least);
        records.push(record(format!("{subject}.min_size"), passed, format!("a file of at least {least} bytes"), &seen));
    }
    records.extend(checks.text.iter().map(|check| match found {
        Found::File { content: Some(content), .. } => check_text(&subject, check, content, mask),
        _ => {
            let (name, expected) = describe(&subject, check, mask);
            let why = if matches!(found, Found::File { .. }) { ", which is past the `output` cap" } else { "" };
            record(name, false, expected, format!("{seen}{why}"))
        }
    }));
    records
}

/// Judges a receipt, and returns the named groups of its first line if it passes. Some line must match, and every line
/// that does must name `commit` where the pattern asks for one.
pub fn check_receipt(
    pattern: &LinePattern,
    streams: [&[u8]; 2],
    commit: Option<&str>,
    mask: Mask,
) -> (CheckRecord, Option<ReceiptFields>) {
    let lines = streams.iter().flat_map(|stream| stream.split(|byte| *byte == b'\n'));
    let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let matches: Vec<_> = lines.filter_map(|line| pattern.anchored.captures(line)).collect();
    let expected = format!("a whole line that matches /{}/", pattern.text);
    let Some(first) = matches.first() else {
        let seen = format!("no such line in {}", quoted(&mask(&streams.concat()), EXCERPT));
        return (record("receipt", false, expected, seen), None);
    };
    let names: Vec<&str> = pattern.anchored.capture_names().flatten().collect();
    let named_commit = |found: &regex::bytes::Captures| found.name("commit").map(|group| group.as_bytes().to_vec());
    let is_other = |named: &Option<Vec<u8>>| commit.is_none() || named.as_deref() != commit.map(str::as_bytes);
    if names.contains(&"commit")
        && let Some(other) = matches.iter().map(named_commit).find(is_other)
    {
        let expected = commit.map_or("a commit, but the source has none".into(), |commit| format!("commit {commit}"));
        let seen = format!("commit {}", quoted(&mask(&other.unwrap_or_default()), EXCERPT));
        return (record("receipt", false, expected, seen), None);
    }
    // A group could hold part of a secret, which the gate would no longer know for one.
    let line = first.get_match().as_bytes();
    if mask(line) != line {
        return (record("receipt", false, expected, "a line that holds a secret"), None);
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..boundary(bytes, EXCERPT)]).into_owned();
    let fields = names.iter().filter_map(|name| Some((name.to_string(), text(first.name(name)?.as_bytes()))));
    (record("receipt", true, expected, quoted(line, EXCERPT)), Some(fields.collect()))
}

#[cfg(test)]
mod tests;
