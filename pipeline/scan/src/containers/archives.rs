//! gzip, tar and zip. Their names, comments and link targets are searched with their content.

use std::io::{self, BufRead, Read, Seek};

use flate2::bufread::GzDecoder;

use super::searcher::{Depth, Searcher};
use crate::budget::Limit;
use crate::hit::{Hit, Hits, Unreadable};

/// What each member costs of the budget, so that millions of empty ones also reach the limit.
const MEMBER_COST: i64 = 2048;

pub(super) fn gzip<'a>(
    search: &impl Searcher<'a>,
    input: &mut dyn BufRead,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let mut members = GzipMembers { decoder: Some(GzDecoder::new(input)), labels: Vec::new() };
    let result = search.file(&mut search.budget().spent_by(&mut members), depth, hits);
    search.text(&members.labels, depth, hits);
    result
}

/// Reads the members of a gzip file as one stream. What follows the last member is left unread.
struct GzipMembers<R> {
    decoder: Option<GzDecoder<R>>,
    /// The names, comments and extra fields of the members that have been read, one on each line.
    labels: Vec<u8>,
}

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(buffer)?;
            if count > 0 {
                return Ok(count);
            }
            if let Some(header) = decoder.header() {
                for label in [header.filename(), header.comment(), header.extra()].into_iter().flatten() {
                    self.labels.extend(label.iter().chain(b"\n"));
                }
            }
            if self.labels.len() > 16 << 20 {
                return Err(Limit::GzipNames.into());
            }
            let goes_on = decoder.get_mut().fill_buf()?.starts_with(b"\x1f\x8b");
            self.decoder = match self.decoder.take() {
                Some(finished) if goes_on => Some(GzDecoder::new(finished.into_inner())),
                _ => None,
            };
        }
        Ok(0)
    }
}

pub(super) fn tar<'a>(
    search: &impl Searcher<'a>,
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
        search.budget().spend(MEMBER_COST / 8)?;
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
        search.member(&own_name, &mut content, depth, hits);
        if io::copy(&mut content, &mut io::sink()).is_ok() && content.limit() > 0 {
            return Err(damaged(io::ErrorKind::Other.into()));
        }
    }
    Ok(())
}

pub(super) fn zip<'a>(
    search: &impl Searcher<'a>,
    input: impl Read + Seek,
    depth: Depth,
    hits: &mut Hits<'a>,
) -> io::Result<()> {
    let mut archive =
        ::zip::ZipArchive::new(input).map_err(|error| io::Error::other(format!("the zip is damaged: {error}")))?;
    search.text(archive.comment(), depth, hits);
    for index in 0..archive.len() {
        search.budget().spend(MEMBER_COST)?;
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
            Ok(content) => search.member(&name, &mut search.budget().spent_by(content), depth, hits),
            Err(error) => {
                let name = String::from_utf8_lossy(&name);
                hits.push(if is_encrypted {
                    Hit::unreadable(Unreadable::Encrypted, format!("{name}: it is encrypted"))
                } else {
                    Hit::unreadable(Unreadable::Undecodable, format!("{name}: {error}"))
                });
            }
        }
    }
    Ok(())
}
