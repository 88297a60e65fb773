//! Engines. One only creates a sandbox, executes, moves files, reports counters and destroys.
//!
//! Environment, timeouts, reasons and path safety are the runner's. `Err` always means that the engine could not
//! find out: what a program does inside, including not starting, is data.

mod docker;
#[cfg(target_os = "linux")]
mod native;
mod traced;

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use proofrun_cache::Cache;
use proofrun_image::Image;
use proofrun_model::{
    EngineChoice, EngineRecord, Environment, Found, Layout, Limits, Problem, ScreenSize, Signal, inside,
};
use proofrun_system::TarWriter;

pub use self::docker::DockerBuilder;
pub use self::traced::with_logging;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    Jail(#[from] proofrun_jail::Error),
    #[error(transparent)]
    Image(#[from] proofrun_image::Error),
    /// The engine cannot be used, or has failed.
    #[error("{0}")]
    Unavailable(Problem),
    /// The files that were to be put into a sandbox do not fit.
    #[error("{0}")]
    DiskFull(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::Unavailable(problem) => problem,
            Error::Image(error) => error.into(),
            other => Problem::new(other.to_string()),
        }
    }
}

pub trait Engine: Send + Sync {
    fn record(&self) -> EngineRecord;

    /// Where things are in its sandboxes.
    fn layout(&self) -> &'static Layout {
        &Layout::CONTAINER
    }

    /// Such as `linux/amd64`: what its machine runs without emulation.
    fn platform(&self) -> String;

    /// The bytes of memory that sandboxes may take together, if that is known.
    fn memory(&self) -> Option<u64>;

    /// How many sandboxes are worth creating or destroying beside those that run.
    fn lookahead(&self) -> usize;

    /// Starts removing what killed runs have left, where opening the engine has not done so.
    fn reap_leftovers(&mut self) {}

    /// Does once what all sandboxes of this image and subject share. `announce` is called before slow work.
    fn prepare(&self, image: &Image, subject: Option<Subject>, announce: &dyn Fn()) -> Result<Box<dyn Prepared + '_>>;
}

/// A built subject, as a host folder to show read-only at `/opt/subject`.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub folder: &'a Path,
}

pub trait Prepared: Send + Sync {
    /// A fresh sandbox. Fails rather than leave a cap unenforced.
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>>;
}

pub struct Spec {
    pub limits: Limits,
    /// Folders to make empty and writable, beside those that the layout always has.
    pub writable: Vec<&'static str>,
    /// Reach what the host can, with its resolver.
    pub network: bool,
    /// Let processes make user namespaces of their own.
    pub userns: bool,
}

#[derive(Clone, Default)]
pub struct Process {
    pub argv: Vec<String>,
    /// Exactly these variables.
    pub env: Environment,
    /// Those of `env` that must show in no command line.
    pub secrets: Vec<String>,
    pub cwd: String,
    pub stdin: String,
    /// All three streams are then its controlling terminal, whose output counts as stdout.
    pub terminal: Option<ScreenSize>,
}

/// Names a spawned process within its sandbox.
#[derive(Clone, Copy, Debug)]
pub struct Handle(pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub type OutputSink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

/// Which caps a counter or a sample shows to have been reached so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub out_of_memory: bool,
    pub out_of_pids: bool,
    pub out_of_disk: bool,
    pub peak_memory: Option<u64>,
}

