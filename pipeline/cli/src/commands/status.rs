//! `proofrun status`: what the history says about the commit, and about the files as they are now.

use std::path::PathBuf;

use proofrun_config::{Plan, Request};
use proofrun_history::{History, PastRun};
use proofrun_model::text::counted;
use proofrun_model::{Exit, Verdict};
use serde_json::{Value, json};

use crate::arguments;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// What the history says about one set of inputs.
struct Standing {
    /// The newest run that was proven or failed.
    decisive: Option<PastRun>,
    earlier_failures: usize,
    /// Pairs that failed in an earlier run, and that later ones left out.
    still_failing: Vec<String>,
}

impl Standing {
    /// Sums up the runs on one set of inputs, which come newest first.
    fn of(history: &History, mut runs: Vec<PastRun>) -> Result<Standing, Failure> {
        runs.retain(|run| run.verdict != Verdict::Unproven);
        // A quick build that passes cannot overrule a fresh one.
        if runs.iter().any(|run| !run.quick) {
            runs.retain(|run| !run.quick || run.verdict == Verdict::Failed);
        }
        let mut runs = runs.into_iter();
        let decisive = runs.next();
        let failed: Vec<PastRun> = runs.filter(|run| run.verdict == Verdict::Failed).collect();
        let mut still_failing = Vec::new();
        if decisive.as_ref().is_some_and(|run| run.verdict == Verdict::Proven) {
            for run in &failed {
                let pairs = history.still_failing(run)?;
                if still_failing.is_empty() {
                    still_failing = pairs;
                }
            }
        }
        Ok(Standing { decisive, earlier_failures: failed.len(), still_failing })
    }

    fn verdict(&self) -> Verdict {
        let newest = self.decisive.as_ref().map_or(Verdict::Unproven, |run| run.verdict);
        if self.still_failing.is_empty() { newest } else { Verdict::Failed }
    }

    /// Describes the verdict on `what`, and the reason for it.
    fn line(&self, what: &str) -> String {
        let mut line = format!("{:8} {what}: {}", self.verdict().to_string(), self.reason());
        if self.verdict() == Verdict::Proven && self.earlier_failures > 0 {
            let runs = counted(self.earlier_failures, "earlier run");
            line += &format!("\n         {runs} on the same files failed; try `run --repeat`");
        }
        line
    }

    fn reason(&self) -> String {
        if let Some(pair) = self.still_failing.first() {
            return format!("`{pair}` failed on it, and has not passed since");
        }
        let Some(run) = &self.decisive else { return "no run here has proven or failed it".into() };
        let kind = if run.strict {
            ", which was strict,"
        } else if run.quick {
            ", on a quick build,"
        } else {
            ""
        };
        format!("run {}{kind} at {} had {}", run.number, run.started_at, run.counts)
    }

    fn to_json(&self) -> Value {
        json!({
            "verdict": self.verdict(),
            "run": self.decisive,
            "earlier_failures": self.earlier_failures,
            "still_failing": self.still_failing,
        })
    }
}

/// Prints whether the commit is proven and, where the files differ from it, whether those are.
pub fn status(start: Option<PathBuf>, arguments::Status { json }: arguments::Status) -> Result<Exit, Failure> {
    let gate = gate_near(start.as_deref());
    let terminal = Terminal::new(&gate);
    let plan = Plan::new(Request { start, ..Request::default() })?;
    let note = |message: &str| terminal.error(message);
    let history = History::of(&plan.places, &note);
    let source = &plan.working_tree;

    let committed = match &source.commit {
        Some(commit) => Some(Standing::of(&history, history.of_commit(commit)?)?),
        None => None,
    };
    let has_changes = source.commit.is_none() || !source.is_clean() || plan.suite.record.dirty == Some(true);
    let uncommitted = match plan.suite.record.digest {
        Some(suite) if has_changes => Some(Standing::of(&history, history.of_files(source.tree.digest(), suite)?)?),
        _ => None,
    };
    let verdicts: Vec<Verdict> = committed.iter().chain(&uncommitted).map(Standing::verdict).collect();
    let (verdict, exit) = if verdicts.contains(&Verdict::Failed) {
        (Verdict::Failed, Exit::Failed)
    } else if verdicts.contains(&Verdict::Unproven) {
        (Verdict::Unproven, Exit::Blocked)
    } else {
        (Verdict::Proven, Exit::Passed)
    };

    if json {
        terminal.json(json!({
            "verdict": verdict,
            "commit": source.commit,
            "committed": committed.as_ref().map(Standing::to_json),
            "uncommitted": uncommitted.as_ref().map(Standing::to_json),
        }));
        return Ok(exit);
    }
    if let (Some(standing), Some(commit)) = (&committed, &source.commit) {
        terminal.line(&standing.line(&format!("commit {commit:.12}")));
    }
    if let Some(standing) = &uncommitted {
        terminal.line(&standing.line("what is not committed"));
    }
    Ok(exit)
}
