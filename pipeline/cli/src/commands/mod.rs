//! One module for each command.

mod list;
mod publish;
mod run;
mod verify;

use proofrun_model::Exit;

use crate::arguments::{Arguments, Command};
use crate::failure::Failure;

pub fn dispatch(Arguments { start, command }: Arguments) -> Result<Exit, Failure> {
    match command {
        Command::Run(arguments) => run::run(start, arguments),
        Command::List(arguments) => list::list(start, arguments),
        Command::Verify(arguments) => verify::verify(start, arguments),
        Command::Publish(arguments) => publish::publish(arguments),
    }
}
