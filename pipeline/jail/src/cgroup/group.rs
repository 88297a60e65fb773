//! The cgroup of one sandbox.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::wire::Join;
use crate::{Operation, Result};

/// The caps of one sandbox: bytes of memory, processes and CPUs.
#[derive(Clone, Copy, Debug)]
pub struct CgroupLimits {
    pub memory: u64,
    pub pids: u32,
    pub cpus: Option<f64>,
}

/// What the kernel has counted for one sandbox.
#[derive(Clone, Copy, Debug)]
pub struct CgroupCounters {
    pub memory_kills: u64,
    pub refused_forks: u64,
    pub peak_memory: Option<u64>,
}

/// One sandbox's group: a folder in each hierarchy.
pub struct Cgroup {
    join: Join,
    folders: Vec<PathBuf>,
    memory_events: PathBuf,
    pids_events: PathBuf,
    /// The file that holds the peak of memory. It stays open, because on v2 a reset applies to one descriptor.
    peak: Option<File>,
}

impl Cgroup {
    pub(super) fn new(join: Join, memory_events: PathBuf, pids_events: PathBuf) -> Cgroup {
        Cgroup { join, folders: Vec::new(), memory_events, pids_events, peak: None }
    }

    /// Creates one of the group's folders, unless it has that one. Two controllers may share a hierarchy, and so a
    /// folder.
    pub(super) fn make(&mut self, folder: &Path) -> Result<()> {
        if !self.folders.iter().any(|made| made == folder) {
            fs::create_dir(folder).to(format_args!("create {}", folder.display()))?;
            self.folders.push(folder.to_owned());
        }
        Ok(())
    }

    pub(super) fn watch_peak(&mut self, file: &Path) {
        self.peak = File::options().read(true).write(true).open(file).or_else(|_| File::open(file)).ok();
    }

    /// Returns how a step enters the group, and the descriptors that it needs for that.
    pub(crate) fn entrances(&self) -> Result<(Join, Vec<OwnedFd>)> {
        let open = |folder: &PathBuf| match self.join {
            Join::WriteTasks => File::options().write(true).open(folder.join("tasks")).map(OwnedFd::from),
            Join::CloneInto | Join::Inherit => File::open(folder).map(OwnedFd::from),
        };
        Ok((self.join, self.folders.iter().map(open).collect::<io::Result<_>>().to("open the cgroup")?))
    }

    /// Reads the counters. It also restarts the peak, where the kernel can (v1, or Linux 6.12).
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

    /// Removes the group. It fails where a process is still in it.
    pub fn remove(&mut self) -> Result<()> {
        let mut result = Ok(());
        for folder in self.folders.drain(..) {
            result = result.and(remove_group(&folder));
        }
        result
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

/// Removes a group's folder. It tries for a while, because a process stays in its group for a moment after it has been
/// reaped.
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
