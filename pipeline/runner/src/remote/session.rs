//! One visit to another machine, through a command that gives a shell there.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use proofrun_evidence::Publishable;
use proofrun_model::{Digest, Doing, HostRecord, Pair, Problem, Worker, shell_words};

use super::kit::Kit;
use super::protocol::{self, Answer, GREETING, Hello, SEND_PROGRAM};
use crate::{Context, Halt};

pub(super) enum Trouble {
    /// The machine answered, and trying again would not help.
    Refused(Halt),
    Lost(Halt),
}

impl From<Trouble> for Halt {
    fn from(trouble: Trouble) -> Halt {
        let (Trouble::Refused(halt) | Trouble::Lost(halt)) = trouble;
        halt
    }
}

pub(super) struct Session<'a> {
    pub context: &'a Context<'a>,
    pub kit: &'a Kit<'a>,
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

impl Session<'_> {
    /// A script for `sh` that starts `proofrun serve`, and first asks for the program where the machine lacks it.
    pub fn script(&self) -> Result<String, Halt> {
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

    /// `shell` runs the script there. Gives the share's bundle, checked and scanned again.
    pub fn visit(&self, shell: &mut Command, host: &mut HostRecord) -> Result<Publishable, Trouble> {
        let here = |halt: Halt| Trouble::Refused(halt);
        let scratch = self.context.cache.scratch().map_err(|failure| here(failure.into()))?;
        let (log, packed) = (scratch.path().join("log"), scratch.path().join("proof.tar.gz"));
        let mut start = || {
            let complaints = File::options().read(true).append(true).create(true).open(&log)?;
            let child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(complaints.try_clone()?).spawn()?;
            io::Result::Ok((child, complaints))
        };
        let (mut child, mut complaints) =
            start().doing("start", shell.get_program()).map_err(|failure| here(failure.into()))?;
        let (mut input, mut output) =
            (child.stdin.take().expect("it is piped"), BufReader::new(child.stdout.take().expect("it is piped")));

        let (finished, is_finished) = mpsc::channel::<()>();
        let talked = std::thread::scope(|scope| {
            scope.spawn(move || {
                while !self.context.is_interrupted()
                    && is_finished.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
                {
                }
                // It has a moment to say why it failed.
                let timeout = Instant::now() + Duration::from_secs(2);
                while matches!(child.try_wait(), Ok(None)) && !self.context.is_interrupted() && Instant::now() < timeout
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                let _ = (child.kill(), child.wait());
            });
            let talked = self.talk(&mut input, &mut output, host, &packed);
            drop((input, finished));
            talked
        });
        match talked {
            Ok(Ok(())) => self.received(&packed).map_err(Trouble::Refused),
            Ok(Err(halt)) => Err(Trouble::Refused(halt)),
            Err(_) => {
                let mut output = Vec::new();
                let _ = complaints.rewind().and_then(|()| complaints.take(1 << 20).read_to_end(&mut output));
                let problem = match host.facts {
                    Some(_) => "it was lost during the run",
                    None => "it cannot be reached, or cannot start proofrun",
                };
                Err(Trouble::Lost(Halt::Command { problem: problem.into(), output }))
            }
        }
    }

    /// The outer `Err` is the connection's.
    fn talk(
        &self,
        input: &mut dyn Write,
        output: &mut dyn BufRead,
        host: &mut HostRecord,
        packed: &Path,
    ) -> io::Result<Result<(), Halt>> {
        loop {
            match &*protocol::line(output)? {
                GREETING => break,
                SEND_PROGRAM => {
                    self.context.working(&format!("sending proofrun to `{}`", self.name));
                    input.write_all(&program()?.0).and_then(|()| input.flush())?;
                    host.sent_bytes += program()?.0.len() as u64;
                }
                other if other.starts_with("proofrun serves ") => {
                    return Ok(Err(Halt::Blocked(
                        Problem::new("it has another version of proofrun")
                            .with_help(format!("install {} there", env!("CARGO_PKG_VERSION"))),
                    )));
                }
                _ => {}
            }
        }
        let files = match self.kit.blobs(self.pairs) {
            Ok(files) => files,
            Err(halt) => return Ok(Err(halt)),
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
                    protocol::send(input, &self.kit.order(self.pairs, self.worker))?;
                    self.context.working(&format!(
                        "running {} on `{}`",
                        proofrun_model::text::counted(self.pairs.len(), "pair"),
                        self.name
                    ));
                }
                Answer::Waiting { holder } => {
                    self.context.note(&format!("`{}` is held by {holder}; waiting", self.name))
                }
                Answer::Done { secrets, size, lock_wait_ms, cleaned_up } => {
                    self.context.gate.learn(&secrets);
                    (host.lock_wait_ms, host.cleaned_up) = (Some(lock_wait_ms), Some(cleaned_up));
                    return protocol::copy(output, &mut File::create(packed)?, size).map(Ok);
                }
                Answer::Refused(why) => return Ok(Err(Halt::Blocked(Problem::new(why)))),
            }
        }
    }

    /// It counts only if the other machine measured the inputs that it was sent.
    fn received(&self, packed: &Path) -> Result<Publishable, Halt> {
        let plan = self.context.plan;
        let bundle = Publishable::check(packed, plan.policy.clone());
        let bundle = bundle.map_err(|error| Halt::Blocked(Problem::new(format!("its bundle is refused: {error}"))))?;
        let (run, sent) = (&bundle.manifest().run, self.kit.order(self.pairs, self.worker).handover);
        let has_run = || run.pairs.iter().filter(|pair| pair.path.is_some());
        let has_inputs = run.suite.digest == plan.suite.digest
            && run.subject.as_ref().and_then(|subject| subject.digest) == self.kit.subject()
            && run.images.iter().all(|(name, image)| sent.images.get(name) == Some(&image.digest))
            && (run.source.digest == Some(plan.working_tree.tree.digest())
                || self.pairs.iter().all(|pair| pair.scenario.cram.is_none()));
        match has_run().all(|pair| has_inputs && sent.pairs.contains(&pair.id)) {
            true => Ok(bundle),
            false => Err(Halt::Blocked(
                Problem::new("it ran other inputs than it was sent")
                    .with_help("is a path under [paths] absolute, or a tracked file also in a .gitignore?"),
            )),
        }
    }
}
