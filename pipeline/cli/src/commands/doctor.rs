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
    checks.extend(plan.err().map(|error| {
        let (level, help) = match error {
            Error::NoProject(_) => (Level::Warning, "run this in a project to check that too"),
            _ => (Level::Problem, "mend this, and run `proofrun doctor` again"),
        };
        Check { topic: "project", level, message: error.to_string(), help: Some(help.into()) }
    }));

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
        let text = terminal
            .safe(&format!("{message}{}", help.as_ref().map(|help| format!("\ncure: {help}")).unwrap_or_default()));
        terminal.write(&format!("{badge} {topic:<8} {}", text.replace('\n', &format!("\n{:17}", ""))));
    }
    Ok(exit)
}
