//! `proofrun history` and `status`.

use std::path::PathBuf;

use proofrun_config::{Plan, Request, Setup};
use proofrun_history::{DatabaseError, History, PastResult, PastRun};
use proofrun_model::text::counted;
use proofrun_model::{Exit, Verdict, format_duration};
use serde_json::json;

use crate::arguments;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

fn unreadable(problem: DatabaseError) -> Failure {
    Failure::new(Exit::Blocked, problem)
}

fn heading(run: &PastRun) -> String {
    let commit = format!("{:.12}{}", run.commit.as_deref().unwrap_or("no commit"), if run.dirty { "+" } else { "" });
    format!("{:>5}  {}  {commit:13}", run.number, run.started_at)
}

pub fn history(
    start: Option<PathBuf>,
    arguments::History { pair, limit, json }: arguments::History,
) -> Result<Exit, Failure> {
    let (setup, gate) = (Setup::read(start.as_deref(), None)?, gate_near(start.as_deref()));
    let terminal = Terminal::new(&gate);
    let note = |message: &str| terminal.error(message);
    let history = History::of(&setup.places, &note);
    let (document, lines): (_, Vec<String>) = match &pair {
        None => {
            let runs = history.runs(limit).map_err(unreadable)?;
            let line = |run: &PastRun| {
                format!(
                    "{}  {:8}  {} in {}{}",
                    heading(run),
                    run.verdict.to_string(),
                    run.counts,
                    format_duration(run.duration_ms),
                    if run.quick { ", on a quick build" } else { "" }
                )
            };
            (json!({ "runs": runs }), runs.iter().map(line).collect())
        }
        Some(pair) => {
            let results = history.results_of(pair, limit).map_err(unreadable)?;
            let line = |PastResult { run, status, reason, duration_ms }: &PastResult| {
                let (time, reason) =
                    (duration_ms.map_or("-".into(), format_duration), reason.as_deref().unwrap_or_default());
                format!("{}  {:7} {time:>8}  {reason}", heading(run), status.to_string()).trim_end().into()
            };
            (json!({ "results": results }), results.iter().map(line).collect())
        }
    };
    match pair {
        _ if json => terminal.json(document),
        _ if !lines.is_empty() => terminal.line(&lines.join("\n")),
        None => terminal.line("nothing has run here yet"),
        Some(pair) => {
            terminal.line(&format!("`{pair}` has not run here lately; `proofrun list` prints the pairs' ids"))
        }
    }
    Ok(Exit::Passed)
}

/// Of one set of inputs.
struct Standing {
    /// The newest that was proven or failed.
    decisive: Option<PastRun>,
    earlier_failures: usize,
    /// Pairs that failed in an earlier run, and that later ones left out.
    still_failing: Vec<String>,
}

impl Standing {
    fn of(history: &History, runs: Result<Vec<PastRun>, DatabaseError>) -> Result<Standing, Failure> {
        let mut runs = runs.map_err(unreadable)?;
        runs.retain(|run| run.verdict != Verdict::Unproven);
        // A quick build that passes cannot overrule a fresh one.
        if runs.iter().any(|run| !run.quick) {
            runs.retain(|run| !run.quick || run.verdict == Verdict::Failed);
        }
        let mut runs = runs.into_iter();
        let decisive = runs.next();
        let failed: Vec<PastRun> = runs.filter(|run| run.verdict == Verdict::Failed).collect();
        let is_proven = decisive.as_ref().is_some_and(|run| run.verdict == Verdict::Proven);
        let pairs: Result<Vec<_>, _> =
            failed.iter().filter(|_| is_proven).map(|run| history.still_failing(run)).collect();
        let still_failing = pairs.map_err(unreadable)?.into_iter().find(|pairs| !pairs.is_empty()).unwrap_or_default();
        Ok(Standing { decisive, earlier_failures: failed.len(), still_failing })
    }

    fn verdict(&self) -> Verdict {
        let newest = self.decisive.as_ref().map_or(Verdict::Unproven, |run| run.verdict);
        if self.still_failing.is_empty() { newest } else { Verdict::Failed }
    }

    fn line(&self, what: &str) -> String {
        let why = self.decisive.as_ref().map_or("no run here has proven or failed it".into(), |run| {
            format!(
                "run {}{} at {} had {}",
                run.number,
                match (run.strict, run.quick) {
                    (true, _) => ", which was strict,",
                    (_, true) => ", on a quick build,",
                    _ => "",
                },
                run.started_at,
                run.counts
            )
        });
        let why =
            self.still_failing.first().map_or(why, |pair| format!("`{pair}` failed on it, and has not passed since"));
        let is_shaky = self.verdict() == Verdict::Proven && self.earlier_failures > 0;
        let doubt = is_shaky.then(|| {
            format!(
                "\n         {} on the same files failed; try `run --repeat`",
                counted(self.earlier_failures, "earlier run")
            )
        });
        format!("{:8} {what}: {why}{}", self.verdict().to_string(), doubt.unwrap_or_default())
    }
}

pub fn status(start: Option<PathBuf>, arguments::Status { json }: arguments::Status) -> Result<Exit, Failure> {
    let gate = gate_near(start.as_deref());
    let (terminal, plan) = (Terminal::new(&gate), Plan::new(Request { start, ..Request::default() })?);
    let note = |message: &str| terminal.error(message);
    let (history, source) = (History::of(&plan.places, &note), &plan.working_tree);
    let commit = source.commit.as_ref().map(|commit| Standing::of(&history, history.of_commit(commit))).transpose()?;
    let files = plan
        .suite
        .record
        .digest
        .filter(|_| source.commit.is_none() || !source.is_clean() || plan.suite.record.dirty == Some(true));
    let files = files.map(|suite| Standing::of(&history, history.of_files(source.tree.digest(), suite))).transpose()?;

    let verdicts: Vec<Verdict> = commit.iter().chain(&files).map(Standing::verdict).collect();
    let (verdict, exit) = [(Verdict::Failed, Exit::Failed), (Verdict::Unproven, Exit::Blocked)]
        .into_iter()
        .find(|(verdict, _)| verdicts.contains(verdict))
        .unwrap_or((Verdict::Proven, Exit::Passed));
    if json {
        let shown = |standing: &Standing| json!({ "verdict": standing.verdict(), "run": standing.decisive, "earlier_failures": standing.earlier_failures, "still_failing": standing.still_failing });
        terminal.json(json!({ "verdict": verdict, "commit": source.commit, "committed": commit.as_ref().map(shown), "uncommitted": files.as_ref().map(shown) }));
    } else {
        commit
            .iter()
            .zip(&source.commit)
            .for_each(|(standing, name)| terminal.line(&standing.line(&format!("commit {name:.12}"))));
        files.iter().for_each(|standing| terminal.line(&standing.line("what is not committed")));
    }
    Ok(exit)
}
