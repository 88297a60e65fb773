//! gzip, tar and zip. Their names, comments and link targets are searched with their content.

use std::io::{self, BufRead, Read, Seek};

use flate2::bufread::GzDecoder;

use super::{member, open};
use crate::search::{Depth, Hit, Hits, Search};

/// Charged for each member, so that millions of empty ones also reach the limit.
const MEMBER_COST: i64 = 2048;

pub(super) fn gzip<'a>(
    search: &Search<'a>,
    input: &mut dyn BufRead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let mut members = GzipMembers { decoder: Some(GzDecoder::new(input)), labels: Vec::new() };
    let result = open(search, &mut search.metered(&mut members), depth, hits);
    search.text(&members.labels, depth, hits);
    result
}

/// Several members make one file. What follows the last is left unread.
struct GzipMembers<R> {
    decoder: Option<GzDecoder<R>>,
    labels: Vec<u8>,
}

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !buffer.is_empty()) {
            if let count @ 1.. = decoder.read(buffer)? {
                return Ok(count);
            }
            let labels = decoder
                .header()
                .into_iter()
                .flat_map(|header| [header.filename(), header.comment(), header.extra()])
                .flatten();
            labels.for_each(|label| self.labels.extend(label.iter().chain(b"\n")));
            if self.labels.len() > 16 << 20 {
                return Err(io::Error::other("it expands to more than 16 MiB of names"));
            }
            let goes_on = decoder.get_mut().fill_buf()?.starts_with(b"\x1f\x8b");
            self.decoder = self.decoder.take().filter(|_| goes_on).map(|decoder| GzDecoder::new(decoder.into_inner()));
        }
        Ok(0)
    }
}

pub(super) fn tar<'a>(
    search: &Search<'a>,
    input: &mut dyn BufRead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    // The library quotes the bytes that it cannot parse, which may be anything.
    let damaged = |error: io::Error| {
        if error.kind() == io::ErrorKind::Other { io::Error::other("the tar is damaged or cut short") } else { error }
    };
    let mut name = None;
    // Raw, so that long names and extended headers come as members, and none is read into memory whole.
    for entry in ::tar::Archive::new(input).entries()?.raw(true) {
        let mut entry = entry.map_err(damaged)?;
        search.spend(MEMBER_COST / 8)?;
        search.text(entry.header().as_bytes(), depth, hits);
        let own_name = name.take().unwrap_or_else(|| entry.header().path_bytes().into_owned());
        if entry.header().entry_type().is_gnu_longname() && entry.size() < 1 << 16 {
            let mut long = Vec::new();
            entry.read_to_end(&mut long)?;
            name = Some(long.strip_suffix(&[0]).unwrap_or(&long).to_vec());
            search.text(&long, depth, hits);
            continue;
        }
        let size = entry.size();
        let mut content = entry.take(size);
        member(search, &own_name, &mut content, depth, hits);
        if io::copy(&mut content, &mut io::sink()).is_ok() && content.limit() > 0 {
            return Err(damaged(io::ErrorKind::Other.into()));
        }
    }
    Ok(())
}

pub(super) fn zip<'a>(
    search: &Search<'a>,
    input: impl Read + Seek,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let mut archive =
        ::zip::ZipArchive::new(input).map_err(|error| io::Error::other(format!("the zip is damaged: {error}")))?;
    search.text(archive.comment(), depth, hits);
    for index in 0..archive.len() {
        search.spend(MEMBER_COST)?;
        let (name, is_encrypted) = {
            let raw = archive.by_index_raw(index)?;
            search.text(
                &[raw.comment().as_bytes(), b"\n", &raw.extra_data().unwrap_or_default()].concat(),
                depth,
                hits,
            );
            (raw.name_raw().to_vec(), raw.encrypted())
        };
        match archive.by_index(index) {
            Ok(content) => member(search, &name, &mut search.metered(content), depth, hits),
            Err(error) => {
                let why = if is_encrypted { "it is encrypted".into() } else { error.to_string() };
                hits.push(Hit::unreadable(format!("{}: {why}", String::from_utf8_lossy(&name))));
            }
        }
    }
    Ok(())
}
