//! What every check needs in order to record its result.

use proofrun_model::{CheckKind, CheckRecord};

/// A function that redacts the secrets in some bytes.
pub type Mask<'a> = &'a dyn Fn(&[u8]) -> Vec<u8>;

/// The number of bytes of a text that a record quotes at most.
pub(crate) const EXCERPT: usize = 200;

/// Makes the record of a plain assertion, with no diff.
pub fn record(
    check: impl Into<String>,
    passed: bool,
    expected: impl Into<String>,
    seen: impl Into<String>,
) -> CheckRecord {
    CheckRecord {
        check: check.into(),
        passed,
        expected: expected.into(),
        seen: seen.into(),
        diff: None,
        kind: CheckKind::Assertion,
    }
}
