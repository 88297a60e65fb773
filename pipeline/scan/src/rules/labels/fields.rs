//! A name and a value that are two fields of one record, as in `{"name": "DB_PASSWORD", "value": "…"}`.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;

use super::extent::secret_at;
use super::joint::past_closing;
use super::name::Label;
use super::text::past;
use crate::rules::judge::Bar;

/// The most bytes from one of the two fields to the other.
const FARTHEST: usize = 200;

/// Finds the secret in a field that follows `from`, in the same record.
pub(super) fn after(bytes: &[u8], from: usize, bar: Bar) -> Option<Range<usize>> {
    let closed = past_closing(bytes, from);
    let next = bytes.get(past(bytes, closed, b" :="))?;
    let may_have_fields = closed > from || b"\r\n\\,{<>".contains(next) || bytes[from..].starts_with(b" value");
    if !may_have_fields || bar == Bar::MixedToken {
        return None;
    }
    let record = &bytes[from..bytes.len().min(from + FARTHEST)];
    static VALUE: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new("alue"));
    let value = VALUE
        .find(record)
        .filter(|at| *at > 0 && record[at - 1].eq_ignore_ascii_case(&b'v'))
        .map(|at| at + "alue".len());
    // A variable of Terraform has a default.
    let other = |word: &str| memmem::find(record, word.as_bytes()).map(|at| at + word.len());
    let end = value.or_else(|| if *next == b'{' { other("default") } else { None })?;
    let is_input = bytes[..from].ends_with(b"type=\"password");
    let is_border = |mark: &&[u8]| !(is_input && *mark == b"name") && memmem::find(&record[..end], mark).is_some();
    let at = past(bytes, past_closing(bytes, from + end), b" \t");
    if [&b"}"[..], b"/>", b"- ", b"name", b"Name", b"\n\n"].iter().any(is_border)
        || !matches!(bytes.get(at)?, b':' | b'=' | b'>')
    {
        return None;
    }
    secret_at(bytes, past(bytes, at, b":=> \t"), bar.max(Bar::Password))
}

/// Finds the secret in a field that comes before `end`, in the same record.
pub(super) fn before(bytes: &[u8], end: usize, bar: Bar) -> Option<Range<usize>> {
    let start = end.saturating_sub(2 * FARTHEST);
    let lead = &bytes[start..end];
    let opening = start + memchr::memrchr(b'{', lead).max(memmem::rfind(lead, b"- "))?;
    let field = opening + memmem::find(&bytes[opening..end], b"alue")? + "alue".len();
    let at = past_closing(bytes, field);
    if !bytes[field - "value".len()].eq_ignore_ascii_case(&b'v') || bytes.get(at) != Some(&b':') {
        return None;
    }
    secret_at(bytes, past(bytes, at, b": "), bar.max(Bar::Password)).filter(|value| value.end < end)
}

/// Like [`before`], for a label that is itself the value of a field called `name` or `key`.
pub(super) fn before_name(bytes: &[u8], label: &Label) -> Option<Range<usize>> {
    let lead = &bytes[..label.name.start];
    let lead = &lead[..lead.len() - lead.iter().rev().take(8).take_while(|byte| b"\\\"': ".contains(byte)).count()];
    let is_named = [&b"name"[..], b"Name", b"key", b"Key"].iter().any(|field| lead.ends_with(field))
        && bytes[lead.len()..label.name.start].contains(&b':');
    if is_named && label.bar < Bar::MixedToken { before(bytes, lead.len(), label.bar) } else { None }
}
