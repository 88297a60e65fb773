//! The login and the host of a URL. Logs are full of URLs, so this is done by hand and not by a regex.

use std::ops::Range;

use super::hosts::may_be_private_host;
use super::judge::{self, Bar};

const ENDS_AUTHORITY: u8 = 1;
const IN_NAME: u8 = 2;
/// For each byte, whether it ends a URL's authority, may be in a host's name, or neither.
const KINDS: [u8; 256] = {
    let mut kinds = [0; 256];
    let mut byte = 0;
    while byte < kinds.len() {
        kinds[byte] = match byte as u8 {
            0..=b' ' | b'/' | b'"' | b'<' | b'>' | b'\\' | b'?' | b'#' => ENDS_AUTHORITY,
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'.' | b'-' => IN_NAME,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};

/// Returns a URL's login, host and port. `start` is just after `://`, here and in the functions below.
fn authority(bytes: &[u8], start: usize) -> &[u8] {
    let rest = &bytes[start..bytes.len().min(start + 400)];
    &rest[..rest.iter().position(|byte| KINDS[usize::from(*byte)] == ENDS_AUTHORITY).unwrap_or(rest.len())]
}

/// Whether the URL has only a host, and one that cannot be private.
pub(super) fn is_plain(bytes: &[u8], start: usize) -> bool {
    let rest = &bytes[start..bytes.len().min(start + 400)];
    let Some(end) = rest.iter().position(|byte| KINDS[usize::from(*byte)] != IN_NAME) else { return false };
    KINDS[usize::from(rest[end])] == ENDS_AUTHORITY && !may_be_private_host(&rest[..end])
}

/// Finds the password of a URL, or a login that is a token by itself.
pub(super) fn password(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = authority(bytes, start);
    let Some(at) = authority.iter().rposition(|byte| *byte == b'@').filter(|at| at + 1 < authority.len()) else {
        return unescaped_password(bytes, start, authority);
    };
    let colon = authority[..at].iter().position(|byte| *byte == b':');
    let user = &authority[..colon.unwrap_or(at)];
    if matches!(&authority[user.len()..at], b"" | b":" | b":x-oauth-basic") {
        return judge::meets(user, Bar::Token).then_some(start..start + user.len());
    }
    let colon = colon?;
    // Not a list of hosts with ports, the `:method:user@` of CVS, or an image with a tag and a digest.
    let port = authority[colon + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_other = port > 0 && authority[colon + 1 + port] == b','
        || authority[..colon].iter().any(|byte| b",[({".contains(byte))
        || authority.starts_with(b":pserver:")
        || authority[at..].starts_with(b"@sha256:");
    (!is_other && at - colon > 3).then_some(start + colon + 1..start + at)
}

/// Finds a password with a `/`, `?` or `#` in it, which programs print as they were given it.
fn unescaped_password(bytes: &[u8], start: usize, authority: &[u8]) -> Option<Range<usize>> {
    let from = start + authority.iter().position(|byte| *byte == b':')? + 1;
    let rest = &bytes[from..bytes.len().min(from + 200)];
    let word = rest.split(|byte| *byte <= b' ' || *byte == b'"').next()?;
    let password = &word[..word.iter().rposition(|byte| *byte == b'@')?];
    let port = &authority[from - start..];
    let is_port = port.len() >= 2 && port.iter().all(u8::is_ascii_digit) || authority.starts_with(b"[");
    (!is_port && !word[password.len()..].starts_with(b"@sha256:") && judge::meets(password, Bar::Random))
        .then_some(from..from + password.len())
}

/// Finds the host of a URL, without its port.
pub(super) fn host(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = authority(bytes, start);
    let from = authority.iter().rposition(|byte| *byte == b'@').map_or(0, |at| at + 1);
    let length = match &authority[from..] {
        address @ [b'[', ..] => address.iter().position(|byte| *byte == b']')? + 1,
        name => name.iter().take_while(|byte| KINDS[usize::from(**byte)] == IN_NAME).count(),
    };
    Some(start + from..start + from + length)
}
