//! What the caller and a sandbox's pid 1 say to each other: frames on one byte stream.
//!
//! A frame is a tag byte, a 32-bit length and a payload. A body is `Data` frames followed by an empty one.

use std::io::{self, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The helper's `argv[0]`, and so the name of every sandbox's pid 1.
pub(crate) const HELPER_NAME: &str = "proofrun-init";
/// The most descriptors that come with a [`Fork`]: the cell's socket, and up to three cgroup v1 hierarchies.
pub(crate) const MAX_DESCRIPTORS: usize = 4;
/// The size of the pieces in which output and files are moved.
pub(crate) const CHUNK: usize = 64 << 10;
const MAX_FRAME: usize = 256 << 20;

/// What all sandboxes of one template share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TemplateSpec {
    /// An unpacked image that has every mount point.
    pub rootfs: PathBuf,
    /// Host folders, and where they appear.
    pub read_only: Vec<(PathBuf, String)>,
    pub uid: u32,
    pub hostname: String,
}

/// What sets one sandbox apart from the others of its template.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellSpec {
    /// Folders that start empty, and share `disk` bytes.
    pub writable: Vec<String>,
    pub disk: u64,
    /// Whether the sandbox shares the host's network.
    pub network: bool,
    /// Files of the image to cover, and their content.
    pub replaced: Vec<(String, String)>,
    /// Whether steps may make user namespaces of their own.
    pub userns: bool,
    /// The CPUs that steps may use, where no cgroup caps them.
    pub affinity: Option<Vec<usize>>,
    /// The caps that pid 1 must hold itself, where there is no cgroup.
    pub watch: Option<Watch>,
}

/// The caps on memory, in bytes, and on processes that pid 1's watchdog enforces.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub memory: u64,
    pub pids: u32,
}

/// A request for a new sandbox. It is sent to the template with the cell's socket and its cgroup's descriptors.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub cell: CellSpec,
    pub join: Join,
}

/// How a step enters the cgroup whose descriptors came along.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Join {
    /// It writes to the `tasks` file of each cgroup v1 hierarchy.
    WriteTasks,
    /// It is born in the cgroup v2 group, whose folder is the one descriptor.
    CloneInto,
    /// It is in a container's group already. The one descriptor is of the file that counts that group's memory kills.
    Inherit,
}

/// A process to start in a sandbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: String,
    pub stdin: String,
    /// The columns and rows of a terminal, if it gets one. All three streams are then that terminal, whose output
    /// counts as stdout.
    pub terminal: Option<(u16, u16)>,
}

/// What the caller asks of pid 1.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Unpacks the tar in the body that follows at the root. Answered by `Done`.
    Put,
    /// Starts a step. Answered by output frames, then `Ended`.
    Start(Command),
    /// Starts a process beside the steps, with both streams going to the file `log`. Answered by `Spawned`.
    Spawn { command: Command, log: String },
    /// Sends a signal, unless it is 0, to a spawned process that is still there. Answered by `Polled`.
    Poll { process: usize, signal: u8 },
    /// Types into the running step's terminal. It is not answered.
    Type(String),
    /// Kills every process. Answered by `Stopped`, after the running step's `Ended`.
    Stop,
    /// Reads a file. Answered by `Probed`, and by a body where the file is within the limit.
    Read { path: String, limit: u64 },
    /// Packs a path. Answered by a body: a tar that ends at the header of the first file past `limit`. Then `Done`.
    Export { path: String, limit: u64 },
}

/// What pid 1 or the template answers.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Failed(String),
    /// The request failed, because the files that were sent do not fit.
    DiskFull(String),
    Ended(Ended),
    Stopped {
        killed: u32,
    },
    /// The process has started, and `Poll` names it by this number.
    Spawned(usize),
    /// The process's exit code, if it has ended, and what pid 1's own samples show.
    Polled {
        exit: Option<i32>,
        sampled: Ended,
    },
    Probed(Probed),
}

/// How a step ended, and what pid 1's own samples showed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Ended {
    pub code: i32,
    pub disk_full: bool,
    pub over_memory: bool,
    pub over_pids: bool,
    /// The most memory in use, in bytes. It is measured only where the watchdog enforces the caps.
    pub peak_memory: Option<u64>,
}

/// What is at a path in the sandbox.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Probed {
    Nothing,
    /// A link that leads nowhere.
    BrokenLink,
    Folder,
    Special,
    File {
        size: u64,
    },
}

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tag {
    Message,
    Data,
    Stdout,
    Stderr,
    /// The end of one sandbox. Only a relay and its caller send this.
    Closed,
}

