//! The token that tells every wait of a run to give up.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A token that says whether the run should stop. Ctrl-C raises it, as do the other signals that end a run and a lost
/// connection. Its clones are the same token.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

/// The error of a wait that an [`Interrupt`] has ended.
#[derive(Debug, thiserror::Error)]
#[error("the run was interrupted")]
pub struct Interrupted;

impl From<Interrupted> for io::Error {
    /// Wraps the error. The kind is not `ErrorKind::Interrupted`, because the standard library answers that one by
    /// trying again.
    fn from(interrupted: Interrupted) -> io::Error {
        io::Error::other(interrupted)
    }
}

impl Interrupt {
    /// The longest time for which any wait may go without a look at the token.
    pub const TICK: Duration = Duration::from_millis(25);

    /// Returns the flag for a signal handler to set.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails if the token is raised.
    pub fn check(&self) -> Result<(), Interrupted> {
        if self.is_raised() { Err(Interrupted) } else { Ok(()) }
    }

    /// Sleeps for `duration`, unless the token is raised first.
    pub fn sleep(&self, duration: Duration) -> Result<(), Interrupted> {
        let end = Instant::now() + duration;
        loop {
            self.check()?;
            let left = end.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            std::thread::sleep(left.min(Interrupt::TICK));
        }
    }
}
