//! One connection to another machine, through a command that gives a shell there.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use proofrun_evidence::Publishable;
use proofrun_model::text::counted;
use proofrun_model::{Digest, Doing, HostRecord, IoFailure, Pair, Problem, Worker, shell_words};
use proofrun_step::StageError;
use proofrun_system::Interrupt;

use crate::payload::Payload;
use crate::protocol::{self, Answer, GREETING, Hello, SEND_PROGRAM};
use crate::share::Sender;

pub(crate) enum ConnectionError {
    /// The machine answered, and trying again would not help.
    Refused(StageError),
    /// The connection could not be made, or broke.
    Lost(StageError),
}

impl From<ConnectionError> for StageError {
    fn from(trouble: ConnectionError) -> StageError {
        let (ConnectionError::Refused(error) | ConnectionError::Lost(error)) = trouble;
        error
    }
}

pub(crate) struct Connection<'a> {
    pub sender: Sender<'a>,
    pub payload: &'a Payload<'a>,
    pub name: &'a str,
    pub worker: &'a Worker,
    pub pairs: &'a [&'a Pair],
}

/// This very program, and its digest.
fn program() -> io::Result<&'static (Vec<u8>, Digest)> {
    static PROGRAM: OnceLock<io::Result<(Vec<u8>, Digest)>> = OnceLock::new();
    let read = || {
        let bytes = std::fs::read(std::env::current_exe()?)?;
        let digest = Digest::of(&bytes);
        Ok((bytes, digest))
    };
    PROGRAM.get_or_init(read).as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

