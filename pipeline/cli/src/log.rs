//! The log on standard error. It always says what a run is waiting for, and under `--verbose` what it does and why.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use proofrun_scan::Gate;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::time::Uptime;
use tracing_subscriber::layer::SubscriberExt;

use crate::terminal::{Terminal, gate_near};

/// The gate that each line passes. Until a run has one that knows its secrets, it is made from the project's policy.
static GATE: Mutex<Option<Arc<Gate>>> = Mutex::new(None);

/// Starts the log. `start` is the folder of `-C`.
pub fn start(verbose: bool, start: Option<PathBuf>) {
    // Libraries log requests and headers, which are no help to a user.
    let own_crates = Targets::new().with_target("proofrun", if verbose { Level::DEBUG } else { Level::WARN });
    let lines = tracing_subscriber::fmt::layer()
        .with_timer(Uptime::default())
        .with_level(false)
        .with_target(false)
        .with_writer(move || GatedWriter { start: start.clone() });
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(own_crates))
        .expect("the log is started once");
}

/// Makes every later line pass this gate, which knows a run's secrets.
pub fn use_gate(gate: &Arc<Gate>) {
    *GATE.lock().expect("nothing panics while it holds the gate") = Some(gate.clone());
}

/// Writes to standard error through the gate.
struct GatedWriter {
    start: Option<PathBuf>,
}

impl Write for GatedWriter {
    /// Writes one line. The log hands over one whole line at a time.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut gate = GATE.lock().expect("nothing panics while it holds the gate");
        let gate = gate.get_or_insert_with(|| Arc::new(gate_near(self.start.as_deref())));
        Terminal::new(gate).log(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
