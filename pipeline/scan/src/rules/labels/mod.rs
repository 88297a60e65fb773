//! Secrets of no known format, which a label beside them gives away.
//!
//! | module | job |
//! |---|---|
//! | `name` | whether a name says that its value is secret |
//! | `joint` | what stands between a name and its value, in any syntax |
//! | `fields` | a name and a value that are two fields of one record |
//! | `extent` | where a value ends |
//! | `text` | small steps through text that the others share |
//! | `tables` | values under a heading, and in SQL's rows |
//! | `idioms` | commands, cookies and files in which only the place tells |

mod extent;
mod fields;
mod idioms;
mod joint;
mod name;
mod tables;
mod text;

use std::ops::Range;

use self::name::Label;
use self::text::Found;

/// The most values that are taken from a list under one name.
const MOST_LISTED: usize = 1000;

/// A function that looks for secrets around a keyword that was found at this range.
pub(super) type Finder = fn(&[u8], Range<usize>, &mut Found);

/// The keywords, which are sought in any case, and the finder for each.
pub(super) const FINDERS: [(&[&str], Finder); 11] = [
    (&["pass", "pwd", "secret", "token", "key", "auth", "cred", "sessid", "_pw", "psk"], by_name),
    (&["cookie"], idioms::cookies),
    (&["\ttrue\t", "\tfalse\t"], idioms::cookie_jar),
    (&["sensitive\"", "sensitive\\", "securestring"], idioms::marked_as_sensitive),
    (&["identified "], idioms::identified_by),
    (&[":5432:"], idioms::pgpass),
    (&["oracle:thin:"], idioms::oracle_data_source),
    (&["htpasswd"], idioms::htpasswd),
    (&["-stdin"], idioms::echoed),
    (&["@tcp(", "@unix("], idioms::go_data_source),
    (&idioms::PROGRAMS, idioms::command),
];

/// Finds the values of a name that holds the keyword, such as `DB_PASSWORD`.
fn by_name(bytes: &[u8], keyword: Range<usize>, found: &mut Found) {
    let Some(label) = Label::around(bytes, keyword) else { return };
    let value = joint::value_of(bytes, &label)
        .or_else(|| fields::after(bytes, label.name.end, label.bar))
        .or_else(|| fields::before_name(bytes, &label));
    match value {
        Some(first) => {
            let values = std::iter::successors(Some(first), |value| joint::next_in_list(bytes, value, label.bar));
            found.extend(values.take(MOST_LISTED).map(|value| (label.rule, value)));
        }
        None => tables::values_of(bytes, &label, found),
    }
}
