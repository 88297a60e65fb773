//! Fixed texts to look for: known values, `deny` terms, and the host's own names.

use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::checks::is_nobody_in_particular;
use super::keywords::{Keyword, MIN_LENGTH};
use super::known::Known;
use crate::policy::{Host, Policy};
use crate::rule_names::{DENIED, HOST_NAME, USER_NAME};

/// A text that is shorter than this turns up by chance in binary data, and its encodings do in any data.
pub(super) const DISTINCTIVE: usize = 7;

/// Where a literal comes from, which decides the surroundings in which it counts.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Known,
    /// An encoding of a known value, or a part of it from which it is followed.
    Encoded,
    Denied,
    User,
    Machine,
}

/// One fixed text, and the rule that a match of it is reported under.
pub(super) struct Literal {
    pub rule: String,
    text: Vec<u8>,
    kind: Kind,
    any_case: bool,
    /// The known value that this is a part of, and which part.
    seed: Option<(Arc<Known>, Range<usize>)>,
}

/// Makes the literals for the known values, the `deny` terms and the host's names, with their encodings and seeds.
pub(super) fn all(policy: &Policy, host: &Host, known: &[Known]) -> Vec<Literal> {
    let terms = policy.deny.iter().flat_map(|term| [term.clone(), term.to_lowercase(), term.to_uppercase()]);
    let texts = known
        .iter()
        .map(|known| (known.rule.as_str(), known.value.clone(), Kind::Known))
        .chain(terms.map(|term| (DENIED, term, Kind::Denied)));
    let mut literals = Vec::new();
    for (rule, text, kind) in texts {
        let encoded = if kind == Kind::Known { Kind::Encoded } else { kind };
        let literal =
            |text: Vec<u8>, any_case| Literal { rule: rule.into(), text, kind: encoded, any_case, seed: None };
        // The carriers find these too, but only from a length at which encoded text can be told from words.
        if text.len() >= DISTINCTIVE {
            literals.push(literal(hex::encode(&text).into(), true));
            literals.push(literal(utf16_core(&text), true));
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
        seed: None,
    }));
    literals.retain(|literal| literal.text.len() >= MIN_LENGTH);
    literals.sort_by(|a, b| (a.kind as u8, &a.text).cmp(&(b.kind as u8, &b.text)));
    literals.dedup_by(|a, b| a.text == b.text && a.kind == b.kind);
    for known in known.iter().cloned().map(Arc::new) {
        literals.extend(known.seeds().into_iter().map(|seed| Literal {
            rule: known.rule.clone(),
            text: known.value.as_bytes()[seed.clone()].into(),
            kind: Kind::Encoded,
            any_case: true,
            seed: Some((known.clone(), seed)),
        }));
    }
    literals
}

/// Returns `text` in little-endian UTF-16 without its last zero, so that it matches in either byte order.
fn utf16_core(text: &str) -> Vec<u8> {
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    wide.strip_suffix(&[0]).unwrap_or(text.as_bytes()).into()
}

/// Returns, for each of the three offsets at which `text` can lie in base64, the characters that depend on it alone.
fn base64_cores(text: &[u8]) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |offset| {
        let shifted = [&[0; 2][..offset], text].concat();
        let core = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].map(|engine| engine.encode(&shifted)[core.clone()].to_owned())
    })
}

impl Literal {
    pub fn keyword(&self, id: usize) -> Keyword {
        Keyword { text: self.text.clone(), any_case: self.any_case, id }
    }

    pub fn is_seed(&self) -> bool {
        self.seed.is_some()
    }

    pub fn is_known(&self) -> bool {
        matches!(self.kind, Kind::Known | Kind::Encoded)
    }

    /// Returns the range to redact, if the literal counts where it was found.
    pub fn confirm(&self, bytes: &[u8], found: Range<usize>) -> Option<Range<usize>> {
        if let Some((known, seed)) = &self.seed {
            return known.around(seed, bytes, found.start);
        }
        let (before, after) =
            (&bytes[found.start.saturating_sub(200)..found.start], &bytes[found.end..bytes.len().min(found.end + 16)]);
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let is_word = !before.last().is_some_and(is_in_name) && !after.first().is_some_and(is_in_name);
        let holds = match self.kind {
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

/// Whether the bytes on both sides of a match are text, and not binary data.
fn is_text(before: &[u8], after: &[u8]) -> bool {
    let near = [&before[before.len().saturating_sub(8)..], &after[..after.len().min(8)]];
    // The first and last bytes may be parts of characters that the window cuts.
    near.iter().all(|bytes| bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() <= 2)
}

/// Whether what follows would be a part of an absolute path that is neither in a URL nor the sandbox's own.
fn is_in_host_path(before: &[u8]) -> bool {
    let start =
        before.iter().rposition(|byte| !byte.is_ascii_alphanumeric() && !b"/._-".contains(byte)).map_or(0, |at| at + 1);
    let path = &before[start..];
    let own = ["/work/", "/tmp/", "/home/user/", "/src/", "/deps/", "/opt/subject/", "/usr/", "/bin/", "/etc/"];
    let path = if path.starts_with(b"///") { &path[2..] } else { path };
    path.starts_with(b"/")
        && path.ends_with(b"/")
        && !path.starts_with(b"//")
        && !own.iter().any(|own| path.starts_with(own.as_bytes()))
}

/// Whether `rest` starts with a public domain. An author's mail address or a project's site may well bear the user's or
/// the machine's name.
fn is_public_domain(rest: &[u8]) -> bool {
    let length = rest.iter().take(100).take_while(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte)).count();
    let host = String::from_utf8_lossy(&rest[..length]).to_lowercase();
    let last_label = host.trim_end_matches('.').rsplit_once('.').map(|(_, label)| label);
    host.is_empty()
        || last_label.is_some_and(|label| {
            !["local", "lan", "internal", "corp", "localdomain"].contains(&label) && label.parse::<u8>().is_err()
        })
}
