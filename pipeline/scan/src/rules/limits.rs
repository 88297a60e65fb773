//! How far the rules look from a keyword.

/// How far back a rule's `before` pattern looks, in bytes.
pub(crate) const LOOK_BACK: usize = 128;
/// A length that no secret exceeds. It also bounds the work that one keyword can cause.
pub(crate) const LONGEST_MATCH: usize = 16 << 10;
