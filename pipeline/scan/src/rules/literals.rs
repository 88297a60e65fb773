//! Fixed texts to look for: known values, `deny` terms, and the host's own names.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::checks::is_nobody_in_particular;
use super::keywords::{Keyword, MIN_LENGTH};
use super::{DENIED, HOST_NAME, LONGEST_MATCH, USER_NAME};
use crate::{Host, Policy};

/// Shorter than this, a text turns up by chance in binary data, and its encodings do in any.
pub(super) const DISTINCTIVE: usize = 7;
/// A known value is also sought by this much of each end, one of which a line break leaves whole.
const END: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Known,
    /// An encoding of a known value.
    Encoded,
    Denied,
    User,
    Machine,
}

pub(super) struct Literal {
    pub rule: String,
    text: Vec<u8>,
    kind: Kind,
    any_case: bool,
}

pub(super) fn all(policy: &Policy, host: &Host, known: &[(&str, &str)]) -> Vec<Literal> {
    let terms = policy.deny.iter().flat_map(|term| [term.clone(), term.to_lowercase(), term.to_uppercase()]);
    let texts = known
        .iter()
        .map(|(rule, value)| (*rule, value.to_string(), Kind::Known))
        .chain(terms.map(|term| (DENIED, term, Kind::Denied)));
    let mut literals = Vec::new();
    for (rule, text, kind) in texts {
        let encoded = if kind == Kind::Known { Kind::Encoded } else { kind };
        let literal = |text: Vec<u8>, any_case| Literal { rule: rule.into(), text, kind: encoded, any_case };
        // The carriers find these too, but only from a length at which encoded text can be told from words.
        if text.len() >= DISTINCTIVE {
            literals.push(literal(hex::encode(&text).into(), true));
            literals.push(literal(
                text.encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect::<Vec<u8>>()
                    .strip_suffix(&[0])
                    .unwrap_or(text.as_bytes())
                    .into(),
                true,
            ));
            literals.extend(base64_cores(text.as_bytes()).map(|core| literal(core.into(), false)));
        }
        literals.push(Literal { kind, ..literal(text.into(), true) });
    }
    let machine = host.name.split('.').next().unwrap_or_default();
    let names = [(USER_NAME, host.user.as_str(), Kind::User), (HOST_NAME, machine, Kind::Machine)].into_iter();
    let names = names.filter(|(_, name, _)| !is_nobody_in_particular(name));
    literals.extend(names.map(|(rule, name, kind)| Literal {
        rule: rule.into(),
        text: name.into(),
        kind,
        any_case: kind == Kind::Machine,
    }));
    literals.retain(|literal| literal.text.len() >= MIN_LENGTH);
    literals.sort_by(|a, b| (a.kind as u8, &a.text).cmp(&(b.kind as u8, &b.text)));
    literals.dedup_by(|a, b| a.text == b.text && a.kind == b.kind);
    literals
}

/// For each of the three offsets at which `text` can lie in base64, the characters that depend on it alone.
fn base64_cores(text: &[u8]) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |offset| {
        let shifted = [&[0; 2][..offset], text].concat();
        let core = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].map(|engine| engine.encode(&shifted)[core.clone()].to_owned())
    })
}

impl Literal {
    pub fn keywords(&self, id: usize) -> impl Iterator<Item = Keyword> {
        let may_wrap = self.kind == Kind::Known && self.text.len() >= 2 * END;
        let ends = may_wrap.then(|| [&self.text[..END], &self.text[self.text.len() - END..]]);
        let texts = ends.into_iter().flatten().chain([&self.text[..]]);
        texts.map(move |text| Keyword { text: text.into(), any_case: self.any_case, id })
    }

    pub fn is_known(&self) -> bool {
        matches!(self.kind, Kind::Known | Kind::Encoded)
    }

