//! The nested engine: native sandboxes, one after another, inside an unprivileged container that holds their caps.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use proofrun_cache::Cache;
use proofrun_image::{Image, Loadable, runner_image};
use proofrun_jail::{Relay, Watch};
use proofrun_model::{EngineRecord, Found, Limits, Problem, Signal, inside};
use tokio::io::AsyncWriteExt;

use super::container::{Container, OWN_PROCESSES, Role};
use super::{Docker, DockerImage};
use crate::native::{NativeSandbox, cell_spec, template_spec};
use crate::{Counters, Engine, Error, Handle, OutputSink, Prepared, Process, Result, Sandbox, Spec, Subject};

/// Where the container has the pairs' image.
const ROOT: &str = "/image";
/// What the container may use beyond a pair's caps: for the relay, and so that the watchdog sees an excess first.
const OWN_MEMORY: u64 = 16 << 20;
const OWN_PIDS: u32 = 24;

pub(crate) struct Nested(Docker);

impl Nested {
    pub fn connect(cache: &Cache) -> Result<Nested> {
        let docker = Docker::connect(cache)?;
        if docker.platform() != proofrun_image::host_platform() {
            return Err(Error::Unavailable(
                Problem::new(format!(
                    "the nested engine runs this very program in the daemon, which is {}",
                    docker.platform()
                ))
                .with_help("use --engine docker"),
            ));
        }
        Ok(Nested(docker))
    }
}

impl Engine for Nested {
    fn record(&self) -> EngineRecord {
        EngineRecord { name: "nested".into(), ..self.0.record() }
    }

    fn platform(&self) -> String {
        self.0.platform()
    }

    fn memory(&self) -> Option<u64> {
        self.0.memory()
    }

    /// A sandbox that was made ahead would need a container of its own.
    fn lookahead(&self) -> usize {
        0
    }

    fn reap_leftovers(&mut self) {
        self.0.reap_leftovers();
    }

    fn prepare(&self, image: &Image, subject: Option<Subject>, announce: &dyn Fn()) -> Result<Box<dyn Prepared + '_>> {
        let Nested(engine) = self;
        let both = Loadable::nested(&engine.cache, &runner_image(&engine.cache)?, image, ROOT)?;
        let tag = engine.daemon.load(&engine.cache, &both, announce)?;
        let subject = subject.map(|subject| engine.volume_of(subject, &tag)).transpose()?;
        let image =
            DockerImage { engine, tag, path: inside::DEFAULT_PATH.into(), platform: image.platform.clone(), subject };
        Ok(Box::new(NestedImage { idle: Mutex::default(), image }))
    }
}

/// The workers come first, so that they are gone before the subject's volume is removed.
struct NestedImage<'a> {
    idle: Mutex<Vec<Worker<'a>>>,
    image: DockerImage<'a>,
}

struct Worker<'a> {
    relay: Relay,
    container: Container<'a>,
    /// It serves only sandboxes that need the same of a container.
    kind: (u64, Option<f64>, u32, bool, bool),
}

impl<'a> NestedImage<'a> {
    fn worker(&self, spec: &Spec) -> Result<Worker<'a>> {
        let kind = (spec.limits.memory, spec.limits.cpus, spec.limits.pids, spec.network, spec.userns);
        let mut idle = self.idle.lock().expect("taking does not panic");
        if let Some(index) = idle.iter().position(|worker| worker.kind == kind) {
            return Ok(idle.swap_remove(index));
        }
        // One of another kind makes room, so that there are never more containers than jobs.
        let unfit = idle.pop();
        drop((idle, unfit));

        let limits =
            Limits { memory: spec.limits.memory + OWN_MEMORY, pids: spec.limits.pids + OWN_PIDS, ..spec.limits };
        let container = Container::for_sandbox(
            &self.image,
            &Spec { limits, writable: spec.writable.clone(), ..*spec },
            &[],
            Role::Relay,
        )?;
        let stream = bridge(&container, container.start()?)
            .map_err(|error| Error::Unavailable(Problem::new(format!("cannot make a socket: {error}"))))?;
        let subject = self.image.subject.as_ref().map(|_| Subject { folder: inside::SUBJECT.as_ref() });
        let cure = "the nested engine needs user namespaces on the daemon's machine; use --engine docker";
        let (relay, caps) = Relay::start(stream, &template_spec(ROOT.into(), subject))
            .map_err(|error| Error::Unavailable(Problem::new(error.to_string()).with_help(cure)))?;
        if caps.memory.is_none_or(|cap| cap > limits.memory)
            || caps.pids.is_none_or(|cap| cap > (limits.pids + OWN_PROCESSES).into())
        {
            return Err(Error::Unavailable(Problem::new(format!(
                "the caps cannot be enforced: {} dropped them",
                container.daemon.name
            ))));
        }
        Ok(Worker { relay, container, kind })
    }
}

