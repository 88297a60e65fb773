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

use super::container::Container;
use super::engine::{Docker, DockerImage};
use super::role::Role;
use super::settings::{OWN_PROCESSES, create_container};
use crate::native::{NativeSandbox, cell_spec, template_spec};
use crate::{Counters, Engine, Error, Handle, OutputSink, Prepared, Process, Result, Sandbox, Spec, Subject};

/// Where the container has the pairs' image.
const ROOT: &str = "/image";
/// The memory that the container may use beyond a pair's cap: for the relay, and so that the watchdog sees an excess
/// first.
const OWN_MEMORY: u64 = 16 << 20;
/// The processes that it may have beyond a pair's cap, for the same reasons.
const OWN_PIDS: u32 = 24;

/// The nested engine, which builds on the docker engine.
pub(crate) struct Nested(Docker);

impl Nested {
    /// Connects to the daemon, and fails unless that can run this binary.
    pub fn connect(cache: &Cache) -> Result<Nested> {
        let docker = Docker::connect(cache)?;
        if docker.platform() != proofrun_image::host_platform() {
            return Err(Error::Unavailable(
                Problem::new(format!(
                    "the nested engine runs this proofrun binary in a container, but the daemon's platform is {}",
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

/// A loaded image with its idle workers. They are the first field, so that they are gone before the subject's volume is
/// removed.
struct NestedImage<'a> {
    idle: Mutex<Vec<Worker<'a>>>,
    image: DockerImage<'a>,
}

/// A container whose relay makes one sandbox after another.
struct Worker<'a> {
    relay: Relay,
    container: Container<'a>,
    needs: Needs,
}

/// What a sandbox needs of its container. A worker serves only sandboxes whose needs are equal.
#[derive(PartialEq)]
struct Needs {
    memory: u64,
    cpus: Option<f64>,
    pids: u32,
    network: bool,
    userns: bool,
}

impl<'a> NestedImage<'a> {
    /// Returns an idle worker that fits `spec`, or starts a new one.
    fn worker(&self, spec: &Spec) -> Result<Worker<'a>> {
        let Limits { memory, cpus, pids, .. } = spec.limits;
        let needs = Needs { memory, cpus, pids, network: spec.network, userns: spec.userns };
        let mut idle = self.idle.lock().expect("taking does not panic");
        if let Some(index) = idle.iter().position(|worker| worker.needs == needs) {
            return Ok(idle.swap_remove(index));
        }
        // A worker that does not fit makes room, so that there are never more containers than jobs.
        let unfit = idle.pop();
        drop(idle);
        drop(unfit);
        self.start_worker(spec, needs)
    }

    /// Starts a container with a relay, and confirms its caps.
    fn start_worker(&self, spec: &Spec, needs: Needs) -> Result<Worker<'a>> {
        let limits =
            Limits { memory: spec.limits.memory + OWN_MEMORY, pids: spec.limits.pids + OWN_PIDS, ..spec.limits };
        let container = create_container(
            &self.image,
            &Spec { limits, writable: spec.writable.clone(), ..*spec },
            &[],
            Role::Relay,
        )?;
        let stream = bridge(&container, container.start().map_err(|failure| failure.error)?)
            .map_err(|error| Error::unavailable(format!("cannot make a socket: {error}")))?;
        let subject = self.image.subject.as_ref().map(|_| Subject { folder: inside::SUBJECT.as_ref() });
        let (relay, caps) = Relay::start(stream, &template_spec(ROOT.into(), subject)).map_err(|error| {
            let message = format!("{error}. The nested engine needs user namespaces on the daemon's machine");
            Error::Unavailable(Problem::new(message).with_help("use --engine docker"))
        })?;
        if caps.memory.is_none_or(|cap| cap > limits.memory)
            || caps.pids.is_none_or(|cap| cap > (limits.pids + OWN_PROCESSES).into())
        {
            return Err(Error::unavailable(format!(
                "the caps cannot be enforced: {} dropped them",
                container.daemon.name
            )));
        }
        Ok(Worker { relay, container, needs })
    }
}

impl Drop for NestedImage<'_> {
    fn drop(&mut self) {
        let idle = std::mem::take(self.idle.get_mut().expect("taking does not panic"));
        // Removing a container is mostly waiting, so all are removed at once.
        std::thread::scope(|scope| {
            for worker in idle {
                scope.spawn(|| drop(worker));
            }
        });
    }
}

/// Returns a socket that stands for the container's stdin and stdout.
fn bridge(container: &Container, attached: AttachContainerResults) -> io::Result<UnixStream> {
    let AttachContainerResults { mut input, mut output } = attached;
    let (ours, theirs) = UnixStream::pair()?;
    theirs.set_nonblocking(true)?;
    container.daemon.spawn(async move {
        let Ok(socket) = tokio::net::UnixStream::from_std(theirs) else { return };
        let (mut from_us, mut to_us) = socket.into_split();
        // Each direction owns its half, which therefore closes as soon as that direction ends.
        let inward = async move {
            let _ = tokio::io::copy(&mut from_us, &mut input).await;
        };
        let outward = async move {
            while let Some(Ok(frame)) = output.next().await {
                if !matches!(frame, LogOutput::StdErr { .. }) && to_us.write_all(&frame.into_bytes()).await.is_err() {
                    return;
                }
            }
        };
        futures_util::future::join(inward, outward).await;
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

/// A native sandbox inside a worker. The worker becomes idle again when the sandbox is destroyed.
struct NestedSandbox<'a, 'b> {
    inner: NativeSandbox,
    worker: Worker<'b>,
    idle: &'a Mutex<Vec<Worker<'b>>>,
    memory: u64,
    /// Whether the disk cap was lowered to the memory cap, so that a full disk means that memory ran out.
    is_disk_memory: bool,
    /// Whether the worker must not be used again. The kernel frees a sandbox's files only a moment after its end, and
    /// they must not count against the next one.
    is_worn: bool,
}

impl Sandbox for NestedSandbox<'_, '_> {
    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.inner.put(write).inspect_err(|_| self.is_worn = true)
    }

    fn start(&mut self, process: Process) -> Result<()> {
        self.inner.start(process)
    }

    fn wait(&mut self, timeout: Duration, output: OutputSink) -> Result<Option<i32>> {
        self.inner.wait(timeout, output)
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
