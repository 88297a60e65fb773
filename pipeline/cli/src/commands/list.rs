//! `proofrun list`.

use std::path::PathBuf;

use proofrun_config::{Plan, Request};
use proofrun_model::{Exit, Overrides, Pair};
use proofrun_runner::Run;
use serde_json::json;

use crate::arguments::List;
use crate::failure::Failure;
use crate::terminal::Terminal;

/// Prints the pairs that the selection would run.
pub fn list(start: Option<PathBuf>, List { selection, json }: List) -> Result<Exit, Failure> {
    let overrides = Overrides::from(selection);
    let run = Run::new(Plan::new(Request { start, overrides, ..Request::default() })?)?;
    let terminal = Terminal::new(run.gate());
    let pairs = run.plan().selected();
    if json {
        let describe = |pair: &Pair| {
            let scenario = &pair.scenario;
            json!({
                "id": pair.id,
                "scenario": scenario.name,
                "fixture": pair.fixture,
                "image": scenario.image,
                "description": scenario.description,
                "tags": scenario.tags,
            "live": scenario.live,
                "steps": scenario.steps().len(),
            })
        };
        terminal.json(json!({ "pairs": pairs.map(describe).collect::<Vec<_>>() }));
    } else {
        terminal.write(&terminal.safe(&pairs.map(|pair| pair.id.as_str()).collect::<Vec<_>>().join("\n")));
    }
    Ok(Exit::Passed)
}
