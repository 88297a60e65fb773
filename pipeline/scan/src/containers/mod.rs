//! Unpacks files that hold other files or records, and hands what is inside back to the search.

mod archives;
mod git;
mod lookahead;
mod searcher;
mod sqlite;
mod sqlite_rows;

use std::io::{self, BufRead, Read};

use tempfile::SpooledTempFile;

use self::lookahead::Lookahead;
use self::searcher::SPOOL;
pub(crate) use self::searcher::{Depth, Searcher};
use crate::budget::{Limit, MAX_ARCHIVES};
use crate::carriers::SEPARATOR;
use crate::hit::{Hit, Hits, Unreadable};
use crate::magic::{Format, format_of};

/// Searches a whole file. Hits inside an archive have no range.
pub(crate) fn open<'a>(
    search: &impl Searcher<'a>,
    input: &mut dyn Read,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let mut lookahead = Lookahead::of(input);
    let result = open_all(search, &mut lookahead, depth, hits);
    lookahead.failure.map_or(result, Err)
}

/// Unpacks each container that comes in turn, and then searches whatever follows the last.
fn open_all<'a>(
    search: &impl Searcher<'a>,
    mut input: &mut Lookahead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let first = hits.len();
    let Some(mut format) = format_of(input.peek()) else { return search.plain(&mut input, depth, hits) };
    // One archive may follow another, or anything else may.
    let result = loop {
        match unpack(format, search, &mut input, depth, hits).map(|()| format_of(input.peek())) {
            Ok(Some(next)) => format = next,
            Ok(None) => break search.plain(&mut input, depth, hits),
            Err(error) => break Err(error),
        }
    };
    for hit in &mut hits[first..] {
        hit.range = 0..0;
    }
    result
}

/// Tries to unpack an archive at each magic number in `starts`. Most are there by chance, so data that cannot be
/// decoded is not a hit here. An exceeded limit or an encrypted member still is.
pub(crate) fn open_embedded<'a>(
    search: &impl Searcher<'a>,
    bytes: &[u8],
    starts: &[usize],
    depth: Depth,
    hits: &mut Hits<'a>,
) {
    // zlib has no mark worth looking for, so it is seen only at the start of a decoded part.
    let decoded = if depth.is_decoded() { bytes } else { &[] };
    let part_starts = memchr::memmem::find_iter(decoded, SEPARATOR).map(|at| at + SEPARATOR.len());
    let unmarked = [0].into_iter().chain(part_starts).filter(|at| decoded.get(*at) == Some(&0x78));
    let mut starts: Vec<usize> =
        starts.iter().map(|at| if bytes[*at] == b'1' { at.saturating_sub(4) } else { *at }).chain(unmarked).collect();
    starts.sort_unstable();

    let mut done = 0;
    for start in starts {
        if start < done {
            continue;
        }
        let Some(format) = format_of(&bytes[start..]) else { continue };
        let mut rest = &bytes[start..];
        let mut found = Vec::new();
        let result = unpack(format, search, &mut rest, depth, &mut found);
        // A program that handles zip files has their mark in it, but no member after it.
        let is_real = format != Format::Zip || matches!(bytes[start + 4..], [10..=63, 0, _, _, 0 | 8, 0, ..]);
        let is_cut_short = depth.is_cut && is_real && rest.is_empty() && bytes.len() - start > (32 << 10);
        if let Err(error) = &result {
            found.push(Hit::of_error(error));
        }
        if !is_cut_short {
            found.retain(|hit| hit.unreadable != Some(Unreadable::Undecodable));
        }
        let end = bytes.len() - rest.len();
        // What reads to the end is tried once, or a file of such marks would take quadratic time.
        if result.is_ok() || rest.is_empty() && format == Format::Zip {
            done = end;
        }
        let spent = search.budget().spend((end - start) as i64);
        if let Err(error) = &spent {
            found.push(Hit::of_error(error));
        }
        hits.extend(found.into_iter().map(|hit| Hit { range: start..end.max(start + 1), line: None, ..hit }));
        if spent.is_err() {
            return;
        }
    }
}

/// Reads one container of a known format from `input`, and searches what it holds.
fn unpack<'a>(
    format: Format,
    search: &impl Searcher<'a>,
    input: &mut dyn BufRead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    if depth.archives == MAX_ARCHIVES {
        return Err(Limit::Nesting.into());
    }
    let depth = depth.in_archive();
    let mut decompressed = |stream: &mut dyn Read| open(search, &mut search.budget().spent_by(stream), depth, hits);
    match format {
        Format::Gzip => archives::gzip(search, input, depth, hits),
        Format::Zlib => decompressed(&mut flate2::bufread::ZlibDecoder::new(input)),
        Format::Bzip2 => decompressed(&mut bzip2::bufread::MultiBzDecoder::new(input)),
        Format::Xz => decompressed(&mut lzma_rust2::XzReader::new_mem_limit(input, true, 66 << 10)),
        Format::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(26)?;
            decompressed(&mut decoder)
        }
        Format::Tar => archives::tar(search, input, depth, hits),
        Format::Zip => archives::zip(search, spooled(input)?, depth, hits),
        Format::Sqlite | Format::SqliteLog => sqlite::search(search, spooled(input)?, depth, hits),
        Format::GitPack => git::pack(search, input, depth, hits),
        Format::Unsupported(name) => Err(io::Error::other(format!("it is a {name} archive, which cannot be read"))),
    }
}

/// Copies the rest of a stream to where it can be read out of order.
fn spooled(input: &mut dyn BufRead) -> io::Result<SpooledTempFile> {
    let mut spool = SpooledTempFile::new(SPOOL);
    io::copy(input, &mut spool)?;
    io::Seek::rewind(&mut spool).map(|()| spool)
}
