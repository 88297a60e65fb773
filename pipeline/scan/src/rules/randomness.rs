//! Whether a text was made by chance or by a person. Names are words joined by punctuation, and secrets are not.

/// For each letter, those that commonly follow it in English words and in names in programs.
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy",
    "aeijlorsuy",
    "acehiklorstuy",
    "abdeilorsuy",
    "abcdefgilmnpqrstvwxy",
    "aefilortuy",
    "aeghilnorsu",
    "aeiortu",
    "abcdefglmnoprstvxz",
    "aeosu",
    "aeinsu",
    "adefilopstuy",
    "abeilmopsuy",
    "acdefgiklnopstuvy",
    "abcdfgijklmnoprstuvwx",
    "aehiloprstuy",
    "lu",
    "acdefgiklmnoprstuvy",
    "acehiklmopqstuwy",
    "acehilmoprstuwy",
    "abcdefgilmnprst",
    "aeio",
    "aehinors",
    "eipt",
    "emnps",
    "aeio",
];

/// [`FOLLOWERS`] as a set of bits for each letter.
const COMMON_PAIRS: [u32; 26] = {
    let mut pairs = [0; 26];
    let mut first = 0;
    while first < pairs.len() {
        let followers = FOLLOWERS[first].as_bytes();
        let mut index = 0;
        while index < followers.len() {
            pairs[first] |= 1 << (followers[index] - b'a');
            index += 1;
        }
        first += 1;
    }
    pairs
};

fn is_common_pair(first: u8, second: u8) -> bool {
    let index = |letter: u8| letter.to_ascii_lowercase() - b'a';
    COMMON_PAIRS[usize::from(index(first))] & 1 << index(second) != 0
}

/// Whether the two characters at the start of `rest` seldom stand together in a name.
fn is_odd_pair(rest: &[u8]) -> bool {
    let first = rest[0];
    let second = rest[1];
    if first.is_ascii_digit() || second.is_ascii_digit() {
        return first.is_ascii_digit() != second.is_ascii_digit();
    }
    let starts_a_word =
        || matches!(rest[2..], [third, ..] if third.is_ascii_lowercase() && is_common_pair(second, third));
    match (first.is_ascii_uppercase(), second.is_ascii_uppercase()) {
        (false, true) => !starts_a_word(),
        (true, true) => !is_common_pair(first, second) && !starts_a_word(),
        (_, false) => !is_common_pair(first, second),
    }
}

/// Whether a run of letters and digits is random. In a name, about one pair in ten is odd, and in a random text more
/// than five.
fn is_random_run(run: &[u8]) -> bool {
    if run.len() >= 8 && run.iter().all(u8::is_ascii_hexdigit) && !run.iter().all(u8::is_ascii_digit) {
        return true;
    }
    // Such as `fcntl` or `HTTPS`.
    if run.len() <= 6 && (run.iter().all(u8::is_ascii_lowercase) || run.iter().all(u8::is_ascii_uppercase)) {
        return false;
    }
    let odd = (1..run.len()).filter(|end| is_odd_pair(&run[end - 1..])).count();
    odd > 0 && odd * 10 >= (run.len() - 1) * 3 && (run.len() < 6 || odd >= 3)
}

pub(crate) fn is_uuid(text: &[u8]) -> bool {
    let fits = |(index, byte): (usize, &u8)| {
        if matches!(index, 8 | 13 | 18 | 23) { *byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.iter().enumerate().all(fits)
}

/// How many of the text's characters are in runs that are neither words nor numbers.
pub(crate) fn random_length(text: &[u8]) -> usize {
    if is_uuid(text) {
        return 32;
    }
    text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|run| is_random_run(run)).map(<[u8]>::len).sum()
}

/// Whether at least half of the text is random.
pub(crate) fn looks_random(text: &[u8]) -> bool {
    !text.is_empty() && 2 * random_length(text) >= text.len()
}

pub(crate) fn has_both_cases(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_uppercase) && text.iter().any(u8::is_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use std::ops::RangeInclusive;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_are_not_random() {
        for name in [
            "AuthenticationTokenProviderImpl",
            "STRING_LITERAL_UTF8",
            "sh.helm.release.v1.gateway.v12",
            "getOAuth2AccessToken",
            "XMLHttpRequestEventTarget",
            "x86_64-unknown-linux-gnu",
            "1767225600000000",
            "ecdsa-sha2-nistp256",
            "2027-01-02T10:00:00Z",
        ] {
            assert!(random_length(name.as_bytes()) < 12 && !looks_random(name.as_bytes()), "{name}");
        }
    }

    /// Every character is as likely as any other, as in a real token. A regular expression would favour the signs.
    fn token(ranges: &[RangeInclusive<u8>], length: usize) -> impl Strategy<Value = Vec<u8>> + use<> {
        let alphabet: Vec<u8> = ranges.iter().cloned().flatten().collect();
        prop::collection::vec(prop::sample::select(alphabet), length)
    }

    fn usual_token() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![
            token(&[b'A'..=b'Z', b'a'..=b'z', b'0'..=b'9'], 20),
            token(&[b'A'..=b'Z', b'a'..=b'z', b'0'..=b'9', b'+'..=b'+', b'/'..=b'/'], 32),
            token(&[b'a'..=b'f', b'0'..=b'9'], 32),
            token(&[b'a'..=b'z', b'0'..=b'9'], 28),
            token(&[b'A'..=b'Z', b'2'..=b'7'], 32),
        ]
    }

    proptest! {
        /// A short token can spell words by chance, so another seed may find one among thousands that does.
        #[test]
        fn a_token_in_any_usual_alphabet_is_random(token in usual_token()) {
            prop_assert!(random_length(&token) >= 12, "{}", token.escape_ascii());
        }
    }
}
