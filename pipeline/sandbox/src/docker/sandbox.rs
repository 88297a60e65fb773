//! A running container as a sandbox.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use bollard::exec::{CreateExecOptions, StartExecOptions, StartExecResults};
use bollard::query_parameters::ResizeExecOptionsBuilder;
use futures_util::StreamExt;
use proofrun_model::{Found, Problem, ScreenSize, Signal, inside};

use super::api_error::Cause;
use super::container::Container;
use super::daemon::TIMEOUT;
use super::engine::DockerImage;
use super::facts::Facts;
use super::role::Role;
use super::settings::{confirm_caps, create_container};
use super::shell::{COMMAND, Heard, KILLED, Shell, TerminalScript};
use super::spawned::Spawned;
use crate::{Counters, Error, Handle, OutputSink, Prepared, Process, Result, Sandbox, Spec};

/// How long killed processes may take to be gone. After that, the whole container is killed.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

impl Prepared for DockerImage<'_> {
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>> {
        Ok(Box::new(DockerSandbox::create(self, spec)?))
    }
}

/// A sandbox that is a container of its own.
pub(super) struct DockerSandbox<'a> {
    /// The container's shells, of which pid 1 is the first. Steps run in the last.
    shells: Vec<Shell<'a>>,
    spawned: Option<Spawned<'a>>,
    /// On Podman, a container that shows `/dev/shm` at another path. It comes before the one that owns the volume.
    shm_viewer: Option<Container<'a>>,
    container: Container<'a>,
    tag: String,
    writable: Vec<&'static str>,
    /// A folder of the host for temporary files.
    spool: &'a Path,
    /// The `PATH` on which `sh` and `ln` are looked for.
    path: String,
    disk: u64,
    state: State,
    counters: Counters,
}

/// What the container is doing.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The last shell can take a step.
    Ready,
    /// A step is running in the last shell.
    Running,
    /// A background process holds the last shell's streams, or that shell was a terminal's.
    Taken,
    /// Every step's processes have been killed, but the files are still there.
    Stopped,
    /// The container has ended, and its files with it.
    Dead,
}

impl<'a> DockerSandbox<'a> {
    /// Creates and starts a container, and confirms its caps.
    pub fn create(image: &DockerImage<'a>, spec: &Spec) -> Result<DockerSandbox<'a>> {
        let writable: Vec<&str> = inside::WRITABLE.iter().chain(&spec.writable).copied().collect();
        let container = create_container(image, spec, &writable, Role::Agent)?;
        let daemon = container.daemon;
        let no_shell = |missing: &str| {
            Error::Unavailable(
                Problem::new(format!("the image has no `{missing}`, which the docker engine needs"))
                    .with_help("use an image with a shell"),
            )
        };
        // Podman looks for the program when it attaches, and Docker when it starts, so either request may say so.
        let attached = container
            .start()
            .map_err(|failure| if failure.cause == Cause::ProgramMissing { no_shell("sh") } else { failure.error })?;
        let mut shell = Shell::new(daemon, attached.input, attached.output);

        shell.load_agent(&writable)?;
        shell.call("caps", &[])?;
        let Heard::Facts(facts) = shell.finish(TIMEOUT, &mut |_, _| {}) else {
            return Err(Error::Unavailable(
                Problem::new("the image's `sh` does not answer")
                    .with_help(format!("check that {} can run programs for {}", daemon.name, image.platform)),
            ));
        };
        facts.number(&["env"]).ok_or_else(|| no_shell("env"))?;
        confirm_caps(&container, &facts, spec.limits, image.engine.cpus_to_cap(spec.limits))?;

        Ok(DockerSandbox {
            shells: vec![shell],
            spawned: None,
            shm_viewer: None,
            tag: image.tag.clone(),
            container,
            writable,
            spool: image.engine.scratch.path(),
            path: image.path.clone(),
            disk: spec.limits.disk,
            state: State::Ready,
            counters: Counters::default(),
        })
    }

    /// Starts one more shell in the container, through the daemon.
    fn exec(&self, command: &[&str], terminal: Option<ScreenSize>) -> Result<Shell<'a>> {
        let daemon = self.container.daemon;
        let on = Some(true);
        let options = CreateExecOptions {
            cmd: Some(command.to_vec()),
            tty: Some(terminal.is_some()),
            attach_stdin: on,
            attach_stdout: on,
            attach_stderr: on,
            ..Default::default()
        };
        let exec = daemon.call("start a step", daemon.api.create_exec(&self.container.id, options))?;
        let options = StartExecOptions {
            output_capacity: Some(64 << 10),
            tty: terminal.is_some(),
            ..StartExecOptions::default()
        };
        let StartExecResults::Attached { input, output } =
            daemon.call("start a step", daemon.api.start_exec(&exec.id, Some(options)))?
        else {
            return Err(Error::unavailable(format!("{} did not attach to a step", daemon.name)));
        };
        if let Some(ScreenSize { columns, rows }) = terminal {
            let size = ResizeExecOptionsBuilder::new().w(columns.into()).h(rows.into()).build();
            daemon.call("set the size of a terminal", daemon.api.resize_exec(&exec.id, size))?;
        }
        Ok(Shell::new(daemon, input, output))
    }