pub(crate) fn write_frame(mut stream: impl Write, tag: Tag, payload: &[u8]) -> io::Result<()> {
    let mut header = [tag as u8; 5];
    header[1..].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    // One call, so that the other side wakes once.
    let mut parts = &mut [IoSlice::new(&header), IoSlice::new(payload)][..];
    while !parts.is_empty() {
        match stream.write_vectored(parts) {
            Ok(written) => IoSlice::advance_slices(&mut parts, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Reads one frame into `payload`, and returns its tag.
pub(crate) fn read_frame(mut stream: impl Read, payload: &mut Vec<u8>) -> io::Result<Tag> {
    let mut header = [0; 5];
    stream.read_exact(&mut header)?;
    let [tag, length @ ..] = header;
    let length = u32::from_le_bytes(length) as usize;
    let tags = [Tag::Message, Tag::Data, Tag::Stdout, Tag::Stderr, Tag::Closed];
    let tag = tags.get(usize::from(tag)).ok_or_else(out_of_step)?;
    if length > MAX_FRAME {
        return Err(out_of_step());
    }
    payload.resize(length, 0);
    stream.read_exact(payload)?;
    Ok(*tag)
}

/// Sends a message as one frame of JSON.
pub(crate) fn send(stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    write_frame(stream, Tag::Message, &serde_json::to_vec(message)?)
}

pub(crate) fn receive<T: DeserializeOwned>(stream: impl Read) -> io::Result<T> {
    let mut payload = Vec::new();
    match read_frame(stream, &mut payload)? {
        Tag::Message => Ok(serde_json::from_slice(&payload)?),
        _ => Err(out_of_step()),
    }
}

/// Tells the caller why a process is giving up, if it is, and returns the exit code for that process.
pub(crate) fn report(control: &UnixStream, result: crate::Result<()>) -> i32 {
    let Err(error) = result else { return 0 };
    // If the caller is gone, there is nobody left to tell.
    let _ = send(control, &Reply::Failed(error.to_string()));
    1
}

/// Returns the error for a frame that the protocol does not allow at this point.
pub(crate) fn out_of_step() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "unexpected frame")
}

/// Sends what `produce` writes as a body. The body is closed even if `produce` fails, so the stream stays in step.
pub(crate) fn send_body(
    mut stream: impl Write,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut body = io::BufWriter::with_capacity(CHUNK, BodyWriter(&mut stream));
    let produced = produce(&mut body).and(body.flush());
    drop(body);
    write_frame(stream, Tag::Data, &[]).and(produced)
}

/// Turns each write into a `Data` frame.
struct BodyWriter<W>(W);

impl<W: Write> Write for BodyWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(4 * CHUNK)];
        if !chunk.is_empty() {
            write_frame(&mut self.0, Tag::Data, chunk)?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Hands a body to `consume`, and discards what it leaves unread.
pub(crate) fn receive_body<T>(stream: impl Read, consume: impl FnOnce(&mut dyn io::BufRead) -> T) -> io::Result<T> {
    let mut body = BodyReader { stream, chunk: Vec::new(), position: 0, ended: false };
    let consumed = consume(&mut body);
    io::copy(&mut body, &mut io::sink())?;
    Ok(consumed)
}

/// Reads the payloads of `Data` frames, up to the empty one.
struct BodyReader<R> {
    stream: R,
    chunk: Vec<u8>,
    position: usize,
    ended: bool,
}

impl<R: Read> io::BufRead for BodyReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.chunk.len() && !self.ended {
            self.position = 0;
            if read_frame(&mut self.stream, &mut self.chunk)? != Tag::Data {
                return Err(out_of_step());
            }
            self.ended = self.chunk.is_empty();
        }
        Ok(&self.chunk[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl<R: Read> Read for BodyReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = io::BufRead::fill_buf(self)?.read(buffer)?;
        self.position += count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_stream_stays_in_step_however_little_of_a_body_is_read(
            writes in prop::collection::vec(0..100_000usize, 0..4),
            wanted in 0..200_000u64,
        ) {
            let mut stream = Vec::new();
            let write_all = |body: &mut dyn Write| {
                for size in &writes {
                    body.write_all(&vec![7; *size])?;
                }
                Ok(())
            };
            send_body(&mut stream, write_all).unwrap();
            send(&mut stream, &"after").unwrap();

            let mut stream = &stream[..];
            let read = receive_body(&mut stream, |body| io::copy(&mut body.take(wanted), &mut io::sink())).unwrap();
            prop_assert_eq!(read.unwrap(), wanted.min(writes.iter().sum::<usize>() as u64));
            prop_assert_eq!(receive::<String>(&mut stream).unwrap(), "after");
        }
    }
}
