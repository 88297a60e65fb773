//! What stands between a name and its value: in configuration files, command lines, headers, markup and debug output.

use std::ops::Range;

use super::extent::{self, Setting};
use super::judge::Bar;
use super::name::Label;
use super::{past, rest_of_line, secret_at};
use crate::rules::randomness::is_uuid;

const SPACES: &[u8] = b" \t";
const BLANKS: &[u8] = b" \t\r\n";
const QUOTES: &[u8] = b"\"'`";
/// Such as `Some(`, `[]string{` or `(string) (len=12) `.
const LONGEST_WRAPPER: usize = 48;
/// From a name to the field that holds its value.
const FARTHEST_FIELD: usize = 160;

/// The secret that follows the label.
pub(super) fn value_of(bytes: &[u8], label: &Label) -> Option<Range<usize>> {
    let closed = past_closing(bytes, label.name.end);
    let (is_quoted, at) = (closed > label.name.end, past(bytes, closed, SPACES));
    let doubtful = label.bar.max(Bar::Random);
    let flagged = label.bar.max(if label.is_flag { Bar::Password } else { Bar::Random });
    match &bytes[at..] {
        [b':', b':', ..] => None,
        [b'=', b'=', ..] => assigned(bytes, at + 2, label, doubtful),
        [b'=' | b'-', b'>', ..] | [b':', b'=', ..] => assigned(bytes, at + 2, label, label.bar.max(Bar::Password)),
        [b'=', ..] if at == label.name.end => assigned(bytes, at + 1, label, label.bar),
        [b'=' | b':', ..] => assigned(bytes, at + 1, label, label.bar.max(Bar::Password)),
        // The next item of a list, as in a command's arguments.
        [b',', ..] if is_quoted => quoted_at(bytes, past_blanks(bytes, at + 1), flagged),
        [b',', b' ', ..] => quoted_at(bytes, at + 2, doubtful),
        [b'\r' | b'\n', ..] if is_quoted => {
            quoted_at(bytes, past(bytes, past_blanks(bytes, at), b"0123456789) "), doubtful)
        }
        [b'\r' | b'\n', ..] if label.is_flag => alone_on_line(bytes, at, flagged),
        [b'|', ..] => secret_at(bytes, past(bytes, at + 1, SPACES), doubtful),
        [0xe2, _, _, ..] => secret_at(bytes, past(bytes, at + 3, SPACES), doubtful),
        [b'>', ..] => secret_at(bytes, past_tags(bytes, at + 1), label.bar.max(Bar::Password)),
        [b'<', b'/', ..] => secret_at(bytes, past_tags(bytes, at), doubtful),
        [b'(', ..] if at == closed => wrapped(bytes, at, doubtful),
        _ if at == closed => None,
        _ if label.is_flag => secret_at(bytes, at, flagged),
        _ => in_words(bytes, at, label),
    }
}

/// Past what closes a name: its quote, a bracket, or Markdown's emphasis.
fn past_closing(bytes: &[u8], at: usize) -> usize {
    let quote = past(bytes, at, b"\\");
    let at = if bytes.get(quote).is_some_and(|byte| QUOTES.contains(byte)) { quote + 1 } else { at };
    past(bytes, at, b"]*")
}

/// Past spaces and line breaks, also where those are written as escapes.
fn past_blanks(bytes: &[u8], mut at: usize) -> usize {
    for _ in 0..4 {
        at = past(bytes, at, BLANKS);
        if !matches!(bytes[at..], [b'\\', b'n' | b'r' | b't' | b'\n', ..]) {
            break;
        }
        at += 2;
    }
    at
}

