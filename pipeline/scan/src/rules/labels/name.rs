//! Whether a name says that its value is secret, and how surely.

use std::ops::Range;

use crate::rule_names::{ASSIGNED_SECRET, BEARER_TOKEN, PASSWORD};
use crate::rules::judge::Bar;

/// How far a name is followed on each side of its keyword.
const LONGEST_SIDE: usize = 40;
const MAX_WORDS: usize = 24;

/// A name that says that its value is secret.
pub(super) struct Label {
    pub name: Range<usize>,
    /// The bar that its value must meet.
    pub bar: Bar,
    pub rule: &'static str,
    /// Whether it is an option of a command, so that a space is enough to give it a value.
    pub is_flag: bool,
    /// Whether it names several secrets, which may be the values of a map.
    pub is_plural: bool,
    /// Whether it is a header whose value starts with a scheme, such as `Bearer`.
    pub has_scheme: bool,
}

fn is_in_name(byte: &&u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

impl Label {
    /// Returns the name that holds `keyword`, if it is a secret's.
    pub fn around(bytes: &[u8], keyword: Range<usize>) -> Option<Label> {
        let mut end = keyword.end + bytes[keyword.end..].iter().take(LONGEST_SIDE).take_while(is_in_name).count();
        end -= bytes[keyword.end..end].iter().rev().take_while(|byte| **byte == b'-').count();
        // Most of these words are in paths, addresses and encoded data.
        let is_in_path =
            matches!(bytes.get(end)?, b'/' | b'.' | b'?' | b'%' | b'+' | b'@') && !bytes[end..].starts_with(b"..");
        if is_in_path || goes_on_as_a_sentence(&bytes[end..]) {
            return None;
        }
        let word_before =
            |end: usize| end - bytes[..end].iter().rev().take(LONGEST_SIDE).take_while(is_in_name).count();
        let start = word_before(keyword.start);
        // In "API key", "next token" or `api.key`, the word before counts too.
        let has_neighbour = start == keyword.start && start > 1 && matches!(bytes[start - 1], b' ' | b'.');
        let own = &bytes[start..end];
        let words_from = if has_neighbour { word_before(start - 1) } else { start };

        let mut buffer = [0; 4 * LONGEST_SIDE];
        let (words, count) = words_of(&bytes[words_from..end], &mut buffer);
        let is_variable = !own.iter().any(u8::is_ascii_lowercase);
        let is_flag = own.starts_with(b"-");
        let (mut bar, mut rule) = meaning(&words[..count], is_variable && (!has_neighbour || own.contains(&b'_')))?;
        if is_variable && bar == Bar::Password {
            bar = Bar::Any;
        }
        let before = &bytes[..start];
        if own.eq_ignore_ascii_case(b"auth") && bytes[end..].starts_with(b"=(") {
            bar = Bar::Random;
        }
        if bar == Bar::MixedToken
            && own.eq_ignore_ascii_case(b"key")
            && !before.ends_with(b"?")
            && !before.ends_with(b"&")
        {
            return None;
        }
        // In a sentence, a signing key or a host's key is named by its fingerprint.
        if has_neighbour
            && words[count - 1] == b"key"
            && count > 1
            && !matches!(words[count - 2], b"api" | b"access" | b"secret" | b"private" | b"license")
        {
            bar = Bar::MixedToken;
        }
        // Test runners print this before a name, and FTP clients before a password.
        if own == b"PASS" && bytes[end] != b'=' && !before.ends_with(b"> ") {
            return None;
        }
        let has_scheme = words[count - 1] == b"authorization";
        let headers: [&[u8]; 4] = [b"private-token", b"x-api-key", b"x-auth-token", b"x-vault-token"];
        if has_scheme || headers.iter().any(|header| own.eq_ignore_ascii_case(header)) {
            rule = BEARER_TOKEN;
        }
        Some(Label {
            name: start..end,
            bar,
            rule,
            is_flag,
            is_plural: own.ends_with(b"s") && !own.ends_with(b"ss"),
            has_scheme,
        })
    }
}

/// Whether a plain word comes next, which is too short to be a secret and does not lead to one.
fn goes_on_as_a_sentence(rest: &[u8]) -> bool {
    let [b' ', rest @ ..] = rest else { return false };
    let word = &rest[..rest.iter().take(12).take_while(|byte| byte.is_ascii_lowercase()).count()];
    matches!(rest.get(word.len()), Some(b' ' | b'\n'))
        && !matches!(word, b"" | b"is" | b"was" | b"set" | b"to" | b"for" | b"value" | b"generated")
}

/// Splits a name into its words in lower case, whether punctuation, digits or capitals part them. Returns the words and
/// their number.
fn words_of<'a>(name: &[u8], buffer: &'a mut [u8; 4 * LONGEST_SIDE]) -> ([&'a [u8]; MAX_WORDS], usize) {
    let lowercase = &mut buffer[..name.len()];
    lowercase.copy_from_slice(name);
    lowercase.make_ascii_lowercase();
    let mut words = [&[][..]; MAX_WORDS];
    let mut count = 0;
    let mut start = 0;
    for at in 0..=name.len() {
        let is_letter = name.get(at).is_some_and(u8::is_ascii_alphabetic);
        let starts_word = is_letter
            && at > start
            && name[at].is_ascii_uppercase()
            && (name[at - 1].is_ascii_lowercase() || name.get(at + 1).is_some_and(u8::is_ascii_lowercase));
        if !is_letter || starts_word {
            if at > start && count < MAX_WORDS {
                words[count] = &lowercase[start..at];
                count += 1;
            }
            start = if is_letter { at } else { at + 1 };
        }
    }
    (words, count)
}

/// Returns the bar and the rule for a name. It goes by the last word that means a secret, and by those that follow it.
/// `is_variable` says that the name is in capitals.
fn meaning(words: &[&[u8]], is_variable: bool) -> Option<(Bar, &'static str)> {
    let mut has_unknown_ending = false;
    for (index, word) in words.iter().enumerate().rev().take(4) {
        let before = index.checked_sub(1).map_or(&[][..], |index| words[index]);
        if let Some((bar, rule)) = secret_word(word, before, is_variable) {
            let least = match (has_unknown_ending, is_variable) {
                (false, _) => Bar::Any,
                (true, true) => Bar::Random,
                (true, false) => Bar::MixedToken,
            };
            return Some((bar.max(least), rule));
        }
        if is_about_a_secret(word) {
            return None;
        }
        has_unknown_ending |= !is_form_of_a_secret(word);
    }
    None
}

/// Returns the bar and the rule if `word` means a secret. `before` is the word in front of it.
fn secret_word(word: &[u8], before: &[u8], is_variable: bool) -> Option<(Bar, &'static str)> {
    if let Some(one) = word.strip_suffix(b"s")
        && matches!(one, b"password" | b"token" | b"key" | b"secret")
    {
        let least = if one == b"password" {
            Bar::Random
        } else if one == b"secret" {
            Bar::MixedToken
        } else {
            Bar::Token
        };
        return secret_word(one, before, false)
            .filter(|(bar, _)| *bar < Bar::MixedToken)
            .map(|(bar, rule)| (bar.max(least), rule));
    }
    if word == b"psk" || word == b"pw" {
        return Some((Bar::Random, PASSWORD));
    }
    // The qualifier may be a word of its own or not, as in `api_key` and `apikey`.
    let qualifier = |ending: &[u8]| word.strip_suffix(ending).map(|own| if own.is_empty() { before } else { own });
    if [&b"password"[..], b"passwd", b"passphrase", b"passcode"].iter().any(|ending| word.ends_with(ending)) {
        return Some((Bar::Password, PASSWORD));
    }
    if let Some(of) = qualifier(b"pass").or(qualifier(b"pwd")) {
        let is_other_word =
            of.ends_with(b"by") || matches!(of, b"com" | b"sur" | b"encom" | b"old" | b"multi" | b"ask");
        if is_other_word {
            return None;
        }
        return Some((if is_variable && !of.is_empty() { Bar::Password } else { Bar::Random }, PASSWORD));
    }
    if word.ends_with(b"secret") {
        return Some(if is_variable { (Bar::Password, PASSWORD) } else { (Bar::Random, ASSIGNED_SECRET) });
    }
    let bar = if let Some(of) = qualifier(b"token") {
        if is_position(of) {
            return None;
        }
        Bar::Token
    } else if let Some(of) = qualifier(b"key") {
        if is_secret_key(of) {
            Bar::Token
        } else if is_variable && !is_public_key(of) || of.is_empty() {
            Bar::MixedToken
        } else {
            return None;
        }
    } else {
        match word {
            b"auth" | b"oauth" | b"masterauth" | b"credential" | b"credentials" | b"phpsessid" | b"sessid" => {
                Bar::Token
            }
            b"creds" => Bar::Random,
            b"authorization" if matches!(before, b"endpoint") => Bar::MixedToken,
            b"authorization" => Bar::Token,
            _ => return None,
        }
    };
    Some((bar, ASSIGNED_SECRET))
}

fn is_among(word: &[u8], words: &str) -> bool {
    words.as_bytes().split(|byte| *byte == b' ').any(|other| other == word)
}

/// Whether a token of this kind only marks a place in a list or a request, and opens nothing.
fn is_position(qualifier: &[u8]) -> bool {
    matches!(
        qualifier,
        b"page"
            | b"next"
            | b"nextpage"
            | b"prev"
            | b"previous"
            | b"continuation"
            | b"continue"
            | b"pagination"
            | b"cursor"
            | b"sync"
            | b"delta"
            | b"skip"
            | b"resume"
            | b"change"
            | b"idempotency"
            | b"request"
            | b"cancellation"
            | b"lock"
            | b"csrf"
            | b"xsrf"
            | b"public"
            | b"key"
            | b"starting"
    )
}

fn is_secret_key(qualifier: &[u8]) -> bool {
    is_among(
        qualifier,
        "api access secret private priv signing encryption master account shared preshared license licence auth app application \
         client admin subscription session deploy service consumer storage hmac jwt write ingest unseal recovery webhook",
    )
}

fn is_public_key(qualifier: &[u8]) -> bool {
    is_among(
        qualifier,
        "public pub publishable site cache gpg pgp host ssh primary foreign partition sort object idempotency lock mon hot",
    )
}

/// Whether this word, after a secret's word, names something else: where it is stored, what it is called, or how it is
/// used.
fn is_about_a_secret(word: &[u8]) -> bool {
    matches!(
        word,
        b"id"
            | b"ids"
            | b"uid"
            | b"uuid"
            | b"name"
            | b"names"
            | b"ref"
            | b"arn"
            | b"file"
            | b"filename"
            | b"path"
            | b"dir"
            | b"url"
            | b"uri"
            | b"endpoint"
            | b"type"
            | b"kind"
            | b"hash"
            | b"digest"
            | b"sha"
            | b"checksum"
            | b"fingerprint"
            | b"accessor"
            | b"version"
            | b"length"
            | b"count"
            | b"ttl"
            | b"expiry"
            | b"expires"
            | b"prefix"
            | b"hint"
            | b"env"
            | b"command"
            | b"cmd"
            | b"stdin"
            | b"address"
            | b"salt"
            | b"encrypted"
            | b"enc"
            | b"policy"
            | b"user"
            | b"username"
            | b"sock"
            | b"pub"
    )
}

/// Whether this word, after a secret's word, still names the secret itself.
fn is_form_of_a_secret(word: &[u8]) -> bool {
    matches!(
        word,
        b"value"
            | b"string"
            | b"str"
            | b"text"
            | b"data"
            | b"base"
            | b"b"
            | b"v"
            | b"hex"
            | b"raw"
            | b"plain"
            | b"plaintext"
            | b"new"
            | b"old"
            | b"confirmation"
            | b"confirm"
            | b"prod"
            | b"production"
            | b"staging"
            | b"dev"
            | b"test"
            | b"live"
    )
}