    /// Starts a step on a terminal. Only the daemon can make a terminal, so such a step has a shell of its own, which
    /// ends with it.
    fn start_on_terminal(&mut self, process: Process, size: ScreenSize) -> Result<()> {
        let script = TerminalScript::new(process, &self.writable);
        self.put_files(&[(&script.path, script.text.as_bytes())])?;
        let mut shell = self.exec(&script.command(), Some(size))?;
        shell.start_on_terminal(&script)?;
        self.shells.push(shell);
        self.state = State::Running;
        Ok(())
    }

    /// Starts one more shell, and makes sure that its agent answers.
    fn open_shell(&self) -> Result<Shell<'a>> {
        let daemon = self.container.daemon;
        let mut shell = self.exec(&COMMAND, None)?;
        // An exec that fails to start says so on its stdout, which must not pass for a step's.
        let mut complaint = Vec::new();
        shell.load_agent(&self.writable)?;
        shell.call("caps", &[])?;
        if !matches!(shell.finish(TIMEOUT, &mut |_, bytes| complaint.extend_from_slice(bytes)), Heard::Facts(_)) {
            return Err(Error::unavailable(format!(
                "{} could not start a step: {}",
                daemon.name,
                String::from_utf8_lossy(&complaint).trim()
            )));
        }
        Ok(shell)
    }

    /// Makes the last shell one that can take a call.
    fn free_shell(&mut self) -> Result<()> {
        if self.state == State::Taken {
            self.shells.push(self.open_shell()?);
            self.state = State::Ready;
        }
        Ok(())
    }

    /// Asks the container's own shell whether a path is `there`, or is a `broken` link.
    fn look_at(&mut self, path: &str) -> Result<Facts> {
        self.free_shell()?;
        self.last_shell().call("look", &[path.into()])?;
        match self.last_shell().finish(TIMEOUT, &mut |_, _| {}) {
            Heard::Facts(facts) => Ok(facts),
            Heard::Nothing | Heard::End => {
                Err(Error::unavailable(format!("the container did not say what is at {path}")))
            }
        }
    }

    fn spawned(&mut self) -> &mut Spawned<'a> {
        self.spawned.as_mut().expect("a handle comes from `spawn`")
    }

    /// Returns the container through which the daemon can copy `path`, and the path there. Podman copies nothing from
    /// below `/dev`.
    fn viewer_of<'p>(&mut self, path: &'p str) -> Result<(&Container<'a>, &'p str)> {
        if !self.container.daemon.is_podman || !Path::new(path).starts_with(inside::SHM) {
            return Ok((&self.container, path));
        }
        if self.shm_viewer.is_none() {
            let index = self.writable.iter().position(|folder| *folder == inside::SHM).expect("every sandbox has it");
            let mut viewer = Container::empty(self.container.daemon);
            viewer.create_idle(&self.tag, &self.container.volumes[index], "/shm")?;
            self.shm_viewer = Some(viewer);
        }
        Ok((self.shm_viewer.as_ref().expect("it was just made"), path.strip_prefix("/dev").unwrap_or(path)))
    }

    fn last_shell(&mut self) -> &mut Shell<'a> {
        self.shells.last_mut().expect("pid 1 is never removed")
    }

    /// Updates the counters from the agent's report.
    fn update_counters(&mut self, facts: &Facts) {
        // These are pairs of used and free kibibytes. Each folder has a tmpfs of its own, and the cap is on them all.
        let disks = facts.numbers(&["df"]);
        let used: u64 = disks.iter().step_by(2).sum();
        self.counters = Counters {
            out_of_memory: facts.counter(&["memory.events", "memory.oom_control"], "oom_kill") > 0,
            out_of_pids: facts.counter(&["pids.events"], "max") > 0,
            out_of_disk: self.counters.out_of_disk || used * 1024 >= self.disk,
            peak_memory: facts.number(&["memory.peak", "memory.max_usage_in_bytes"]),
        };
    }

    /// Returns the running step's exit code, if what was heard ends the step.
    fn conclude(&mut self, heard: Heard, output: OutputSink) -> Result<Option<i32>> {
        match heard {
            Heard::Nothing => Ok(None),
            Heard::Facts(facts) => {
                self.update_counters(&facts);
                self.state = if facts.number(&["background"]).is_some() { State::Taken } else { State::Ready };
                if self.state == State::Ready && self.shells.len() == 1 {
                    self.shells[0].send(":")?;
                }
                facts
                    .number(&["exit"])
                    .map(|code| Some(code as i32))
                    .ok_or_else(|| Error::unavailable("the step has no exit code"))
            }
            // The shell is under the caps too, so the kernel may have picked it.
            Heard::End => {
                self.state = State::Stopped;
                if self.shells.len() == 1 || !self.kill_and_report(output) {
                    self.give_up()?;
                }
                if self.counters.out_of_memory || self.counters.out_of_pids {
                    return Ok(Some(KILLED));
                }
                Err(Error::unavailable(
                    "the container's shell ended during a step: the daemon or the step must have killed it",
                ))
            }
        }
    }

    /// Kills every process but pid 1, and asks that one for a report. Returns whether the report came.
    fn kill_and_report(&mut self, output: OutputSink) -> bool {
        if self.shells[0].send("kill -9 -1").is_err() {
            return false;
        }
        if self.state == State::Running && matches!(self.last_shell().finish(KILL_TIMEOUT, output), Heard::Nothing) {
            return false;
        }
        let first = &mut self.shells[0];
        if first.call("report", &["0".into()]).is_err() {
            return false;
        }
        let Heard::Facts(facts) = first.finish(KILL_TIMEOUT, &mut |_, _| {}) else { return false };
        self.update_counters(&facts);
        true
    }

    /// Ends the container if it is still running, and asks the daemon whether memory ran out.
    fn give_up(&mut self) -> Result<()> {
        let daemon = self.container.daemon;
        let id = &self.container.id;
        self.state = State::Dead;
        let _ = daemon.try_call(daemon.api.kill_container(id, None));
        // Some daemons know about memory only once they have seen the exit.
        let _ = daemon.within(KILL_TIMEOUT, Box::pin(daemon.api.wait_container(id, None)).next());
        let inspected = daemon.call("say what became of the container", daemon.api.inspect_container(id, None))?;
        self.counters.out_of_memory |= inspected.state.and_then(|state| state.oom_killed).unwrap_or(false);
        Ok(())
    }
}

