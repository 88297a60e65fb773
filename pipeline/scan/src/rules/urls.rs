//! The login and the host of a URL. Logs are full of URLs, so this is done by hand and not by a regex.

use std::ops::Range;

/// `start` is just after `://`.
fn authority(bytes: &[u8], start: usize) -> &[u8] {
    const ENDS: [bool; 256] = {
        let (mut ends, mut byte) = ([false; 256], 0);
        while byte < ends.len() {
            ends[byte] = matches!(byte as u8, 0..=b' ' | b'/' | b'"' | b'<' | b'>' | b'\\' | b'?' | b'#');
            byte += 1;
        }
        ends
    };
    let rest = &bytes[start..bytes.len().min(start + 400)];
    &rest[..rest.iter().position(|byte| ENDS[usize::from(*byte)]).unwrap_or(rest.len())]
}

pub(super) fn password(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = authority(bytes, start);
    let at = authority.iter().rposition(|byte| *byte == b'@').filter(|at| at + 1 < authority.len())?;
    let colon = authority[..at].iter().position(|byte| *byte == b':')?;
    // Not a list of hosts with ports, and not the `:method:user@` of CVS.
    let port = authority[colon + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_login = !(port > 0 && authority[colon + 1 + port] == b',')
        && !authority[..colon].iter().any(|byte| b",[({".contains(byte))
        && !authority.starts_with(b":pserver:");
    (is_login && at - colon > 3).then_some(start + colon + 1..start + at)
}

pub(super) fn host(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = authority(bytes, start);
    let from = authority.iter().rposition(|byte| *byte == b'@').map_or(0, |at| at + 1);
    let length = match &authority[from..] {
        address @ [b'[', ..] => address.iter().position(|byte| *byte == b']')? + 1,
        name => name.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte)).count(),
    };
    Some(start + from..start + from + length)
}
