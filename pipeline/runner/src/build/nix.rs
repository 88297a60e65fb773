//! A subject that Nix builds, on the host and in its own sandbox.

use std::time::Instant;

use proofrun_check::check_exit;
use proofrun_image::{Nix, NixBuild};
use proofrun_model::{ExpectedExit, Reason, milliseconds};
use proofrun_source::Tree;

use super::twice::wait_for_another_second;
use super::{Build, Built};
use crate::Halt;
use crate::captured::Captured;
use crate::execute::Ran;

impl Build<'_> {
    /// `None` where the journal holds a failure.
    pub(super) fn with_nix(&mut self, name: &str) -> Result<Option<Built>, Halt> {
        let (context, folder) = (self.context, self.source.tree.root().join(&self.source.start));
        let nix = Nix { cache: &context.cache, folder: &folder, interrupt: context.interrupt };
        context.working("building the subject with Nix");
        let started = Instant::now();
        let first = nix.build(name, &[])?;
        self.note_nix(&first, started)?;
        let Some(output) = &first.output else { return Ok(None) };
        self.record.cached = !String::from_utf8_lossy(&first.log).contains("building '");

        // Nix's store may have held it already, or a cache have served it. `--rebuild` builds it here and compares.
        if context.plan.overrides.reproducible || self.record.cached && !self.may_reuse() {
            wait_for_another_second();
            let started = Instant::now();
            let second = nix.build(name, &["--rebuild", "--keep-failed"])?;
            let (own, other) = (Tree::of_folder(output.path())?, output.path().with_added_extension("check"));
            match second.output {
                None if other.exists() => self.hold_against(&own, &Tree::of_folder(&other)?)?,
                None => {}
                Some(_) => self.hold_against(&own, &own)?,
            }
            if !self.journal.has_failed() {
                self.note_nix(&second, started)?;
            }
            self.record.cached = false;
        }
        match Built::copy_of(&context.cache, output.path())? {
            _ if self.journal.has_failed() => Ok(None),
            Ok(built) => Ok(Some(built.with_closure(nix.closure(output)?))),
            Err(problem) => {
                self.journal.fail(Reason::Artifact, format!("the build left no usable subject: {problem}"));
                Ok(None)
            }
        }
    }

    fn note_nix(&mut self, build: &NixBuild, started: Instant) -> Result<(), Halt> {
        // Nix names paths of the host, which is no fault of the subject's.
        let log = self.context.gate.mask_message(&String::from_utf8_lossy(&build.log)).into_owned();
        let ran = Ran {
            exit: Some(build.exit),
            duration_ms: milliseconds(started.elapsed()),
            stderr: Captured::whole(log.into()),
            interrupted: self.context.is_interrupted(),
            ..Ran::default()
        };
        self.journal.step("build", &self.subject.build, &ran, vec![check_exit(ExpectedExit::Code(0), build.exit)])
    }
}
