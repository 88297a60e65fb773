//! The native engine: namespaces, seccomp and cgroups, made by proofrun itself.

use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use proofrun_cache::Cache;
use proofrun_image::{Image, host_platform, root_file_system};
use proofrun_jail::{
    Cell, CellSpec, Cgroup, CgroupLimits, Cgroups, Command, Ended, Output, Probed, Template, TemplateSpec, Watch,
};
use proofrun_model::{Caps, EngineRecord, Found, Limits, Problem, Signal, inside};

use crate::{Counters, Engine, Error, Handle, OutputSink, Prepared, Process, Result, Sandbox, Spec, Stream, Subject};

/// The native engine.
pub(crate) struct Native {
    cache: Cache,
    /// The run's cgroup. Without one, a watchdog in each sandbox enforces the caps.
    cgroups: Option<Cgroups>,
    online_cpus: usize,
    /// The first CPU of the next sandbox that is confined to some CPUs, so that such sandboxes are spread over all.
    next_cpu: AtomicUsize,
}

impl Native {
    /// Opens the engine. It tries the whole set-up once, because some hosts refuse only its last steps.
    pub fn probe(cache: &Cache, note: &dyn Fn(&str)) -> Result<Native> {
        let mut native = Native {
            cache: cache.clone(),
            cgroups: None,
            online_cpus: proofrun_jail::online_cpus(),
            next_cpu: AtomicUsize::new(0),
        };
        let rootfs = root_file_system(cache, None, &|| {})?;
        let with_cgroups = Cgroups::acquire().map_err(Error::from).and_then(|cgroups| {
            native.cgroups = Some(cgroups);
            native.try_out(rootfs.clone())
        });
        let Err(why) = with_cgroups else { return Ok(native) };
        native.cgroups = None;
        native.try_out(rootfs).map_err(|error| Error::Unavailable(explain_refusal(&error)))?;
        if kernel_version() < (5, 14) {
            let help = "use Linux 5.14 or later, or run where cgroups are delegated";
            return Err(Error::Unavailable(
                Problem::new(format!("the process cap cannot be enforced: there is no cgroup ({why})")).with_help(help),
            ));
        }
        note(&format!("a watchdog holds the caps, because no cgroup is available: {why}"));
        Ok(native)
    }

    /// Takes one sandbox through its whole life.
    fn try_out(&self, rootfs: PathBuf) -> Result<()> {
        let prepared = self.start_template(rootfs, None)?;
        let mut sandbox = prepared.create(&Spec {
            limits: Limits { cpus: Some(1.0), ..Limits::PAIR },
            writable: Vec::new(),
            network: false,
            userns: false,
        })?;
        // The image is empty, so this gets as far as being capped and then finds no program.
        sandbox.start(Process { argv: vec!["/probe".into()], cwd: "/".into(), ..Process::default() })?;
        while sandbox.wait(Duration::from_secs(1), &mut |_, _| {})?.is_none() {}
        sandbox.counters()?;
        sandbox.read("/probe", 0)?;
        sandbox.destroy()
    }

    fn start_template(&self, rootfs: PathBuf, subject: Option<Subject>) -> Result<NativeImage<'_>> {
        Ok(NativeImage { engine: self, template: Template::start(&template_spec(rootfs, subject))? })
    }

    /// Picks the CPUs to which a sandbox is confined. Returns `None` where the caller has no more than `cpus` anyway.
    fn affinity(&self, cpus: f64) -> Result<Option<Vec<usize>>> {
        if cpus.fract() != 0.0 {
            let help = "use a whole number, or run where the cpu controller is delegated";
            return Err(Error::Unavailable(
                Problem::new(format!("`cpus = {cpus}` cannot be enforced without a cpu cgroup")).with_help(help),
            ));
        }
        let own = rustix::thread::sched_getaffinity(None)
            .map_err(|error| Error::unavailable(format!("cannot list CPUs: {error}")))?;
        let allowed: Vec<usize> = (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| own.is_set(*cpu)).collect();
        let first = self.next_cpu.fetch_add(cpus as usize, Ordering::Relaxed) % allowed.len();
        if allowed.len() <= cpus as usize {
            return Ok(None);
        }
        Ok(Some(allowed.into_iter().cycle().skip(first).take(cpus as usize).collect()))
    }
}

