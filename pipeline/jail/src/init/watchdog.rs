//! Samples what a sandbox uses. It always watches the disk; without a cgroup it also holds memory and processes.

use std::fs;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use super::setup::{SCRATCH, SHM};
use crate::wire::{CellSpec, Ended, Watch};

const DISK_INTERVAL: Duration = Duration::from_millis(50);
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// Samples a sandbox at intervals, and remembers which caps it has seen exceeded.
pub(super) struct Watchdog<'a> {
    cell: &'a CellSpec,
    /// When the next sample is to be taken.
    due: Instant,
    seen: Ended,
    /// A container's counter of memory kills, and where it stood at first.
    kills: Option<(OwnedFd, u64)>,
}

impl Watchdog<'_> {
    pub fn new(cell: &CellSpec, kills: Option<OwnedFd>) -> Watchdog<'_> {
        let kills = kills.map(|file| {
            let first = memory_kills(&file);
            (file, first)
        });
        Watchdog { cell, due: Instant::now() + WATCH_INTERVAL, seen: Ended::default(), kills }
    }

    pub fn until_due(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// Takes a sample if one is due, and returns whether every process must now be killed.
    pub fn sample_if_due(&mut self) -> bool {
        let started = Instant::now();
        if started < self.due {
            return false;
        }
        self.sample();
        // With many processes a sample is slow. Limit it to a fifth of one CPU.
        let interval = if self.cell.watch.is_some() { WATCH_INTERVAL } else { DISK_INTERVAL };
        self.due = started + interval.max(5 * started.elapsed());
        self.seen.over_memory || self.seen.over_pids
    }

    /// Records the kernel's own peak for a process that has exited, which catches a spike between two samples.
    pub fn note_resident(&mut self, bytes: u64) {
        if let Some(watch) = self.cell.watch {
            self.note_memory(watch, bytes);
        }
    }

    /// Takes a last sample for a step, and starts the next step's peak afresh.
    pub fn report(&mut self) -> Ended {
        self.seen.over_memory |= self.kills.as_ref().is_some_and(|(file, first)| memory_kills(file) > *first);
        self.sample();
        Ended { peak_memory: self.seen.peak_memory.take(), ..self.seen }
    }

    fn sample(&mut self) {
        let [Ok(disk), Ok(shm)] = [SCRATCH, SHM].map(rustix::fs::statvfs) else { return };
        let blocks = disk.f_blocks - disk.f_bfree + shm.f_blocks - shm.f_bfree;
        self.seen.disk_full |= blocks >= disk.f_blocks || disk.f_ffree == 0 || shm.f_ffree == 0;
        let Some(watch) = self.cell.watch else { return };

        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids: Vec<u32> =
            pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|pid| *pid != 1).collect();
        let [threads, anonymous, shared] = totals(&pids, "status", ["Threads:", "RssAnon:", "RssShmem:"]);
        self.seen.over_pids |= threads > u64::from(watch.pids);

        let files = blocks * disk.f_frsize;
        // Shared memory may be mapped files of the tmpfs, so it counts only where it is the larger.
        let used = |anonymous: u64, shared: u64| anonymous * 1024 + files.max(shared * 1024);
        let mut memory = used(anonymous, shared);
        if memory > watch.memory {
            // That counted pages twice which forks still share. The exact figure is slow, so it is asked for only now.
            let [anonymous, shared] = totals(&pids, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]);
            memory = used(anonymous, shared);
        }
        self.note_memory(watch, memory);
    }

    fn note_memory(&mut self, watch: Watch, bytes: u64) {
        self.seen.peak_memory = self.seen.peak_memory.max(Some(bytes));
        self.seen.over_memory |= bytes > watch.memory;
    }
}

/// Reads from a cgroup's counters how many processes were killed for lack of memory.
fn memory_kills(counters: &OwnedFd) -> u64 {
    let mut text = [0; 512];
    let length = rustix::io::pread(counters, &mut text, 0).unwrap_or(0);
    String::from_utf8_lossy(&text[..length])
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
        .unwrap_or(0)
}

/// Sums the named fields of one `/proc/PID` file over processes. One that has just exited counts as nothing.
fn totals<const N: usize>(pids: &[u32], file: &str, fields: [&str; N]) -> [u64; N] {
    let mut sums = [0; N];
    for pid in pids {
        let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        for line in String::from_utf8_lossy(&bytes).lines() {
            let mut words = line.split_whitespace();
            let field = words.next().and_then(|name| fields.iter().position(|field| *field == name));
            if let Some(index) = field {
                sums[index] += words.next().and_then(|value| value.parse().ok()).unwrap_or(0);
            }
        }
    }
    sums
}
