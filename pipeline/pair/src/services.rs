//! Services: processes that outlive their step. One that ends with a failure that no step expected fails the pair.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proofrun_check::record;
use proofrun_model::text::tail;
use proofrun_model::{
    CheckKind, CheckRecord, Environment, Found, Limits, Reason, Signal, Wait, describe_exit, format_duration, inside,
    milliseconds,
};
use proofrun_sandbox::{Handle, Process, Sandbox};
use proofrun_scan::Gate;
use proofrun_step::{Captured, Execution, Executor, StageError, reached_cap};

const POLL: Duration = Duration::from_millis(10);
/// How long services may stay busy after the last step before they count as running.
const LONGEST_SETTLING: Duration = Duration::from_secs(2);

/// A step's own timeout may be too short for a helper on a busy machine.
const HELPER_TIMEOUT: Duration = Duration::from_secs(30);

/// In the kernel's tables, 0A is the state of a socket that listens.
const LISTENS: &str = r#"for table in /proc/net/tcp /proc/net/tcp6; do
    [ -r $table ] && while read -r _ near _ state _; do case $near/$state in *:"$1"/0A) exit 0 ;; esac; done <$table
done; exit 1"#;
/// Succeeds where no thread but the shell's own and pid 1 is running or waiting for a disk, on two looks in a row.
const ALL_ASLEEP: &str = r#"for look in 1 2; do for file in /proc/[0-9]*/task/*/stat; do
    case $file in /proc/1/* | /proc/$$/*) continue ;; esac
    read -r row <"$file" || exit 1
    case ${row##*) } in [RD]*) exit 1 ;; esac
done; done"#;

/// The services of one pair, by name.
#[derive(Default)]
pub(crate) struct Services(BTreeMap<String, Service>);

struct Service {
    handle: Handle,
    /// Whether a step has had its exit code, and has checked it.
    is_judged: bool,
    /// The exit codes that the signals which it was sent would give.
    expected_exits: Vec<i32>,
}

/// What a step that starts or signals a service works with.
pub(crate) struct ServiceStep<'a> {
    pub executor: Executor<'a>,
    pub name: &'a str,
    pub wait: Option<&'a Wait>,
    pub process: Process,
    pub limits: Limits,
}

fn log_file(sandbox: &dyn Sandbox, name: &str) -> String {
    format!("{}/services/{name}.log", sandbox.layout().own)
}

/// A service's log so far, or `None` where it is gone or past the output cap.
pub(crate) fn log_of(sandbox: &mut dyn Sandbox, name: &str, limits: Limits) -> Result<Option<Vec<u8>>, StageError> {
    Ok(match sandbox.read(&log_file(sandbox, name), limits.output)? {
        Found::File { content, .. } => content,
        _ => None,
    })
}

impl Services {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Starts a service. The step's output is the service's whole log, and its exit code is the service's if that has ended meanwhile.
    pub fn start(
        &mut self,
        sandbox: &mut dyn Sandbox,
        step: &ServiceStep,
    ) -> Result<(Execution, Option<CheckRecord>), StageError> {
        let started = Instant::now();
        let log = log_file(sandbox, step.name);
        sandbox.put_files(&[(&log, b"")])?;
        if let Some(stale) = step.refuse_stale_wait(sandbox, "the service started", started)? {
            return Ok(stale);
        }
        let handle = sandbox.spawn(step.process.clone(), &log)?;
        let new = Service { handle, is_judged: false, expected_exits: Vec::new() };
        let service = self.0.entry(step.name.into()).or_insert(new);
        let (ran, check) = match step.wait {
            Some(_) => service.wait_for(sandbox, step, 0)?,
            None => (Execution { exit: Some(0), ..Execution::default() }, None),
        };
        Ok((step.completed(sandbox, ran, started)?, check))
    }

    pub fn signal(
        &mut self,
        sandbox: &mut dyn Sandbox,
        step: &ServiceStep,
        signal: Signal,
    ) -> Result<(Execution, Option<CheckRecord>), StageError> {
        let started = Instant::now();
        if matches!(step.wait, Some(Wait::File(_)))
            && let Some(stale) = step.refuse_stale_wait(sandbox, "the signal", started)?
        {
            return Ok(stale);
        }
        let service = self.0.get_mut(step.name).expect("the plan has checked that an earlier step starts it");
        let (ran, check) = match sandbox.exit_of(service.handle)? {
            Some(code) => {
                service.is_judged = true;
                let seen = format!("it had ended with {}", describe_exit(code));
                (
                    Execution { exit: Some(code), ..Execution::default() },
                    Some(record("signal", false, "a running service", seen)),
                )
            }
            None => {
                let logged = log_of(sandbox, step.name, step.limits)?.map_or(0, |log| log.len());
                // A port that is open already cannot show that the service has dealt with the signal.
                if !step.wait.map_or(Ok(false), |wait| step.has_come(sandbox, wait, logged))? {
                    service.expected_exits.push(signal.exit_code());
                }
                sandbox.signal(service.handle, signal)?;
                service.wait_for(sandbox, step, logged)?
            }
        };
        Ok((step.completed(sandbox, ran, started)?, check))
    }

    /// After the last step: waits until the services have done what they were doing. Otherwise it would be chance
    /// whether one that is failing to start, or is crashing over the last request, ends before the pair does.
    pub fn settle(
        &self,
        executor: Executor,
        sandbox: &mut dyn Sandbox,
        env: &Environment,
        limits: Limits,
    ) -> Result<(), StageError> {
        let started = Instant::now();
        while self.0.values().any(|service| !service.is_judged) && started.elapsed() < LONGEST_SETTLING {
            if helper_succeeds(executor, sandbox, &[ALL_ASLEEP], env, limits)? {
                break;
            }
            executor.interrupt.sleep(POLL)?;
        }
        Ok(())
    }

    /// A failed check for each service that has failed without a step to see it.
    pub fn failures(&mut self, sandbox: &mut dyn Sandbox) -> Result<Vec<CheckRecord>, StageError> {
        let mut failures = Vec::new();
        for (name, service) in self.0.iter_mut().filter(|(_, service)| !service.is_judged) {
            let Some(code) = sandbox.exit_of(service.handle)? else { continue };
            service.is_judged = true;
            if code != 0 && !service.expected_exits.contains(&code) {
                let expected = "it runs until a `signal` step or the pair ends it, or it exits with 0";
                let seen = format!("it ended with {}", describe_exit(code));
                let check = record(format!("service.{name}"), false, expected, seen);
                failures.push(check.of_kind(CheckKind::Service(name.clone())));
            }
        }
        Ok(failures)
    }

    /// The end of each log that is not empty, masked, for a report.
    pub fn log_tails(
        &self,
        gate: &Gate,
        sandbox: &mut dyn Sandbox,
        limits: Limits,
    ) -> Result<BTreeMap<String, String>, StageError> {
        let mut tails = BTreeMap::new();
        for name in self.names() {
            if let Some(log) = log_of(sandbox, name, limits)?.filter(|log| !log.is_empty()) {
                tails.insert(name.clone(), tail(&gate.mask(&log)));
            }
        }
        Ok(tails)
    }
}

impl Service {
    /// Waits for the step's `wait` or, where it has none, for the service's end. `logged` bytes of the log are old.
    fn wait_for(
        &mut self,
        sandbox: &mut dyn Sandbox,
        step: &ServiceStep,
        logged: usize,
    ) -> Result<(Execution, Option<CheckRecord>), StageError> {
        let started = Instant::now();
        let awaited = step.wait.map_or("its end".into(), describe);
        loop {
            // This comes first, so that what it did just before its end still counts.
            let exit = sandbox.exit_of(self.handle)?;
            self.is_judged = exit.is_some();
            let has_come = match step.wait {
                Some(wait) => step.has_come(sandbox, wait, logged)?,
                None => exit.is_some(),
            };
            let mut ran = Execution { exit: exit.or(Some(0)), ..Execution::default() };
            if has_come {
                return Ok((ran, Some(record("wait", true, awaited, "it came"))));
            }
            if let Some(code) = exit {
                let seen = format!("the service ended with {}", describe_exit(code));
                return Ok((ran, Some(record("wait", false, awaited, seen))));
            }
            step.executor.interrupt.check()?;
            if started.elapsed() >= step.limits.timeout {
                let time = format_duration(milliseconds(step.limits.timeout));
                let cause = format!("was still waiting for {awaited} after {time}; if it needs more, raise `timeout`");
                ran.breach = Some((Reason::Timeout, cause));
                return Ok((ran, None));
            }
            step.executor.interrupt.sleep(POLL)?;
        }
    }
}

fn describe(wait: &Wait) -> String {
    match wait {
        Wait::Port(port) => format!("a listener on port {port}"),
        Wait::File(path) => format!("the file {path}"),
        Wait::Line(pattern) => format!("a line with /{pattern}/"),
    }
}

impl ServiceStep<'_> {
    /// The failed step, if what it waits for is there before the `event` that should bring it about.
    fn refuse_stale_wait(
        &self,
        sandbox: &mut dyn Sandbox,
        event: &str,
        started: Instant,
    ) -> Result<Option<(Execution, Option<CheckRecord>)>, StageError> {
        let (wait, help) = match self.wait {
            Some(wait @ Wait::File(_)) => (wait, "remove it in an earlier step"),
            Some(wait @ Wait::Port(_)) => (wait, "use another port, or stop what listens there"),
            Some(Wait::Line(_)) | None => return Ok(None),
        };
        if !self.has_come(sandbox, wait, 0)? {
            return Ok(None);
        }
        let seen = format!("it was there before {event}, so it shows nothing; {help}");
        let check = record("wait", false, describe(wait), seen);
        Ok(Some((self.completed(sandbox, Execution { exit: Some(0), ..Execution::default() }, started)?, Some(check))))
    }

    /// Whether `wait` holds now. The first `logged` bytes of the log do not count.
    fn has_come(&self, sandbox: &mut dyn Sandbox, wait: &Wait, logged: usize) -> Result<bool, StageError> {
        Ok(match wait {
            Wait::Port(port) => {
                let arguments = [LISTENS, "sh", &format!("{port:04X}")];
                helper_succeeds(self.executor, sandbox, &arguments, &self.process.env, self.limits)?
            }
            Wait::File(path) => sandbox.read(&inside::join(&self.process.cwd, path), 0)?.exists(),
            Wait::Line(pattern) => {
                let log = log_of(sandbox, self.name, self.limits)?.unwrap_or_default();
                log.get(logged..).is_some_and(|new| proofrun_check::find(pattern, new).is_some())
            }
        })
    }

    /// Adds the service's log and the sandbox's counters to what the step found.
    fn completed(&self, sandbox: &mut dyn Sandbox, ran: Execution, started: Instant) -> Result<Execution, StageError> {
        let counters = sandbox.counters()?;
        Ok(Execution {
            stdout: Captured::whole(log_of(sandbox, self.name, self.limits)?.unwrap_or_default()),
            duration_ms: milliseconds(started.elapsed()),
            peak_memory: counters.peak_memory,
            breach: reached_cap(counters, self.limits).or(ran.breach),
            ..ran
        })
    }
}

/// Runs a script of proofrun's own, with its arguments. Of `env`, it gets only the way to the shell.
fn helper_succeeds(
    executor: Executor,
    sandbox: &mut dyn Sandbox,
    script: &[&str],
    env: &Environment,
    limits: Limits,
) -> Result<bool, StageError> {
    let argv = ["sh", "-c"].iter().chain(script).map(|word| word.to_string()).collect();
    let path = format!("{}:{}", env.get("PATH").map_or("", String::as_str), inside::DEFAULT_PATH);
    let process = Process { argv, env: [("PATH".into(), path)].into(), cwd: "/".into(), ..Process::default() };
    let ran = executor.run(sandbox, process, Limits { timeout: HELPER_TIMEOUT, ..limits })?;
    if ran.interrupted { Err(StageError::Interrupted) } else { Ok(ran.exit == Some(0)) }
}
