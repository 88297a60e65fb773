//! A look inside a pair's sandbox: a shell there, or a copy of what a failed pair left.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use proofrun_image::Unpacker;
use proofrun_model::{Command, Doing, Problem, ScreenSize, inside};
use proofrun_sandbox::{Process, Sandbox};

use super::{PairRun, terminal};
use crate::Halt;
use crate::export::each_entry;
use crate::network::with_logins;

/// The person who asked for a shell.
pub trait Visitor: Sync {
    /// `None` where there is no terminal.
    fn screen(&self) -> Option<ScreenSize>;

    /// Starts `shell`, and stays until it ends.
    fn visit(&self, sandbox: &mut dyn Sandbox, shell: Process) -> proofrun_sandbox::Result<()>;
}

impl PairRun<'_> {
    /// Opens the shell in place of `next`, the process of the step with this number, if that was asked for.
    pub(super) fn opens_shell(
        &mut self,
        sandbox: &mut dyn Sandbox,
        number: usize,
        next: &Process,
    ) -> Result<bool, Halt> {
        let (plan, is_recipe) = (self.context.plan, !self.journal.writer.folder().starts_with("pairs/"));
        let Some(visitor) = self.context.visitor.filter(|_| plan.shell == Some(number) && !is_recipe) else {
            return Ok(false);
        };
        let (mut env, screen) = (next.env.clone(), visitor.screen());
        if screen.is_some() {
            terminal::describe(sandbox)?;
            env.extend(terminal::variables().into_iter().chain([("PS1".into(), "proofrun:$PWD$ ".into())]));
        }
        if let Some(step) = self.pair.scenario.steps.get(number - 1) {
            self.context.note(&format!("before step {number}, which runs: {}", step.action.command()));
        }
        let shell =
            if screen.is_some() { "command -v bash >/dev/null && exec bash --norc; exec sh" } else { "exec sh" };
        visitor.visit(sandbox, Process { argv: Command::sh(shell).words(), env, terminal: screen, ..next.clone() })?;
        self.skipped = Some("a shell was opened".into());
        Ok(true)
    }

    /// Outside the bundle and private, because it does not pass the gate.
    pub(super) fn keep_workspace(&self, sandbox: &mut dyn Sandbox) -> Result<(), Halt> {
        let (places, scenario) = (&self.context.plan.places, &self.pair.scenario);
        if scenario.all_secrets().next().is_some() || with_logins(&self.network).next().is_some() {
            self.context.note(&format!("the files of {} are not kept, because it had secrets", self.pair.id));
            return Ok(());
        }
        let parent = places.out_state.join("kept");
        let name: String = self.pair.id.replace('/', "-").chars().take(50).chain(['-']).collect();
        let folder = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&parent)
            .and_then(|()| {
                tempfile::Builder::new().prefix(&name).permissions(Permissions::from_mode(0o700)).tempdir_in(&parent)
            })
            .doing("write to", &parent)?;
        let own = if scenario.cram.is_some() { inside::CRAM } else { inside::WORK };
        let mut unpacker = Unpacker::new(&folder.path().join("files"))?;
        for place in [own, inside::HOME] {
            // Under its last name, as hard links in the export name their targets.
            let above = Path::new(place).parent().unwrap_or(Path::new("/"));
            each_entry(sandbox, place, scenario.limits.disk, |path, entry| {
                Ok(unpacker.entry(path.strip_prefix(above).unwrap_or(path), entry)?)
            })?
            .map_err(|message| Halt::Blocked(Problem::new(message)))?;
        }
        let files = unpacker.finish()?;
        let _ = folder.keep();
        self.context.note(&format!("kept the files of {} in {}", self.pair.id, places.shown(&files)));
        Ok(())
    }
}
