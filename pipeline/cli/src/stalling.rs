//! Keeps a reader that has stopped reading, such as a paused pager, from holding up a run that was told to end.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use proofrun_system::Interrupt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A pipe that can be written to takes at least this much without blocking.
const PIECE: usize = rustix::pipe::PIPE_BUF;
/// How long a reader may take nothing before an interrupted run gives up on it.
const STALL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

static INTERRUPT: OnceLock<Interrupt> = OnceLock::new();
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

pub fn give_up_on(interrupt: &Interrupt) {
    INTERRUPT.get_or_init(|| interrupt.clone());
}

/// Writes all of `bytes`. Once the run is interrupted, a reader that takes nothing counts as gone.
pub fn write_unless_stalled(mut out: impl Write + AsFd, bytes: &[u8]) -> io::Result<()> {
    for piece in bytes.chunks(PIECE) {
        if let Some(interrupt) = INTERRUPT.get() {
            wait_for_room(&out, interrupt)?;
        }
        out.write_all(piece)?;
        out.flush()?;
    }
    Ok(())
}

fn wait_for_room(out: &impl AsFd, interrupt: &Interrupt) -> io::Result<()> {
    loop {
        let timeout = if HAS_GIVEN_UP.load(Ordering::Relaxed) { Timespec::default() } else { STALL };
        match poll(&mut [PollFd::new(out, PollFlags::OUT)], Some(&timeout)) {
            Ok(0) if interrupt.is_raised() => {
                HAS_GIVEN_UP.store(true, Ordering::Relaxed);
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            Ok(0) | Err(rustix::io::Errno::INTR) => {}
            // Any other trouble shows in the write.
            _ => return Ok(()),
        }
    }
}
