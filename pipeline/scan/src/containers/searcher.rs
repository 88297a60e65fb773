//! What a container's reader needs from the search that called it.

use std::io::{self, Read};

use crate::budget::Budget;
use crate::hit::{Hit, Hits, room_in};

/// What must be read out of order is held in memory up to this size, and beyond it in a file that has no name.
pub(super) const SPOOL: usize = 4 << 20;

/// The search that a container hands its contents to. They may be containers again, so the two call each other.
pub(crate) trait Searcher<'a> {
    fn budget(&self) -> &Budget;

    /// Searches bytes in memory, and adds hits with ranges in `bytes`.
    fn text(&self, bytes: &[u8], depth: Depth, hits: &mut Hits<'a>);

    /// Searches a stream as it is, without taking its start for a container's.
    fn plain(&self, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()>;

    /// Searches a whole file: a container is unpacked, and anything else is searched as it is.
    fn file(&self, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()>;

    /// Searches one member of an archive, and its name. An error in reading it is a hit.
    fn member(&self, name: &[u8], content: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) {
        let mut found = Vec::new();
        self.text(name, depth, &mut found);
        if let Err(error) = self.file(content, depth, &mut found) {
            found.push(Hit::of_error(&error));
        }
        let name = String::from_utf8_lossy(name);
        let within = |hit: Hit<'a>| Hit {
            detail: Some(hit.detail.as_ref().map_or(name.to_string(), |inner| format!("{name}: {inner}"))),
            ..hit
        };
        let room = room_in(hits);
        hits.extend(found.into_iter().take(room).map(within));
    }
}

/// How deep inside the input some bytes are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Depth {
    /// The number of encodings around them, within the innermost archive.
    pub encodings: u8,
    pub archives: u8,
    /// Whether more bytes follow these, so that an archive in them may go on.
    pub is_cut: bool,
}

impl Depth {
    pub fn is_decoded(self) -> bool {
        self.encodings > 0
    }

    /// Returns the depth of the members of an archive that lies at this depth.
    pub fn in_archive(self) -> Depth {
        Depth { encodings: 0, archives: self.archives + 1, is_cut: false }
    }
}
