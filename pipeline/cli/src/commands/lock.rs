//! `proofrun lock`.

use std::path::PathBuf;

use proofrun_config::Setup;
use proofrun_model::{Events, Exit};
use proofrun_runner::Pinned;

use crate::arguments::Lock;
use crate::failure::Failure;
use crate::reporter::Reporter;
use crate::terminal::{Terminal, gate_near};

/// Pins the named images, or all, and says what changed.
pub fn lock(start: Option<PathBuf>, Lock { names }: Lock) -> Result<Exit, Failure> {
    let setup = Setup::read(start.as_deref(), None)?;
    let gate = gate_near(start.as_deref());
    if let Some(unknown) = names.iter().find(|name| !setup.images().contains_key(*name)) {
        let declared = setup.images().keys().cloned().collect::<Vec<_>>().join("`, `");
        let failure = Failure::new(Exit::Usage, format!("there is no image `{unknown}`"));
        return Err(failure.with_help(format!("the images are `{declared}`")));
    }
    let names: Vec<&String> = setup.images().keys().filter(|name| names.is_empty() || names.contains(name)).collect();
    let (flakes, names): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| setup.images()[*name].is_pinned_by_flake());
    for name in flakes {
        Terminal::new(&gate).line(&format!("kept     {name}: flake.lock pins it"));
    }
    let reporter = Reporter::without_pairs(Terminal::new(&gate));
    let pins = proofrun_runner::lock(&setup, &names, &gate, Events(&|event| reporter.show(event)))?;
    drop(reporter);

    let terminal = Terminal::new(&gate);
    for Pinned { name, before, after } in &pins {
        match (before, after) {
            (_, Err(cause)) => terminal.error(cause),
            (Some(before), Ok(after)) if before == after => terminal.line(&format!("kept     {name}: {after}")),
            (Some(before), Ok(after)) => terminal.line(&format!("changed  {name}: {after}, was {before}")),
            (None, Ok(after)) => terminal.line(&format!("pinned   {name}: {after}")),
        }
    }
    Ok(if pins.iter().all(|pin| pin.after.is_ok()) { Exit::Passed } else { Exit::Blocked })
}