impl Drop for NestedImage<'_> {
    fn drop(&mut self) {
        let idle = std::mem::take(self.idle.get_mut().expect("taking does not panic"));
        std::thread::scope(|scope| idle.into_iter().for_each(|worker| _ = scope.spawn(|| drop(worker))));
    }
}

/// A socket that stands for the container's stdin and stdout.
fn bridge(
    container: &Container,
    AttachContainerResults { mut input, mut output }: AttachContainerResults,
) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    theirs.set_nonblocking(true)?;
    container.daemon.spawn(async move {
        let Ok((mut from_us, mut to_us)) =
            tokio::net::UnixStream::from_std(theirs).map(tokio::net::UnixStream::into_split)
        else {
            return;
        };
        tokio::spawn(async move { tokio::io::copy(&mut from_us, &mut input).await });
        while let Some(Ok(frame)) = output.next().await {
            if !matches!(frame, LogOutput::StdErr { .. }) && to_us.write_all(&frame.into_bytes()).await.is_err() {
                return;
            }
        }
    });
    Ok(ours)
}

impl Prepared for NestedImage<'_> {
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>> {
        let Limits { memory, pids, disk, .. } = spec.limits;
        let worker = self.worker(spec)?;
        // Files cannot be killed, so they alone must never fill the container's memory.
        let cell =
            proofrun_jail::CellSpec { disk: disk.min(memory), watch: Some(Watch { memory, pids }), ..cell_spec(spec) };
        let inner = NativeSandbox::of(worker.relay.fork(&cell)?, None)?;
        Ok(Box::new(NestedSandbox {
            inner,
            worker,
            idle: &self.idle,
            memory,
            is_disk_memory: memory < disk,
            is_worn: false,
        }))
    }
}

struct NestedSandbox<'a, 'b> {
    inner: NativeSandbox,
    worker: Worker<'b>,
    idle: &'a Mutex<Vec<Worker<'b>>>,
    memory: u64,
    is_disk_memory: bool,
    /// The kernel frees a sandbox's files a moment after its end, which the next must not pay for.
    is_worn: bool,
}

impl Sandbox for NestedSandbox<'_, '_> {
    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.inner.put(write).inspect_err(|_| self.is_worn = true)
    }

    fn start(&mut self, process: Process) -> Result<()> {
        self.inner.start(process)
    }

    fn wait(&mut self, patience: Duration, output: OutputSink) -> Result<Option<i32>> {
        self.inner.wait(patience, output)
    }

    fn spawn(&mut self, process: Process, log: &str) -> Result<Handle> {
        self.inner.spawn(process, log)
    }

    fn exit_of(&mut self, handle: Handle) -> Result<Option<i32>> {
        self.inner.exit_of(handle)
    }

    fn signal(&mut self, handle: Handle, signal: Signal) -> Result<()> {
        self.inner.signal(handle, signal)
    }

    fn type_in(&mut self, text: &str) -> Result<()> {
        self.inner.type_in(text)
    }

    fn stop(&mut self, output: OutputSink) -> Result<Option<u32>> {
        self.inner.stop(output)
    }

    fn counters(&mut self) -> Result<Counters> {
        let mut counters = self.inner.counters()?;
        counters.out_of_memory |= counters.out_of_disk && self.is_disk_memory;
        self.is_worn |= counters.out_of_memory || counters.out_of_pids || counters.peak_memory > Some(self.memory / 4);
        Ok(counters)
    }

    fn read(&mut self, path: &str, limit: u64) -> Result<Found> {
        self.inner.read(path, limit)
    }

    fn export(&mut self, path: &str, limit: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        self.inner.export(path, limit, read)
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        let NestedSandbox { inner, mut worker, idle, is_worn, .. } = *self;
        if is_worn || inner.into_cell().close().is_err() {
            return worker.container.remove();
        }
        idle.lock().expect("pushing does not panic").push(worker);
        Ok(())
    }
}
