//! `proofrun history`.

use std::path::PathBuf;

use proofrun_config::Setup;
use proofrun_history::{History, PastResult, PastRun};

use proofrun_model::{Exit, format_duration};
use serde_json::json;

use crate::arguments;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// Formats the columns that identify a run: its number, its start and its commit.
fn heading(run: &PastRun) -> String {
    let commit = format!("{:.12}{}", run.commit.as_deref().unwrap_or("no commit"), if run.dirty { "+" } else { "" });
    format!("{:>5}  {}  {commit:13}", run.number, run.started_at)
}

/// Prints the latest runs, or the latest results of one pair.
pub fn history(
    start: Option<PathBuf>,
    arguments::History { pair, limit, json }: arguments::History,
) -> Result<Exit, Failure> {
    let setup = Setup::read(start.as_deref(), None)?;
    let gate = gate_near(start.as_deref());
    let terminal = Terminal::new(&gate);
    let note = |message: &str| terminal.error(message);
    let history = History::of(&setup.places, &note);
    let (document, lines): (_, Vec<String>) = match &pair {
        None => {
            let runs = history.runs(limit)?;
            (json!({ "runs": runs }), runs.iter().map(run_line).collect())
        }
        Some(pair) => {
            let results = history.results_of(pair, limit)?;
            (json!({ "results": results }), results.iter().map(result_line).collect())
        }
    };
    if json {
        terminal.json(document);
    } else if !lines.is_empty() {
        terminal.line(&lines.join("\n"));
    } else if let Some(pair) = pair {
        terminal.line(&format!("`{pair}` has not run here lately; `proofrun list` prints the pairs' ids"));
    } else {
        terminal.line("nothing has run here yet");
    }
    Ok(Exit::Passed)
}

fn run_line(run: &PastRun) -> String {
    let build = if run.quick { ", on a quick build" } else { "" };
    let time = format_duration(run.duration_ms);
    format!("{}  {:8}  {} in {time}{build}", heading(run), run.verdict.to_string(), run.counts)
}

fn result_line(PastResult { run, status, reason, duration_ms }: &PastResult) -> String {
    let time = duration_ms.map_or("-".into(), format_duration);
    let reason = reason.as_deref().unwrap_or_default();
    format!("{}  {:7} {time:>8}  {reason}", heading(run), status.to_string()).trim_end().into()
}
