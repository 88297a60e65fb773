//! Layers and archives may be gzip or zstd streams, whatever their names or media types say.

use std::io::{self, Read};

use crate::{Error, Result};

pub(crate) fn decompress<'a>(mut stream: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let unreadable = |error: io::Error| Error::Unusable(format!("cannot read the archive: {error}"));
    let mut magic = Vec::new();
    stream.by_ref().take(6).read_to_end(&mut magic).map_err(unreadable)?;
    let stream = io::Cursor::new(magic.clone()).chain(stream);
    match magic[..] {
        [0x1f, 0x8b, ..] => Ok(Box::new(flate2::read::MultiGzDecoder::new(stream))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Ok(Box::new(zstd::Decoder::new(stream).map_err(unreadable)?)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] | [b'B', b'Z', b'h', _, b'1', b'A'] => {
            Err(Error::Unusable("the archive is compressed with xz or bzip2; use gzip, zstd or a plain tar".into()))
        }
        _ => Ok(Box::new(stream)),
    }
}