impl Sandbox for DockerSandbox<'_> {
    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let links = self.container.put(&self.writable, self.spool, write)?;
        for links in links.chunks(256) {
            let script =
                ["sh", "-ec", "while [ $# != 0 ]; do ln -sfn -- \"$1\" \"$2\"; shift 2; done", "sh"].map(String::from);
            let argv = [&script, links.as_flattened()].concat();
            let env = [("PATH".into(), self.path.clone())].into();
            self.start(Process { argv, env, cwd: "/".into(), ..Process::default() })?;
            let heard = self.last_shell().finish(TIMEOUT, &mut |_, _| {});
            if self.conclude(heard, &mut |_, _| {})? != Some(0) {
                return Err(Error::Unavailable(
                    Problem::new(format!("cannot make the link {}", links[0][1]))
                        .with_help("use an image that has `ln`"),
                ));
            }
        }
        Ok(())
    }

    fn start(&mut self, process: Process) -> Result<()> {
        if let Some(size) = process.terminal {
            return self.start_on_terminal(process, size);
        }
        self.free_shell()?;
        self.state = State::Running;
        self.last_shell().start(process)
    }

    fn wait(&mut self, timeout: Duration, output: OutputSink) -> Result<Option<i32>> {
        let heard = self.last_shell().listen(timeout, output);
        self.conclude(heard, output)
    }

    fn spawn(&mut self, process: Process, log: &str) -> Result<Handle> {
        if self.spawned.is_none() {
            self.spawned = Some(Spawned::new(self.open_shell()?));
        }
        let parent = self.open_shell()?;
        self.spawned().spawn(parent, process, log)
    }

    fn exit_of(&mut self, handle: Handle) -> Result<Option<i32>> {
        self.spawned().exit_of(handle)
    }

    fn signal(&mut self, handle: Handle, signal: Signal) -> Result<()> {
        self.spawned().signal(handle, signal.name)
    }

    fn type_in(&mut self, text: &str) -> Result<()> {
        // If the step has just ended, its connection is closed. Any other loss shows in `wait`.
        let _ = self.last_shell().write(text);
        Ok(())
    }

    fn stop(&mut self, output: OutputSink) -> Result<Option<u32>> {
        let is_quiet = self.state == State::Ready && self.shells.len() == 1 && self.spawned.is_none();
        if !is_quiet && !matches!(self.state, State::Stopped | State::Dead) {
            let reported = self.kill_and_report(output);
            self.state = State::Stopped;
            if !reported {
                self.give_up()?;
            }
        }
        // The killed processes cannot be counted, so their number is known only where there were none.
        Ok(if is_quiet { Some(0) } else { None })
    }

    fn counters(&mut self) -> Result<Counters> {
        Ok(self.counters)
    }

    fn read(&mut self, path: &str, limit: u64) -> Result<Found> {
        // Podman takes a path for a glob, and would give some other file.
        let is_glob = self.container.daemon.is_podman && path.contains(['*', '?', '[']);
        let found = if is_glob {
            Found::Nothing
        } else {
            let (container, path) = self.viewer_of(path)?;
            container.read(path, limit)?
        };
        if found != Found::Nothing || !matches!(self.state, State::Ready | State::Taken) {
            return Ok(found);
        }
        // Both daemons say of some broken links that they are not there.
        let facts = self.look_at(path)?;
        if is_glob && facts.number(&["there"]).is_some() {
            return Err(Error::Unavailable(
                Problem::new(format!("Podman cannot read {path}, because it looks like a glob"))
                    .with_help("check it in a step instead"),
            ));
        }
        Ok(if facts.number(&["broken"]).is_some() { Found::BrokenLink } else { Found::Nothing })
    }

    fn export(&mut self, path: &str, _limit: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        if self.state == State::Dead {
            read(&mut io::empty());
            return Ok(());
        }
        let (container, path) = self.viewer_of(path)?;
        match container.download(path)? {
            Some(mut tar) => read(&mut tar),
            None => read(&mut io::empty()),
        }
        Ok(())
    }

    fn destroy(mut self: Box<Self>) -> Result<()> {
        self.shm_viewer = None;
        self.container.remove()
    }
}
