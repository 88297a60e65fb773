//! The first half of `compare`: today's suite on the subject of another commit.

use proofrun_config::Origin;
use proofrun_model::{Base, Event, RunRecord};

use crate::{Context, Result, stages};

/// `own` is the run's record before any stage.
pub(crate) fn run_base(context: &Context, origin: &Origin, own: &RunRecord) -> Result<Base> {
    // Its results come with the comparison, where nobody can take them for the run's own.
    let emit = |event: &Event| match event {
        Event::Working { message } => context.working(&format!("the base: {message}")),
        Event::Progress { .. } => (context.emit)(event),
        _ => {}
    };
    let mut record = RunRecord { source: Default::default(), ..own.clone() };
    stages::run(&Context { origin, emit: &emit, names: &Default::default(), ..context.clone() }, &mut record)?;
    let RunRecord { source, subject, build, pairs, scan, .. } = record;
    Ok(Base { source, subject, build, pairs, scan })
}
