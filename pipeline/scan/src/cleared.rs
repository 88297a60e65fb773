//! The type of what has passed the gate.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

/// Data that has passed the gate. Only this crate can make one, and whatever stores, draws or prints takes only this.
///
/// ```compile_fail
/// let forged = proofrun_scan::Cleared("raw output");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Cleared<T>(pub(crate) T);

/// Bytes that have passed the gate. They are borrowed if the gate changed nothing.
pub type ClearedBytes<'a> = Cleared<Cow<'a, [u8]>>;
/// Text that has passed the gate. It is borrowed if the gate changed nothing.
pub type ClearedText<'a> = Cleared<Cow<'a, str>>;

impl<T> Cleared<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Cleared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ToOwned + ?Sized> Cleared<Cow<'_, T>> {
    /// Whether the gate had anything to redact.
    pub fn is_changed(&self) -> bool {
        matches!(self.0, Cow::Owned(_))
    }

    pub fn into_owned(self) -> T::Owned {
        self.0.into_owned()
    }
}

impl<'a> ClearedBytes<'a> {
    pub fn into_string(self) -> String {
        self.into_text().into_owned()
    }

    /// Converts the bytes to text, and replaces what is not valid UTF-8.
    pub fn into_text(self) -> ClearedText<'a> {
        Cleared(match self.0 {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        })
    }
}

impl fmt::Display for ClearedText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
