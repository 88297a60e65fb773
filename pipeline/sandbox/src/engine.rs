//! The contract that every engine fulfils: an [`Engine`] prepares an image, and a [`Prepared`] image creates each
//! [`Sandbox`].

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use proofrun_image::Image;
use proofrun_model::{EngineRecord, Environment, Found, Layout, Limits, ScreenSize, Signal, inside};
use proofrun_system::TarWriter;

use crate::Result;

/// A way to make sandboxes.
pub trait Engine: Send + Sync {
    /// Describes the engine for a bundle's manifest.
    fn record(&self) -> EngineRecord;

    /// Returns where things are in its sandboxes.
    fn layout(&self) -> &'static Layout {
        &Layout::CONTAINER
    }

    /// Returns the platform that its machine runs without emulation, such as `linux/amd64`.
    fn platform(&self) -> String;

    /// Returns the bytes of memory that sandboxes may take together, if that is known.
    fn memory(&self) -> Option<u64>;

    /// Returns how many sandboxes are worth creating or destroying beside those that run.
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

/// An image, with its subject, from which an engine is ready to create sandboxes.
pub trait Prepared: Send + Sync {
    /// Creates a fresh sandbox. It fails rather than leave a cap unenforced.
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>>;
}

/// What one sandbox may use.
pub struct Spec {
    pub limits: Limits,
    /// Folders to make empty and writable, beside those that the layout always has.
    pub writable: Vec<&'static str>,
    /// Whether it can reach what the host can, with the host's resolver.
    pub network: bool,
    /// Whether its processes may make user namespaces of their own.
    pub userns: bool,
}

/// A program to run in a sandbox.
#[derive(Clone, Default)]
pub struct Process {
    pub argv: Vec<String>,
    /// Its whole environment. Nothing is inherited.
    pub env: Environment,
    /// The names of those variables in `env` that must show in no command line.
    pub secrets: Vec<String>,
    pub cwd: String,
    pub stdin: String,
    /// The size of its controlling terminal, if it gets one. All three streams are then that terminal, whose output
    /// counts as stdout.
    pub terminal: Option<ScreenSize>,
}

/// Names a spawned process within its sandbox.
#[derive(Clone, Copy, Debug)]
pub struct Handle(pub usize);

/// One of a process's two outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// A function that takes a process's output, piece by piece.
pub type OutputSink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

/// Which caps a counter or a sample shows to have been reached so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub out_of_memory: bool,
    pub out_of_pids: bool,
    pub out_of_disk: bool,
    pub peak_memory: Option<u64>,
}

/// One running sandbox. Dropping it ends it as [`Self::destroy`] does, but reports no failure.
pub trait Sandbox {
    /// Returns where things are in the sandbox, which is the same as its engine says.
    fn layout(&self) -> &'static Layout {
        &Layout::CONTAINER
    }

    /// Unpacks the tar that `write` produces at `/`, as the sandbox's user. A later entry replaces an earlier one.
    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()>;

    /// Writes a few plain files, given by absolute path, as [`Self::put`] does.
    fn put_files(&mut self, files: &[(&str, &[u8])]) -> Result<()> {
        self.put_with(&mut |tar| {
            for (path, content) in files {
                tar.bytes(path, content)?;
            }
            Ok(())
        })
    }

    /// Writes what `add` adds to a tar, as [`Self::put`] does.
    fn put_with(&mut self, add: &mut dyn FnMut(&mut TarWriter<&mut dyn Write>) -> io::Result<()>) -> Result<()> {
        self.put(&mut |out| {
            let mut tar = TarWriter::new(out, inside::UID, inside::EPOCH);
            add(&mut tar)?;
            tar.finish().map(drop)
        })
    }

    /// Starts a process. Only one runs at a time, apart from what earlier ones left in the background. One that is
    /// missing or cannot be started ends with 127 or 126, and says why on its stderr.
    fn start(&mut self, process: Process) -> Result<()>;

    /// Waits up to `timeout` for output or the exit. The exit code comes after all output that the process wrote,
    /// and at once, whoever still holds its pipes. Death by signal n is 128 + n.
    fn wait(&mut self, timeout: Duration, output: OutputSink) -> Result<Option<i32>>;

    /// Starts a process that runs beside later ones. It has no input, and both of its streams go to the end of the
    /// existing file `log`. One that cannot be started ends as under [`Self::start`]. Call this between processes.
    fn spawn(&mut self, process: Process, log: &str) -> Result<Handle>;

    /// Returns the exit code of a spawned process, or `None` while it runs. Call this between processes.
    fn exit_of(&mut self, handle: Handle) -> Result<Option<i32>>;

    /// Sends a signal to a spawned process. It is no error if that has ended. Call this between processes.
    fn signal(&mut self, handle: Handle, signal: Signal) -> Result<()>;

    /// Types into the running process's terminal. What it never reads is no error.
    fn type_in(&mut self, text: &str) -> Result<()>;

    /// Kills every process, and counts those in the background where it can. Files stay, but nothing can start after
    /// this.
    fn stop(&mut self, output: OutputSink) -> Result<Option<u32>>;

    /// Returns which caps have been reached. Call it after each process has ended or been stopped.
    fn counters(&mut self) -> Result<Counters>;

    /// Returns what is at `path`, following links within the sandbox. The content comes along only for a regular file
    /// of at most `limit` bytes.
    fn read(&mut self, path: &str, limit: u64) -> Result<Found>;

    /// Hands `read` a tar of `path` under its own name, with links as links. The tar is empty where there is no such
    /// path. It may end after the header of the file that takes it past `limit` bytes. Call this between processes, or
    /// after `stop`.
    fn export(&mut self, path: &str, limit: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()>;

    /// Ends the sandbox. It fails if anything of the sandbox may be left.
    fn destroy(self: Box<Self>) -> Result<()>;
}
