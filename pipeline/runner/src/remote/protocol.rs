//! What a run and the proofrun that serves it say to each other: lines of JSON, some followed by raw bytes.
//!
//! | the run sends | the other answers |
//! |---|---|
//! | `Hello` | `Ready` with its facts and the blobs that it lacks |
//! | those blobs, then an `Order` | `Waiting` while another run has the machine, then `Done` and the packed bundle |
//!
//! It may answer `Refused` at any point. When its input ends, it stops and cleans up.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use proofrun_config::RemotePlan;
use proofrun_model::{Digest, EngineChoice, HostFacts, Overrides};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Each has a line of its own. What comes before them is a login script's.
pub(super) const GREETING: &str = concat!("proofrun serves ", env!("CARGO_PKG_VERSION"));
pub(super) const SEND_PROGRAM: &str = "proofrun is missing";
const MAX_LINE: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub engine: EngineChoice,
    /// With their sizes.
    pub blobs: Vec<(Digest, u64)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// Tars to unpack in one folder, to which the paths here are relative.
    pub trees: Vec<Digest>,
    pub project: PathBuf,
    pub subject: Option<PathBuf>,
    pub handover: RemotePlan,
    pub overrides: Overrides,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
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

pub(super) fn send(out: &mut dyn Write, message: &impl Serialize) -> io::Result<()> {
    out.write_all(&[&serde_json::to_vec(message)?[..], b"\n"].concat()).and_then(|()| out.flush())
}

pub(super) fn receive<T: DeserializeOwned>(input: &mut dyn BufRead) -> io::Result<T> {
    Ok(serde_json::from_str(&line(input)?)?)
}

pub(super) fn line(input: &mut dyn BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    match input.take(MAX_LINE).read_until(b'\n', &mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(String::from_utf8_lossy(line.trim_ascii()).into_owned()),
    }
}

/// Exactly `size` bytes.
pub(super) fn copy(from: &mut dyn Read, to: &mut dyn Write, size: u64) -> io::Result<()> {
    if io::copy(&mut from.take(size), to)? == size { to.flush() } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
