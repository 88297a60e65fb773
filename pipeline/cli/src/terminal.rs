//! The only place that prints. All text passes the gate, and none of it can drive a terminal or a CI runner.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use console::{Style, style};
use proofrun_model::text::printable;
use proofrun_scan::{ClearedBytes, Gate, Live, each_string};

use crate::stalling::write_unless_stalled;

static OUTPUT_LOST: AtomicBool = AtomicBool::new(false);
static READER_GONE: AtomicBool = AtomicBool::new(false);

/// Whether the reader of standard output has closed its pipe.
pub fn has_lost_reader() -> bool {
    READER_GONE.load(Ordering::Relaxed)
}

/// Whether a write to standard output has failed for another reason, such as a full disk.
pub fn has_lost_output() -> bool {
    OUTPUT_LOST.load(Ordering::Relaxed)
}

/// Prints text through a gate, which redacts secrets.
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

    /// Makes a message about this machine safe to print. The machine's own names are hidden too.
    pub fn safe_message(&self, text: &str) -> String {
        self.safe(&self.gate.mask_message(text))
    }

    pub fn styled(&self, text: &str, style: &Style) -> String {
        style.apply_to(self.safe(text)).to_string()
    }

    /// Prints a line that is made of safe parts and colours. The whole passes the gate once more.
    pub fn write(&self, safe: &str) {
        print(&self.gate.mask(&format!("{safe}\n")));
    }

    /// Makes a message safe, and prints it.
    pub fn line(&self, text: &str) {
        self.write(&self.safe_message(text));
    }

    /// Returns a buffer for output that must be shown as it comes. Pass what it releases to [`print`].
    pub fn live(&self) -> Live<'_> {
        Live::new(self.gate)
    }

    /// Prints a JSON value on one line, with each string in it redacted.
    pub fn json(&self, mut value: serde_json::Value) {
        each_string(&mut value, &mut |text| *text = self.gate.mask(text).into_string());
        self.write(&value.to_string().replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b"));
    }

    /// Writes one line of the log to standard error.
    pub fn log(&self, line: &str) {
        let _ = write_unless_stalled(io::stderr().lock(), format!("{}\n", self.safe_message(line)).as_bytes());
    }

    /// Writes an error to standard error.
    pub fn error(&self, message: &str) {
        let _ = writeln!(io::stderr(), "{} {}", style("error:").red().bold().for_stderr(), self.safe_message(message));
    }
}

/// Writes to standard output, which nothing else does. A reader that has gone away is no reason to stop a run.
pub fn print(cleared: &ClearedBytes) {
    if let Err(error) = write_unless_stalled(io::stdout().lock(), cleared) {
        let flag = if error.kind() == io::ErrorKind::BrokenPipe { &READER_GONE } else { &OUTPUT_LOST };
        flag.store(true, Ordering::Relaxed);
    }
}

/// Returns the gate for what is printed outside a run. It has the policy of the project around `start`, if that can be
/// read.
pub fn gate_near(start: Option<&Path>) -> Gate {
    Gate::new(&proofrun_config::policy_near(start).unwrap_or_default().0, &proofrun_config::this_host(), &[])
}

/// Formats a path for the user, relative to the current folder where that is shorter.
pub fn shown(path: &Path) -> String {
    if path.is_absolute()
        && let Ok(current) = std::env::current_dir()
    {
        let relative = proofrun_config::relative_to(&current, path);
        if relative.as_os_str().len() < path.as_os_str().len() {
            return relative.display().to_string();
        }
    }
    path.display().to_string()
}
