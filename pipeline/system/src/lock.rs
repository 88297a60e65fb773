//! Locks on files, which an interrupt can stop waiting for. The kernel frees one when its file is closed.

use std::fs::{File, TryLockError};
use std::io;
use std::time::{Duration, Instant};

use crate::interrupt::Interrupt;

/// The first pause between two tries. It is short, because most locks are held for microseconds.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
/// The shortest wait that is worth a message.
const NOTICEABLE: Duration = Duration::from_secs(1);

/// Whether a lock has one holder, or may have many.
#[derive(Clone, Copy)]
pub enum Access {
    Exclusive,
    Shared,
}

/// Locks `file`. If that takes long, the user is told that another run holds `what`.
pub fn lock(file: &File, access: Access, interrupt: &Interrupt, what: &str) -> io::Result<()> {
    let started = Instant::now();
    lock_announcing(file, access, interrupt, || {
        let is_long = started.elapsed() >= NOTICEABLE;
        if is_long {
            tracing::warn!("waiting for another run to finish with {what}");
        }
        is_long
    })
}

/// Locks `file`. While another process holds it, `announce` is called until it returns that it has told the user.
pub fn lock_announcing(
    file: &File,
    access: Access,
    interrupt: &Interrupt,
    mut announce: impl FnMut() -> bool,
) -> io::Result<()> {
    let mut pause = FIRST_PAUSE;
    let mut has_announced = false;
    loop {
        let attempt = match access {
            Access::Exclusive => file.try_lock(),
            Access::Shared => file.try_lock_shared(),
        };
        match attempt {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        has_announced = has_announced || announce();
        interrupt.sleep(pause)?;
        pause = (pause * 2).min(Interrupt::TICK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_a_lock_is_announced_and_ends_with_the_interrupt() {
        let held = tempfile::NamedTempFile::new().unwrap();
        held.as_file().lock().unwrap();
        let file = held.reopen().unwrap();
        let interrupt = Interrupt::default();
        let announce = || {
            interrupt.raise();
            true
        };
        let error = lock_announcing(&file, Access::Shared, &interrupt, announce).unwrap_err();
        assert_eq!(error.to_string(), "the run was interrupted");

        // A free lock is still given, so that an interrupted run can seal its bundle.
        held.as_file().unlock().unwrap();
        lock(&file, Access::Exclusive, &interrupt, "the file").unwrap();
        assert!(held.as_file().try_lock_shared().is_err());
    }
}
