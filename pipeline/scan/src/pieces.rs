//! Cuts a stream into pieces that overlap, so that any secret lies whole in one of them.

use std::io::{self, Read};

use crate::rules::LONGEST_MATCH;

/// The usual size of a piece. It is small enough to stay in the processor's cache through all the passes.
pub(crate) const PIECE: usize = 512 << 10;
/// A piece is stretched up to this size rather than cut in the middle of base64 or binary data, which may be an
/// archive.
const LONGEST_PIECE: usize = 16 << 20;
const OVERLAP: usize = LONGEST_MATCH + (8 << 10);

/// A stretch of a stream, with the offset and the line at which it starts.
pub(crate) struct Piece<B> {
    pub bytes: B,
    pub offset: usize,
    pub line: u64,
    pub is_last: bool,
}

impl Piece<Vec<u8>> {
    pub fn borrowed(&self) -> Piece<&[u8]> {
        Piece { bytes: &self.bytes, offset: self.offset, line: self.line, is_last: self.is_last }
    }
}

/// Reads a stream as pieces.
pub(crate) struct Pieces<'r> {
    input: &'r mut dyn Read,
    /// The end of the last piece, with which the next one starts.
    carried: Vec<u8>,
    offset: usize,
    line: u64,
    ended: bool,
}

impl Pieces<'_> {
    pub fn of(input: &mut dyn Read) -> Pieces<'_> {
        Pieces { input, carried: Vec::new(), offset: 0, line: 1, ended: false }
    }

    pub fn next(&mut self) -> io::Result<Option<Piece<Vec<u8>>>> {
        if self.ended {
            return Ok(None);
        }
        let mut bytes = std::mem::take(&mut self.carried);
        loop {
            bytes.reserve(PIECE);
            self.ended = self.input.take(PIECE as u64).read_to_end(&mut bytes)? < PIECE;
            if self.ended || bytes.len() >= LONGEST_PIECE || !may_hold_an_archive(&bytes[bytes.len() - OVERLAP / 2..]) {
                break;
            }
        }
        let piece = Piece { offset: self.offset, line: self.line, is_last: self.ended, bytes };
        if !self.ended {
            // The next one starts at a line or a word, so that no rule takes the middle of a word for its start.
            let near = piece.bytes.len() - OVERLAP;
            let window = &piece.bytes[near..near + OVERLAP / 4];
            let cut = near + memchr::memchr(b'\n', window).or_else(|| memchr::memchr2(b' ', b'"', window)).unwrap_or(0);
            self.carried = Vec::with_capacity(OVERLAP + PIECE);
            self.carried.extend_from_slice(&piece.bytes[cut..]);
            self.offset += cut;
            self.line += memchr::memchr_iter(b'\n', &piece.bytes[..cut]).count() as u64;
        }
        Ok(Some(piece))
    }
}

/// Whether the end of a piece is binary data or one long encoded block. Ordinary text soon has punctuation of another
/// kind.
fn may_hold_an_archive(tail: &[u8]) -> bool {
    let is_encoded =
        |byte: &u8| byte.is_ascii_alphanumeric() || byte.is_ascii_whitespace() || b"+/-_\\%".contains(byte);
    memchr::memchr(0, tail).is_some() && tail.iter().any(|byte| *byte >= 0x80)
        || tail.iter().all(is_encoded) && tail.iter().any(u8::is_ascii_digit)
}
