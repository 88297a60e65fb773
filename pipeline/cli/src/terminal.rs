//! The only place that prints. All text passes the gate, and none of it can drive a terminal or a CI runner.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use console::{Style, style};
use proofrun_model::text::printable;
use proofrun_scan::{ClearedBytes, Gate, Live, each_string};

static OUTPUT_LOST: AtomicBool = AtomicBool::new(false);
static READER_GONE: AtomicBool = AtomicBool::new(false);

pub fn has_lost_reader() -> bool {
    READER_GONE.load(Ordering::Relaxed)
}

pub fn has_lost_output() -> bool {
    OUTPUT_LOST.load(Ordering::Relaxed)
}

pub struct Terminal<'a> {
    gate: &'a Gate,
}

impl Terminal<'_> {
    pub fn new(gate: &Gate) -> Terminal<'_> {
        Terminal { gate }
    }

    /// Makes text safe to print. GitHub's runner obeys `##[` anywhere in a line and `::` at its start; Azure's, `##vso[`.
    pub fn safe(&self, text: &str) -> String {
        let text = printable(&**self.gate.mask(text)).replace("##[", "##\\[").replace("##vso[", "##vso\\[");
        let defuse = |line: &str| {
            if line.trim_start().starts_with("::") { line.replacen("::", "\\::", 1) } else { line.to_owned() }
        };
        text.split_inclusive('\n').map(defuse).collect()
    }

    /// The same for a message about this machine, in which its names are hidden too.
    pub fn safe_message(&self, text: &str) -> String {
        self.safe(&self.gate.mask_message(text))
    }

    pub fn styled(&self, text: &str, style: &Style) -> String {
        style.apply_to(self.safe(text)).to_string()
    }

    /// For text that is made of safe parts and colours. The whole passes the gate once more.
    pub fn write(&self, safe: &str) {
        print(&self.gate.mask(&format!("{safe}\n")));
    }

    pub fn line(&self, text: &str) {
        self.write(&self.safe_message(text));
    }

    /// For output that must be shown as it comes. Give what that clears to [`print`].
    pub fn live(&self) -> Live<'_> {
        Live::new(self.gate)
    }

    pub fn json(&self, mut value: serde_json::Value) {
        each_string(&mut value, &mut |text| *text = self.gate.mask(text).into_string());
        self.write(&value.to_string().replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b"));
    }

    /// Writes one line of the log to standard error.
    pub fn log(&self, line: &str) {
        let _ = writeln!(io::stderr(), "{}", self.safe_message(line));
    }

    pub fn error(&self, message: &str) {
        let _ = writeln!(io::stderr(), "{} {}", style("error:").red().bold().for_stderr(), self.safe_message(message));
    }
}

/// The one way to standard output. A reader that has gone away is no reason to stop a run.
pub fn print(cleared: &ClearedBytes) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(cleared).and_then(|()| stdout.flush()) {
        (if error.kind() == io::ErrorKind::BrokenPipe { &READER_GONE } else { &OUTPUT_LOST })
            .store(true, Ordering::Relaxed);
    }
}

/// For what is printed outside a run: with the policy of the project around `start`, if that can be read.
pub fn gate_near(start: Option<&Path>) -> Gate {
    Gate::new(&proofrun_config::policy_near(start).unwrap_or_default().0, &proofrun_config::this_host(), &[])
}

/// Relative to the current folder where that is shorter.
pub fn shown(path: &Path) -> String {
    let relative = std::env::current_dir()
        .ok()
        .filter(|_| path.is_absolute())
        .map(|current| proofrun_config::relative_to(&current, path));
    let shorter = relative.as_deref().filter(|relative| relative.as_os_str().len() < path.as_os_str().len());
    shorter.unwrap_or(path).display().to_string()
}
