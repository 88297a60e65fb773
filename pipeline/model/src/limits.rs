//! The caps of one sandbox.

use std::time::Duration;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Bytes, with no swap. Files written count towards it.
    pub memory: u64,
    /// `None` is every CPU of the host.
    pub cpus: Option<f64>,
    pub pids: u32,
    pub disk: u64,
    /// Bytes for each stream of each step.
    pub output: u64,
    /// For each step.
    pub timeout: Duration,
}

impl Limits {
    pub const PAIR: Limits = Limits {
        memory: 2 * GIB,
        cpus: Some(2.0),
        pids: 1024,
        disk: GIB,
        output: 64 * MIB,
        timeout: Duration::from_secs(30),
    };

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

pub fn format_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

pub fn format_duration(milliseconds: f64) -> String {
    match milliseconds {
        ms if ms < 999.5 => format!("{ms:.0} ms"),
        ms if ms < 59_950.0 => format!("{:.1} s", ms / 1000.0),
        ms => format!("{} min {} s", (ms / 1000.0).round() as u64 / 60, (ms / 1000.0).round() as u64 % 60),
    }
}

/// A duration as stored in a bundle: milliseconds, to the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
