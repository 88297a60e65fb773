//! Where a value ends. Any punctuation may be part of a password, so only what clearly starts something else ends one.

use std::ops::Range;

use super::text::{past, rest_of_line};
use crate::rules::judge::{self, Bar};
use crate::rules::limits::LONGEST_MATCH;
use crate::rules::randomness::looks_random;
use crate::rules::wrapping;

/// How much of a long value is judged. This bounds the work that one label can cause.
const JUDGED: usize = 320;

/// What surrounds a value, which decides where it ends if it has no quotes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Setting {
    /// The name starts its line, so the value has the rest.
    OwnLine,
    /// It is the text of an element, so it ends at a tag.
    Element,
    /// It stands among other text, so it ends with its word.
    Within,
}

/// Returns the value that starts at `start`, without its quotes, if it meets the bar.
pub(super) fn secret(bytes: &[u8], start: usize, bar: Bar, setting: Setting) -> Option<Range<usize>> {
    if setting == Setting::Element
        && let Some(end) = memchr::memmem::find(rest_of_line(bytes, start, JUDGED), b"</")
        && !bytes[start..start + end].ends_with(b"]]>")
    {
        return judge::meets(&bytes[start..start + end], bar).then_some(start..start + end);
    }
    let quote = past(bytes, start, b"\\");
    if !b"\"'`".contains(bytes.get(quote)?) {
        return bare(bytes, start, bar, setting);
    }
    let opening = &bytes[start..=quote];
    let start = quote + 1;
    let text = rest_of_line(bytes, start, JUDGED);
    match closing_quote(text, opening) {
        Some(end) => judge::meets(&text[..end], bar).then_some(start..start + end),
        None => bare(bytes, start, bar, Setting::Within),
    }
}

/// Like [`secret`], for a value that stands among other text.
pub(super) fn secret_at(bytes: &[u8], start: usize, bar: Bar) -> Option<Range<usize>> {
    secret(bytes, start, bar, Setting::Within)
}

/// Finds where a quoted value ends. `opening` is its quote with the backslashes before it, of which a string within a
/// string has some.
fn closing_quote(text: &[u8], opening: &[u8]) -> Option<usize> {
    let quote = opening[opening.len() - 1];
    let escapes = opening.len() - 1;
    let mut at = 0;
    loop {
        at += memchr::memchr(quote, text.get(at..)?)?;
        let backslashes = text[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
        // These are how shells and SQL write a quote within quotes.
        let inner = [&b"'\\''"[..], b"'\"'\"'", b"''"].into_iter().find(|form| at > 0 && text[at..].starts_with(form));
        match inner {
            Some(form) => at += form.len(),
            None if backslashes % (2 * escapes + 2) == escapes => {
                return text[..at].iter().all(|byte| *byte >= b' ').then_some(at - escapes);
            }
            None => at += 1,
        }
    }
}

/// Returns a value that has no quotes, if it meets the bar.
fn bare(bytes: &[u8], start: usize, bar: Bar, setting: Setting) -> Option<Range<usize>> {
    let length = |most: usize| {
        let rest = &bytes[start..bytes.len().min(start + most)];
        (0..rest.len()).find(|at| ends_value(&rest[*at..])).unwrap_or(rest.len())
    };
    let judged = length(JUDGED);
    if !judge::meets(without_closers(&bytes[start..start + judged]), bar) {
        return None;
    }
    let word = &bytes[start..start + if judged == JUDGED { length(LONGEST_MATCH) } else { judged }];
    let line = rest_of_line(bytes, start, JUDGED).trim_ascii_end();
    // A passphrase has spaces. Other settings, a remark or a comment may follow in the same way, and are left.
    let is_all_value = setting == Setting::OwnLine
        && line.len() >= word.len()
        && (line.len() == word.len()
            || !line[word.len()..].iter().any(|byte| *byte < b' ' || b"=:#([\\".contains(byte))
                && bar == Bar::Password);
    let end = start + if is_all_value { line.len() } else { without_closers(word).len() };
    Some(start..wrapping::end_of_wrapped(bytes, &(start..end)))
}

/// Whether `rest` starts with something that ends a value without quotes.
fn ends_value(rest: &[u8]) -> bool {
    match rest {
        [0..=b' ' | 0x7f, ..] | [b'<', b'/', ..] | [b']', b']', b'>', ..] | [0xe2, 0x94 | 0x95, ..] => true,
        [b'\\', b'n' | b'r' | b't' | b'"', ..] | [b',', b'"' | b'\'', ..] => true,
        [b'"' | b'\'' | b'`', after @ ..] => {
            after.first().is_none_or(|byte| *byte <= b' ' || b",;:)]}>/\\".contains(byte))
        }
        [b'&' | b';' | b',', after @ ..] => starts_with_parameter(after.strip_prefix(b"amp;").unwrap_or(after)),
        _ => false,
    }
}

/// Whether the text starts with another parameter, such as `user=` in a query or `Initial Catalog=` in a connection
/// string.
fn starts_with_parameter(text: &[u8]) -> bool {
    let name =
        &text[..text.iter().take(30).take_while(|byte| byte.is_ascii_alphabetic() || b"_- ".contains(byte)).count()];
    name.len() > 1 && text.get(name.len()) == Some(&b'=') && !looks_random(name)
}

/// Strips a word of the closing punctuation of the sentence or the list around it.
fn without_closers(word: &[u8]) -> &[u8] {
    let mut word = word;
    while let [rest @ .., last @ (b',' | b';' | b'.' | b':' | b')' | b']' | b'}' | b'>')] = word {
        let opener = b")]}>".iter().position(|closer| closer == last).map(|index| b"([{<"[index]);
        if opener.is_some_and(|opener| rest.contains(&opener)) || rest.ends_with(b"..") {
            break;
        }
        word = rest;
    }
    word
}
