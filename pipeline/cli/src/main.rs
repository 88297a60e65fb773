//! The `proofrun` binary: arguments, progress and exit codes.

mod arguments;
mod commands;
mod failure;
mod reporter;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    proofrun_sandbox::run_helper_if_asked();
    let exit = match arguments::Arguments::try_parse() {
        Ok(arguments) => {
            let start = arguments.start.clone();
            commands::dispatch(arguments).unwrap_or_else(|failure| failure.report(start.as_deref()))
        }
        Err(error) => failure::report_arguments(&error),
    };
    ExitCode::from(exit as u8)
}
