//! Runs a step on a terminal.

use std::time::Duration;

use proofrun_model::inside::OWN;
use proofrun_model::{Environment, Limits, Reason, Terminal, format_duration, milliseconds};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_screen::{Screen, TERM, terminfo};

use super::PairRun;
use super::dialogue::{Dialogue, Expected, Talk};
use crate::Halt;
use crate::captured::Hold;
use crate::execute::{Ran, converse};

/// For a screen to become the recorded one. Only a snapshot that is about to fail takes this long.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_TO_RECORD: Duration = Duration::from_secs(1);

/// Under what is declared.
pub(super) fn variables() -> Environment {
    [("TERM".into(), TERM.into()), ("TERMINFO".into(), format!("{OWN}/terminfo"))].into()
}

/// Puts the terminal's description where those variables point.
pub(super) fn describe(sandbox: &mut dyn Sandbox) -> Result<(), Halt> {
    Ok(sandbox.put_files(&[(&format!("{OWN}/terminfo/{}/{TERM}", &TERM[..1]), &terminfo())])?)
}

impl PairRun<'_> {
    pub(super) fn on_terminal(
        &mut self,
        sandbox: &mut dyn Sandbox,
        terminal: &Terminal,
        process: Process,
        limits: Limits,
    ) -> Result<(Ran, Talk), Halt> {
        describe(sandbox)?;
        self.snapshots.load()?;
        let is_recorded =
            |screens: &[Screen]| self.snapshots.has_screen(screens.iter().map(|screen| screen.text().into()).collect());
        let has_screens = self.snapshots.next_section().is_ok_and(|section| !section.screens.is_empty());
        let is_new = self.context.plan.overrides.update || !has_screens;
        let timeout = if is_new { PATIENCE_TO_RECORD } else { PATIENCE };
        let mut dialogue = Dialogue::new(terminal, Expected { is_recorded: &is_recorded, timeout });

        let mut ran =
            converse(self.context, sandbox, process, (limits, Hold::Whole), &mut |output| dialogue.react(output))?;
        let talk = dialogue.finish(&ran.stdout.bytes);
        if let Some((Reason::Timeout, what)) = &mut ran.breach {
            let time = format_duration(milliseconds(limits.timeout));
            *what = match talk.awaited(&|bytes| self.context.mask(bytes)) {
                Some(awaited) => {
                    format!("was still waiting for {awaited} after {time}; if it needs more, raise `timeout`")
                }
                None => format!(
                    "was still running after {time}; end `input` with the keys that quit it, or raise `timeout`"
                ),
            };
        }
        if talk.has_unsent_keys && ran.exit.is_some() {
            let note = format!("step {} ended before all of its `input` was typed", self.journal.steps.len() + 1);
            self.context.note(&format!("{}: {note}", self.pair.id));
            self.notes.push(note);
        }
        Ok((ran, talk))
    }
}
