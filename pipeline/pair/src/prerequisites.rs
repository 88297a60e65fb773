//! What a scenario needs before it means anything: variables of the host, tools in its sandbox, and a probe.

use proofrun_model::text::tail;
use proofrun_model::{Command, Environment, Pair, PairEntry, Scenario, Status, check_version};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_scan::Gate;
use proofrun_step::{Executor, StageError};

/// The gate could not tell a shorter secret from ordinary text.
const SHORTEST_SECRET: usize = 8;

/// The entry of a pair that cannot start, because the host lacks a variable.
pub fn lacking_variable(pair: &Pair, values: &Environment, strict: bool) -> Option<PairEntry> {
    let scenario = &pair.scenario;
    if let Some(name) = scenario.host_variables().find(|name| !values.contains_key(*name)) {
        let excused = scenario.optional && !strict;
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

/// Says what the sandbox lacks of the scenario's tools and probe. `base` has the variables that each command gets.
pub(crate) fn lacking_in_sandbox(
    scenario: &Scenario,
    sandbox: &mut dyn Sandbox,
    base: impl Fn() -> Process,
    executor: Executor,
    gate: &Gate,
) -> Result<Option<String>, StageError> {
    let mut run = |command: &Command| {
        let process = Process { argv: command.argv(sandbox.layout().shell_notes), ..base() };
        let ran = executor.run(sandbox, process, scenario.limits)?;
        if ran.interrupted {
            return Err(StageError::Interrupted);
        }
        Ok((ran.exit, [ran.stdout.bytes, ran.stderr.bytes].concat()))
    };
    for (name, least) in &scenario.requires.tools {
        let (exit, output) = run(&Command::Argv(vec![name.clone(), "--version".into()]))?;
        let output = match exit {
            None | Some(126 | 127) => None,
            Some(_) => Some(&output[..]),
        };
        if let Err(problem) = check_version(name, least, "the image", output) {
            return Ok(Some(problem.to_string()));
        }
    }
    let Some(probe) = &scenario.requires.probe else { return Ok(None) };
    let (exit, output) = run(probe)?;
    let ending = match exit {
        Some(0) => return Ok(None),
        Some(code) => format!("exited with {code}"),
        None => "did not end".into(),
    };
    let message = format!("the probe `{probe}` {ending}\n{}", tail(&gate.mask(&output)));
    Ok(Some(gate.mask_message(message.trim_end()).into_owned()))
}