    /// From one end of the value, over line breaks and indentation, to the other.
    fn unwrapped(&self, bytes: &[u8], end: Range<usize>) -> Option<Range<usize>> {
        fn length<'a>(wanted: impl Iterator<Item = &'a u8>, text: impl Iterator<Item = &'a u8>) -> Option<usize> {
            let mut text = text.take(LONGEST_MATCH).enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
            wanted.filter(|byte| !byte.is_ascii_whitespace()).try_fold(0, |_, byte| {
                text.next().filter(|(_, next)| next.eq_ignore_ascii_case(byte)).map(|(index, _)| index + 1)
            })
        }
        let forth = length(self.text.iter(), bytes[end.start..].iter()).map(|length| end.start..end.start + length);
        forth.or_else(|| {
            length(self.text.iter().rev(), bytes[..end.end].iter().rev()).map(|length| end.end - length..end.end)
        })
    }

    pub fn confirm(&self, bytes: &[u8], found: Range<usize>) -> Option<Range<usize>> {
        let (before, after) =
            (&bytes[found.start.saturating_sub(200)..found.start], &bytes[found.end..bytes.len().min(found.end + 16)]);
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let is_word = !before.last().is_some_and(is_in_name) && !after.first().is_some_and(is_in_name);
        let holds = match self.kind {
            Kind::Known if found.len() < self.text.len() => return self.unwrapped(bytes, found),
            Kind::Known | Kind::Encoded => true,
            Kind::Denied => {
                found.len() >= DISTINCTIVE
                    || before.iter().rev().take(8).chain(after.iter().take(8)).all(|byte| *byte >= b'\t')
                        && is_text(before, after)
            }
            Kind::User => {
                is_word
                    && (is_in_host_path(before)
                        || before.ends_with(b"~")
                        || after.starts_with(b"@") && !is_public_domain(&bytes[found.end + 1..]))
            }
            Kind::Machine => {
                let has_port = after.starts_with(b":")
                    && after.get(1..3).is_some_and(|port| port.iter().all(u8::is_ascii_digit))
                    && !before.ends_with(b".");
                let is_named = before.ends_with(b"@") || before.ends_with(b"//") || before.ends_with(b"\\\\");
                is_word
                    && (has_port
                        || after.starts_with(b".local")
                        || (is_named && !is_public_domain(&bytes[found.start..]))
                        || is_in_host_path(before))
            }
        };
        holds.then_some(found)
    }
}

fn is_text(before: &[u8], after: &[u8]) -> bool {
    let near = [&before[before.len().saturating_sub(8)..], &after[..after.len().min(8)]];
    // The first and last bytes may be parts of characters that the window cuts.
    near.iter().all(|bytes| bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() <= 2)
}

/// Whether what follows would be a part of an absolute path that is neither in a URL nor the sandbox's own.
fn is_in_host_path(before: &[u8]) -> bool {
    let start =
        before.iter().rposition(|byte| !byte.is_ascii_alphanumeric() && !b"/._-".contains(byte)).map_or(0, |at| at + 1);
    let (path, own) = (
        &before[start..],
        ["/work/", "/tmp/", "/home/user/", "/src/", "/deps/", "/opt/subject/", "/usr/", "/bin/", "/etc/"],
    );
    let path = if path.starts_with(b"///") { &path[2..] } else { path };
    path.starts_with(b"/")
        && path.ends_with(b"/")
        && !path.starts_with(b"//")
        && !own.iter().any(|own| path.starts_with(own.as_bytes()))
}

/// An author's mail address or a project's site may well bear the same name.
fn is_public_domain(rest: &[u8]) -> bool {
    let length = rest.iter().take(100).take_while(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte)).count();
    let host = String::from_utf8_lossy(&rest[..length]).to_lowercase();
    let last_label = host.trim_end_matches('.').rsplit_once('.').map(|(_, label)| label);
    host.is_empty()
        || last_label.is_some_and(|label| {
            !["local", "lan", "internal", "corp", "localdomain"].contains(&label) && label.parse::<u8>().is_err()
        })
}
