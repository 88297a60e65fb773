//! Whether a value could be a secret. The less a label says, the more the value must look like one.

use super::randomness::{has_both_cases, looks_random, random_length};

/// How much a value must look like a secret to count as one, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bar {
    /// It may be anything that is not a name or a piece of code.
    Any,
    /// It must be more than a word.
    Password,
    /// It must be random, but may be short.
    Random,
    /// It must be long and random.
    Token,
    /// It must be long and random in both cases, and so not a hash or an id.
    MixedToken,
}

/// Words that stand where a secret would, and are none.
const STAND_INS: [&str; 22] = [
    "password1",
    "password2",
    "argon2id",
    "argon2i",
    "scram-sha-256",
    "scram-sha-1",
    "pass",
    "secret",
    "token",
    "pwd",
    "string",
    "hidden",
    "masked",
    "filtered",
    "required",
    "optional",
    "undefined",
    "default",
    "prompt",
    "value",
    "none",
    "null",
];

/// How ciphertext and hashes start: those of SOPS, Vault, Spring, Jasypt, Ansible, AWS KMS, OpenSSL, age, Postgres, Django and LDAP.
const SEALED: [&str; 18] = [
    "ENC[",
    "ENC(",
    "vault:v",
    "{cipher}",
    "$ANSIBLE_VAULT",
    "!vault",
    "AQICAH",
    "U2FsdGVkX1",
    "YWdlLWVuY3J5cHRpb24",
    "age-encryption",
    "encrypted:",
    "SCRAM-SHA-",
    "pbkdf2",
    "{SSHA",
    "{SHA",
    "sha256:",
    "sha512-",
    "-----BEGIN",
];

/// Whether a value looks enough like a secret to meet the bar.
pub(crate) fn meets(value: &[u8], bar: Bar) -> bool {
    let shortest = match bar {
        Bar::Any => 6,
        Bar::Password | Bar::Random => 8,
        Bar::Token => 12,
        Bar::MixedToken => 16,
    };
    if value.len() < shortest || bar == Bar::MixedToken && !has_both_cases(value) {
        return false;
    }
    let random = random_length(value);
    let is_short_hex = value.len() < 16 && value.iter().all(u8::is_ascii_hexdigit);
    let is_token = random >= 12 && !is_short_hex && !value.contains(&b' ');
    let is_random = is_token || is_short_and_random(value, random);
    if !is_random && bar >= Bar::Random {
        return false;
    }
    let Ok(text) = str::from_utf8(value) else { return false };
    let is_plausible = match bar {
        Bar::Any => {
            is_random || is_plain_value(text) && !text.contains(' ') || is_chosen_password(text) || is_passphrase(text)
        }
        Bar::Password => is_random || is_chosen_password(text) || is_passphrase(text),
        Bar::Random => true,
        Bar::Token => is_token,
        Bar::MixedToken => is_token && looks_random(value),
    };
    is_plausible && !stands_for_something_else(text, is_random)
}

/// Whether a value that is too short for a token still looks generated. `random` is its [`random_length`].
fn is_short_and_random(value: &[u8], random: usize) -> bool {
    let signs = value.iter().filter(|byte| b"!#$%&*+;?@^~".contains(byte)).count();
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let is_mixed = has_both_cases(value) && !value.contains(&b' ');
    is_mixed
        && (random >= 8 && 2 * random >= value.len()
            || has_digit && signs > 0 && 3 * (random + 2 * signs) >= 2 * value.len())
}

