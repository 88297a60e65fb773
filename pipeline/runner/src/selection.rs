//! Which pairs run, and where.

use std::collections::BTreeSet;

use proofrun_config::Plan;
use proofrun_model::{Events, KnownCause, LOCAL, LeftOut, Pair, PairEntry, Status};
use proofrun_pair::{Outcome, lacking_variable};

#[derive(Default)]
pub(crate) struct Selection<'a> {
    /// The outcomes of the pairs that need not start, or cannot.
    pub settled: Vec<Outcome>,
    /// The pairs to run on this machine.
    pub here: Vec<&'a Pair>,
    /// The pairs to send to SSH hosts or to a cluster.
    pub elsewhere: Vec<&'a Pair>,
}

impl<'a> Selection<'a> {
    /// Sorts the plan's pairs, and reports those that will not start.
    pub fn of(plan: &'a Plan, events: Events) -> Selection<'a> {
        let mut selection = Selection::default();
        for pair in &plan.pairs {
            let is_here = pair.host.as_ref().is_none_or(|host| host == LOCAL) && plan.overrides.kubernetes.is_none();
            match entry_without_running(pair, plan) {
                // Its own shard reports it.
                Some(entry) if entry.is_in_another_shard() => selection.settled.push(Outcome::of(entry)),
                Some(entry) => selection.settled.push(Outcome::not_run(entry, events)),
                None if is_here => selection.here.push(pair),
                None => selection.elsewhere.push(pair),
            }
        }
        selection
    }

    /// The names of the images that the pairs run in.
    pub fn image_names(&self) -> BTreeSet<&'a String> {
        self.here.iter().chain(&self.elsewhere).map(|pair| &pair.scenario.image).collect()
    }

    /// Every outcome, where all that were to run are blocked by `cause`.
    pub fn block_all(self, cause: &str, events: Events) -> Vec<Outcome> {
        let mut outcomes = self.settled;
        outcomes.extend(self.here.iter().chain(&self.elsewhere).map(|pair| Outcome::blocked(pair, cause, events)));
        outcomes
    }
}

/// The entry of a pair that is not to start.
fn entry_without_running(pair: &Pair, plan: &Plan) -> Option<PairEntry> {
    let skip = |cause: &str| PairEntry::not_run(&pair.id, Status::Skip, cause);
    match pair.left_out {
        Some(LeftOut::OtherShard) => Some(skip(KnownCause::OtherShard.as_str())),
        Some(LeftOut::NotSelected) => Some(skip(KnownCause::NotSelected.as_str())),
        Some(LeftOut::NotLive) => {
            let label = pair.scenario.live.as_deref().unwrap_or_default();
            Some(PairEntry { excused: true, ..skip(&format!("live: it needs --live={label}")) })
        }
        None => lacking_variable(pair, &plan.host_variables, plan.overrides.strict),
    }
}
