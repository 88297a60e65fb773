//! The parts of a secret that a program may print by themselves: a line of a key, a field of a document, a URL's password.

use serde_json::Value;

use crate::classes::may_have_hidden_copies;
use crate::rules::{Known, Rules, Sighting, looks_random};

/// The shortest value or part that is searched for.
const SHORTEST: usize = 8;
/// A field of this length is a secret whatever its name, unless it is an address or a name.
const LONG_FIELD: usize = 20;
/// How many random characters of a token in a row count as the token.
const TELLING_PART: usize = 16;

impl Known {
    /// Returns the value, and each part of it that is a secret by itself.
    pub fn with_parts(rule: &str, value: &str) -> Vec<Known> {
        let value = value.trim();
        let mut parts = Vec::new();
        match serde_json::from_str::<Value>(value) {
            Ok(document) if document.is_object() || document.is_array() => add_fields(&document, &mut parts),
            _ => add_text(value, &mut parts),
        }
        // What its own labels give away, such as the password of a URL or of a connection string.
        Rules::new(&Default::default(), &Default::default(), &[]).search(value.as_bytes(), |sighting| {
            if let Sighting::Secret { rule, range, .. } = sighting
                && may_have_hidden_copies(rule)
            {
                parts.extend(value.get(range).map(|part| Part { text: part.into(), is_token: false }));
            }
        });
        let known = parts.iter().map(|Part { text, is_token }| Known {
            telling_part: is_token.then_some(TELLING_PART),
            ..Known::whole(rule, text)
        });
        known.chain([Known::whole(rule, value)]).filter(|known| known.value.len() >= SHORTEST).collect()
    }
}

/// A part of a secret.
struct Part {
    text: String,
    /// Whether any long, random stretch of it is secret too.
    is_token: bool,
}

/// Adds the lines of a text, and the signature of a JWT.
fn add_text(text: &str, parts: &mut Vec<Part>) {
    // A private key holds its public key, an address its host, and a JWT a header that many share.
    let has_public_parts = text.contains("-----BEGIN") || text.contains("://") || text.starts_with("eyJ");
    // Short lines of several words are only a key's frame.
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= 32 || !line.contains(' ') || *line == text);
    parts.extend(lines.map(|line| Part { text: line.into(), is_token: !has_public_parts }));
    if text.starts_with("eyJ") {
        parts.extend(text.rsplit('.').next().map(|signature| Part { text: signature.into(), is_token: true }));
    }
}

/// Adds the strings of a JSON document that could be secrets, and not its names and addresses.
fn add_fields(value: &Value, parts: &mut Vec<Part>) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_fields(item, parts);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                add_fields(field, parts);
            }
        }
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
