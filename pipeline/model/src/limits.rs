//! The caps of one sandbox.

use std::time::Duration;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The most that one sandbox may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The memory in bytes, with no swap. Files written count towards it.
    pub memory: u64,
    /// The number of CPUs. `None` allows every CPU of the host.
    pub cpus: Option<f64>,
    pub pids: u32,
    pub disk: u64,
    /// The number of bytes that each stream of each step may print.
    pub output: u64,
    /// The time that each step may take.
    pub timeout: Duration,
}

impl Limits {
    /// The default caps of a pair.
    pub const PAIR: Limits = Limits {
        memory: 2 * GIB,
        cpus: Some(2.0),
        pids: 1024,
        disk: GIB,
        output: 64 * MIB,
        timeout: Duration::from_secs(30),
    };

    /// The default caps of a build.
    pub const BUILD: Limits = Limits {
        memory: 8 * GIB,
        cpus: None,
        pids: 4096,
        disk: 8 * GIB,
        output: 64 * MIB,
        timeout: Duration::from_secs(30 * 60),
    };
}

impl Default for Limits {
    fn default() -> Limits {
        Limits::PAIR
    }
}

/// Formats a size in binary units, such as `512 MiB`.
pub fn format_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// Formats a duration for people, such as `40 ms`, `1.5 s` or `2 min 5 s`.
pub fn format_duration(milliseconds: f64) -> String {
    if milliseconds < 999.5 {
        format!("{milliseconds:.0} ms")
    } else if milliseconds < 59_950.0 {
        format!("{:.1} s", milliseconds / 1000.0)
    } else {
        let seconds = (milliseconds / 1000.0).round() as u64;
        format!("{} min {} s", seconds / 60, seconds % 60)
    }
}

/// Converts a duration to what a bundle stores: milliseconds, to the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
