//! What a search finds, before the gate has decided whether it counts.

use std::io;
use std::ops::Range;

use crate::budget::Limit;
use crate::rule_names::UNREADABLE;

/// The longest value that a hit holds a copy of.
pub(crate) const LONGEST_VALUE: usize = 512;
/// The most hits for one input. Beyond this it cannot be redacted, and more would tell nothing new.
pub(crate) const MAX_HITS: usize = 200_000;

/// A place where a rule matched, or where something could not be searched.
#[derive(Clone)]
pub(crate) struct Hit<'a> {
    pub rule: &'a str,
    /// Its place in the bytes that were searched. It is empty for what is inside an archive.
    pub range: Range<usize>,
    pub line: Option<u64>,
    /// Where it is in an archive, or why something is unreadable. It may hold a secret itself.
    pub detail: Option<String>,
    /// Whether it is a [`crate::Known`] value.
    pub is_known: bool,
    /// What was found, as the innermost decoder gave it. It is empty for a known value, and for one that is too long.
    pub value: Box<[u8]>,
    /// Whether the project has written the value down itself. Then it is masked, but is not a finding.
    pub is_example: bool,
    /// Why something could not be searched, if that is what this hit says.
    pub unreadable: Option<Unreadable>,
}

pub(crate) type Hits<'a> = Vec<Hit<'a>>;

/// Why something could not be searched.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unreadable {
    /// It is damaged or cut short, uses a format that cannot be read, or reading it failed.
    Undecodable,
    Encrypted,
    /// It exceeds one of the search's limits.
    OverLimit,
}

impl<'a> Hit<'a> {
    /// Makes the hit for something that could not be searched. `why` is what the user reads.
    pub fn unreadable(kind: Unreadable, why: String) -> Hit<'a> {
        Hit {
            rule: UNREADABLE,
            range: 0..0,
            line: None,
            detail: Some(why),
            is_known: false,
            value: Box::default(),
            is_example: false,
            unreadable: Some(kind),
        }
    }

    /// Makes the hit for an error in reading or unpacking.
    pub fn of_error(error: &io::Error) -> Hit<'a> {
        let kind = if Limit::is_cause_of(error) { Unreadable::OverLimit } else { Unreadable::Undecodable };
        Hit::unreadable(kind, error.to_string())
    }
}

/// How many more hits a list takes. It takes one beyond [`MAX_HITS`], which shows that some were left out.
pub(crate) fn room_in(hits: &[Hit]) -> usize {
    (MAX_HITS + 1).saturating_sub(hits.len())
}
