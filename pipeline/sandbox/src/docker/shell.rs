//! A shell in a container that runs `agent.sh`, and the markers by which it says where a step's output ends.
//!
//! Docker's own exec cannot be killed, costs 40 ms, and ends late if a child holds its pipes. So the container's pid 1
//! runs the steps itself. Only once a step has left something in the background, which holds that shell's streams,
//! does the next step get a new shell through exec.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::container::LogOutput;
use futures_util::StreamExt;
use proofrun_model::inside;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::daemon::{Daemon, TIMEOUT, unique_name};
use super::facts::Facts;
use super::marked::Marked;
use crate::{Error, OutputSink, Process, Result, Stream};

/// The command of a shell that evaluates each line that it is sent. `read` takes one byte at a time, so it never
/// swallows a line that is meant for the guard.
pub(super) const COMMAND: [&str; 3] =
    ["sh", "-c", "exec 3>&1 4>&2 >/dev/null 2>&1; NL='\n'; while IFS= read -r line; do eval \"$line\"; done"];

/// The exit code of a process that was killed, as happens when memory runs out.
pub(super) const KILLED: i32 = 137;

type Output = Pin<Box<dyn futures_util::Stream<Item = Result<LogOutput, bollard::errors::Error>> + Send>>;

/// The connection to one shell in a container.
pub(super) struct Shell<'a> {
    daemon: &'a Daemon,
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: mpsc::Receiver<LogOutput>,
    /// Whether output is wanted. It is off between requests, when output can only come from the background and is
    /// thrown away.
    listening: Arc<AtomicBool>,
    /// The stdout and stderr of the current request.
    streams: [Marked; 2],
}

/// What came of listening to a shell.
pub(super) enum Heard {
    /// The answer is not complete yet.
    Nothing,
    /// The agent has answered.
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

    /// Defines the functions of `agent.sh` in the shell.
    pub fn load_agent(&mut self, writable: &[&str]) -> Result<()> {
        self.send(&agent(writable))
    }

    /// Sends one line for the shell to evaluate.
    pub fn send(&mut self, line: &str) -> Result<()> {
        self.write(&format!("{line}\n"))
    }

    /// Writes `text` to the shell's input as it is.
    pub fn write(&mut self, text: &str) -> Result<()> {
        let written = self.daemon.within(TIMEOUT, async {
            self.input.write_all(text.as_bytes()).await?;
            self.input.flush().await
        });
        let written = written.unwrap_or(Err(std::io::ErrorKind::TimedOut.into()));
        written.map_err(|error| Error::unavailable(format!("the connection to the container was lost: {error}")))
    }

    /// Calls a function of the agent, which answers with a marker.
    pub fn call(&mut self, function: &str, arguments: &[String]) -> Result<()> {
        let marker = new_marker();
        self.expect([&marker; 2].map(|marker| Marked::new(marker)));
        self.send(&call(function, &marker, arguments))
    }

    /// Throws away old output, and starts listening for the answer to a new request.
    fn expect(&mut self, streams: [Marked; 2]) {
        self.streams = streams;
        while self.output.try_recv().is_ok() {}
        self.listening.store(true, Ordering::SeqCst);
    }

    /// Starts a step. The answer comes at its end, and holds its `exit` code.
    pub fn start(&mut self, process: Process) -> Result<()> {
        self.call("step", &arguments_of(process))
    }

    /// Starts a process that takes up this shell until it ends. The answer holds its `pid`.
    pub fn serve(&mut self, process: Process, log: &str) -> Result<()> {
        self.send(&format!("log={}", quote(log)))?;
        self.call("serve", &arguments_of(process))
    }

    /// Starts the step in a shell that runs the script's command. A terminal has only one stream, so stderr counts as
    /// ended.
    pub fn start_on_terminal(&mut self, script: &TerminalScript) -> Result<()> {
        self.expect([Marked::new(&script.end), Marked::ended()]);
        self.write("\x04")
    }

