//! Tests that a regex cannot make: checksums, placeholders, and which hosts and names are private.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use memchr::memmem;
use serde::Deserialize;

use super::labels::judge::{self, Bar, is_plain_value};
use super::urls;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    /// The last six characters are the CRC-32 of the thirty before them, in base 62.
    CrcBase62,
    /// The last eight are the CRC-32 of all before the `_` that precedes them, as little-endian hex.
    CrcHex,

    /// Has a digit and a letter after its prefix, as a name in a program seldom does.
    Mixed,
    /// Has no long run of one character, as encoded binary data does.
    Varied,
    Aws,
    /// Base64 of `USER:PASSWORD`.
    Login,
    /// Takes in the rest of the key.
    KeyBlock,
    /// Not a placeholder, a path or a piece of code.
    Value,

    /// A value that looks random.
    Token,
    /// These two start at `://`, and find their own part of the URL.
    UrlPassword,
    UrlHost,
    PrivateHost,
    Person,
}

const PLACEHOLDER_PARTS: [&str; 12] = [
    "example",
    "xxxxx",
    "000000000000",
    "your-",
    "your_",
    "-here",
    "_here",
    "redacted",
    "placeholder",
    "changeme",
    "change_me",
    "change-me",
];

/// Accounts of images, CI systems and documentation.
const NOBODY_IN_PARTICULAR: &str = "user username user1 user2 users name you me myuser myname yourname your_name youruser someone \
    someuser foo bar example test testuser guest shared public default all admin administrator root runner runneradmin runner~1 \
    linuxbrew node app ubuntu debian ec2-user vagrant vscode codespace circleci travis jenkins jovyan nonroot build builder ci \
    dev git ftp www login apt myself foobar xxx index dir localhost proofrun home local directory";
/// The first three also count under a public domain.
const PRIVATE_DOMAINS: [&str; 8] = ["internal", "corp", "intranet", "local", "lan", "svc", "consul", "localdomain"];
/// The same everywhere, so they say nothing about a network.
const WELL_KNOWN_HOSTS: [&str; 7] = [
    ".docker.internal",
    "host.containers.internal",
    "metadata.google.internal",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    "localhost.localdomain",
    "proofrun.local",
];

pub(crate) fn is_nobody_in_particular(name: &str) -> bool {
    NOBODY_IN_PARTICULAR.split_whitespace().any(|generic| generic.eq_ignore_ascii_case(name))
}

pub(super) fn is_placeholder(secret: &[u8]) -> bool {
    let lowercase = secret.to_ascii_lowercase();
    let tail = &secret[secret.len().saturating_sub(16)..];
    let is_one_character = tail.len() >= 6 && tail.iter().all(|byte| *byte == tail[0]);
    is_one_character
        || PLACEHOLDER_PARTS.iter().any(|part| lowercase.windows(part.len()).any(|window| window == part.as_bytes()))
}

/// Most hosts are public, and this much tells for nearly all of them.
pub(super) fn may_be_private_host(text: &[u8]) -> bool {
    let head = |label: &[u8]| label.first_chunk().map(|[a, b, c]| u32::from_le_bytes([*a, *b, *c, 0]) | 0x20_2020);
    let may_be_private =
        |label: &[u8]| PRIVATE_DOMAINS.iter().chain(&["arpa"]).any(|name| head(name.as_bytes()) == head(label));
    matches!(text.first(), Some(b'1' | b'[')) || text.split(|byte| *byte == b'.').any(may_be_private)
}

fn is_private_host(text: &[u8]) -> bool {
    if !may_be_private_host(text) {
        return false;
    }
    let Ok(text) = str::from_utf8(text) else { return false };
    let host = match text.strip_prefix('[') {
        Some(rest) => {
            return rest
                .split(']')
                .next()
                .and_then(|address| address.parse().ok())
                .is_some_and(|address: Ipv6Addr| address.is_unique_local());
        }
        None => text.split(':').next().unwrap_or_default().trim_end_matches('.'),
    };
    if let Some(address) = host.starts_with('1').then(|| host.parse::<Ipv4Addr>().ok()).flatten() {
        // The second range is the carrier-grade one that overlay networks use.
        return address.is_private() || address.octets()[0] == 100 && address.octets()[1] & 0xc0 == 64;
    }
    let mut labels = host.rsplit('.');
    let is_among = |label: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(label));
    let is_private = labels.next().is_some_and(|last| is_among(last, &PRIVATE_DOMAINS))
        || labels.any(|label| is_among(label, &PRIVATE_DOMAINS[..3]));
    (is_private && host.contains('.') || host.ends_with(".home.arpa"))
        && !WELL_KNOWN_HOSTS.iter().any(|known| host.to_lowercase().ends_with(known))
}

fn base62(mut number: u32, digits: &[u8; 62]) -> [u8; 6] {
    let mut text = [0; 6];
    for place in text.iter_mut().rev() {
        (*place, number) = (digits[number as usize % 62], number / 62);
    }
    text
}

/// Gives the range to redact, if `found` in `bytes` passes. `prefix` is the length of its fixed start, if it has one.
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
        Some(Check::Login) => {
            let login = BASE64_STANDARD_NO_PAD
                .decode(text.trim_end_matches('='))
                .ok()
                .and_then(|login| String::from_utf8(login).ok());
            let password = login
                .as_ref()
                .filter(|login| !login.contains(char::is_control))
                .and_then(|login| login.split_once(':'));
            password.is_some_and(|(user, password)| {
                is_plain_value(if password.is_empty() { user } else { password }) && password != "open sesame"
            })
        }
        Some(Check::KeyBlock) => return key_block(bytes, found),
        Some(Check::Value) => is_plain_value(&text),
        Some(Check::Token) => judge::clears(secret, Bar::Token),

        Some(Check::UrlPassword) => {
            is_plain_value(&text) && !["x-oauth-basic", "bar", "foobar", "xyz", "123"].contains(&&*text)
                || judge::clears(secret, Bar::Random)
        }
        Some(Check::UrlHost | Check::PrivateHost) => {
            return is_private_host(secret).then(|| {
                found.start
                    ..found.start
                        + text
                            .trim_end_matches(|c: char| !c.is_ascii_alphanumeric() && c != ']')
                            .len()
                            .min(secret.len())
            });
        }
        Some(Check::Person) => {
            !is_nobody_in_particular(text.trim_end_matches('.')) && text.len() > 1 && !is_file_name(&text)
        }
    };
    (holds && !is_placeholder(secret)).then_some(found)
}

/// A web route such as `/home/index.html`.
fn is_file_name(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(_, extension)| {
        ["js", "ts", "jsx", "tsx", "vue", "html", "css", "php", "json", "md", "txt", "png"].contains(&extension)
    })
}

/// Words and hashes right beside a token, as in a database's row, do not count.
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

/// Up to the closing line or, where that is missing, as far as a key could reach.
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
