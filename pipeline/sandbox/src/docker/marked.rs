//! Finds where a step's output ends, in a stream that comes in pieces of any size.

/// A stream in which a marker ends the output, followed by one line.
#[derive(Default)]
pub(super) struct Marked {
    marker: Vec<u8>,
    /// What may be the start of the marker or, once that is found, what follows it.
    held: Vec<u8>,
    found: bool,
}

impl Marked {
    pub fn new(marker: &str) -> Marked {
        Marked { marker: marker.into(), ..Marked::default() }
    }

    /// Returns a stream whose marker and line have come already.
    pub fn ended() -> Marked {
        Marked { found: true, held: b"\n".into(), ..Marked::default() }
    }

    /// Takes the next piece of the stream, and hands `output` what is certain to come before the marker.
    pub fn feed(&mut self, bytes: &[u8], mut output: impl FnMut(&[u8])) {
        if self.trailer().is_some() {
            return;
        }
        self.held.extend_from_slice(bytes);
        if self.found {
            return;
        }
        if let Some(at) = memchr::memmem::find(&self.held, &self.marker) {
            self.found = true;
            output(&self.held[..at]);
            self.held.drain(..at + self.marker.len());
        } else {
            let partial = (1..self.marker.len()).rev().find(|length| self.held.ends_with(&self.marker[..*length]));
            let end = self.held.len() - partial.unwrap_or(0);
            output(&self.held[..end]);
            self.held.drain(..end);
        }
    }

    /// Returns the line that follows the marker, once all of it has come.
    pub fn trailer(&self) -> Option<&[u8]> {
        if !self.found {
            return None;
        }
        memchr::memchr(b'\n', &self.held).map(|end| &self.held[..end])
    }

    /// Returns the output that was held back, for a stream that has ended without its marker.
    pub fn rest(&mut self) -> Vec<u8> {
        if self.found { Vec::new() } else { std::mem::take(&mut self.held) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn output_ends_at_the_marker_however_it_is_split(before in "(end|en|-|x|\n){0,12}", size in 1..9usize) {
            let mut marked = Marked::new("end-1");
            let mut seen = Vec::new();
            for chunk in format!("{before}end-1;exit 7\nlate").as_bytes().chunks(size) {
                marked.feed(chunk, |bytes| seen.extend_from_slice(bytes));
            }
            prop_assert_eq!((&seen[..], marked.trailer()), (before.as_bytes(), Some(&b";exit 7"[..])));
        }
    }
}
