//! What stands between a name and its value: in configuration files, command lines, headers, markup and debug output.

use std::ops::Range;

use super::extent::{self, Setting, secret_at};
use super::name::Label;
use super::text::{has_assignment, past, rest_of_line};
use crate::rules::judge::{self, Bar};
use crate::rules::randomness::is_uuid;

const SPACES: &[u8] = b" \t";
const BLANKS: &[u8] = b" \t\r\n";
const QUOTES: &[u8] = b"\"'`";
/// The longest text that a language prints before a value, such as `Some(`, `[]string{` or `(string) (len=12) `.
const LONGEST_WRAPPER: usize = 48;

/// Finds the secret that follows the label. The less the syntax between them looks like an assignment, the higher the
/// bar.
pub(super) fn value_of(bytes: &[u8], label: &Label) -> Option<Range<usize>> {
    let closed = past_closing(bytes, label.name.end);
    let is_quoted = closed > label.name.end;
    let at = past(bytes, closed, SPACES);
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
        // PHP's `serialize`.
        [b';', b's', b':', ..] if is_quoted => quoted_at(bytes, past(bytes, at + 3, b"0123456789:"), doubtful),
        [b'.', b'.', ..] => secret_at(bytes, past(bytes, at, b".: \t"), doubtful),
        [b',', b' ', ..] => quoted_at(bytes, at + 2, doubtful),
        // The content of a form's part.
        [b'\r' | b'\n', ..] if bytes[..label.name.start].ends_with(b"; name=\"") => {
            alone_on_line(bytes, at, label.bar.max(Bar::Password))
        }
        // The next line of a reply of Redis.
        [b'\r' | b'\n', ..] if is_quoted => {
            quoted_at(bytes, past(bytes, past_blanks(bytes, at), b"0123456789) "), doubtful)
        }
        [b'\r' | b'\n', ..] if label.is_flag => alone_on_line(bytes, at, flagged),
        [b'|', b' ', ..] => secret_at(bytes, past(bytes, at + 1, SPACES), doubtful),
        [0xe2, _, _, ..] => secret_at(bytes, past(bytes, at + 3, SPACES), doubtful),
        [b'>', ..] => extent::secret(bytes, past_tags(bytes, at + 1), label.bar.max(Bar::Password), Setting::Element),
        [b'<', b'/', ..] => secret_at(bytes, past_tags(bytes, at), doubtful),
        [b'(', ..] if at == closed => wrapped(bytes, at, doubtful),
        _ => {
            if at == closed {
                None
            } else if label.is_flag {
                secret_at(bytes, at, flagged)
            } else {
                in_words(bytes, at, label)
            }
        }
    }
}

/// Skips what closes a name: its quote, a bracket, or Markdown's emphasis.
pub(super) fn past_closing(bytes: &[u8], at: usize) -> usize {
    let quote = past(bytes, at, b"\\");
    let mut at = if bytes.get(quote).is_some_and(|byte| QUOTES.contains(byte)) { quote + 1 } else { at };
    // CSV doubles a quote.
    if at > quote && bytes[at..].starts_with(b"\":") {
        at += 1;
    }
    // PHP adds who may see a field.
    if bytes.get(at) == Some(&b':')
        && let Some(end) = memchr::memchr(b']', rest_of_line(bytes, at, 60))
        && [&b":protected"[..], b":private"].iter().any(|word| bytes[..at + end].ends_with(word))
    {
        at += end;
    }
    past(bytes, at, b"]*")
}

/// Skips spaces and line breaks, also where those are written as escapes.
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

/// Skips the tags that end the name's element and start the value's.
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

