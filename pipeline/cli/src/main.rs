//! The `proofrun` binary: arguments, progress and exit codes.

mod arguments;
mod commands;
mod execute;
mod failure;
mod help;
mod json_events;
mod log;
mod reporter;
mod stalling;
mod terminal;

use std::process::ExitCode;

use clap::FromArgMatches;

fn main() -> ExitCode {
    proofrun_sandbox::run_helper_if_asked();
    let parsed = help::command().try_get_matches().and_then(|matches| arguments::Arguments::from_arg_matches(&matches));
    let exit = match parsed {
        Ok(arguments) => {
            let start = arguments.start.clone();
            log::start(arguments.verbose, start.clone());
            commands::dispatch(arguments).unwrap_or_else(|failure| failure.report(start.as_deref()))
        }
        Err(error) => failure::report_arguments(&error),
    };
    ExitCode::from(exit as u8)
}
