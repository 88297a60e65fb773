//! One module for each command.

mod attest;
mod doctor;
mod gc;
mod history;
mod init;
mod keys;
mod list;
mod lock;
mod manual;
mod merge;
mod publish;
mod replay;
mod run;
mod scan;
mod schema;
mod shell;
mod signatures;
mod status;
mod verify;
mod watch;

use proofrun_model::Exit;

use crate::arguments::{Arguments, Command};
use crate::failure::Failure;

/// Runs the command that the arguments name.
pub fn dispatch(Arguments { start, command, .. }: Arguments) -> Result<Exit, Failure> {
    let exit = match command {
        Command::Init(arguments) => init::init(start, arguments),
        Command::Shell(arguments) => shell::shell(start, arguments),
        Command::Status(arguments) => status::status(start, arguments),
        Command::History(arguments) => history::history(start, arguments),
        Command::Gc(arguments) => gc::gc(arguments),
        Command::Completions(arguments) => manual::completions(arguments),
        Command::Manual => manual::manual(),
        Command::Run(arguments) => run::run(start, arguments),
        Command::Compare(arguments) => run::compare(start, arguments),
        Command::Build(arguments) => run::build(start, arguments),
        Command::Merge(arguments) => merge::merge(start, arguments),
        Command::Serve => {
            Ok(proofrun_runner::serve(&crate::terminal::gate_near(None)).map_or(Exit::Blocked, |()| Exit::Passed))
        }
        Command::List(arguments) => list::list(start, arguments),
        Command::Verify(arguments) => verify::verify(start, arguments),
        Command::Publish(arguments) => publish::publish(start, arguments),
        Command::Keygen(arguments) => keys::keygen(arguments),
        Command::Attest(arguments) => attest::attest(start, arguments),
        Command::Replay(arguments) => replay::replay(start, arguments),
        Command::Scan(arguments) => scan::scan(start, arguments),
        Command::Lock(arguments) => lock::lock(start, arguments),
        Command::Doctor(arguments) => doctor::doctor(start, arguments),
        Command::Schema(arguments) => schema::schema(arguments),
    }?;
    if exit == Exit::Passed && crate::terminal::has_lost_output() {
        return Err(Failure::new(Exit::Blocked, "cannot write to standard output").with_help("is its disk full?"));
    }
    Ok(exit)
}
