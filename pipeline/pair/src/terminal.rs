//! Runs a step on a terminal.

use std::time::Duration;

use proofrun_check::Mask;
use proofrun_model::{Environment, Layout, Limits, Reason, Terminal, format_duration, milliseconds};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_screen::{Screen, TERM, terminfo};
use proofrun_step::{Execution, Executor, Hold, StageError};

use crate::dialogue::{Conversation, Dialogue, Expected};
use crate::snapshots::Snapshots;

/// How long a screen may take to become the recorded one. Only a snapshot that is about to fail takes this long.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(5);
/// The same where there is no recorded screen to wait for.
const NEW_SCREEN_TIMEOUT: Duration = Duration::from_secs(1);

/// The variables that describe the terminal. What a scenario declares goes on top of them.
pub(crate) fn variables(layout: &Layout) -> Environment {
    [("TERM".into(), TERM.into()), ("TERMINFO".into(), format!("{}/terminfo", layout.own))].into()
}

/// Puts the terminal's description where those variables point.
pub(crate) fn put_description(sandbox: &mut dyn Sandbox) -> Result<(), StageError> {
    let path = format!("{}/terminfo/{}/{TERM}", sandbox.layout().own, &TERM[..1]);
    Ok(sandbox.put_files(&[(&path, &terminfo())])?)
}

/// Runs the process, and works through the terminal's `input` meanwhile.
pub(crate) fn run(
    sandbox: &mut dyn Sandbox,
    terminal: &Terminal,
    process: Process,
    limits: Limits,
    snapshots: &mut Snapshots,
    executor: Executor,
    mask: Mask,
) -> Result<(Execution, Conversation), StageError> {
    put_description(sandbox)?;
    snapshots.load()?;
    let is_recorded =
        |screens: &[Screen]| snapshots.has_screen(screens.iter().map(|screen| screen.text().into()).collect());
    let has_screens = snapshots.next_section().is_ok_and(|section| !section.screens.is_empty());
    let timeout = if has_screens && !snapshots.is_updating() { SCREEN_TIMEOUT } else { NEW_SCREEN_TIMEOUT };
    let mut dialogue = Dialogue::new(terminal, Expected { is_recorded: &is_recorded, timeout });

    let mut ran = executor.converse(sandbox, process, limits, Hold::Whole, &mut |output| dialogue.react(output))?;
    let conversation = dialogue.finish(&ran.stdout.bytes);
    if let Some((Reason::Timeout, what)) = &mut ran.breach {
        let time = format_duration(milliseconds(limits.timeout));
        *what = match conversation.awaited(mask) {
            Some(awaited) => format!("was still waiting for {awaited} after {time}; if it needs more, raise `timeout`"),
            None => {
                format!("was still running after {time}; end `input` with the keys that quit it, or raise `timeout`")
            }
        };
    }
    Ok((ran, conversation))
}