/// Whether the text is a mask, a placeholder, a reference, a path, an address, a hash or ciphertext.
fn stands_for_something_else(text: &str, is_random: bool) -> bool {
    let is_masked = ["***", "...", "…", "[REDACTED"].iter().any(|mask| text.contains(mask));
    let is_template = ["${", "$(", "{{", "#{", "%{", "%(", "<%"]
        .iter()
        .any(|start| text.starts_with(start) && text.contains(['}', ')', '>']))
        || text.starts_with('<') && text.ends_with('>')
        || text.starts_with("&#")
        || text.starts_with("&lt;");
    // As crypt(3) writes them, such as `$2b$12$…`.
    let is_hash = text.strip_prefix('$').and_then(|rest| rest.split_once('$')).is_some_and(|(scheme, rest)| {
        rest.len() >= 22
            && scheme.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    });
    // A SealedSecret starts with the length of its session key.
    let is_sealed = SEALED.iter().any(|start| text.starts_with(start)) || text.starts_with("Ag") && text.len() >= 300;
    let is_call =
        text.ends_with(')') && text.split_once('(').is_some_and(|(function, _)| function.contains(['.', '_']));
    let is_alphabet = text.contains("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    let is_pointer = text.strip_prefix("0x").is_some_and(|digits| digits.len() <= 16);
    let is_address = text.contains("://") || text.starts_with("arn:");
    is_masked
        || is_template
        || is_hash
        || is_sealed
        || is_call
        || is_alphabet
        || is_pointer
        || is_address
        || is_path(text, is_random)
        || is_placeholder(text.as_bytes())
}

/// Whether the text is a file's path. base64 has slashes too, but does not start with a word.
fn is_path(text: &str, is_random: bool) -> bool {
    let is_word = |part: &str| {
        part.len() >= 3 && !part[1..].contains(char::is_uppercase) && !looks_random(part.as_bytes())
            || part.len() <= 2 && !is_random
    };
    let starts_with_folder = text.trim_start_matches(['/', '$']).split_once('/').is_some_and(|(first, _)| {
        first.is_ascii() && is_word(first) && !first.contains(|character: char| character.is_ascii_digit())
    });
    ["./", "../", "~/"].iter().any(|start| text.starts_with(start))
        || text.get(1..3) == Some(":\\")
        || starts_with_folder && (is_random || text.starts_with('/'))
}

/// Whether the text is a value in itself, and not a stand-in, a variable or a piece of code.
pub(crate) fn is_plain_value(value: &str) -> bool {
    let lowercase = value.to_lowercase();
    let has_digit = value.contains(|character: char| character.is_ascii_digit());
    let word = lowercase.trim_matches(|character: char| !character.is_alphanumeric());
    let is_reference = value.starts_with(['$', '%', '{', '[', '(', '<', '/', '`', '='])
        || ["./", "~/", "--", "...", "#{", "@{"].iter().any(|start| value.starts_with(start));
    let is_masked = value.contains("***")
        || value.contains("...")
        || !value.contains(|character: char| character.is_ascii_alphanumeric());
    let is_code =
        ["::", "->", "://", "${", "()"].iter().any(|sign| value.contains(sign)) || value.ends_with(['(', '[']);
    // `DB_PASSWORD`, `settings.password`, `mypassword`.
    let is_constant = value.contains('_') && !value.contains(char::is_lowercase);
    let is_name = is_constant
        || !has_digit
            && (value.contains(['.', '(', '[', '_'])
                || ["pass", "secret", "token"].iter().any(|word| lowercase.contains(word)));
    !is_reference && !is_masked && !is_code && !is_name && !STAND_INS.contains(&word) && !value.contains("[REDACTED")
}

/// Whether the text is what a person would choose: letters and digits, such as `summer2026`.
fn is_chosen_password(text: &str) -> bool {
    let is_sentence = text.split(' ').filter(|word| word.chars().all(char::is_alphabetic)).count() >= 2;
    text.contains(|character: char| character.is_ascii_digit())
        && text.contains(char::is_alphabetic)
        && !is_sentence
        && is_plain_value(text)
        && !is_identifier(text)
        && !is_version_or_time(text)
}

/// Whether the text is a long number, one very long word, or four or more words that make no sentence and no name.
fn is_passphrase(text: &str) -> bool {
    const OF_MESSAGES: &str = "the not and for you your must are was has have with from this that cannot can least only please enter invalid \
        empty missing wrong required too should will user name admin key file auth api prod app default";
    let lowercase = text.to_lowercase();
    if ["pass", "secret", "token", "credential"].iter().any(|word| lowercase.contains(word)) {
        return false;
    }
    let words: Vec<&str> = lowercase.split([' ', '-']).collect();
    let is_drawn = |word: &&str| {
        word.len() >= 3
            && word.bytes().all(|byte| byte.is_ascii_lowercase())
            && !OF_MESSAGES.split(' ').any(|other| other == *word)
    };
    let is_one_long_word = text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_lowercase());
    text.bytes().all(|byte| byte.is_ascii_digit()) || is_one_long_word || words.len() >= 4 && words.iter().all(is_drawn)
}

/// Whether the text is code, such as `self.password2`, `hash_sha256(x)` or `Option<u8>`.
fn is_identifier(text: &str) -> bool {
    let is_word = |part: &str| {
        part.trim_end_matches(|character: char| character.is_ascii_digit())
            .chars()
            .all(|character| character.is_ascii_alphabetic())
    };
    let mut parts = text.split(['.', '_', '(', ')', '[', ']', '<', '>', '&', '-', '/', ':', ',', '"', '\'']);
    (text.starts_with('_') || text.contains(['.', '(', '[', '<', '/'])) && parts.all(is_word)
}

/// Whether the text is a version or a time, such as `^4.0.1-beta.1`, `1:4.13+dfsg1-1` or `2027-01-02T10:00:00Z`.
fn is_version_or_time(text: &str) -> bool {
    let text = text.trim_start_matches(['^', '~', '>', '=', 'v']);
    let numbers = &text[..text
        .find(|character: char| !character.is_ascii_digit() && !".:-".contains(character))
        .unwrap_or(text.len())];
    numbers.split(['.', ':', '-']).filter(|number| !number.is_empty()).count() >= 3
}

/// A value that holds one of these, in any case, is a placeholder.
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

/// Whether a value only shows where a secret would go, as `your-token-here` and `xxxxxx` do.
pub(super) fn is_placeholder(secret: &[u8]) -> bool {
    let lowercase = secret.to_ascii_lowercase();
    let tail = &secret[secret.len().saturating_sub(16)..];
    let is_one_character = tail.len() >= 6 && tail.iter().all(|byte| *byte == tail[0]);
    is_one_character
        || PLACEHOLDER_PARTS.iter().any(|part| lowercase.windows(part.len()).any(|window| window == part.as_bytes()))
}
