//! The decoded parts of an input, and the way back from each to the bytes that it came from.

use std::ops::Range;

/// The bytes between two parts of a view, which stop anything from matching across them.
pub(crate) const SEPARATOR: &[u8] = b"\n\x01\n";

/// What a decoder has made of its input. Only the parts that were encoded are in it.
#[derive(Default)]
pub(crate) struct View {
    pub bytes: Vec<u8>,
    /// The length of the longest text with a space in it that is being sought.
    pub(super) reach: usize,
    pieces: Vec<Piece>,
}

/// A stretch of the view, which lasts until the next, and the input that it stands for.
struct Piece {
    start: usize,
    from: Range<usize>,
    /// The bytes of input for each byte of the view, as a fraction.
    ratio: (u8, u8),
}

/// The ratio with which any byte of a piece stands for all of its input.
pub(super) const WHOLE: (u8, u8) = (0, 1);

impl View {
    pub fn with_reach(reach: usize) -> View {
        View { reach, ..View::default() }
    }

    /// Starts a piece: what is added to `bytes` from now on comes from the range `from` of the input.
    pub(super) fn begin(&mut self, from: Range<usize>, ratio: (u8, u8)) {
        self.pieces.push(Piece { start: self.bytes.len(), from, ratio });
    }

    /// Adds a range of the input as it is.
    pub(super) fn copy(&mut self, input: &[u8], from: Range<usize>) {
        if !from.is_empty() {
            self.begin(from.clone(), (1, 1));
            self.bytes.extend_from_slice(&input[from]);
        }
    }

    /// Ends a part.
    pub(super) fn separate(&mut self) {
        self.bytes.extend_from_slice(SEPARATOR);
    }

    /// Returns the range of the input that a range of the view came from. It errs on the side of more.
    pub fn origin(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let piece = &self.pieces[self.pieces.partition_point(|piece| piece.start <= at).saturating_sub(1)];
            let offset = at.saturating_sub(piece.start);
            let (per, of) = (usize::from(piece.ratio.0), usize::from(piece.ratio.1));
            // A line of base64 need not start with a whole byte, so there the range is one wider.
            let slack = usize::from(of > 1);
            let start = (piece.from.start + offset * per / of).min(piece.from.end - 1);
            let end =
                if per == 0 { piece.from.end } else { piece.from.start + ((offset + 1) * per).div_ceil(of) + slack };
            start.saturating_sub(slack).max(piece.from.start)..end.min(piece.from.end)
        };
        let (first, last) = (place(range.start), place(range.end.max(range.start + 1) - 1));
        first.start.min(last.start)..last.end.max(first.end)
    }
}