/// Finds the value of an assignment. `at` is just after the operator.
fn assigned(bytes: &[u8], at: usize, label: &Label, bar: Bar) -> Option<Range<usize>> {
    let start = past_marks(bytes, past(bytes, at, SPACES));
    let doubtful = bar.max(Bar::Random);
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
    if bytes[start..].starts_with(b"\"\"") && bytes.get(start + 2).is_some_and(|next| !b" ,}".contains(next)) {
        // A long string of TOML, or a quote that CSV has doubled.
        let start = past_blanks(bytes, past(bytes, start, b"\""));
        let length = rest_of_line(bytes, start, 300).split(|byte| *byte == b'"').next()?.len();
        return judge::meets(&bytes[start..start + length], doubtful).then_some(start..start + length);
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
    wrapped(bytes, start, doubtful)
        .or_else(|| extent::secret(bytes, start, bar, setting))
        .or_else(|| second_item(bytes, start, label))
}

/// Skips a comment, an anchor or a tag of YAML, or the end of Markdown's emphasis.
fn past_marks(bytes: &[u8], at: usize) -> usize {
    let line = rest_of_line(bytes, at, 100);
    match line {
        [b'#', b' ', ..] => at + line.trim_ascii_end().len(),
        [b'*', b'*', b' ', ..] | [b'!', b'!', b'a'..=b'z', ..] | [b'&', b'a'..=b'z', ..] => {
            let length =
                line.iter().skip(2).take_while(|byte| byte.is_ascii_lowercase() || b"_-".contains(byte)).count() + 2;
            if line.get(length) == Some(&b' ') { at + length + 1 } else { at }
        }
        _ => at,
    }
}

/// Finds the password in `('USER', 'PASSWORD')`, or the first value of a map of secrets.
fn second_item(bytes: &[u8], start: usize, label: &Label) -> Option<Range<usize>> {
    let separator = match bytes.get(start)? {
        b'(' => b',',
        b'{' if label.is_plural => b':',
        _ => return None,
    };
    let first = past_blanks(bytes, start + 1);
    let end = first + memchr::memchr(separator, rest_of_line(bytes, first, 60))?;
    quoted_at(bytes, past(bytes, end + 1, SPACES), label.bar.max(Bar::Random))
}

/// Finds a value within what a language prints around it, such as `Some("…")`.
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

/// Finds a value at `at`, but only one in quotes.
fn quoted_at(bytes: &[u8], at: usize, bar: Bar) -> Option<Range<usize>> {
    // Python puts this before bytes.
    let at = if bytes.get(at..at + 2) == Some(b"b'") { at + 1 } else { at };
    if QUOTES.contains(bytes.get(past(bytes, at, b"\\"))?) { secret_at(bytes, at, bar) } else { None }
}

/// Finds a value that has the next line to itself.
fn alone_on_line(bytes: &[u8], line_end: usize, bar: Bar) -> Option<Range<usize>> {
    let start = past_blanks(bytes, line_end);
    let value = secret_at(bytes, if bytes[start..].starts_with(b"- ") { start + 2 } else { start }, bar)?;
    let is_key = bytes[value.end - 1] == b':' || has_assignment(bytes[value.clone()].trim_ascii_end());
    let after = bytes.get(past(bytes, value.end, b" \t\"',\r"));
    (!is_key && matches!(after, None | Some(b'\n' | b'\\'))).then_some(value)
}

/// Finds a value that only a space or a few words part from its name, as in netrc, SQL, a table of two columns or a
/// sentence.
fn in_words(bytes: &[u8], at: usize, label: &Label) -> Option<Range<usize>> {
    let rest = &bytes[at..];
    let bar = label.bar.max(Bar::Random);
    // These are a file's name, and the verb.
    if bytes[..label.name.start].ends_with(b"/")
        || bytes[label.name.clone()].eq_ignore_ascii_case(b"pass") && bytes[label.name.start + 1] == b'a'
        || rest.starts_with(b"\\f")
    {
        return None;
    }
    if rest.starts_with(b"FOR ")
        && let Some(equals) = memchr::memchr(b'=', rest_of_line(bytes, at, 80))
    {
        return quoted_at(bytes, past(bytes, at + equals + 1, SPACES), Bar::Password);
    }
    // A prompt, such as `Password for bob:` or `Secret Key [None]:`.
    if rest.starts_with(b"for ")
        || rest.starts_with(b"is generated for ")
        || matches!(rest, [b'(' | b'[' | b'0'..=b'9', ..])
    {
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

/// Finds the next item of a list that `value` is in, or the new value where a change shows the old one first.
pub(super) fn next_in_list(bytes: &[u8], value: &Range<usize>, bar: Bar) -> Option<Range<usize>> {
    let after = past(bytes, past_closing(bytes, value.end), SPACES);
    let bar = bar.max(Bar::Random);
    let is_item = bytes[..value.start].trim_ascii_end().ends_with(b"-") || bytes[..value.start].ends_with(b"- \"");
    let next = match &bytes[after..] {
        [b'-' | b'=', b'>', ..] => quoted_at(bytes, past(bytes, after + 2, SPACES), bar)?,
        [b',', ..] => quoted_at(bytes, past_blanks(bytes, after + 1), bar.max(Bar::Token))?,
        [b'\r' | b'\n', ..] if is_item && bytes[past_blanks(bytes, after)..].starts_with(b"- ") => {
            alone_on_line(bytes, after, bar)?
        }
        _ => return None,
    };
    let is_key = bytes.get(past_closing(bytes, next.end)) == Some(&b':');
    (!is_key).then_some(next)
}
