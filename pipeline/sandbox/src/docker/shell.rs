//! A shell in a container that runs `agent.sh`, and the markers by which it says where a step's output ends.
//!
//! Docker's own exec cannot be killed, costs 40 ms, and ends late if a child holds its pipes. So the container's pid 1
//! runs the steps itself. Only once a step has left something in the background, which keeps that shell's streams,
//! does the next step get a new shell through exec.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::container::LogOutput;
use futures_util::StreamExt;
use proofrun_model::{Problem, inside};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::daemon::{Daemon, PATIENCE, unique_name};
use crate::{Error, OutputSink, Process, Result, Stream};

/// `read` takes one byte at a time, so it never swallows a line that is meant for the guard.
pub(super) const COMMAND: [&str; 3] =
    ["sh", "-c", "exec 3>&1 4>&2 >/dev/null 2>&1; NL='\n'; while IFS= read -r line; do eval \"$line\"; done"];

type Output = Pin<Box<dyn futures_util::Stream<Item = Result<LogOutput, bollard::errors::Error>> + Send>>;

pub(super) struct Shell<'a> {
    daemon: &'a Daemon,
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: mpsc::Receiver<LogOutput>,
    /// Off between requests, when output can only come from the background and is thrown away.
    listening: Arc<AtomicBool>,
    streams: [Marked; 2],
}

pub(super) enum Heard {
    Nothing,
    Facts(Facts),
    /// The shell is gone.
    End,
}

impl<'a> Shell<'a> {
    pub fn new(daemon: &'a Daemon, input: Pin<Box<dyn AsyncWrite + Send>>, mut frames: Output) -> Shell<'a> {
        let (sender, output) = mpsc::channel(16);
        let listening = Arc::new(AtomicBool::new(false));
        let wanted = listening.clone();
        daemon.spawn(async move {
            while let Some(Ok(frame)) = frames.next().await {
                if wanted.load(Ordering::SeqCst) {
                    let _ = sender.send(frame).await;
                }
            }
        });
        Shell { daemon, input, output, listening, streams: Default::default() }
    }

    pub fn load_agent(&mut self, writable: &[&str]) -> Result<()> {
        self.send(&agent(writable))
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        self.write(&format!("{line}\n"))
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        let written = self.daemon.within(PATIENCE, async {
            self.input.write_all(text.as_bytes()).await?;
            self.input.flush().await
        });
        let written = written.unwrap_or(Err(std::io::ErrorKind::TimedOut.into()));
        written.map_err(|error| {
            Error::Unavailable(Problem::new(format!("the connection to the container was lost: {error}")))
        })
    }

    /// Calls a function of the agent, which answers with a marker.
    pub fn call(&mut self, function: &str, arguments: &[String]) -> Result<()> {
        let marker = new_marker();
        self.expect([&marker; 2].map(|marker| Marked::new(marker)));
        self.send(&call(function, &marker, arguments))
    }

    fn expect(&mut self, streams: [Marked; 2]) {
        self.streams = streams;
        while self.output.try_recv().is_ok() {}
        self.listening.store(true, Ordering::SeqCst);
    }

    pub fn start(&mut self, process: Process) -> Result<()> {
        self.call("step", &arguments_of(process))
    }

    /// Starts a process that takes up this shell until it ends. The answer holds its `pid`.
    pub fn serve(&mut self, process: Process, log: &str) -> Result<()> {
        self.send(&format!("log={}", quote(log)))?;
        self.call("serve", &arguments_of(process))
    }

    /// For a shell that runs the script's command. A terminal has one stream.
    pub fn start_on_terminal(&mut self, script: &TerminalScript) -> Result<()> {
        self.expect([Marked::new(&script.end), Marked { found: true, held: b"\n".into(), ..Marked::default() }]);
        self.write("\x04")
    }

    /// Hands on one piece of output, if one comes within `patience`.
    pub fn listen(&mut self, patience: Duration, output: OutputSink) -> Heard {
        let (stream, bytes) = match self.daemon.within(patience, self.output.recv()) {
            None => return Heard::Nothing,
            Some(Some(LogOutput::StdErr { message })) => (Stream::Stderr, message),
            Some(Some(other)) => (Stream::Stdout, other.into_bytes()),
            Some(None) => {
                [Stream::Stdout, Stream::Stderr]
                    .into_iter()
                    .zip(&mut self.streams)
                    .for_each(|(stream, marked)| output(stream, &marked.rest()));
                return Heard::End;
            }
        };
        self.streams[usize::from(stream == Stream::Stderr)].feed(&bytes, |bytes| output(stream, bytes));
        let [Some(facts), Some(_)] = self.streams.each_ref().map(Marked::trailer) else { return Heard::Nothing };
        let facts = Facts::parse(&String::from_utf8_lossy(facts));
        self.listening.store(false, Ordering::SeqCst);
        // Frees the reader, which may be waiting for room.
        while self.output.try_recv().is_ok() {}
        Heard::Facts(facts)
    }

    /// Listens until the answer, the end, or the deadline.
    pub fn finish(&mut self, patience: Duration, output: OutputSink) -> Heard {
        let deadline = std::time::Instant::now() + patience;
        loop {
            let left = deadline.saturating_duration_since(std::time::Instant::now());
            match self.listen(left, output) {
                Heard::Nothing if !left.is_zero() => {}
                heard => return heard,
            }
        }
    }
}

/// Its first byte is one that no screen shows, because output that could be its start is held back.
fn new_marker() -> String {
    format!("\x1e{}", unique_name("end"))
}

fn agent(writable: &[&str]) -> String {
    let code: Vec<&str> =
        include_str!("agent.sh").lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    format!("writable={}; eval {}", quote(&writable.join(" ")), quote(&code.join("\n")))
}

fn call(function: &str, marker: &str, arguments: &[String]) -> String {
    format!("{function} {marker} {}", arguments.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" "))
}

