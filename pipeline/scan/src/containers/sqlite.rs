//! SQLite databases and their write-ahead logs.
//!
//! The bytes are searched as they are, which finds live and deleted rows alike. That leaves values which run on into
//! overflow pages: a part ends with the number of the next page, and goes on after that page's own link. Deleted rows
//! and old frames of a log keep those links, though no query reaches them, so the links are followed here directly.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom};

use super::searcher::{Depth, Searcher};
use super::sqlite_rows::each_page_as_json;
use crate::hit::Hits;

const LOG_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;
/// How much of a value is joined on each side of a link.
const SEAM: usize = 2048;
/// How many of the links to one page are followed along the whole chain. It is few, because any four bytes may look
/// like a link.
const WHOLE_CHAINS: u8 = 3;
const LONGEST_CHAIN: usize = 16 << 20;

/// The file of a database or a log, and the size of its pages.
struct Pages<R> {
    file: R,
    size: usize,
    /// The size of a page without the bytes that are reserved at its end.
    usable: usize,
}

impl<R: Read + Seek> Pages<R> {
    fn read(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }
}

/// Reads the big-endian number in the first four bytes.
fn number(bytes: &[u8]) -> u32 {
    bytes.first_chunk().map_or(0, |four| u32::from_be_bytes(*four))
}

/// Searches a database or a log: its bytes, a database's rows under their columns' names, and the values that span
/// pages.
pub(super) fn search<'a>(
    search: &impl Searcher<'a>,
    mut file: impl Read + Seek,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    // Past the magic number, or this would be taken for a database inside itself.
    file.seek(SeekFrom::Start(4))?;
    search.plain(&mut file, depth, hits)?;
    let length = file.stream_position()?;
    let mut pages = Pages { file, size: 0, usable: 0 };
    let header = pages.read(0, LOG_HEADER as usize)?;
    let is_log = header[0] != b'S';
    pages.size = if is_log {
        number(&header[8..]) as usize
    } else {
        match u16::from_be_bytes([header[16], header[17]]) {
            1 => 1 << 16,
            size => size.into(),
        }
    };
    if !pages.size.is_power_of_two() || !(512..=1 << 16).contains(&pages.size) {
        return Err(io::Error::other("the database is damaged: its page size is not valid"));
    }
    pages.usable = pages.size - if is_log { 0 } else { usize::from(header[20]) };

    if !is_log {
        let size = pages.size;
        let mut page = |number: u32| pages.read(u64::from(number.checked_sub(1)?) * size as u64, size).ok();
        each_page_as_json(&mut page, |json| {
            search.budget().spend(json.len() as i64)?;
            search.text(json, depth, hits);
            Ok(())
        })?;
    }

    let (first, lead) = if is_log { (LOG_HEADER, FRAME_HEADER) } else { (0, 0) };
    let stride = pages.size as u64 + lead;
    let offsets = (0..(length - first) / stride).map(|index| first + index * stride + lead);
    // A log may hold several versions of a page. A b-tree page starts with its kind, and an overflow page with a link.
    let mut overflow: HashMap<u32, Vec<u64>> = HashMap::new();
    for (offset, index) in offsets.clone().zip(1..) {
        let start = pages.read(offset - lead, lead as usize + 1)?;
        if start[lead as usize] == 0 {
            overflow.entry(if is_log { number(&start) } else { index }).or_default().push(offset);
        }
    }
    let Some(highest) = overflow.keys().max().copied() else { return Ok(()) };

    let mut followed: HashMap<u64, u8> = HashMap::new();
    for offset in offsets {
        let page = pages.read(offset, pages.usable)?;
        // An overflow page's only link is its first word, and leads on from its end.
        let links = if page[0] == 0 { 0..1 } else { 8..page.len() - 3 };
        for at in links.filter(|at| (2..=highest).contains(&number(&page[*at..]))) {
            let end = if at == 0 { page.len() } else { at };
            let versions = overflow.get(&number(&page[at..])).map_or(&[][..], Vec::as_slice);
            // In a log, the version that belongs to a page is written right beside it.
            let nearest = versions.partition_point(|version| *version < offset);
            for next in &versions[nearest.saturating_sub(1)..versions.len().min(nearest + 1)] {
                let count = followed.entry(*next).or_default();
                *count = count.saturating_add(1);
                let joined = if at > 0 && *count <= WHOLE_CHAINS {
                    [&page[..end], &chain(&mut pages, &overflow, *next)?[..]].concat()
                } else {
                    let after_link = pages.read(next + 4, SEAM.min(pages.usable - 4))?;
                    [&page[end.saturating_sub(SEAM)..end], &after_link[..]].concat()
                };
                search.budget().spend(joined.len() as i64)?;
                search.text(joined.strip_prefix(b"SQLite").unwrap_or(&joined), depth, hits);
            }
        }
    }
    Ok(())
}

/// Joins the content of a chain of overflow pages, from the one at the offset `first`.
fn chain(pages: &mut Pages<impl Read + Seek>, overflow: &HashMap<u32, Vec<u64>>, first: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    let mut seen = HashSet::new();
    let mut next = Some(first);
    while let Some(offset) = next
        && seen.insert(offset)
        && content.len() < LONGEST_CHAIN
    {
        let page = pages.read(offset, pages.usable)?;
        content.extend_from_slice(&page[4..]);
        next = overflow
            .get(&number(&page))
            .and_then(|versions| versions.iter().min_by_key(|version| version.abs_diff(offset)))
            .copied();
    }
    Ok(content)
}
