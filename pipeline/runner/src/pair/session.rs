//! Runs a cram file as one step.

use std::path::Path;

use proofrun_check::cram;
use proofrun_model::{Command, Cram, Environment, Shell, inside, shell_words};
use proofrun_sandbox::{Process, Sandbox};

use super::PairRun;
use crate::captured::Captured;
use crate::execute::execute;
use crate::ready::Ready;
use crate::{Halt, environment};

impl PairRun<'_> {
    pub(super) fn session(&mut self, sandbox: &mut dyn Sandbox, ready: &Ready, file: &Cram) -> Result<(), Halt> {
        let (context, scenario) = (self.context, &self.pair.scenario);
        let (folder, name) = file.place.rsplit_once('/').unwrap_or_default();
        let [cwd, tmp] = [name, "tmp"].map(|folder| inside::join(inside::CRAM, folder));
        sandbox.put_with(&mut |tar| [&cwd, &tmp].iter().try_for_each(|folder| tar.folder(Path::new(folder))))?;
        let (shell, shell_name) = match &scenario.shell {
            Shell::Posix(program) if program != "sh" => (program.as_str(), program.as_str()),
            // A cram file is written in the shell's language, whatever `[run]` names for TOML scenarios.
            _ => ("/bin/sh", "sh"),
        };
        let variables = [
            (&["TMPDIR", "TEMP", "TMP"][..], &*tmp),
            (&["LANG", "LC_ALL", "LANGUAGE"], "C"),
            (&["CDPATH", "GREP_OPTIONS"], ""),
            (&["CRAMTMP", "PRYSK_TEMP"], inside::CRAM),
            (&["TZ"], "GMT"),
            (&["COLUMNS"], "80"),
            (&["TESTDIR"], folder),
            (&["TESTFILE"], name),
            (&["TESTSHELL"], shell),
        ];
        let variables: Environment = variables
            .iter()
            .flat_map(|(names, value)| names.iter().map(|name| (name.to_string(), value.to_string())))
            .collect();
        let mark = format!("PROOFRUN{:016x}", getrandom::u64().expect("the system has random numbers"));
        let process = Process {
            argv: Command::sh(format!("exec {} - 2>&1", shell_words(&[shell]))).words(),
            env: environment::compose(&ready.image, [&variables, &scenario.env]),
            cwd,
            stdin: cram::script(file, &mark),
            ..Process::default()
        };
        if self.opens_shell(sandbox, 1, &process)? {
            return Ok(());
        }
        let mut ran = execute(context, sandbox, process, scenario.limits)?;

        let (mut checks, mut patch) = (Vec::new(), String::new());
        if let Some(exit) = ran.exit
            && ran.breach.is_none()
        {
            let replies = cram::replies(&ran.stdout.bytes, &mark, exit);
            let updated;
            (checks, updated) = cram::judge(file, &replies, &tmp, &|bytes| context.mask(bytes));
            if context.plan.overrides.update {
                patch = cram::patch(file, &updated);
            }
            if (cram::asks_to_skip(&replies) || file.commands.is_empty()) && checks.iter().all(|check| check.passed) {
                self.skipped =
                    Some(if file.commands.is_empty() { "it has no commands" } else { "it exited with 80" }.into());
                checks.clear();
            }
            ran.stdout = Captured::whole(replies.iter().flat_map(|reply| reply.output).copied().collect());
        }
        self.journal.step("cram", &Command::sh(format!("{shell_name} < {}", file.path)), &ran, checks)?;
        if !patch.is_empty() {
            self.journal.writer.store_report("update.patch", &patch).map_err(crate::Error::from)?;
            context.note(&format!(
                "{}/update.patch in the bundle would make {} pass",
                self.journal.writer.folder(),
                file.path
            ));
        }
        Ok(())
    }
}
