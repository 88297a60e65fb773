//! The gate finds secrets in bytes, however they are encoded or packed, and redacts them. Everything that proofrun
//! stores or shows passes it first.
//!
//! | module | job |
//! |---|---|
//! | `rules` | what a secret looks like in plain text |
//! | `carriers` | encodings within text, such as base64 and escapes |
//! | `containers` | archives, databases and git's files |
//! | `magic` | tells a container's format by its first bytes |
//! | `search` | takes bytes through rules, carriers and containers, recursively and within limits |
//! | `hit`, `budget` | what a search finds, and the limits on how much it unpacks |
//! | `policy` | what a project adds and allows |
//! | `gate` | decides what counts, and makes the one type that may be stored or shown |

mod bits;
mod budget;
mod carriers;
mod classes;
mod cleared;
mod containers;
mod copies;
mod forms;
mod gate;
mod hit;
mod live;
mod magic;
mod parts;
mod pattern;
mod pieces;
mod place;
mod policy;
mod redaction;
mod rule_names;
mod rules;
mod search;

pub use classes::{may_have_hidden_copies, names_in};
pub use cleared::{Cleared, ClearedBytes, ClearedText};
pub use forms::each_string;
pub use gate::{Clearance, Finding, Gate};
pub use live::Live;
pub use place::{Examples, Place, Role};
pub use policy::{Allow, Host, OwnRule, Policy};
pub use rule_names::UNREADABLE;
pub use rules::{Known, RULES, rule_names};
