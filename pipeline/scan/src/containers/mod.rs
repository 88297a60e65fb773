//! Files that hold other files or records. They are known by their content, never by their names.

mod archives;
mod git;
mod lookahead;
mod sqlite;
mod sqlite_rows;

use std::io::{self, BufRead, Read};

use tempfile::SpooledTempFile;

use self::lookahead::Lookahead;
use crate::carriers::SEPARATOR;
use crate::search::{Depth, Hit, Hits, MAX_ARCHIVES, Search};

/// Enough to see a tar's mark.
const HEAD: usize = 512;
/// What is read out of order is kept in memory up to this, and beyond it in a file that has no name.
const SPOOL: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    /// As git's loose objects are.
    Zlib,
    Tar,
    Zip,
    Sqlite,
    SqliteLog,
    GitPack,
    Unsupported(&'static str),
}

/// Also sought in the middle of other data.
pub(crate) const EMBEDDED_MAGIC: [&[u8]; 7] = [
    b"\x1f\x8b\x08",
    b"\x28\xb5\x2f\xfd",
    b"PK\x03\x04",
    b"\xfd7zXZ\0",
    b"PACK\0\0\0\x02",
    b"SQLite format 3\0",
    b"1AY&SY",
];

fn format_of(head: &[u8]) -> Option<Format> {
    Some(match head {
        [0x1f, 0x8b, 0x08, flags, ..] if flags & 0xe0 == 0 => Format::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Format::Zstd,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Format::Xz,
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', ..] => Format::Bzip2,
        [b'P', b'K', 3, 4, ..] => Format::Zip,
        [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, ..] => Format::GitPack,
        [0x37, 0x7f, 0x06, 0x82 | 0x83, ..] => Format::SqliteLog,
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Format::Unsupported("7z"),
        [b'R', b'a', b'r', b'!', 0x1a, 0x07, ..] => Format::Unsupported("rar"),
        [0x04, 0x22, 0x4d, 0x18, ..] => Format::Unsupported("lz4"),
        _ if head.starts_with(b"SQLite format 3\0") => Format::Sqlite,
        _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) => Format::Tar,
        // Two bytes say little, and `x^` is also text, so it must unpack too.
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] if head.len() > 8 && inflates(head) => Format::Zlib,
        _ => return None,
    })
}

fn inflates(head: &[u8]) -> bool {
    let head = &head[..head.len().min(HEAD)];
    let status = flate2::Decompress::new(true).decompress(head, &mut [0; 4096], flate2::FlushDecompress::None);
    status
        .is_ok_and(|status| status == flate2::Status::StreamEnd || head.len() == HEAD && str::from_utf8(head).is_err())
}

pub(crate) fn is_container(head: &[u8]) -> bool {
    format_of(head).is_some()
}

/// A quick look at the first six bytes of something decoded, which are the top ones of `head`.
pub(crate) fn may_start_container(head: u64) -> bool {
    const MARKS: [u16; 11] = [0x1f8b, 0x28b5, 0xfd37, 0x425a, 0x504b, 0x5041, 0x5351, 0x7801, 0x785e, 0x789c, 0x78da];
    let heads = wide::u16x8::from_array(std::array::from_fn(|skipped| (head >> (48 - 8 * (skipped % 4))) as u16));
    MARKS.iter().fold(wide::u16x8::splat(0), |any, mark| any | heads.simd_eq(wide::u16x8::splat(*mark))).to_bitmask()
        != 0
}

/// Where in decoded bytes an archive starts, if one does.
pub(crate) fn starts_container(decoded: &[u8]) -> Option<usize> {
    // A few digits before the data may belong to something else.
    if let Some(start) = (0..4).find(|start| is_container(&decoded[*start..])) {
        return Some(start);
    }
    // Each of gzip, zstd and zip has one of these bytes, at this distance from its start.
    let starts = memchr::memchr3_iter(0x8b, 0xb5, 0x03, decoded)
        .filter_map(|at| at.checked_sub(if decoded[at] == 0x03 { 2 } else { 1 }));
    starts.into_iter().find(|start| {
        matches!(
            format_of(&decoded[*start..decoded.len().min(start + 8)]),
            Some(Format::Gzip | Format::Zstd | Format::Zip)
        )
    })
}