/// Past the tags that end the name's element and start the value's.
fn past_tags(bytes: &[u8], mut at: usize) -> usize {
    for index in 0..3 {
        at = past(bytes, at, BLANKS);
        if bytes[at..].starts_with(b"<![CDATA[") {
            return at + b"<![CDATA[".len();
        }
        let tag = rest_of_line(bytes, at, 80);
        let is_value_tag =
            [&b"<value"[..], b"<string", b"<td", b"<dd", b"<code", b"<span"].iter().any(|name| tag.starts_with(name));
        match memchr::memchr(b'>', tag) {
            Some(end) if is_value_tag || index == 0 && tag.starts_with(b"</") => at += end + 1,
            _ => break,
        }
    }
    at
}

/// `at` is just after the operator.
fn assigned(bytes: &[u8], at: usize, label: &Label, bar: Bar) -> Option<Range<usize>> {
    let (start, doubtful) = (past(bytes, at, SPACES), bar.max(Bar::Random));
    // After `NAME=`, a space starts something else.
    let bar = if start > at && bytes[at - 1] == b'=' && at == label.name.end + 1 { doubtful } else { bar };
    if label.has_scheme {
        let scheme = past(bytes, start, b"[\\\"'");
        let length =
            bytes[scheme..].iter().take(20).take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'-').count();
        if bytes.get(scheme + length) == Some(&b' ') {
            // The rule for logins knows more of `Basic`.
            let is_basic = bytes[scheme..scheme + length].eq_ignore_ascii_case(b"basic");
            return if is_basic { None } else { secret_at(bytes, scheme + length + 1, bar) };
        }
    }
    let marks = past(bytes, start, b"|>+-");
    if matches!(bytes[marks..], [b'\r' | b'\n', ..] | [b'\\', b'n' | b'\n', ..]) {
        let next = past_blanks(bytes, marks);
        return if bytes[next..].starts_with(b"string(") {
            wrapped(bytes, next, doubtful)
        } else {
            alone_on_line(bytes, marks, doubtful)
        };
    }
    let lead = &bytes[label.name.start.saturating_sub(40)..label.name.start];
    let lead = lead[memchr::memrchr(b'\n', lead).map_or(0, |end| end + 1)..].trim_ascii();
    let setting = if matches!(lead, b"" | b"export" | b"+" | b"-") { Setting::OwnLine } else { Setting::Within };
    wrapped(bytes, start, doubtful).or_else(|| extent::secret(bytes, start, bar, setting))
}

