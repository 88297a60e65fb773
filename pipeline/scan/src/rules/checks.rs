//! The tests that a regex cannot make, such as checksums, with which a rule confirms its match.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use memchr::memmem;
use serde::Deserialize;

use super::hosts::is_private_host;
use super::judge::{self, Bar, is_placeholder, is_plain_value};
use super::urls;

/// A test that a rule's match must pass. `rules.toml` names one in `check`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    /// The last six characters are the CRC-32 of the thirty before them, in base 62.
    CrcBase62,
    /// The last eight are the CRC-32 of all before the `_` that precedes them, as little-endian hex.
    CrcHex,

    /// It has a digit and a letter after its prefix, as a name in a program seldom does.
    Mixed,
    /// It has no long run of one character, as encoded binary data does.
    Varied,
    /// It is an AWS key's id, and not a word in capitals or a part of other data.
    Aws,
    /// It is base64 of `USER:PASSWORD`.
    Login,
    /// It starts a private key, and the match is extended over the rest of the key.
    KeyBlock,
    /// It is not a placeholder, a path or a piece of code.
    Value,

    /// It looks random.
    Token,
    /// The URL whose `://` was matched has a password, which becomes the match.
    UrlPassword,
    /// The URL whose `://` was matched has a private host, which becomes the match.
    UrlHost,
    /// It is a private address, or a name in a private domain.
    PrivateHost,
    /// It is the name of a person's account, and not a generic one.
    Person,
}

/// The generic accounts of images, CI systems and documentation.
const NOBODY_IN_PARTICULAR: &str = "user username user1 user2 users name you me myuser myname yourname your_name youruser someone \
    someuser foo bar example test testuser guest shared public default all admin administrator root runner runneradmin runner~1 \
    linuxbrew node app ubuntu debian ec2-user vagrant vscode codespace circleci travis jenkins jovyan nonroot build builder ci \
    dev git ftp www login apt myself foobar xxx index dir localhost proofrun home local directory";

pub(crate) fn is_nobody_in_particular(name: &str) -> bool {
    NOBODY_IN_PARTICULAR.split_whitespace().any(|generic| generic.eq_ignore_ascii_case(name))
}

/// Writes a number as six digits of base 62.
fn base62(mut number: u32, digits: &[u8; 62]) -> [u8; 6] {
    let mut text = [0; 6];
    for place in text.iter_mut().rev() {
        *place = digits[number as usize % 62];
        number /= 62;
    }
    text
}

/// Returns the range to redact, if the match at `found` passes the check. `prefix` is the length of its fixed start, if
/// it has one.
pub(crate) fn confirm(check: Option<Check>, bytes: &[u8], found: Range<usize>, prefix: usize) -> Option<Range<usize>> {
    let found = match check {
        Some(Check::UrlPassword) => urls::password(bytes, found.end)?,
        Some(Check::UrlHost) => {
            return urls::host(bytes, found.end).filter(|host| is_private_host(&bytes[host.clone()]));
        }
        _ => found,
    };
    let secret = &bytes[found.clone()];
    let text = String::from_utf8_lossy(secret);
    // A short prefix turns up by chance in base64.
    if (1..=5).contains(&prefix)
        && !matches!(check, Some(Check::CrcBase62 | Check::CrcHex))
        && is_within_encoded_data(bytes, &found)
    {
        return None;
    }
    let is_mixed =
        || secret[prefix..].iter().any(u8::is_ascii_digit) && secret[prefix..].iter().any(u8::is_ascii_alphabetic);
    let holds = match check {
        None => true,
        Some(Check::CrcBase62) => {
            let (body, sum) = secret[prefix..].split_at(30);
            sum == base62(crc32fast::hash(body), b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
        }
        Some(Check::CrcHex) => text[text.len() - 8..]
            .eq_ignore_ascii_case(&hex::encode(crc32fast::hash(&secret[..secret.len() - 9]).to_le_bytes())),

        Some(Check::Mixed) => is_mixed(),
        Some(Check::Varied) => memmem::find(&secret[prefix..], b"AAAA").is_none(),
        // Not a gene, a word in capitals, or base64 of data that is mostly zeroes.
        Some(Check::Aws) => {
            let continues = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_uppercase);
            let distinct = secret.iter().fold(0u128, |seen, byte| seen | 1 << byte).count_ones();
            let is_in_capitals = continues(found.start.checked_sub(1)) && continues(Some(found.end))
                || secret.iter().all(u8::is_ascii_hexdigit);
            distinct >= 8
                && !is_in_capitals
                && memmem::find(secret, b"AAAA").is_none()
                && (is_mixed() || !continues(Some(found.end)))
        }
        Some(Check::Login) => is_login(&text),
        Some(Check::KeyBlock) => return key_block(bytes, found),
        Some(Check::Value) => is_plain_value(&text),
        Some(Check::Token) => judge::meets(secret, Bar::Token),

        Some(Check::UrlPassword) => {
            is_plain_value(&text) && !["x-oauth-basic", "bar", "foobar", "xyz", "123"].contains(&&*text)
                || judge::meets(secret, Bar::Random)
        }
        Some(Check::UrlHost | Check::PrivateHost) => {
            if !is_private_host(secret) {
                return None;
            }
            let host = text.trim_end_matches(|character: char| !character.is_ascii_alphanumeric() && character != ']');
            return Some(found.start..found.start + host.len().min(secret.len()));
        }
        Some(Check::Person) => {
            !is_nobody_in_particular(text.trim_end_matches('.')) && text.len() > 1 && !is_file_name(&text)
        }
    };
    (holds && !is_placeholder(secret)).then_some(found)
}

