//! The login and the host of a URL. Logs are full of URLs, so this is done by hand and not by a regex.

use std::ops::Range;

const ENDS_AUTHORITY: u8 = 1;
const IN_NAME: u8 = 2;
const KINDS: [u8; 256] = {
    let (mut kinds, mut byte) = ([0; 256], 0);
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

/// `start` is just after `://`.
fn authority(bytes: &[u8], start: usize) -> &[u8] {
    let rest = &bytes[start..bytes.len().min(start + 400)];
    &rest[..rest.iter().position(|byte| KINDS[usize::from(*byte)] == ENDS_AUTHORITY).unwrap_or(rest.len())]
}

pub(super) fn password(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = authority(bytes, start);
    let at = authority.iter().rposition(|byte| *byte == b'@').filter(|at| at + 1 < authority.len())?;
    let colon = authority[..at].iter().position(|byte| *byte == b':')?;
    // Not a list of hosts with ports, the `:method:user@` of CVS, or an image with a tag and a digest.
    let port = authority[colon + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_other = port > 0 && authority[colon + 1 + port] == b','
        || authority[..colon].iter().any(|byte| b",[({".contains(byte))
        || authority.starts_with(b":pserver:")
        || authority[at..].starts_with(b"@sha256:");
    (!is_other && at - colon > 3).then_some(start + colon + 1..start + at)
}

pub(super) fn host(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = authority(bytes, start);
    let from = authority.iter().rposition(|byte| *byte == b'@').map_or(0, |at| at + 1);
    let length = match &authority[from..] {
        address @ [b'[', ..] => address.iter().position(|byte| *byte == b']')? + 1,
        name => name.iter().take_while(|byte| KINDS[usize::from(**byte)] == IN_NAME).count(),
    };
    Some(start + from..start + from + length)
}