/// A value within what a language prints around it.
fn wrapped(bytes: &[u8], start: usize, bar: Bar) -> Option<Range<usize>> {
    let is_in_wrapper = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.:*&<>=()[]{ ".contains(byte);
    let wrapper = &bytes[start..start + bytes[start..].iter().take(LONGEST_WRAPPER).take_while(is_in_wrapper).count()];
    let is_string_prefix = |before: &[u8]| matches!(before, [] | [b'b' | b'u' | b'r' | b'N' | b'E']);
    match wrapper.trim_ascii_end() {
        [] => return None,
        [.., b'(' | b'[' | b'{' | b')' | b'<' | b'=' | b':'] | [.., b'(', b'b'] | b"Just" | b"Some" => {
            if let Some(value) = quoted_at(bytes, past_blanks(bytes, start + wrapper.len()), bar) {
                return Some(value);
            }
        }
        prefix if is_string_prefix(prefix) => return quoted_at(bytes, start + 1, bar.min(Bar::Token)),
        _ => {}
    }
    let openings = ["[", "Some(", "Optional[", "Optional("];
    let opening = openings.iter().find(|opening| wrapper.starts_with(opening.as_bytes()))?;
    secret_at(bytes, start + opening.len(), bar)
}

fn quoted_at(bytes: &[u8], at: usize, bar: Bar) -> Option<Range<usize>> {
    if QUOTES.contains(bytes.get(past(bytes, at, b"\\"))?) { secret_at(bytes, at, bar) } else { None }
}

/// A value that has the next line to itself.
fn alone_on_line(bytes: &[u8], line_end: usize, bar: Bar) -> Option<Range<usize>> {
    let start = past_blanks(bytes, line_end);
    let value = secret_at(bytes, if bytes[start..].starts_with(b"- ") { start + 2 } else { start }, bar)?;
    let is_key = bytes[value.end - 1] == b':'
        || bytes[value.clone()]
            .trim_ascii_end()
            .split(|byte| *byte == b'=')
            .nth(1)
            .is_some_and(|rest| !rest.is_empty());
    let after = bytes.get(past(bytes, value.end, b" \t\"',\r"));
    (!is_key && matches!(after, None | Some(b'\n' | b'\\'))).then_some(value)
}

/// Only a space or a few words follow the name, as in netrc, SQL, a table of two columns or a sentence.
fn in_words(bytes: &[u8], at: usize, label: &Label) -> Option<Range<usize>> {
    let (rest, bar) = (&bytes[at..], label.bar.max(Bar::Random));
    // These are a file's name, and the verb.
    if bytes[..label.name.start].ends_with(b"/")
        || bytes[label.name.clone()].eq_ignore_ascii_case(b"pass") && bytes[label.name.start + 1] == b'a'
        || rest.starts_with(b"\\f")
    {
        return None;
    }
    // A prompt, such as `Password for bob:` or `Secret Key [None]:`.
    if rest.starts_with(b"for ") || matches!(rest, [b'(' | b'[' | b'0'..=b'9', ..]) {
        let colon = memchr::memmem::find(rest_of_line(bytes, at, 80), b": ");
        if let Some(value) = colon.and_then(|colon| secret_at(bytes, past(bytes, at + colon + 1, SPACES), bar)) {
            return Some(value);
        }
    }
    if let Some(verb) = ["is", "was", "set to", "to"]
        .iter()
        .find(|verb| rest.starts_with(verb.as_bytes()) && matches!(rest.get(verb.len()), Some(b' ' | b':')))
    {
        return secret_at(bytes, past_blanks(bytes, past(bytes, at + verb.len(), b":")), bar);
    }
    // An element's attributes, as in `<password type="plain">`.
    if bytes[..label.name.start].ends_with(b"<")
        && let Some(end) = memchr::memchr(b'>', rest_of_line(bytes, at, 80))
    {
        return secret_at(bytes, past_tags(bytes, at + end + 1), bar);
    }
    let is_sql = bytes[label.name.clone()].eq_ignore_ascii_case(b"password") && rest.starts_with(b"'");
    let value = secret_at(bytes, at, if is_sql { Bar::Password } else { bar })?;
    // In a sentence, this is the id of a secret.
    (at > label.name.end + 1 || !is_uuid(&bytes[value.clone()])).then_some(value)
}

/// The secret in a field called `value` that follows, in the same record.
pub(super) fn value_field(bytes: &[u8], from: usize, bar: Bar) -> Option<Range<usize>> {
    let closed = past_closing(bytes, from);
    let next = bytes.get(past(bytes, closed, b" :="))?;
    let may_have_fields = closed > from || b"\r\n\\,{<>".contains(next) || bytes[from..].starts_with(b" value");
    if !may_have_fields || bar == Bar::MixedToken {
        return None;
    }
    let record = &bytes[from..bytes.len().min(from + FARTHEST_FIELD)];
    let field =
        memchr::memmem::find(record, b"alue").filter(|at| *at > 0 && record[at - 1].eq_ignore_ascii_case(&b'v'))?;
    let between = &record[..field];
    let starts_another = [&b"}"[..], b"/>", b"- ", b"name", b"Name", b"\n\n"]
        .iter()
        .any(|mark| memchr::memmem::find(between, mark).is_some());
    let at = past(bytes, past_closing(bytes, from + field + b"alue".len()), SPACES);
    if starts_another || !matches!(bytes.get(at)?, b':' | b'=' | b'>') {
        return None;
    }
    secret_at(bytes, past(bytes, at, b":=> \t"), bar.max(Bar::Password))
}
