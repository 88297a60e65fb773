//! The gate: finds secrets in bytes, however they are dressed up, and redacts them.
//!
//! | module | job |
//! |---|---|
//! | `rules` | what a secret looks like in plain text |
//! | `carriers` | encodings within text, such as base64 and escapes |
//! | `containers` | archives, databases and git's files |
//! | `search` | takes bytes through all three, again and again, within limits |
//! | `policy` | what a project adds and allows |

mod carriers;
mod containers;
mod copies;
mod gate;
mod pieces;
mod policy;
mod rules;
mod search;

pub use gate::{Finding, Gate, Inspection};
pub use policy::{Allow, Host, OwnRule, Policy};
pub use search::UNREADABLE;

/// The built-in rules, as TOML. Tests and benchmarks make their samples from it.
pub const RULES: &str = include_str!("rules/rules.toml");

/// The built-in rules' names, some more than once.
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    rules::built_in().iter().map(|rule| rule.name.as_str()).chain([
        UNREADABLE,
        rules::DENIED,
        rules::HOST_NAME,
        rules::USER_NAME,
    ])
}
