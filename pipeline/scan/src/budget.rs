//! The limits on how much a search unpacks, so that no input can exhaust time or memory.

use std::io::{self, Read};
use std::sync::atomic::{AtomicI64, Ordering};
use std::{error, fmt};

/// The most archives that may lie around a secret.
pub(crate) const MAX_ARCHIVES: u8 = 8;
/// What may be unpacked and decoded from one input: this much, and `EXPANSION` times what has been read of it.
const ALLOWANCE: i64 = 256 << 20;
const EXPANSION: i64 = 100;

/// A limit that an input has exceeded. It travels through decoders inside an [`io::Error`].
#[derive(Debug)]
pub(crate) enum Limit {
    Expansion,
    Nesting,
    GzipNames,
    GitDelta,
}

impl Limit {
    /// Whether `error` was made from a limit.
    pub fn is_cause_of(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Limit>())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Limit::Expansion => write!(f, "it expands to more than 256 MiB and {EXPANSION} times its size"),
            Limit::Nesting => write!(f, "archives are nested more than {MAX_ARCHIVES} deep"),
            Limit::GzipNames => f.write_str("it expands to more than 16 MiB of names"),
            Limit::GitDelta => f.write_str("a delta in the git pack expands to more than 16 MiB"),
        }
    }
}

impl error::Error for Limit {}

impl From<Limit> for io::Error {
    fn from(limit: Limit) -> io::Error {
        io::Error::new(io::ErrorKind::QuotaExceeded, limit)
    }
}

/// How many more bytes the search of one input may unpack and decode.
pub(crate) struct Budget(AtomicI64);

impl Budget {
    pub fn new() -> Budget {
        Budget(AtomicI64::new(ALLOWANCE))
    }

    /// Takes `bytes` from the budget, and fails if that overdraws it.
    pub fn spend(&self, bytes: i64) -> io::Result<()> {
        let left = self.0.fetch_sub(bytes, Ordering::Relaxed) - bytes;
        if left < 0 { Err(Limit::Expansion.into()) } else { Ok(()) }
    }

    /// Wraps a decoder, so that what is read from it is taken from the budget.
    pub fn spent_by<R: Read>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, budget: self, rate: 1 }
    }

    /// Wraps the input itself, so that what is read from it adds to the budget.
    pub fn earned_by<R: Read>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, budget: self, rate: -EXPANSION }
    }
}

/// A reader that accounts for each byte in a [`Budget`].
pub(crate) struct Metered<'b, R> {
    inner: R,
    budget: &'b Budget,
    /// What each byte costs.
    rate: i64,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.budget.spend(count as i64 * self.rate).map(|()| count)
    }
}