/// Searches a whole file. Hits inside an archive have no range.
pub(crate) fn open<'a>(search: &Search<'a>, input: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()> {
    let mut lookahead = Lookahead::of(input);
    let result = open_all(search, &mut lookahead, depth, hits);
    lookahead.failure.map_or(result, Err)
}

fn open_all<'a>(search: &Search<'a>, mut input: &mut Lookahead, depth: Depth, hits: &mut Hits<'a>) -> io::Result<()> {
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
    hits[first..].iter_mut().for_each(|hit| hit.range = 0..0);
    result
}

/// Tries each magic number at `starts`. Most are chance, so here only a limit that is reached is a hit, and damage is not.
pub(crate) fn open_embedded<'a>(
    search: &Search<'a>,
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
        let Some(format) = (start >= done).then(|| format_of(&bytes[start..])).flatten() else { continue };
        let (mut rest, mut found) = (&bytes[start..], Vec::new());
        let result = unpack(format, search, &mut rest, depth, &mut found);
        // A program that handles zip files has their mark in it, but no member after it.
        let is_real = format != Format::Zip || matches!(bytes[start + 4..], [10..=63, 0, _, _, 0 | 8, 0, ..]);
        let is_cut_short = depth.is_cut && is_real && rest.is_empty() && bytes.len() - start > (32 << 10);
        let is_limit =
            |why: &str| why.contains("expands to") || why.contains("nested more") || why.contains("encrypted");
        found.extend(result.as_ref().err().map(Hit::unreadable));
        found
            .retain(|hit| hit.rule != crate::UNREADABLE || is_cut_short || hit.detail.as_deref().is_some_and(is_limit));
        let end = bytes.len() - rest.len();
        // What reads to the end is tried once, or a file of such marks would take quadratic time.
        done = if result.is_ok() || rest.is_empty() && matches!(format, Format::Zip) { end } else { done };
        let is_spent = search.spend((end - start) as i64).map_err(|error| found.push(Hit::unreadable(error))).is_err();
        hits.extend(found.into_iter().map(|hit| Hit { range: start..end.max(start + 1), line: None, ..hit }));
        if is_spent {
            return;
        }
    }
}

fn unpack<'a>(
    format: Format,
    search: &Search<'a>,
    input: &mut dyn BufRead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    if depth.archives == MAX_ARCHIVES {
        return Err(io::Error::other(format!("archives are nested more than {MAX_ARCHIVES} deep")));
    }
    let depth = depth.in_archive();
    let mut decompressed = |stream: &mut dyn Read| open(search, &mut search.metered(stream), depth, hits);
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

fn spooled(input: &mut dyn BufRead) -> io::Result<SpooledTempFile> {
    let mut spool = SpooledTempFile::new(SPOOL);
    io::copy(input, &mut spool)?;
    io::Seek::rewind(&mut spool).map(|()| spool)
}

/// Searches one member of an archive, and its name. An error in reading it is a hit.
fn member<'a>(search: &Search<'a>, name: &[u8], content: &mut dyn Read, depth: Depth, hits: &mut Hits<'a>) {
    let mut found = Vec::new();
    search.text(name, depth, &mut found);
    search.stream(content, depth, &mut found);
    let name = String::from_utf8_lossy(name);
    let within = |hit: Hit<'a>| Hit {
        detail: Some(hit.detail.as_ref().map_or(name.to_string(), |inner| format!("{name}: {inner}"))),
        ..hit
    };
    let room = (crate::search::MAX_HITS + 1).saturating_sub(hits.len());
    hits.extend(found.into_iter().take(room).map(within));
}
