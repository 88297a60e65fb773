//! Layers and archives may be gzip or zstd streams, whatever their names or media types say.

use std::io::{self, Read};
use std::sync::mpsc;

use proofrun_cache::Cache;
use proofrun_model::{Digest, Problem};

use crate::layer::damaged;
use crate::{Error, Result};

pub(crate) const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const CHUNK: u64 = 1 << 20;

/// Returns a reader of the uncompressed stream. The first bytes say how it is compressed, if it is.
pub(crate) fn decompress<'a>(mut stream: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let unreadable = |error: io::Error| Error::unusable(format!("cannot read the archive: {error}"));
    let mut magic = Vec::new();
    stream.by_ref().take(6).read_to_end(&mut magic).map_err(unreadable)?;
    let stream = io::Cursor::new(magic.clone()).chain(stream);
    if magic.starts_with(&ZSTD_MAGIC) {
        return Ok(Box::new(zstd::Decoder::new(stream).map_err(unreadable)?));
    }
    match magic[..] {
        [0x1f, 0x8b, ..] => Ok(Box::new(flate2::read::MultiGzDecoder::new(stream))),

        [0xfd, b'7', b'z', b'X', b'Z', 0] | [b'B', b'Z', b'h', _, b'1', b'A'] => Err(Error::Unusable(
            Problem::new("the archive is compressed with xz or bzip2").with_help("use gzip, zstd or a plain tar"),
        )),
        _ => Ok(Box::new(stream)),
    }
}

/// Hands `read` a layer's tar, which another thread checks and decompresses meanwhile.
pub(crate) fn read_ahead(cache: &Cache, layer: Digest, read: impl FnOnce(&mut dyn Read) -> Result<()>) -> Result<()> {
    let (sender, chunks) = mpsc::sync_channel::<Vec<u8>>(8);
    std::thread::scope(|scope| {
        let decompressing = scope.spawn(move || cache.read_blob(layer, |blob| send_chunks(decompress(blob)?, &sender)));
        let read = read(&mut Chunks { chunks, current: io::Cursor::default() });
        decompressing.join().expect("a worker panicked").and(read)
    })
}

/// Sends a tar in chunks, until it ends or the receiver has lost interest.
fn send_chunks(mut tar: impl Read, sender: &mpsc::SyncSender<Vec<u8>>) -> Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK as usize);
        let length = tar.by_ref().take(CHUNK).read_to_end(&mut chunk).map_err(damaged)?;
        if length == 0 || sender.send(chunk).is_err() {
            return Ok(());
        }
    }
}

/// Reads the chunks that another thread sends, as one stream.
struct Chunks {
    chunks: mpsc::Receiver<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = io::Cursor::new(self.chunks.recv().unwrap_or_default());
        }
        self.current.read(buffer)
    }
}