/// Dropping one ends it too, but reports nothing.
pub trait Sandbox {
    /// The same as its engine's.
    fn layout(&self) -> &'static Layout {
        &Layout::CONTAINER
    }

    /// Unpacks the tar that `write` produces at `/`, as the sandbox's user. A later entry replaces an earlier one.
    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()>;

    /// The same for a few plain files, by absolute path.
    fn put_files(&mut self, files: &[(&str, &[u8])]) -> Result<()> {
        self.put_with(&mut |tar| files.iter().try_for_each(|(path, content)| tar.bytes(path, content)))
    }

    /// The same for what `add` adds.
    fn put_with(&mut self, add: &mut dyn FnMut(&mut TarWriter<&mut dyn Write>) -> io::Result<()>) -> Result<()> {
        self.put(&mut |out| {
            let mut tar = TarWriter::new(out, inside::UID, inside::EPOCH);
            add(&mut tar).and_then(|()| tar.finish().map(drop))
        })
    }

    /// One process runs at a time, apart from what earlier ones left in the background.
    /// One that is missing or cannot be started ends with 127 or 126, and says why on its stderr.
    fn start(&mut self, process: Process) -> Result<()>;

    /// Waits up to `timeout` for output or the exit. The exit code comes after all output that the process wrote,
    /// and at once, whoever still holds its pipes. Death by signal n is 128 + n.
    fn wait(&mut self, timeout: Duration, output: OutputSink) -> Result<Option<i32>>;

    /// Between processes: starts one that runs beside later ones, with no input, and with both of its streams going
    /// to the end of the existing file `log`. One that cannot be started ends as under [`Self::start`].
    fn spawn(&mut self, process: Process, log: &str) -> Result<Handle>;

    /// Between processes: the exit code of a spawned process, or `None` while it runs.
    fn exit_of(&mut self, handle: Handle) -> Result<Option<i32>>;

    /// Between processes: sends a signal to a spawned process. It is no error if that has ended.
    fn signal(&mut self, handle: Handle, signal: Signal) -> Result<()>;

    /// Types into the running process's terminal. What it never reads is no error.
    fn type_in(&mut self, text: &str) -> Result<()>;

    /// Kills every process, and counts those in the background where it can. Files stay, but nothing can start after this.
    fn stop(&mut self, output: OutputSink) -> Result<Option<u32>>;

    /// Call it after each process has ended or been stopped.
    fn counters(&mut self) -> Result<Counters>;

    /// Follows links within the sandbox. Reads only a regular file, and only one of at most `limit` bytes.
    fn read(&mut self, path: &str, limit: u64) -> Result<Found>;

    /// Between processes, or after `stop`: hands `read` a tar of `path` under its own name, with links as links. It is empty where there
    /// is no such path. It may end after the header of the file that takes it past `limit` bytes.
    fn export(&mut self, path: &str, limit: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()>;

    /// Fails if anything of the sandbox may be left.
    fn destroy(self: Box<Self>) -> Result<()>;
}

/// Call this first in `main`. It does not return in a process that an engine started as its helper.
pub fn run_helper_if_asked() {
    #[cfg(target_os = "linux")]
    proofrun_jail::run_helper_if_asked();
}

/// `note` is told what the user should know about the choice.
pub fn open_engine(choice: EngineChoice, cache: &Cache, note: &dyn Fn(&str)) -> Result<Box<dyn Engine>> {
    match choice {
        #[cfg(target_os = "linux")]
        EngineChoice::Native => Ok(Box::new(native::Native::probe(cache, note)?)),
        #[cfg(not(target_os = "linux"))]
        EngineChoice::Native | EngineChoice::Nested => Err(Error::Unavailable(Problem::new("it needs Linux"))),
        #[cfg(target_os = "linux")]
        EngineChoice::Nested => Ok(Box::new(docker::Nested::connect(cache)?)),
        EngineChoice::Docker => Ok(Box::new(docker::Docker::connect(cache)?)),
        EngineChoice::Auto => open_engine(EngineChoice::Native, cache, note).or_else(|native| {
            let neither = |docker| {
                Error::Unavailable(Problem::new(format!("there is no engine.\nnative: {native}\ndocker: {docker}")))
            };
            let engine = open_engine(EngineChoice::Docker, cache, note).map_err(neither)?;
            note(&format!("using the docker engine, because the native one is not available: {native}"));
            Ok(engine)
        }),
    }
}
