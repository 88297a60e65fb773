//! Cgroups: one for a run, beneath proofrun's own so that outer limits still hold, and one in it for each sandbox.

mod mounts;
mod systemd;
mod v1;
mod v2;

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crate::wire::Join;
use crate::{Operation, Result};

const RUN_PREFIX: &str = "proofrun-run-";
/// The period of a CPU quota, in microseconds.
const CPU_PERIOD: f64 = 100_000.0;

#[derive(Clone, Copy, Debug)]
pub struct CgroupLimits {
    pub memory: u64,
    pub pids: u32,
    pub cpus: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct CgroupCounters {
    pub memory_kills: u64,
    pub refused_forks: u64,
    pub peak_memory: Option<u64>,
}

pub struct Cgroups {
    layout: Layout,
    made: AtomicU64,
}

enum Layout {
    V1(v1::Hierarchies),
    V2(v2::Subtree),
}

impl Cgroups {
    /// `Err` says why this process can have none. It may move this process, so call it before starting a template.
    pub fn acquire() -> Result<Cgroups> {
        let layout = match mounts::own_group(Some("memory"))? {
            Some(memory) => Layout::V1(v1::Hierarchies::new(&memory)?),
            None => Layout::V2(v2::Subtree::new()?),
        };
        Ok(Cgroups { layout, made: AtomicU64::new(0) })
    }

    /// The lowest memory limit on the way from this process's group to the root.
    pub fn outer_memory_limit() -> Option<u64> {
        let own = mounts::own_group(Some("memory")).ok()?.or_else(|| mounts::own_group(None).ok()?)?;
        let files =
            own.ancestors().flat_map(|group| ["memory.max", "memory.limit_in_bytes"].map(|name| group.join(name)));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    }

    /// The file that counts memory kills in this process's group, and that group's caps on memory and processes.
    pub(crate) fn own() -> Result<(File, [Option<u64>; 2])> {
        let find = |controller, names: [&str; 2]| {
            let group = mounts::own_group(Some(controller)).ok()?.or_else(|| mounts::own_group(None).ok()?)?;
            names.into_iter().map(|name| group.join(name)).find(|file| file.exists())
        };
        let number = |file: Option<PathBuf>| fs::read_to_string(file?).ok()?.trim().parse().ok();
        let caps = [find("memory", ["memory.max", "memory.limit_in_bytes"]), find("pids", ["pids.max"; 2])].map(number);
        let kills = find("memory", ["memory.events", "memory.oom_control"]).ok_or(io::ErrorKind::NotFound.into());
        Ok((kills.and_then(File::open).to("read the container's memory counters")?, caps))
    }

    pub fn caps_cpu(&self) -> bool {
        match &self.layout {
            Layout::V1(hierarchies) => hierarchies.caps_cpu(),
            Layout::V2(subtree) => subtree.caps_cpu,
        }
    }

    pub fn create(&self, limits: CgroupLimits) -> Result<Cgroup> {
        let name = self.made.fetch_add(1, Ordering::Relaxed).to_string();
        match &self.layout {
            Layout::V1(hierarchies) => hierarchies.create(&name, limits),
            Layout::V2(subtree) => subtree.create(&name, limits),
        }
    }
}

/// One sandbox's group: a folder in each hierarchy.
pub struct Cgroup {
    join: Join,
    folders: Vec<PathBuf>,
    memory_events: PathBuf,
    pids_events: PathBuf,
    /// Kept open, because on v2 a reset applies to one descriptor.
    peak: Option<File>,
}

impl Cgroup {
    fn new(join: Join, memory_events: PathBuf, pids_events: PathBuf) -> Cgroup {
        Cgroup { join, folders: Vec::new(), memory_events, pids_events, peak: None }
    }

    /// Two controllers may share a hierarchy, and so a folder.
    fn make(&mut self, folder: &Path) -> Result<()> {
        if !self.folders.iter().any(|made| made == folder) {
            fs::create_dir(folder).to(format_args!("create {}", folder.display()))?;
            self.folders.push(folder.to_owned());
        }
        Ok(())
    }

    fn watch_peak(&mut self, file: &Path) {
        self.peak = File::options().read(true).write(true).open(file).or_else(|_| File::open(file)).ok();
    }

    /// What a step needs in order to enter.
    pub(crate) fn entrances(&self) -> Result<(Join, Vec<OwnedFd>)> {
        let open = |folder: &PathBuf| match self.join {
            Join::WriteTasks => File::options().write(true).open(folder.join("tasks")).map(OwnedFd::from),
            Join::CloneInto | Join::Inherit => File::open(folder).map(OwnedFd::from),
        };
        Ok((self.join, self.folders.iter().map(open).collect::<io::Result<_>>().to("open the cgroup")?))
    }

    /// Also restarts the peak, where the kernel can (v1, or Linux 6.12).
    pub fn counters(&self) -> Result<CgroupCounters> {
        let peak_memory = self.peak.as_ref().and_then(|file| {
            let mut digits = [0; 32];
            let length = rustix::io::pread(file, &mut digits, 0).ok()?;
            let _ = rustix::io::write(file, b"0");
            str::from_utf8(&digits[..length]).ok()?.trim().parse().ok()
        });
        let memory_kills = counter(&self.memory_events, "oom_kill")?;
        Ok(CgroupCounters { memory_kills, refused_forks: counter(&self.pids_events, "max")?, peak_memory })
    }

    /// Fails where a process is still in it.
    pub fn remove(&mut self) -> Result<()> {
        self.folders.drain(..).map(|folder| remove_group(&folder)).fold(Ok(()), Result::and)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // What stays is tried again when the run's group goes.
        let _ = self.remove();
    }
}

fn counter(file: &Path, name: &str) -> Result<u64> {
    let value = fs::read_to_string(file).and_then(|text| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        value.ok_or_else(|| io::Error::other(format!("it has no {name} counter")))
    });
    value.to(format_args!("read {}", file.display()))
}

/// A process stays in its group for a moment after it has been reaped.
fn remove_group(folder: &Path) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_micros(200));
            }
            other => return other.to(format_args!("remove {}", folder.display())),
        }
    }
}

fn subgroups(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// A run's group in one hierarchy. It is locked while the run lives, so a later run can tell what a killed one left.
struct RunGroup {
    path: PathBuf,
    _lock: File,
}

impl RunGroup {
    fn new(parent: &Path) -> Result<RunGroup> {
        // Held until ours is locked, so that no other run takes it for a leftover in between.
        let turn = File::open(parent).and_then(|turn| turn.lock().map(|()| turn));
        let _turn = turn.to(format_args!("open {}", parent.display()))?;
        let is_run = |group: &PathBuf| {
            group.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(RUN_PREFIX.as_bytes()))
        };
        for group in subgroups(parent).filter(is_run) {
            if File::open(&group).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = subgroups(&group).chain([group.clone()]).try_for_each(fs::remove_dir);
            }
        }
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let path = parent.join(format!("{RUN_PREFIX}{}-{nanoseconds}", std::process::id()));
        let lock = fs::create_dir(&path).and_then(|()| File::open(&path)).and_then(|lock| lock.lock().map(|()| lock));
        Ok(RunGroup { _lock: lock.to(format_args!("create a cgroup in {}", parent.display()))?, path })
    }
}

impl Drop for RunGroup {
    fn drop(&mut self) {
        let _ = subgroups(&self.path).chain([self.path.clone()]).try_for_each(fs::remove_dir);
    }
}
