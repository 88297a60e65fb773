//! The parts of a secret that a program may print by themselves: a line of a key, a field of a document, a URL's password.

use serde_json::Value;

use crate::Known;
use crate::rules::{Rules, Sighting, looks_random};

const SHORTEST: usize = 8;
/// A field of this length is a secret whatever its name, unless it is an address or a name.
const LONG_FIELD: usize = 20;
const TELLING_PART: usize = 16;

impl Known {
    /// The value, and each part of it that is a secret by itself.
    pub fn with_parts(rule: &str, value: &str) -> Vec<Known> {
        let (value, mut parts) = (value.trim(), Vec::new());
        match serde_json::from_str::<Value>(value) {
            Ok(document) if document.is_object() || document.is_array() => add_fields(&document, &mut parts),
            _ => add_text(value, &mut parts),
        }
        // What its own labels give away, such as the password of a URL or of a connection string.
        Rules::new(&Default::default(), &Default::default(), &[]).search(value.as_bytes(), |sighting| {
            if let Sighting::Secret { rule, range, .. } = sighting
                && crate::may_have_hidden_copies(rule)
            {
                parts.extend(value.get(range).map(|part| (part.to_owned(), false)));
            }
        });
        let known = parts.iter().map(|(part, is_token)| Known {
            telling_part: is_token.then_some(TELLING_PART),
            ..Known::whole(rule, part)
        });
        known.chain([Known::whole(rule, value)]).filter(|known| known.value.len() >= SHORTEST).collect()
    }
}

/// Each with whether any long, random stretch of it is secret too.
type Parts = Vec<(String, bool)>;

fn add_text(text: &str, parts: &mut Parts) {
    // A private key holds its public key, an address its host, and a JWT a header that many share.
    let has_public_parts = text.contains("-----BEGIN") || text.contains("://") || text.starts_with("eyJ");
    // Short lines of several words are only a key's frame.
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= 32 || !line.contains(' ') || *line == text);
    parts.extend(lines.map(|line| (line.to_owned(), !has_public_parts)));
    if text.starts_with("eyJ") {
        parts.extend(text.rsplit('.').next().map(|signature| (signature.to_owned(), true)));
    }
}

fn add_fields(value: &Value, parts: &mut Parts) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_fields(item, parts)),
        Value::Object(fields) => fields.values().for_each(|field| add_fields(field, parts)),
        Value::String(text) => {
            let is_address =
                text.contains("://") || text.contains('@') && text.contains('.') && !looks_random(text.as_bytes());
            let is_name =
                !text.contains(' ') && text.contains(['-', '_', '.', '/', ':']) && !looks_random(text.as_bytes());
            let is_token = text.len() >= TELLING_PART && looks_random(text.as_bytes());
            if !is_address && (is_token || text.len() >= LONG_FIELD && !is_name) {
                add_text(text, parts);
            }
        }
        _ => {}
    }
}
