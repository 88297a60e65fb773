//! `transcript.txt`: a pair's steps as they would have looked in a terminal.

use std::fmt::Write;

use proofrun_model::text::{boundary, one_line, printable};
use proofrun_model::{StepRecord, format_duration};

/// Of each end of a long stream. All of it is in the stream's own file.
const SHOWN: usize = 32 << 10;

#[derive(Default)]
pub struct Transcript(String);

impl Transcript {
    /// The streams are as the gate cleared them, or `None` where it withheld them.
    pub fn add(&mut self, number: usize, step: &StepRecord, streams: [Option<&[u8]>; 2]) {
        let mut line = |text: &str| writeln!(self.0, "{}", text.strip_suffix('\n').unwrap_or(text)).unwrap_or(());
        line(&format!("── {}", one_line(step.title(number))));
        line(&format!("$ {}", printable(&step.command).replace('\n', "\n> ")));
        for (name, bytes) in ["stdout", "stderr"].into_iter().zip(streams) {
            match bytes {
                None => line(&format!("[{name} withheld]")),
                Some([]) => {}
                Some(bytes) => {
                    if name == "stderr" {
                        line("[stderr]");
                    }
                    if bytes.len() <= 2 * SHOWN {
                        line(&printable(bytes));
                        continue;
                    }
                    let (head, tail) = (boundary(bytes, SHOWN), boundary(bytes, bytes.len() - SHOWN));
                    line(&printable(&bytes[..head]));
                    line(&format!("[{} bytes left out]", tail - head));
                    line(&printable(&bytes[tail..]));
                }
            }
        }
        let ending = step.exit.map_or("stopped".into(), |code| format!("exit {code}"));
        line(&format!("[{ending}, {}]\n\n", format_duration(step.duration_ms)));
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}
