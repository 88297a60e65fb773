//! The kinds of finding, which the gate treats differently.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use crate::pattern::Pattern;
use crate::rule_names::{
    ASSIGNED_SECRET, BEARER_TOKEN, DENIED, HOME_PATH, HOST_NAME, PASSWORD, PRIVATE_ENDPOINT, UNREADABLE, URL_PASSWORD,
    USER_NAME,
};
use crate::rules;

/// The rules that go by a value's surroundings, from the least to the most telling.
const LABELLED: [&str; 7] =
    [ASSIGNED_SECRET, PASSWORD, BEARER_TOKEN, URL_PASSWORD, "npmrc-token", "basic-authorization", "docker-login"];

/// The kind of a rule. The kinds are ordered from the least to the most telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    /// This machine's user or host name.
    OfHost,
    /// A private address or a home path.
    Name,
    /// A value that only its surroundings give away, with its rule's index in [`LABELLED`].
    Labelled(usize),
    /// A known format, a `deny` term, a rule of the project's, or what cannot be read.
    Certain,
}

impl Class {
    pub fn of(rule: &str) -> Class {
        match rule {
            USER_NAME | HOST_NAME => Class::OfHost,
            HOME_PATH | PRIVATE_ENDPOINT => Class::Name,
            _ => LABELLED.iter().position(|labelled| *labelled == rule).map_or(Class::Certain, Class::Labelled),
        }
    }
}

/// Whether a value of this rule is a secret wherever else it stands. A name is not.
pub(crate) fn has_copies(rule: &str) -> bool {
    Class::of(rule) > Class::Name && ![DENIED, UNREADABLE].contains(&rule)
}

/// Whether a copy of what this built-in rule has found could stand elsewhere, with nothing to show that it is a secret.
pub fn may_have_hidden_copies(rule: &str) -> bool {
    let needs_its_label = |format: &rules::Rule| format.name == rule && !format.is_self_evident;
    has_copies(rule) && (matches!(Class::of(rule), Class::Labelled(_)) || rules::built_in().iter().any(needs_its_label))
}

/// Lists the private addresses and the home paths in a file, in the form in which [`crate::Examples`] is asked for
/// them.
pub fn names_in(bytes: &[u8]) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let home = r"(/home/|/Users/|\\Users\\+)[\w.\x80-\xff-]+";
        let address = r"(10|172|192|100)(\.[0-9]{1,3}){3}|(?i:f[cd][0-9a-f]{2}:[0-9a-f:]+)";
        let domain = r"[\w.-]+\.(?i:internal|corp|intranet|local|lan|svc|consul|home\.arpa)[\w.-]*";
        Pattern::new(&format!("{home}|{address}|{domain}")).expect("it is valid").regex
    });
    let name = |text: &[u8]| match text.iter().rposition(|byte| b"/\\".contains(byte)) {
        Some(slash) => name_of(HOME_PATH, &text[slash + 1..]),
        None => String::from_utf8_lossy(text).trim_end_matches('.').to_lowercase(),
    };
    NAME.find_iter(bytes).map(|found| name(&bytes[found.range()])).collect()
}

/// Normalises a name: `~USER` for a home path, and otherwise the host in lower case, without its port.
pub(crate) fn name_of(rule: &str, value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value);
    if rule == HOME_PATH {
        return format!("~{}", text.trim_end_matches('.'));
    }
    let host = match text.strip_prefix('[') {
        Some(address) => address.split(']').next(),
        None => text.split(':').next(),
    };
    host.unwrap_or_default().trim_end_matches('.').to_lowercase()
}
