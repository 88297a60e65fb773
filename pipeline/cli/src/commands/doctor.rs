//! `proofrun doctor`.

use std::path::PathBuf;

use console::Style;
use proofrun_config::{Error, Plan, Request};
use proofrun_model::{Exit, Overrides};
use proofrun_runner::{Check, Level};

use serde_json::json;

use crate::arguments::Doctor;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// Prints what would stop a run, without starting one.
pub fn doctor(start: Option<PathBuf>, Doctor { engine, out, strict, json }: Doctor) -> Result<Exit, Failure> {
    let gate = gate_near(start.as_deref());
    let plan = Plan::new(Request {
        start,
        out,
        overrides: Overrides { strict, ..Overrides::default() },
        ..Request::default()
    });

    let mut checks = proofrun_runner::doctor(plan.as_ref().ok(), engine.unwrap_or_default(), &gate);
    let has_problem = checks.iter().any(|check| check.level == Level::Problem);
    let exit = match &plan {
        Ok(_) | Err(Error::NoProject(_)) if has_problem => Exit::Blocked,
        Ok(_) | Err(Error::NoProject(_)) => Exit::Passed,
        Err(_) => Exit::Usage,
    };
    if let Err(error) = plan {
        let (level, help) = match error {
            Error::NoProject(_) => (Level::Warning, "run this in a project to check that too"),
            _ => (Level::Problem, "mend this, and run `proofrun doctor` again"),
        };
        checks.push(Check { topic: "project", level, message: error.to_string(), help: Some(help.into()) });
    }

    let terminal = Terminal::new(&gate);
    if json {
        terminal.json(json!({ "ok": exit == Exit::Passed, "checks": checks }));
        return Ok(exit);
    }
    for Check { topic, level, message, help } in &checks {
        let badge = match level {
            Level::Ok => terminal.styled("ok     ", &Style::new().green()),
            Level::Warning => terminal.styled("warning", &Style::new().yellow()),
            Level::Problem => terminal.styled("PROBLEM", &Style::new().red().bold()),
        };
        let text = match help {
            Some(help) => terminal.safe(&format!("{message}\nhelp: {help}")),
            None => terminal.safe(message),
        };
        terminal.write(&format!("{badge} {topic:<8} {}", text.replace('\n', &format!("\n{:17}", ""))));
    }
    Ok(exit)
}
