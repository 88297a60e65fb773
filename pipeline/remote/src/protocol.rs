//! What a run and the proofrun that serves it say to each other: lines of JSON, some followed by raw bytes.
//!
//! | the run sends | the other answers |
//! |---|---|
//! | `Hello` | `Ready` with its facts and the blobs that it lacks |
//! | those blobs, then a `RemoteJob` | `Waiting` while another run has the machine, then `Done` and the packed bundle |
//!
//! It may answer `Refused` at any point. When its input ends, it stops and cleans up.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use proofrun_config::RemotePlan;
use proofrun_model::{Digest, EngineChoice, HostFacts};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// This and [`SEND_PROGRAM`] each have a line of their own. What comes before them is a login script's.
pub const GREETING: &str = concat!("proofrun serves ", env!("CARGO_PKG_VERSION"));
pub const SEND_PROGRAM: &str = "proofrun is missing";
const MAX_LINE: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub engine: EngineChoice,
    /// The blobs that the share needs, with their sizes.
    pub blobs: Vec<(Digest, u64)>,
}

/// A share of a plan, and the flags that it is to be run with.
#[derive(Serialize, Deserialize)]
pub struct RemoteJob {
    /// Tars to unpack in one folder, to which the paths here are relative.
    pub trees: Vec<Digest>,
    pub project: PathBuf,
    pub subject: Option<PathBuf>,
    pub plan: RemotePlan,
    pub engine: Option<EngineChoice>,
    pub jobs: Option<usize>,
    pub expect: Option<String>,
    pub strict: bool,
    pub repeat: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Ready {
        facts: HostFacts,
        lacking: Vec<Digest>,
    },
    Waiting {
        holder: String,
    },
    /// `secrets` are those that its gate found, each with its rule, so that their copies in other shares are redacted too.
    Done {
        secrets: BTreeMap<String, String>,
        size: u64,
        lock_wait_ms: f64,
        cleaned_up: bool,
    },
    Refused(String),
}

pub fn send(out: &mut dyn Write, message: &impl Serialize) -> io::Result<()> {
    out.write_all(&[&serde_json::to_vec(message)?[..], b"\n"].concat()).and_then(|()| out.flush())
}

pub fn receive<T: DeserializeOwned>(input: &mut dyn BufRead) -> io::Result<T> {
    Ok(serde_json::from_str(&line(input)?)?)
}

pub fn line(input: &mut dyn BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    match input.take(MAX_LINE).read_until(b'\n', &mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(String::from_utf8_lossy(line.trim_ascii()).into_owned()),
    }
}

/// Copies exactly `size` bytes.
pub fn copy(from: &mut dyn Read, to: &mut dyn Write, size: u64) -> io::Result<()> {
    if io::copy(&mut from.take(size), to)? == size { to.flush() } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
