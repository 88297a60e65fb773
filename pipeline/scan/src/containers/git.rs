//! git's pack files. Deltas are applied, because a secret may be partly copied from another object.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};

use flate2::bufread::ZlibDecoder;
use sha1::{Digest, Sha1};
use tempfile::SpooledTempFile;

use super::searcher::{Depth, SPOOL, Searcher};
use crate::budget::Limit;
use crate::hit::Hits;

/// The largest object that is saved for deltas to build on. A larger one is searched as it streams by.
const LARGEST_SPOOLED: u64 = 16 << 20;
/// The names of the kinds of object, by their numbers in a pack.
const KINDS: [&str; 5] = ["", "commit", "tree", "blob", "tag"];
const OFFSET_DELTA: u8 = 6;
const NAME_DELTA: u8 = 7;

fn damaged() -> io::Error {
    io::Error::other("the git pack is damaged")
}

/// Where an object's content is in the spool.
#[derive(Clone, Copy)]
struct Spooled {
    kind: u8,
    start: u64,
    length: usize,
}

/// Searches each object of a pack, under its kind and the start of its name.
pub(super) fn pack<'a>(
    search: &impl Searcher<'a>,
    input: &mut dyn BufRead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let mut input = Counted { inner: input, position: 0 };
    let header: [u8; 12] = input.array()?;
    let mut spool = SpooledTempFile::new(SPOOL);
    let (mut by_offset, mut by_name) = (HashMap::<u64, Spooled>::new(), HashMap::<[u8; 20], Spooled>::new());
    for _ in 0..u32::from_be_bytes([header[8], header[9], header[10], header[11]]) {
        search.budget().spend(1024)?;
        let offset = input.position;
        let [first] = input.array()?;
        let kind = first >> 4 & 7;
        let size = u64::from(first & 15) | if first & 0x80 == 0 { 0 } else { varint(&mut input)? << 4 };
        let base = match kind {
            1..=4 => None,
            OFFSET_DELTA => by_offset.get(&offset.checked_sub(distance(&mut input)?).ok_or_else(damaged)?).copied(),
            NAME_DELTA => by_name.get(&input.array::<20>()?).copied(),
            _ => return Err(damaged()),
        };
        let mut inflated = search.budget().spent_by(ZlibDecoder::new(&mut input));
        if size > LARGEST_SPOOLED {
            search.member(b"a large object", &mut inflated, depth, hits);
            io::copy(&mut inflated, &mut io::sink())?;
            continue;
        }
        let mut content = Vec::with_capacity(size as usize);
        if inflated.by_ref().take(size + 1).read_to_end(&mut content)? as u64 != size {
            return Err(damaged());
        }
        if kind >= OFFSET_DELTA {
            let mut original = vec![0; base.map_or(0, |base| base.length)];
            spool
                .seek(SeekFrom::Start(base.map_or(0, |base| base.start)))
                .and_then(|_| spool.read_exact(&mut original))?;
            content = apply(&content, base.map(|_| &original[..]))?;
            search.budget().spend((original.len() / 8 + content.len()) as i64)?;
        }

        let kind = base.map_or(kind, |base| base.kind);
        let Some(kind_name) = KINDS.get(usize::from(kind)) else {
            search.member(b"a delta", &mut &content[..], depth, hits);
            continue;
        };
        let name: [u8; 20] = Sha1::new()
            .chain_update(format!("{kind_name} {}\0", content.len()))
            .chain_update(&content)
            .finalize()
            .into();
        search.member(format!("{kind_name} {}", hex::encode(&name[..6])).as_bytes(), &mut &content[..], depth, hits);
        let spooled = Spooled { kind, start: spool.seek(SeekFrom::End(0))?, length: content.len() };
        spool.write_all(&content)?;
        by_offset.insert(offset, spooled);
        by_name.insert(name, spooled);
    }
    Ok(())
}

/// Reads a number that has seven bits in each byte, the lowest first.
fn varint(input: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..49).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte)?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(damaged())
}

/// Reads the distance back to a delta's base. It has seven bits in each byte, the highest first, with one added at each
/// continuation.
fn distance(input: &mut Counted) -> io::Result<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let [byte] = input.array()?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(value);
        }
        value += 1;
    }
    Err(damaged())
}

/// Applies a delta to its base. If the base is not in the pack, it returns only what the delta adds.
fn apply(mut delta: &[u8], base: Option<&[u8]>) -> io::Result<Vec<u8>> {
    let _base_size = varint(&mut delta)?;
    let size = varint(&mut delta)?;
    if base.is_some() && size > LARGEST_SPOOLED {
        return Err(Limit::GitDelta.into());
    }
    let mut content = Vec::new();
    while let Some(instruction) = delta.split_off_first().copied() {
        if instruction & 0x80 == 0 {
            content.extend_from_slice(delta.split_off(..usize::from(instruction)).ok_or_else(damaged)?);
            continue;
        }
        // Its bits say which of four bytes of offset and three of length follow.
        let mut fields = [0; 8];
        for index in (0..7).filter(|index| instruction & 1 << index != 0) {
            fields[index] = *delta.split_off_first().ok_or_else(damaged)?;
        }
        let fields = u64::from_le_bytes(fields);
        let start = fields as u32 as usize;
        let length = if fields >> 32 == 0 { 1 << 16 } else { (fields >> 32) as usize };
        content.extend_from_slice(
            base.map_or(Some(&b"\n"[..]), |base| base.get(start..start + length)).ok_or_else(damaged)?,
        );
        if content.len() as u64 > size {
            return Err(damaged());
        }
    }
    Ok(content)
}

/// A reader that knows its offset in the pack.
struct Counted<'r> {
    inner: &'r mut dyn BufRead,
    position: u64,
}

impl Counted<'_> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|count| self.position += *count as u64)
    }
}

impl BufRead for Counted<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.position += count as u64;
        self.inner.consume(count);
    }
}