fn arguments_of(Process { argv, env, secrets, cwd, stdin, .. }: Process) -> Vec<String> {
    // `env` would show them in its own command line.
    const TAKE_SECRETS: [&str; 4] =
        ["sh", "-c", "NL='\n'; IFS= read -r line <&6; exec 6<&-; eval \"$line\"; exec \"$@\"", "sh"];
    let stdin = stdin.replace('\\', "\\\\").replace('\0', "\\0000");
    let (hidden, plain): (Vec<_>, Vec<_>) = env.iter().partition(|(name, _)| secrets.contains(name));
    let exports: String = hidden.iter().map(|(name, value)| format!("export {name}={}; ", quote(value))).collect();
    let first = TAKE_SECRETS.into_iter().filter(|_| !hidden.is_empty()).map(String::from);
    let variables = plain.iter().map(|(name, value)| format!("{name}={value}"));
    [cwd, stdin, exports].into_iter().chain(variables).chain(first).chain(argv).collect()
}

/// A step on a terminal. It reaches the shell as a file, because a terminal would echo it and cut its long lines.
pub(super) struct TerminalScript {
    pub path: String,
    pub text: String,
    end: String,
}

impl TerminalScript {
    pub fn new(process: Process, writable: &[&str]) -> TerminalScript {
        let (path, end) = (format!("{}/terminal", inside::OWN), new_marker());
        let step = call("on_terminal", &end, &arguments_of(process));
        // One compound command, so that the shell has read it all before it empties the file.
        let text = format!("{{ : >{path}; NL='\n'; exec 3>&1 >/dev/null 2>&1; {}; {step}; }}\n", agent(writable));
        TerminalScript { path, text, end }
    }

    /// The terminal gets its size only once this has started. An end of file then lets `read` return, with no echo.
    pub fn command(&self) -> [&str; 4] {
        ["sh", "-c", "read -r _; . \"$0\"", &self.path]
    }
}

/// One word for the shell, on one line.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''").replace('\n', "'\"$NL\"'"))
}

/// A stream in which a marker ends the output, followed by one line.
#[derive(Default)]
struct Marked {
    marker: Vec<u8>,
    /// What may be the start of the marker or, once that is found, what follows it.
    held: Vec<u8>,
    found: bool,
}

impl Marked {
    fn new(marker: &str) -> Marked {
        Marked { marker: marker.into(), ..Marked::default() }
    }

    fn feed(&mut self, bytes: &[u8], mut output: impl FnMut(&[u8])) {
        if self.trailer().is_some() {
            return;
        }
        self.held.extend_from_slice(bytes);
        if self.found {
            return;
        }
        let at = memchr::memmem::find(&self.held, &self.marker);
        self.found = at.is_some();
        let partial =
            || (1..self.marker.len()).rev().find(|length| self.held.ends_with(&self.marker[..*length])).unwrap_or(0);
        let end = at.unwrap_or_else(|| self.held.len() - partial());
        output(&self.held[..end]);
        self.held.drain(..end + if self.found { self.marker.len() } else { 0 });
    }

    fn trailer(&self) -> Option<&[u8]> {
        memchr::memchr(b'\n', &self.held).filter(|_| self.found).map(|end| &self.held[..end])
    }

    fn rest(&mut self) -> Vec<u8> {
        if self.found { Vec::new() } else { std::mem::take(&mut self.held) }
    }
}

/// What the agent measured: rows of words, by their first word.
#[derive(Default)]
pub(super) struct Facts(HashMap<String, Vec<String>>);

impl Facts {
    fn parse(line: &str) -> Facts {
        let mut facts = Facts::default();
        for (name, row) in line.split(';').filter_map(|row| row.split_once(' ')) {
            facts.0.entry(name.into()).or_default().extend(row.split_whitespace().map(str::to_owned));
        }
        facts
    }

    /// The numbers under the first of `names` that is there.
    pub fn numbers(&self, names: &[&str]) -> Vec<u64> {
        self.words(names).iter().filter_map(|word| word.parse().ok()).collect()
    }

    pub fn number(&self, names: &[&str]) -> Option<u64> {
        self.words(names).first()?.parse().ok()
    }

    pub fn counter(&self, names: &[&str], key: &str) -> u64 {
        self.words(names)
            .iter()
            .skip_while(|word| *word != key)
            .nth(1)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0)
    }

    fn words(&self, names: &[&str]) -> &[String] {
        names.iter().find_map(|name| self.0.get(*name)).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn output_ends_at_the_marker_however_it_is_split(before in "(end|en|-|x|\n){0,12}", size in 1..9usize) {
            let (mut marked, mut seen) = (Marked::new("end-1"), Vec::new());
            for chunk in format!("{before}end-1;exit 7\nlate").as_bytes().chunks(size) {
                marked.feed(chunk, |bytes| seen.extend_from_slice(bytes));
            }
            prop_assert_eq!((&seen[..], marked.trailer()), (before.as_bytes(), Some(&b";exit 7"[..])));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..ProptestConfig::default() })]
        #[test]
        fn a_real_shell_reads_a_quoted_word_back(text in "([ -~\n\t\r\u{1}é\u{81}…]|\\PC){0,40}") {
            let mut shell = std::process::Command::new(COMMAND[0]);
            shell.args(&COMMAND[1..]).stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped());
            let child = shell.spawn().unwrap();
            std::io::Write::write_all(&mut child.stdin.as_ref().unwrap(), format!("printf %s {} >&3\n", quote(&text)).as_bytes()).unwrap();
            prop_assert_eq!(child.wait_with_output().unwrap().stdout, text.into_bytes());
        }
    }
}
