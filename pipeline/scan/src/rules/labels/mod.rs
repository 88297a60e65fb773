//! Secrets of no known format, which a label beside them gives away.
//!
//! | module | job |
//! |---|---|
//! | `name` | whether a name says that its value is secret |
//! | `joint` | what stands between a name and its value, in any syntax |
//! | `fields` | a name and a value that are two fields of one record |
//! | `extent` | where a value ends |
//! | `judge` | whether a value could be a secret |
//! | `tables` | values under a heading, and in SQL's rows |
//! | `idioms` | commands, cookies and files in which only the place tells |

mod extent;
mod fields;
mod idioms;
mod joint;
pub(super) mod judge;
mod name;
mod tables;

use std::ops::Range;

use self::judge::Bar;
use self::name::Label;

/// Of the values under one name.
const MOST_LISTED: usize = 1000;

/// What has been found, with each one's rule.
pub(super) type Found = Vec<(&'static str, Range<usize>)>;

/// Looks around a keyword that was found at this range.
pub(super) type Finder = fn(&[u8], Range<usize>, &mut Found);

/// Each keyword is sought in any case.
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

/// The value that starts at `start`, if it clears the bar.
fn secret_at(bytes: &[u8], start: usize, bar: Bar) -> Option<Range<usize>> {
    extent::secret(bytes, start, bar, extent::Setting::Within)
}

/// The rest of the line from `start`, up to `most` bytes.
fn rest_of_line(bytes: &[u8], start: usize, most: usize) -> &[u8] {
    let rest = &bytes[start..bytes.len().min(start + most)];
    &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
}

/// The first place from `at` whose byte is not in `set`. It looks at most 200 bytes ahead.
fn past(bytes: &[u8], at: usize, set: &[u8]) -> usize {
    at + bytes[at..].iter().take(200).take_while(|byte| set.contains(byte)).count()
}

/// Whether the text reads as `NAME=VALUE`. The padding of base64 does not.
fn has_assignment(text: &[u8]) -> bool {
    text.split(|byte| *byte == b'=').nth(1).is_some_and(|rest| !rest.is_empty())
}