    /// Hands on one piece of output, if one comes within `timeout`.
    pub fn listen(&mut self, timeout: Duration, output: OutputSink) -> Heard {
        let (stream, bytes) = match self.daemon.within(timeout, self.output.recv()) {
            None => return Heard::Nothing,
            Some(Some(LogOutput::StdErr { message })) => (Stream::Stderr, message),
            Some(Some(other)) => (Stream::Stdout, other.into_bytes()),
            Some(None) => {
                let [stdout, stderr] = &mut self.streams;
                output(Stream::Stdout, &stdout.rest());
                output(Stream::Stderr, &stderr.rest());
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
    pub fn finish(&mut self, timeout: Duration, output: OutputSink) -> Heard {
        let deadline = std::time::Instant::now() + timeout;
        loop {
            let left = deadline.saturating_duration_since(std::time::Instant::now());
            match self.listen(left, output) {
                Heard::Nothing if !left.is_zero() => {}
                heard => return heard,
            }
        }
    }
}

/// Returns a random marker. Its first byte is one that no screen shows, because output that could be its start is held
/// back.
fn new_marker() -> String {
    format!("\x1e{}", unique_name("end"))
}

/// Returns `agent.sh` as one line, without its comments.
fn agent(writable: &[&str]) -> String {
    let code: Vec<&str> =
        include_str!("agent.sh").lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    format!("writable={}; eval {}", quote(&writable.join(" ")), quote(&code.join("\n")))
}

/// Returns the line that calls one of the agent's functions.
fn call(function: &str, marker: &str, arguments: &[String]) -> String {
    format!("{function} {marker} {}", arguments.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" "))
}

/// Returns the arguments with which the agent's `step`, `serve` and `on_terminal` take a process.
fn arguments_of(process: Process) -> Vec<String> {
    // Secrets come through a descriptor, because `env` would show them in its own command line.
    const TAKE_SECRETS: [&str; 4] =
        ["sh", "-c", "NL='\n'; IFS= read -r line <&6; exec 6<&-; eval \"$line\"; exec \"$@\"", "sh"];
    let Process { argv, env, secrets, cwd, stdin, .. } = process;
    let stdin = stdin.replace('\\', "\\\\").replace('\0', "\\0000");
    let (hidden, plain): (Vec<_>, Vec<_>) = env.iter().partition(|(name, _)| secrets.contains(name));
    let exports: String = hidden.iter().map(|(name, value)| format!("export {name}={}; ", quote(value))).collect();
    let mut arguments = vec![cwd, stdin, exports];
    arguments.extend(plain.iter().map(|(name, value)| format!("{name}={value}")));
    if !hidden.is_empty() {
        arguments.extend(TAKE_SECRETS.map(String::from));
    }
    arguments.extend(argv);
    arguments
}

/// A step on a terminal. It reaches the shell as a file, because a terminal would echo it and cut its long lines.
pub(super) struct TerminalScript {
    pub path: String,
    pub text: String,
    end: String,
}

impl TerminalScript {
    pub fn new(process: Process, writable: &[&str]) -> TerminalScript {
        let path = format!("{}/terminal", inside::OWN);
        let end = new_marker();
        let step = call("on_terminal", &end, &arguments_of(process));
        // One compound command, so that the shell has read it all before it empties the file.
        let text = format!("{{ : >{path}; NL='\n'; exec 3>&1 >/dev/null 2>&1; {}; {step}; }}\n", agent(writable));
        TerminalScript { path, text, end }
    }

    /// Returns the command that runs the script. It first waits in `read`, because the terminal gets its size only once
    /// the command has started. An end of file then lets `read` return, with no echo.
    pub fn command(&self) -> [&str; 4] {
        ["sh", "-c", "read -r _; . \"$0\"", &self.path]
    }
}

/// Quotes `text` as one word for the shell, on one line.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''").replace('\n', "'\"$NL\"'"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
