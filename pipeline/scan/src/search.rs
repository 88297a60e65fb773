//! Takes bytes through rules, carriers and containers, again and again, within limits.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, mpsc};

use crate::carriers::{DECODERS, View};
use crate::containers;
use crate::pieces::{PIECE, Piece, Pieces};
use crate::rules::{Rules, Sighting};

/// The rule of a finding that says only that something could not be searched.
pub const UNREADABLE: &str = "unreadable";

/// Encodings around a secret.
const MAX_ENCODINGS: u8 = 6;
/// Archives around a secret.
pub(crate) const MAX_ARCHIVES: u8 = 8;
/// What may be unpacked and decoded from one input: this much, and `EXPANSION` times what has been read of it.
const ALLOWANCE: i64 = 256 << 20;
const EXPANSION: i64 = 100;

pub(crate) const LONGEST_VALUE: usize = 512;
const MAX_THREADS: usize = 8;
/// Of one input. Beyond this it cannot be redacted, and more would tell nothing new.
pub(crate) const MAX_HITS: usize = 200_000;

#[derive(Clone)]
pub(crate) struct Hit<'a> {
    pub rule: &'a str,
    /// In the bytes that were searched. Empty for what is inside an archive.
    pub range: Range<usize>,
    pub line: Option<u64>,
    /// Where it is in an archive, or why something is unreadable. It may hold a secret itself.
    pub detail: Option<String>,
    pub is_known: bool,
    /// What was found, as the innermost decoder gave it. Empty for a known value, or one that is too long to be needed.
    pub value: Box<[u8]>,
    /// It is masked, but is no fault.
    pub is_example: bool,
}

impl<'a> Hit<'a> {
    pub fn unreadable(why: impl ToString) -> Hit<'a> {
        Hit {
            rule: UNREADABLE,
            range: 0..0,
            line: None,
            detail: Some(why.to_string()),
            is_known: false,
            value: Box::default(),
            is_example: false,
        }
    }
}

/// How deep inside the input some bytes are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Depth {
    encodings: u8,
    pub archives: u8,
    /// The bytes are not all there is, so an archive in them may go on.
    pub is_cut: bool,
}

impl Depth {
    pub fn is_decoded(self) -> bool {
        self.encodings > 0
    }

    pub fn in_archive(self) -> Depth {
        Depth { encodings: 0, archives: self.archives + 1, is_cut: false }
    }
}

pub(crate) struct Search<'a> {
    rules: &'a Rules,
    budget: AtomicI64,
}

pub(crate) type Hits<'a> = Vec<Hit<'a>>;

impl<'a> Search<'a> {
    /// With ranges and lines counted from the start of `input`.
    pub fn run(rules: &'a Rules, input: &mut dyn Read) -> Hits<'a> {
        let search = Search { rules, budget: AtomicI64::new(ALLOWANCE) };
        let mut hits = Vec::new();
        search.stream(&mut Metered { inner: input, search: &search, rate: -EXPANSION }, Depth::default(), &mut hits);
        hits
    }

    /// The same for bytes in memory, of which there are mostly few.
    pub fn run_on(rules: &'a Rules, bytes: &[u8]) -> Hits<'a> {
        if bytes.len() > PIECE || containers::is_container(bytes) {
            return Search::run(rules, &mut &*bytes);
        }
        let mut hits = Vec::new();
        Search { rules, budget: AtomicI64::new(ALLOWANCE) }.piece(
            &Piece { bytes, offset: 0, line: 1, is_last: true },
            Depth::default(),
            &mut hits,
        );
        hits
    }

    /// Counts what is read from `inner` against the budget.
    pub fn metered<R: Read>(&self, inner: R) -> Metered<'_, 'a, R> {
        Metered { inner, search: self, rate: 1 }
    }

    pub fn spend(&self, bytes: i64) -> io::Result<()> {
        match self.budget.fetch_sub(bytes, Ordering::Relaxed) - bytes {
            ..0 => Err(io::Error::new(
                io::ErrorKind::QuotaExceeded,
                format!("it expands to more than 256 MiB and {EXPANSION} times its size"),
            )),
            _ => Ok(()),
        }
    }

    /// A whole file: an archive is unpacked, and anything else is searched as it is. What cannot be read is a hit.
    pub fn stream(&self, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) {
        if let Err(error) = containers::open(self, input, depth, hits) {
            hits.push(Hit::unreadable(error));
        }
    }

    /// Searches bytes that are no archive, piece by piece, on several threads if there are many.
    pub fn plain(&self, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()> {
        let mut pieces = Pieces::of(input);
        for _ in 0..4 {
            let Some(piece) = pieces.next()? else { return Ok(()) };
            self.piece(&piece.borrowed(), depth, hits);
        }
        // Freeing one large block stops glibc from handing each piece's memory back to the kernel: see mallopt(3).
        drop(std::hint::black_box(Vec::<u8>::with_capacity(32 * PIECE)));
        let (sender, receiver) = mpsc::sync_channel::<Piece<Vec<u8>>>(MAX_THREADS);
        let (receiver, found) = (Mutex::new(receiver), Mutex::new(hits));
        let search = |piece: Piece<Vec<u8>>| {
            let mut own = Vec::new();
            self.piece(&piece.borrowed(), depth, &mut own);
            let mut found = found.lock().expect("extending does not panic");
            let room = (MAX_HITS + 1).saturating_sub(found.len());
            found.extend(own.into_iter().take(room));
        };
        let next = || receiver.lock().expect("receiving does not panic").recv().ok();
        std::thread::scope(|scope| {
            // This thread reads, and searches too whenever the others are busy.
            for _ in 1..std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
                scope.spawn(|| std::iter::from_fn(next).for_each(search));
            }
            let sender = sender;
            while let Some(piece) = pieces.next()? {
                // Long pieces stay here, so that only one is in memory at a time.
                let refused = if piece.bytes.len() > 4 * PIECE {
                    Err(mpsc::TrySendError::Full(piece))
                } else {
                    sender.try_send(piece)
                };
                if let Err(mpsc::TrySendError::Full(piece) | mpsc::TrySendError::Disconnected(piece)) = refused {
                    search(piece);
                }
            }
            drop(sender);
            std::iter::from_fn(next).for_each(search);
            Ok(())
        })
    }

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

    /// Adds hits with ranges in `bytes`.
    pub fn text(&self, bytes: &[u8], depth: Depth, hits: &mut Hits<'a>) {
        let mut magic = Vec::new();
        self.rules.search(bytes, |sighting| match sighting {
            Sighting::Secret { rule, range, is_known } if hits.len() <= MAX_HITS => {
                let value =
                    if is_known || range.len() > LONGEST_VALUE { Box::default() } else { bytes[range.clone()].into() };
                hits.push(Hit { rule, range, line: None, detail: None, is_known, value, is_example: false })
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
            if let Err(error) = self.spend(view.bytes.len() as i64) {
                return hits.push(Hit::unreadable(error));
            }
            let mut inner = Vec::new();
            self.text(&view.bytes, Depth { encodings: depth.encodings + 1, ..depth }, &mut inner);
            let room = (MAX_HITS + 1).saturating_sub(hits.len());
            hits.extend(inner.into_iter().take(room).map(|hit| Hit { range: view.origin(hit.range.clone()), ..hit }));
        }
    }
}

pub(crate) struct Metered<'s, 'a, R> {
    inner: R,
    search: &'s Search<'a>,
    /// What each byte costs.
    rate: i64,
}

impl<R: Read> Read for Metered<'_, '_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.search.spend(count as i64 * self.rate).map(|()| count)
    }
}
