//! Encodings within text. Each decoder gives a view: the decoded parts of its input, and the way back to them.

mod dumps;
mod encoded;
mod escapes;
mod rows;

use std::ops::Range;

pub(crate) type Decoder = fn(&[u8], &mut View);

pub(crate) const DECODERS: [Decoder; 5] =
    [escapes::unescape, escapes::strip_tags, escapes::narrow_utf16, encoded::decode, rows::decode];

/// Stands between parts, so that nothing matches across them.
pub(crate) const SEPARATOR: &[u8] = b"\n\x01\n";

#[derive(Default)]
pub(crate) struct View {
    pub bytes: Vec<u8>,
    /// The length of the longest text with a space in it that is being sought.
    reach: usize,
    pieces: Vec<Piece>,
}

/// A stretch of the view, which lasts until the next, and the input that it stands for.
struct Piece {
    start: usize,
    from: Range<usize>,
    /// Bytes of input for each byte of the view, as a fraction. With 0, any byte stands for the whole.
    ratio: (u8, u8),
}

const WHOLE: (u8, u8) = (0, 1);

impl View {
    pub fn with_reach(reach: usize) -> View {
        View { reach, ..View::default() }
    }

    /// What is added to `bytes` from now on comes from `from`.
    fn begin(&mut self, from: Range<usize>, ratio: (u8, u8)) {
        self.pieces.push(Piece { start: self.bytes.len(), from, ratio });
    }

    fn copy(&mut self, input: &[u8], from: Range<usize>) {
        if !from.is_empty() {
            self.begin(from.clone(), (1, 1));
            self.bytes.extend_from_slice(&input[from]);
        }
    }

    fn separate(&mut self) {
        self.bytes.extend_from_slice(SEPARATOR);
    }

    /// The input that a range of the view came from. It errs on the side of more.
    pub fn origin(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let piece = &self.pieces[self.pieces.partition_point(|piece| piece.start <= at).saturating_sub(1)];
            let (offset, (per, of)) =
                (at.saturating_sub(piece.start), (usize::from(piece.ratio.0), usize::from(piece.ratio.1)));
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
