//! Takes bytes through the rules, the carriers and the containers, and does the same with whatever those decode, within
//! limits.

use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::mpsc::{self, TrySendError};

use crate::budget::Budget;
use crate::carriers::{DECODERS, View};
use crate::containers::{self, Depth, Searcher};
use crate::hit::{Hit, Hits, LONGEST_VALUE, MAX_HITS, room_in};
use crate::magic::is_container;
use crate::pieces::{PIECE, Piece, Pieces};
use crate::rules::{Rules, Sighting};

/// The most encodings that may lie around a secret.
const MAX_ENCODINGS: u8 = 6;
const MAX_THREADS: usize = 8;

/// The search of one input.
pub(crate) struct Search<'a> {
    rules: &'a Rules,
    budget: Budget,
}

impl<'a> Search<'a> {
    /// Searches a file of any size. Ranges and lines count from the start of `input`, and what cannot be read is a hit.
    pub fn run(rules: &'a Rules, input: &mut dyn Read) -> Hits<'a> {
        let search = Search { rules, budget: Budget::new() };
        let mut hits = Vec::new();
        if let Err(error) = search.file(&mut search.budget.earned_by(input), Depth::default(), &mut hits) {
            hits.push(Hit::of_error(&error));
        }
        hits
    }

    /// Like [`Search::run`], for bytes in memory. Most such inputs are small, and are searched without being copied.
    pub fn run_on(rules: &'a Rules, bytes: &[u8]) -> Hits<'a> {
        if bytes.len() > PIECE || is_container(bytes) {
            return Search::run(rules, &mut &*bytes);
        }
        let search = Search { rules, budget: Budget::new() };
        let mut hits = Vec::new();
        search.piece(&Piece { bytes, offset: 0, line: 1, is_last: true }, Depth::default(), &mut hits);
        hits
    }

    /// Searches one piece of a stream, and gives its hits their lines and their ranges in the whole stream.
    fn piece(&self, piece: &Piece<&[u8]>, depth: Depth, hits: &mut Hits<'a>) {
        let first = hits.len();
        self.text(piece.bytes, Depth { is_cut: !piece.is_last, ..depth }, hits);
        let own = &mut hits[first..];
        own.sort_by_key(|hit| hit.range.start);
        let is_text = own.is_empty() || memchr::memchr(0, piece.bytes).is_none();
        let (mut line, mut counted) = (piece.line, 0);
        for hit in own {
            line += memchr::memchr_iter(b'\n', &piece.bytes[counted..hit.range.start]).count() as u64;
            counted = hit.range.start;
            hit.line = is_text.then_some(line);
            hit.range = piece.offset + hit.range.start..piece.offset + hit.range.end;
        }
    }
}

impl<'a> Searcher<'a> for Search<'a> {
    fn budget(&self) -> &Budget {
        &self.budget
    }

    fn file(&self, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()> {
        containers::open(self, input, depth, hits)
    }

    /// The stream is searched piece by piece, on several threads if there are many pieces.
    fn plain(&self, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()> {
        let mut pieces = Pieces::of(input);
        for _ in 0..4 {
            let Some(piece) = pieces.next()? else { return Ok(()) };
            self.piece(&piece.borrowed(), depth, hits);
        }
        // Freeing one large block stops glibc from handing each piece's memory back to the kernel: see mallopt(3).
        drop(std::hint::black_box(Vec::<u8>::with_capacity(32 * PIECE)));
        let (sender, receiver) = mpsc::sync_channel::<Piece<Vec<u8>>>(MAX_THREADS);
        let receiver = Mutex::new(receiver);
        let found = Mutex::new(hits);
        let search = |piece: Piece<Vec<u8>>| {
            let mut own = Vec::new();
            self.piece(&piece.borrowed(), depth, &mut own);
            let mut found = found.lock().expect("extending does not panic");
            let room = room_in(&found);
            found.extend(own.into_iter().take(room));
        };
        let next = || receiver.lock().expect("receiving does not panic").recv().ok();
        let search_queued = || {
            while let Some(piece) = next() {
                search(piece);
            }
        };
        std::thread::scope(|scope| {
            // This thread reads, and searches too whenever the others are busy.
            for _ in 1..std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
                scope.spawn(search_queued);
            }
            // Moved in here, so that an error in reading drops it and the other threads end.
            let sender = sender;
            while let Some(piece) = pieces.next()? {
                // Long pieces stay here, so that only one is in memory at a time.
                if piece.bytes.len() > 4 * PIECE {
                    search(piece);
                } else if let Err(TrySendError::Full(piece) | TrySendError::Disconnected(piece)) =
                    sender.try_send(piece)
                {
                    search(piece);
                }
            }
            drop(sender);
            search_queued();
            Ok(())
        })
    }

    /// The rules search the bytes, then any archives within them, and then each carrier's decoded view of them.
    fn text(&self, bytes: &[u8], depth: Depth, hits: &mut Hits<'a>) {
        let mut magic = Vec::new();
        self.rules.search(bytes, |sighting| match sighting {
            Sighting::Secret { rule, range, is_known } if hits.len() <= MAX_HITS => {
                let value =
                    if is_known || range.len() > LONGEST_VALUE { Box::default() } else { bytes[range.clone()].into() };
                hits.push(Hit {
                    rule,
                    range,
                    line: None,
                    detail: None,
                    is_known,
                    value,
                    is_example: false,
                    unreadable: None,
                })
            }
            Sighting::Secret { .. } => {}
            Sighting::Magic(at) => magic.push(at),
        });
        containers::open_embedded(self, bytes, &magic, depth, hits);
        if depth.encodings == MAX_ENCODINGS || bytes.len() < 6 {
            return;
        }

        for decode in DECODERS {
            let mut view = View::with_reach(self.rules.reach);
            decode(bytes, &mut view);
            if view.bytes.is_empty() {
                continue;
            }
            if let Err(error) = self.budget.spend(view.bytes.len() as i64) {
                hits.push(Hit::of_error(&error));
                return;
            }
            let mut inner = Vec::new();
            self.text(&view.bytes, Depth { encodings: depth.encodings + 1, ..depth }, &mut inner);
            let room = room_in(hits);
            hits.extend(inner.into_iter().take(room).map(|hit| Hit { range: view.origin(hit.range.clone()), ..hit }));
        }
    }
}
