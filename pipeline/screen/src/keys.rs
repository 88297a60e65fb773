//! Turns the names of keys into what xterm sends for them. A combination that xterm cannot tell from a plainer one is
//! sent in the `CSI u` encoding.

use proofrun_model::Key;

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CTRL: u8 = 4;

/// How a key is encoded.
#[derive(Clone, Copy)]
enum Code {
    Character(char),
    /// The last letter of a sequence whose form follows the cursor key mode.
    Cursor(char),
    /// The last letter of the sequence for one of F1 to F4.
    Function(char),
    /// The number in a sequence that ends in `~`.
    Numbered(u8),
}

const KEYS: [(&str, Code); 27] = [
    ("Enter", Code::Character('\r')),
    ("Tab", Code::Character('\t')),
    ("Escape", Code::Character('\x1b')),
    ("Backspace", Code::Character('\x7f')),
    ("Space", Code::Character(' ')),
    ("Up", Code::Cursor('A')),
    ("Down", Code::Cursor('B')),
    ("Right", Code::Cursor('C')),
    ("Left", Code::Cursor('D')),
    ("Home", Code::Cursor('H')),
    ("End", Code::Cursor('F')),
    ("Insert", Code::Numbered(2)),
    ("Delete", Code::Numbered(3)),
    ("PageUp", Code::Numbered(5)),
    ("PageDown", Code::Numbered(6)),
    ("F1", Code::Function('P')),
    ("F2", Code::Function('Q')),
    ("F3", Code::Function('R')),
    ("F4", Code::Function('S')),
    ("F5", Code::Numbered(15)),
    ("F6", Code::Numbered(17)),
    ("F7", Code::Numbered(18)),
    ("F8", Code::Numbered(19)),
    ("F9", Code::Numbered(20)),
    ("F10", Code::Numbered(21)),
    ("F11", Code::Numbered(23)),
    ("F12", Code::Numbered(24)),
];

/// Lists the keys that have names.
pub fn key_names() -> impl Iterator<Item = &'static str> {
    KEYS.into_iter().map(|(name, _)| name)
}

/// Looks up a key. `name` is a key's name or one character, after any of `Ctrl-`, `Alt-` and `Shift-`.
pub fn key(mut name: &str) -> Option<Key> {
    let mut held = 0;
    while let Some((modifier, rest)) = name.split_once(['-', '+']).filter(|(_, rest)| !rest.is_empty()) {
        let modifiers = [("Shift", SHIFT), ("Alt", ALT), ("Ctrl", CTRL)];
        held |= modifiers.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(modifier))?.1;
        name = rest;
    }
    let named = KEYS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, code)| code);
    let code = named.or_else(|| name.parse().ok().map(Code::Character))?;
    let normal = match code {
        Code::Character(character) => with_modifiers(character, held),
        Code::Cursor(letter) if held == 0 => {
            return Some(Key { normal: format!("\x1b[{letter}"), application: format!("\x1bO{letter}") });
        }
        Code::Function(letter) if held == 0 => format!("\x1bO{letter}"),
        Code::Cursor(letter) | Code::Function(letter) => format!("\x1b[1;{}{letter}", held + 1),
        Code::Numbered(number) if held == 0 => format!("\x1b[{number}~"),
        Code::Numbered(number) => format!("\x1b[{number};{}~", held + 1),
    };
    Some(Key { application: normal.clone(), normal })
}

/// Encodes a character that is typed while the modifiers in the bit set `held` are down.
fn with_modifiers(character: char, held: u8) -> String {
    let plain = match (held & !ALT, character.to_ascii_uppercase()) {
        (0, _) => character,
        (SHIFT, '\t') if held == SHIFT => return "\x1b[Z".into(),
        (SHIFT, upper @ 'A'..='Z') => upper,
        (CTRL, upper @ ('@'..='_' | ' ')) => char::from(upper as u8 & 0x1f),
        _ => return format!("\x1b[{};{}u", u32::from(character.to_ascii_lowercase()), held + 1),
    };
    format!("{}{plain}", if held & ALT == 0 { "" } else { "\x1b" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sent_as_terminals_send_them() {
        let expected = [
            ("Enter", "\r"),
            ("Ctrl-C", "\x03"),
            ("ctrl+d", "\x04"),
            ("Alt-x", "\x1bx"),
            ("Alt--", "\x1b-"),
            ("Shift-Tab", "\x1b[Z"),
            ("Shift-Enter", "\x1b[13;2u"),
            ("Ctrl-Shift-A", "\x1b[97;6u"),
            ("Ctrl-Right", "\x1b[1;5C"),
            ("F1", "\x1bOP"),
            ("Shift-F5", "\x1b[15;2~"),
            ("Up", "\x1b[A"),
        ];
        assert_eq!(expected.map(|(name, _)| key(name).unwrap().normal), expected.map(|(_, sent)| sent));
        assert_eq!(key("Up").unwrap().application, "\x1bOA");
        assert_eq!(["Entre", "Super-a", "Ctrl-", ""].map(key), [None, None, None, None]);
    }
}
