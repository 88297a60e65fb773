//! A run's events as lines of JSON.

use std::sync::Mutex;

use proofrun_model::{Event, Status};
use serde_json::Value;

use crate::terminal::Terminal;

/// Prints each event as one line of JSON.
pub struct JsonEvents<'a> {
    terminal: Terminal<'a>,
    /// The events that quote what a pair printed. They wait until all pairs have run, because a later pair may show
    /// that a value in them is a secret.
    held: Mutex<Vec<Value>>,
}

impl<'a> JsonEvents<'a> {
    pub fn new(terminal: Terminal<'a>) -> JsonEvents<'a> {
        JsonEvents { terminal, held: Mutex::default() }
    }

    pub fn show(&self, event: &Event) {
        if event.follows_the_pairs() {
            self.release();
        }
        let quotes_output = match event {
            Event::Progress { .. } => return,
            Event::Note { message } => {
                return self.print(&Event::Note { message: &self.terminal.safe_message(message) });
            }
            Event::Pair { entry, summary: Some(summary) } => {
                matches!(entry.status, Status::Fail | Status::Blocked)
                    || !entry.receipt.is_empty()
                    || summary.steps.iter().any(|step| step.stdout.tail.is_some())
            }
            Event::Flaky { .. } => true,

            _ => false,
        };
        if quotes_output {
            self.held.lock().expect("pushing does not panic").extend(serde_json::to_value(event));
        } else {
            self.print(event);
        }
    }

    fn print(&self, event: &Event) {
        self.terminal.json(serde_json::to_value(event).unwrap_or_default());
    }

    /// Prints the events that have been held back.
    fn release(&self) {
        for event in self.held.lock().expect("pushing does not panic").drain(..) {
            self.terminal.json(event);
        }
    }
}

impl Drop for JsonEvents<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
