//! The output of a process, before it has passed the gate. A long stream goes to a file, unless a check needs it whole.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use proofrun_cache::Cache;
use proofrun_check::{Mask, check_text};
use proofrun_model::{CheckRecord, Doing, IoFailure, SnapshotKind, Step, TextCheck};

/// This much is read past the output cap and shown to the gate, so that it sees the whole of a secret that the cap cuts in half.
const MARGIN: usize = 16 << 10;
/// A stream or an artifact of up to this size is held in memory.
pub const IN_MEMORY: usize = 4 << 20;

/// How much of a stream stays in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Whole,
    Start,
}

impl Hold {
    pub fn for_step(step: &Step) -> Hold {
        let is_only_searched = step.stdout.iter().chain(&step.stderr).all(|check| check.searched_text().is_some())
            && matches!(step.snapshot, None | Some(SnapshotKind::Tree))
            && step.capture.is_empty()
            && step.receipt.is_none()
            && step.visuals.is_empty();
        if is_only_searched { Hold::Start } else { Hold::Whole }
    }
}

/// Opens a file in the cache that has no name, so that nothing is left if the run is killed.
pub fn spool(cache: &Cache) -> Result<File, IoFailure> {
    let scratch = cache.scratch()?;
    tempfile::tempfile_in(scratch.path()).doing("write to", scratch.path())
}

/// One stream of a process.
#[derive(Default)]
pub struct Captured {
    /// The output, which may go a little past the cap. Where there is a `file`, this is only its start.
    pub bytes: Vec<u8>,
    pub file: Option<File>,
    length: usize,
    cap: usize,
    /// The process was stopped, so its last bytes may be the start of something.
    pub unfinished: bool,
}

impl Captured {
    pub fn capped(cap: u64) -> Captured {
        Captured { cap: cap as usize, ..Captured::default() }
    }

    pub fn whole(bytes: Vec<u8>) -> Captured {
        Captured { cap: bytes.len(), length: bytes.len(), bytes, ..Captured::default() }
    }

    pub fn push(&mut self, bytes: &[u8], hold: Hold, cache: &Cache) -> Result<(), IoFailure> {
        let bytes = &bytes[..bytes.len().min(self.cap + MARGIN - self.length)];
        self.length += bytes.len();
        if let Some(file) = &mut self.file {
            return file.write_all(bytes).doing("keep", "a step's output in the cache");
        }
        self.bytes.extend_from_slice(bytes);
        if hold == Hold::Start && self.length > IN_MEMORY {
            self.file.insert(spool(cache)?).write_all(&self.bytes).doing("keep", "a step's output in the cache")?;
        }
        Ok(())
    }

    /// Whether the process printed more than the cap.
    pub fn is_cut(&self) -> bool {
        self.length > self.cap
    }

    /// Whether the margin past the cap has been read too.
    pub fn is_full(&self) -> bool {
        self.length == self.cap + MARGIN
    }

    /// How many bytes may be stored.
    pub fn storable(&self) -> usize {
        if self.is_cut() && self.unfinished { self.length.saturating_sub(MARGIN) } else { self.cap }
    }

    pub fn check(&self, name: &str, check: &TextCheck, mask: Mask) -> io::Result<CheckRecord> {
        let (Some(file), Some(text)) = (&self.file, check.searched_text()) else {
            return Ok(check_text(name, check, &self.bytes, mask));
        };
        // The windows overlap by the text's length, so that it lies whole in one of them.
        let mut window = Vec::new();
        let mut lines = 1;
        for start in (0..self.length).step_by(IN_MEMORY) {
            window.resize((IN_MEMORY + text.len()).min(self.length - start), 0);
            file.read_exact_at(&mut window, start as u64)?;
            let found = memchr::memmem::find(&window, text.as_bytes());
            lines += memchr::memchr_iter(b'\n', &window[..found.unwrap_or(IN_MEMORY.min(window.len()))]).count();
            if found.is_some() {
                return Ok(CheckRecord { seen: format!("on line {lines}"), ..check_text(name, check, &window, mask) });
            }
        }
        Ok(check_text(name, check, &self.bytes, mask))
    }
}