/// Adds to the error of a failed probe which of the host's settings is likely to have caused it.
fn explain_refusal(error: &Error) -> Problem {
    let setting = |name: &str| fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default().trim().to_owned();
    let with_sysctl = |cause: &str, assignment: &str| {
        Problem::new(format!("{error}. {cause}")).with_help(format!("allow them with `sudo sysctl {assignment}`"))
    };
    if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" {
        with_sysctl("AppArmor restricts user namespaces", "kernel.apparmor_restrict_unprivileged_userns=0")
    } else if setting("kernel/unprivileged_userns_clone") == "0" {
        with_sysctl("User namespaces are off", "kernel.unprivileged_userns_clone=1")
    } else if setting("user/max_user_namespaces") == "0" {
        with_sysctl("User namespaces are off", "user.max_user_namespaces=10000")
    } else {
        let needs = "The native engine needs Linux 5.10 or later with user namespaces, which most containers refuse";
        Problem::new(format!("{error}. {needs}"))
    }
}

fn kernel_version() -> (u32, u32) {
    let uname = rustix::system::uname();
    let release = uname.release().to_string_lossy();
    let mut numbers =
        release.split(|character: char| !character.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

impl Engine for Native {
    fn record(&self) -> EngineRecord {
        let caps = if self.cgroups.is_some() { Caps::Cgroup } else { Caps::Watchdog };
        EngineRecord { name: "native".into(), caps, daemon: None }
    }

    fn platform(&self) -> String {
        host_platform()
    }

    fn lookahead(&self) -> usize {
        1
    }

    fn memory(&self) -> Option<u64> {
        let table = fs::read_to_string("/proc/meminfo").ok()?;
        let kibibytes: u64 = table
            .lines()
            .find_map(|line| line.strip_prefix("MemAvailable:"))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()?;
        Some((kibibytes * 1024).min(Cgroups::outer_memory_limit().unwrap_or(u64::MAX)))
    }

    fn prepare(&self, image: &Image, subject: Option<Subject>, announce: &dyn Fn()) -> Result<Box<dyn Prepared + '_>> {
        if image.platform != host_platform() {
            return Err(Error::unavailable(format!(
                "the image is for {}, and this machine is {}",
                image.platform,
                host_platform()
            )));
        }
        Ok(Box::new(self.start_template(root_file_system(&self.cache, Some(image), announce)?, subject)?))
    }
}

/// An image that is mounted in a template.
struct NativeImage<'a> {
    engine: &'a Native,
    template: Template,
}

impl Prepared for NativeImage<'_> {
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>> {
        let Limits { memory, pids, .. } = spec.limits;
        let cgroups = self.engine.cgroups.as_ref();
        // The hardware holds a cap of all its CPUs.
        let cpus = spec.limits.cpus.filter(|cpus| *cpus < self.engine.online_cpus as f64);
        let affinity = match cpus {
            Some(cpus) if !cgroups.is_some_and(Cgroups::caps_cpu) => self.engine.affinity(cpus)?,
            _ => None,
        };
        let watch = if cgroups.is_none() { Some(Watch { memory, pids }) } else { None };
        let cell = CellSpec { affinity, watch, ..cell_spec(spec) };
        let cgroup = cgroups.map(|cgroups| cgroups.create(CgroupLimits { memory, pids, cpus })).transpose()?;
        Ok(Box::new(NativeSandbox::of(self.template.fork(cell, cgroup.as_ref())?, cgroup)?))
    }
}

/// Describes the template for an unpacked image and its subject.
pub(crate) fn template_spec(rootfs: PathBuf, subject: Option<Subject>) -> TemplateSpec {
    let read_only = subject.iter().map(|subject| (subject.folder.into(), inside::SUBJECT.into())).collect();
    TemplateSpec { rootfs, read_only, uid: inside::UID, hostname: inside::HOSTNAME.into() }
}

/// Describes a sandbox to the jail, with no cap but the disk's.
pub(crate) fn cell_spec(spec: &Spec) -> CellSpec {
    CellSpec {
        writable: inside::WRITABLE.iter().chain(&spec.writable).map(|folder| folder.to_string()).collect(),
        disk: spec.limits.disk,
        network: spec.network,
        replaced: if spec.network { resolver_files() } else { Vec::new() },
        userns: spec.userns,
        affinity: None,
        watch: None,
    }
}

/// Returns the files with which a sandbox resolves names as the host does, each with its content.
fn resolver_files() -> Vec<(String, String)> {
    let on_host = |path: &str| fs::read_to_string(path).unwrap_or_default();
    vec![
        ("/etc/resolv.conf".into(), on_host("/etc/resolv.conf")),
        ("/etc/hosts".into(), format!("{}{}", inside::HOSTS, on_host("/etc/hosts"))),
    ]
}

