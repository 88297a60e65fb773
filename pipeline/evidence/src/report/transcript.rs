//! `transcript.txt`: a pair's steps as they would have looked in a terminal.

use proofrun_model::text::{boundary, one_line, printable};
use proofrun_model::{StepRecord, format_duration};

/// How many bytes are shown of each end of a long stream. All of it is in the stream's own file.
const SHOWN: usize = 32 << 10;

/// The text of a transcript, which grows by one step at a time.
#[derive(Default)]
pub struct Transcript(String);

impl Transcript {
    /// Adds a step. `streams` are its stdout and stderr as the gate cleared them, or `None` where it withheld one.
    pub fn add(&mut self, number: usize, step: &StepRecord, streams: [Option<&[u8]>; 2]) {
        self.add_line(&format!("── {}", one_line(step.title(number))));
        self.add_line(&format!("$ {}", printable(&step.command).replace('\n', "\n> ")));
        let [stdout, stderr] = streams;
        self.add_stream("stdout", stdout);
        if stderr.is_some_and(|bytes| !bytes.is_empty()) {
            self.add_line("[stderr]");
        }
        self.add_stream("stderr", stderr);
        let ending = step.exit.map_or("stopped".into(), |code| format!("exit {code}"));
        self.add_line(&format!("[{ending}, {}]\n\n", format_duration(step.duration_ms)));
    }

    fn add_stream(&mut self, name: &str, stream: Option<&[u8]>) {
        match stream {
            None => self.add_line(&format!("[{name} withheld]")),
            Some([]) => {}
            Some(bytes) if bytes.len() <= 2 * SHOWN => self.add_line(&printable(bytes)),
            Some(bytes) => {
                let (head, tail) = (boundary(bytes, SHOWN), boundary(bytes, bytes.len() - SHOWN));
                self.add_line(&printable(&bytes[..head]));
                self.add_line(&format!("[{} bytes left out]", tail - head));
                self.add_line(&printable(&bytes[tail..]));
            }
        }
    }

    /// Adds `text`, with a line break at its end if it has none.
    fn add_line(&mut self, text: &str) {
        self.0.push_str(text.strip_suffix('\n').unwrap_or(text));
        self.0.push('\n');
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}
