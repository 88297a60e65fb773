//! What a scenario needs before it means anything: variables of the host, tools in its sandbox, and a probe.

use proofrun_model::text::tail;
use proofrun_model::{Command, Pair, PairEntry, Status, inside};
use proofrun_sandbox::{Process, Sandbox};

use super::PairRun;
use crate::checkup::{Level, version_of};
use crate::execute::execute;
use crate::ready::Ready;
use crate::{Context, Halt};

/// The gate could not tell a shorter one from ordinary text.
pub(crate) const SHORTEST_SECRET: usize = 8;

/// The entry of a pair that cannot start, because the host lacks a variable.
pub(crate) fn lacking_variable(context: &Context, pair: &Pair) -> Option<PairEntry> {
    let (values, scenario) = (&context.plan.host_variables, &pair.scenario);
    if let Some(name) = scenario.host_variables().find(|name| !values.contains_key(*name)) {
        let excused = scenario.optional && !context.plan.overrides.strict;
        let status = if excused { Status::Skip } else { Status::Blocked };
        return Some(PairEntry {
            excused,
            ..PairEntry::not_run(&pair.id, status, &format!("the variable {name} is not set"))
        });
    }
    let name = scenario.all_secrets().find(|name| values[*name].trim().len() < SHORTEST_SECRET)?;
    let cause = format!(
        "the secret {name} is too short to be kept out of the evidence; if it is no secret, name it in `requires.variables`"
    );
    Some(PairEntry::not_run(&pair.id, Status::Blocked, &cause))
}

impl PairRun<'_> {
    /// What the sandbox lacks.
    pub(super) fn lacking(&mut self, sandbox: &mut dyn Sandbox, ready: &Ready) -> Result<Option<String>, Halt> {
        let (context, scenario) = (self.context, &self.pair.scenario);
        let mut run = |command: &Command| {
            let process = Process {
                argv: command.argv(inside::SHELL_NOTES),
                cwd: inside::WORK.into(),
                ..self.environment(ready, None)
            };
            let ran = execute(context, sandbox, process, scenario.limits)?;
            if ran.interrupted {
                Err(Halt::Interrupted)
            } else {
                Ok((ran.exit, [ran.stdout.bytes, ran.stderr.bytes].concat()))
            }
        };
        for (name, least) in &scenario.requires.tools {
            let (exit, output) = run(&Command::Argv(vec![name.clone(), "--version".into()]))?;
            let check = version_of(
                name,
                least,
                "the image",
                exit.is_some_and(|code| !matches!(code, 126 | 127)).then_some(&output),
            );
            if check.level == Level::Problem {
                return Ok(Some(format!("{}; {}", check.message, check.cure.unwrap_or_default())));
            }
        }
        let Some(probe) = &scenario.requires.probe else { return Ok(None) };
        let (exit, output) = run(probe)?;
        let ending = exit.map_or("did not end".into(), |code| format!("exited with {code}"));
        let told = format!("the probe `{probe}` {ending}\n{}", tail(&context.mask(&output)));
        Ok((exit != Some(0)).then(|| context.gate.mask_message(told.trim_end()).into_owned()))
    }
}