impl Connection<'_> {
    /// A script for `sh` that starts `proofrun serve`, and first asks for the program where the machine lacks it.
    pub fn script(&self) -> Result<String, StageError> {
        if let Some(installed) = &self.worker.proofrun {
            return Ok(format!("exec {} serve", shell_words(&[installed])));
        }
        let (bytes, digest) = program().doing("read", "this program")?;
        Ok(format!(
            "set -e; umask 077; d=${{PROOFRUN_CACHE:-$HOME/.cache/proofrun}}/programs; p=$d/{digest}; [ -x \"$p\" ] || {{ mkdir -p \"$d\"; echo; echo {SEND_PROGRAM}; \
             head -c {size} >\"$p.$$\"; [ $(wc -c <\"$p.$$\") = {size} ] || {{ rm \"$p.$$\"; exit 1; }}; chmod 700 \"$p.$$\"; mv \"$p.$$\" \"$p\"; }}; \
             umask 022; exec \"$p\" serve",
            digest = digest.hex(),
            size = bytes.len(),
        ))
    }

    /// Runs the share through `shell`, a command that runs the script there. Returns its bundle, checked and scanned again.
    pub fn run(&self, shell: &mut Command, host: &mut HostRecord) -> Result<Publishable, ConnectionError> {
        let failed_here = |failure: IoFailure| ConnectionError::Refused(failure.into());
        let scratch = self.sender.cache.scratch().map_err(failed_here)?;
        let packed = scratch.path().join("proof.tar.gz");
        let (mut child, mut complaints) =
            start(shell, &scratch.path().join("log")).doing("start", shell.get_program()).map_err(failed_here)?;
        let mut input = child.stdin.take().expect("it is piped");
        let mut output = BufReader::new(child.stdout.take().expect("it is piped"));

        let (finished, is_finished) = mpsc::channel::<()>();
        let interrupt = self.sender.interrupt;
        let talked = std::thread::scope(|scope| {
            // Only killing the command can end a read that waits for it.
            scope.spawn(move || end_when_finished(child, &is_finished, interrupt));
            let talked = self.talk(&mut input, &mut output, host, &packed);
            drop(input);
            drop(finished);
            talked
        });
        match talked {
            Ok(Ok(())) => self.received(&packed).map_err(ConnectionError::Refused),
            Ok(Err(error)) => Err(ConnectionError::Refused(error)),
            Err(_) => {
                let mut output = Vec::new();
                let _ = complaints.rewind().and_then(|()| complaints.take(1 << 20).read_to_end(&mut output));
                let problem = match host.facts {
                    Some(_) => "it was lost during the run",
                    None => "it cannot be reached, or cannot start proofrun",
                };
                Err(ConnectionError::Lost(StageError::Command { problem: Problem::new(problem), output }))
            }
        }
    }

    /// Speaks the protocol, and writes the bundle to `packed`. The outer `Err` is the connection's.
    fn talk(
        &self,
        input: &mut dyn Write,
        output: &mut dyn BufRead,
        host: &mut HostRecord,
        packed: &Path,
    ) -> io::Result<Result<(), StageError>> {
        loop {
            match &*protocol::line(output)? {
                GREETING => break,
                SEND_PROGRAM => {
                    self.sender.events.working(&format!("sending proofrun to `{}`", self.name));
                    input.write_all(&program()?.0).and_then(|()| input.flush())?;
                    host.sent_bytes += program()?.0.len() as u64;
                }
                other if other.starts_with("proofrun serves ") => {
                    return Ok(Err(StageError::Blocked(
                        Problem::new("it has another version of proofrun")
                            .with_help(format!("install {} there", env!("CARGO_PKG_VERSION"))),
                    )));
                }
                _ => {}
            }
        }
        let files = match self.payload.blobs(self.pairs) {
            Ok(files) => files,
            Err(error) => return Ok(Err(error)),
        };
        let blobs =
            files.iter().map(|(digest, file)| Ok((*digest, file.metadata()?.len()))).collect::<io::Result<_>>()?;
        protocol::send(input, &Hello { engine: self.worker.engine.unwrap_or_default(), blobs })?;
        loop {
            match protocol::receive(output)? {
                Answer::Ready { facts, lacking } => {
                    host.facts = Some(facts);
                    for file in lacking.iter().filter_map(|digest| files.get(digest)) {
                        host.sent_bytes += io::copy(&mut File::open(file)?, input)?;
                    }
                    protocol::send(input, &self.payload.job(self.pairs, self.worker))?;
                    self.sender.events.working(&format!(
                        "running {} on `{}`",
                        counted(self.pairs.len(), "pair"),
                        self.name
                    ));
                }
                Answer::Waiting { holder } => {
                    self.sender.events.note(&format!("`{}` is held by {holder}; waiting", self.name))
                }
                Answer::Done { secrets, size, lock_wait_ms, cleaned_up } => {
                    self.sender.bundle.gate.learn(&secrets);
                    host.lock_wait_ms = Some(lock_wait_ms);
                    host.cleaned_up = Some(cleaned_up);
                    return protocol::copy(output, &mut File::create(packed)?, size).map(Ok);
                }
                Answer::Refused(why) => return Ok(Err(StageError::blocked(why))),
            }
        }
    }

    /// Checks the bundle that has come. It counts only if the other machine measured the inputs that it was sent.
    fn received(&self, packed: &Path) -> Result<Publishable, StageError> {
        let bundle = Publishable::check(packed, self.sender.policy.clone());
        let bundle = bundle.map_err(|error| StageError::blocked(format!("its bundle is refused: {error}")))?;
        if !self.payload.was_run_as_sent(self.pairs, &bundle.manifest().run) {
            let help = "is a path under [paths] absolute, or a tracked file also in a .gitignore?";
            return Err(Problem::new("it ran other inputs than it was sent").with_help(help).into());
        }
        Ok(bundle)
    }
}

/// Starts the command, and returns it with the file `log` that its standard error goes to.
fn start(shell: &mut Command, log: &Path) -> io::Result<(Child, File)> {
    let complaints = File::options().read(true).append(true).create(true).open(log)?;
    let child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(complaints.try_clone()?).spawn()?;
    Ok((child, complaints))
}

/// Kills the command on an interrupt, or soon after the sender of `is_finished` is dropped.
fn end_when_finished(mut child: Child, is_finished: &mpsc::Receiver<()>, interrupt: &Interrupt) {
    while !interrupt.is_raised() && is_finished.recv_timeout(Interrupt::TICK) == Err(RecvTimeoutError::Timeout) {}
    // It has a moment to say why it failed.
    let deadline = Instant::now() + Duration::from_secs(2);
    while matches!(child.try_wait(), Ok(None))
        && Instant::now() < deadline
        && interrupt.sleep(Duration::from_millis(2)).is_ok()
    {}
    let _ = child.kill();
    let _ = child.wait();
}
