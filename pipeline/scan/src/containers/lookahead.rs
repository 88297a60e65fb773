//! A buffered reader that can always show the head of what comes next.

use std::io::{self, BufRead, Read};

use crate::magic::HEAD;

/// A buffered reader on which a failure reads as the end. The failure is saved for later, so that all that came before
/// it is still searched.
pub(super) struct Lookahead<'r> {
    buffer: Vec<u8>,
    position: usize,
    inner: &'r mut dyn Read,
    pub failure: Option<io::Error>,
}

impl Lookahead<'_> {
    pub fn of(inner: &mut dyn Read) -> Lookahead<'_> {
        Lookahead { buffer: Vec::new(), position: 0, inner, failure: None }
    }

    /// Returns the next bytes without consuming them. There are at least [`HEAD`], unless the input ends first.
    pub fn peek(&mut self) -> &[u8] {
        self.fill(HEAD, HEAD)
    }

    /// Reads up to `read` more bytes if fewer than `wanted` are buffered, and returns the buffer.
    fn fill(&mut self, wanted: usize, read: usize) -> &[u8] {
        if self.buffer.len() - self.position < wanted && self.failure.is_none() {
            self.buffer.drain(..std::mem::take(&mut self.position));
            self.failure = self.inner.take(read as u64).read_to_end(&mut self.buffer).err();
        }
        &self.buffer[self.position..]
    }
}

impl BufRead for Lookahead<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.fill(1, 64 << 10))
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl Read for Lookahead<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // A large read goes past the buffer.
        if self.position == self.buffer.len() && out.len() >= HEAD && self.failure.is_none() {
            match self.inner.read(out) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => self.failure = Some(error),
                other => return other,
            }
        }
        let count = self.fill_buf()?.read(out)?;
        self.position += count;
        Ok(count)
    }
}
