//! The gate: finds secrets in bytes, however they are dressed up, and redacts them.
//!
//! | module | job |
//! |---|---|
//! | `rules` | what a secret looks like in plain text |
//! | `carriers` | encodings within text, such as base64 and escapes |
//! | `containers` | archives, databases and git's files |
//! | `search` | takes bytes through all three, again and again, within limits |
//! | `policy` | what a project adds and allows |
//! | `gate` | decides what counts, and makes the one type that may be stored or shown |

mod bits;
mod carriers;
mod classes;
mod cleared;
mod containers;
mod copies;
mod forms;
mod gate;
mod live;
mod parts;
mod pieces;
mod place;
mod policy;
mod redaction;
mod rules;
mod search;

pub use classes::{may_have_hidden_copies, names_in};
pub use cleared::{Cleared, ClearedBytes, ClearedText};
pub use forms::each_string;
pub use gate::{Clearance, Finding, Gate};
pub use live::Live;
pub use place::{Examples, Place, Role};
pub use policy::{Allow, Host, OwnRule, Policy};
pub use rules::Known;
pub use search::UNREADABLE;

/// The built-in rules, as TOML. Tests and benchmarks make their samples from it.
pub const RULES: &str = include_str!("rules/rules.toml");

/// The built-in rules' names, some more than once.
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    rules::built_in().iter().map(|rule| rule.name.as_str()).chain([
        UNREADABLE,
        rules::DENIED,
        rules::PASSWORD,
        rules::ASSIGNED_SECRET,
        rules::HOST_NAME,
        rules::USER_NAME,
    ])
}
