//! Logs each call of an engine, for `--verbose`.

use std::io::{self, Read, Write};
use std::time::Duration;

use proofrun_image::Image;
use proofrun_model::{EngineRecord, Found, Layout, Signal};
use tracing::debug;

use crate::{Counters, Engine, Handle, OutputSink, Prepared, Process, Result, Sandbox, Spec, Subject};

/// An engine, a prepared image or a sandbox whose calls are logged.
struct Logged<T>(T);

/// Returns an engine that logs each call and passes it on. It logs no command and no path, because either
/// may hold a captured value that only a later step shows to be a secret.
pub fn with_logging(engine: Box<dyn Engine>) -> Box<dyn Engine> {
    if tracing::enabled!(tracing::Level::DEBUG) { Box::new(Logged(engine)) } else { engine }
}

impl Engine for Logged<Box<dyn Engine>> {
    fn record(&self) -> EngineRecord {
        self.0.record()
    }

    fn layout(&self) -> &'static Layout {
        self.0.layout()
    }

    fn platform(&self) -> String {
        self.0.platform()
    }

    fn memory(&self) -> Option<u64> {
        self.0.memory()
    }

    fn lookahead(&self) -> usize {
        self.0.lookahead()
    }

    fn reap_leftovers(&mut self) {
        debug!("engine: remove what killed runs have left");
        self.0.reap_leftovers();
    }

    fn prepare(&self, image: &Image, subject: Option<Subject>, announce: &dyn Fn()) -> Result<Box<dyn Prepared + '_>> {
        debug!("engine: prepare the image {}", image.digest);
        Ok(Box::new(Logged(self.0.prepare(image, subject, announce)?)))
    }
}

impl Prepared for Logged<Box<dyn Prepared + '_>> {
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>> {
        debug!("engine: create a sandbox {} a network", if spec.network { "with" } else { "without" });
        Ok(Box::new(Logged(self.0.create(spec)?)))
    }
}

impl Sandbox for Logged<Box<dyn Sandbox + '_>> {
    fn layout(&self) -> &'static Layout {
        self.0.layout()
    }

    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        debug!("engine: copy files in");
        self.0.put(write)
    }

    fn start(&mut self, process: Process) -> Result<()> {
        debug!("engine: start a process");
        self.0.start(process)
    }

    fn wait(&mut self, timeout: Duration, output: OutputSink) -> Result<Option<i32>> {
        let exit = self.0.wait(timeout, output)?;
        if let Some(code) = exit {
            debug!("engine: the process exited with {code}");
        }
        Ok(exit)
    }

    fn spawn(&mut self, process: Process, log: &str) -> Result<Handle> {
        debug!("engine: start a process in the background");
        self.0.spawn(process, log)
    }

    fn exit_of(&mut self, handle: Handle) -> Result<Option<i32>> {
        self.0.exit_of(handle)
    }

    fn signal(&mut self, handle: Handle, signal: Signal) -> Result<()> {
        debug!("engine: send {}", signal.name);
        self.0.signal(handle, signal)
    }

    fn type_in(&mut self, text: &str) -> Result<()> {
        debug!("engine: type {} bytes", text.len());
        self.0.type_in(text)
    }

    fn stop(&mut self, output: OutputSink) -> Result<Option<u32>> {
        debug!("engine: stop every process");
        self.0.stop(output)
    }

    fn counters(&mut self) -> Result<Counters> {
        self.0.counters()
    }

    fn read(&mut self, path: &str, limit: u64) -> Result<Found> {
        debug!("engine: read a file");
        self.0.read(path, limit)
    }

    fn export(&mut self, path: &str, limit: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        debug!("engine: copy files out");
        self.0.export(path, limit, read)
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        debug!("engine: destroy the sandbox");
        self.0.destroy()
    }
}