/// Whether `encoded` is base64 of `USER:PASSWORD`, with a password, or else a user, that could be a secret.
fn is_login(encoded: &str) -> bool {
    let Ok(login) = BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) else { return false };
    let Ok(login) = String::from_utf8(login) else { return false };
    if login.contains(char::is_control) {
        return false;
    }
    let Some((user, password)) = login.split_once(':') else { return false };
    is_plain_value(if password.is_empty() { user } else { password }) && password != "open sesame"
}

/// Whether the name is a file's, as in the web route `/home/index.html`.
fn is_file_name(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(_, extension)| {
        ["js", "ts", "jsx", "tsx", "vue", "html", "css", "php", "json", "md", "txt", "png"].contains(&extension)
    })
}

/// Whether a match is a chance part of longer base64. Words and hashes right beside a token, as in a database's row, do
/// not count as that.
fn is_within_encoded_data(bytes: &[u8], found: &Range<usize>) -> bool {
    let is_encoded = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_\r\n".contains(byte);
    let is_noise = |side: &[u8]| {
        let capitals = side.iter().filter(|byte| byte.is_ascii_uppercase()).count();
        side.len() >= 20
            && capitals * 6 >= side.len()
            && side.iter().any(u8::is_ascii_lowercase)
            && side.iter().filter(|byte| **byte == b'\n').count() <= 1
    };
    let before: Vec<u8> = bytes[..found.start].iter().rev().take(40).take_while(is_encoded).copied().collect();
    let after: Vec<u8> = bytes[found.end..].iter().take(40).take_while(is_encoded).copied().collect();
    let touches = |side: &[u8]| side.first().is_some_and(|byte| !byte.is_ascii_whitespace());
    // A SHA-256 in a lock file leaves too little on either side to go by.
    let is_digest = || {
        let lead = &bytes[..found.start - before.len()];
        ([&b"sha256="[..], b"h1:", b"SHA256:"].iter().any(|label| lead.ends_with(label)))
            && before.len() + found.len() + after.iter().take_while(|byte| !byte.is_ascii_whitespace()).count() == 43
    };
    let is_all_encoded = bytes[found.clone()].iter().all(|byte| is_encoded(&byte));
    is_all_encoded
        && (touches(&before) && (is_noise(&before) || is_noise(&after) && touches(&after) || is_digest())
            || is_noise(&before) && is_noise(&after) && touches(&after))
}

/// Extends a private key's match up to its closing line or, if that is missing, as far as a key could reach.
fn key_block(bytes: &[u8], found: Range<usize>) -> Option<Range<usize>> {
    const LONGEST_KEY: usize = 16 << 10;
    // A block that closes before its first long line is a template.
    if memmem::find(&bytes[found.start + 8..found.end], b"END ").is_some()
        || is_placeholder(&bytes[found.end - 40..found.end])
    {
        return None;
    }
    let rest = &bytes[found.end..bytes.len().min(found.end + LONGEST_KEY)];
    let closing = memmem::find(rest, b"END ")
        .or_else(|| memmem::find(rest, b"-END+"))
        .and_then(|at| Some(at + memmem::find(&rest[at..rest.len().min(at + 64)], b"----")? + 4));
    let end = closing.map_or(rest.len(), |end| end + usize::from(rest.get(end) == Some(&b'-')));
    Some(found.start..found.end + end)
}