/// A native sandbox. The cell is the first field, so that it is dropped before its cgroup is removed.
pub(crate) struct NativeSandbox {
    cell: Cell,
    cgroup: Option<Cgroup>,
    /// What pid 1's own samples showed when it last reported.
    sampled: Ended,
}

impl NativeSandbox {
    /// Wraps a new cell, and waits until it is set up.
    pub fn of(cell: Cell, cgroup: Option<Cgroup>) -> Result<NativeSandbox> {
        let mut sandbox = NativeSandbox { cell, cgroup, sampled: Ended::default() };
        sandbox.cell.wait_until_ready()?;
        Ok(sandbox)
    }

    pub fn into_cell(self) -> Cell {
        self.cell
    }
}

fn command_of(process: Process) -> Command {
    let Process { argv, env, cwd, stdin, terminal, .. } = process;
    let terminal = terminal.map(|size| (size.columns, size.rows));
    Command { argv, env: env.into_iter().collect(), cwd, stdin, terminal }
}

/// Passes output to `output`. At the step's end, it stores the samples and returns the exit code.
fn hand_on(event: Output, output: OutputSink, sampled: &mut Ended) -> Option<i32> {
    match event {
        Output::Stdout(bytes) => output(Stream::Stdout, bytes),
        Output::Stderr(bytes) => output(Stream::Stderr, bytes),
        Output::Ended(ended) => {
            *sampled = ended;
            return Some(ended.code);
        }
    }
    None
}

impl Sandbox for NativeSandbox {
    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.cell.put(write).map_err(|error| match error {
            proofrun_jail::Error::DiskFull(message) => Error::DiskFull(message),
            other => other.into(),
        })
    }

    fn start(&mut self, process: Process) -> Result<()> {
        Ok(self.cell.start(command_of(process))?)
    }

    fn spawn(&mut self, process: Process, log: &str) -> Result<Handle> {
        Ok(Handle(self.cell.spawn(command_of(process), log)?))
    }

    fn exit_of(&mut self, Handle(process): Handle) -> Result<Option<i32>> {
        let exit;
        (exit, self.sampled) = self.cell.poll(process, 0)?;
        Ok(exit)
    }

    fn signal(&mut self, Handle(process): Handle, signal: Signal) -> Result<()> {
        Ok(self.cell.poll(process, signal.number).map(drop)?)
    }

    fn type_in(&mut self, text: &str) -> Result<()> {
        Ok(self.cell.type_in(text)?)
    }

    fn wait(&mut self, timeout: Duration, output: OutputSink) -> Result<Option<i32>> {
        Ok(self.cell.next(timeout)?.and_then(|event| hand_on(event, output, &mut self.sampled)))
    }

    fn stop(&mut self, output: OutputSink) -> Result<Option<u32>> {
        Ok(Some(self.cell.stop(|event| {
            hand_on(event, output, &mut self.sampled);
        })?))
    }

    fn counters(&mut self) -> Result<Counters> {
        let Ended { disk_full, over_memory, over_pids, peak_memory, .. } = self.sampled;
        let kernel = self.cgroup.as_ref().map(Cgroup::counters).transpose()?;
        Ok(Counters {
            out_of_memory: kernel.map_or(over_memory, |kernel| kernel.memory_kills > 0),
            out_of_pids: kernel.map_or(over_pids, |kernel| kernel.refused_forks > 0),
            out_of_disk: disk_full,
            peak_memory: kernel.map_or(peak_memory, |kernel| kernel.peak_memory),
        })
    }

    fn read(&mut self, path: &str, limit: u64) -> Result<Found> {
        Ok(match self.cell.read(path, limit)? {
            (Probed::Nothing, _) => Found::Nothing,
            (Probed::BrokenLink, _) => Found::BrokenLink,
            (Probed::Folder, _) => Found::Folder,
            (Probed::Special, _) => Found::Special,
            (Probed::File { size }, content) => Found::File { size, content },
        })
    }

    fn export(&mut self, path: &str, limit: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        Ok(self.cell.export(path, limit, read)?)
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        let NativeSandbox { cell, cgroup, .. } = *self;
        drop(cell);
        if let Some(mut cgroup) = cgroup {
            cgroup.remove()?;
        }
        Ok(())
    }
}
