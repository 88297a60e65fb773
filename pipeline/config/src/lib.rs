//! Turns flags and a project's files into one immutable [`Plan`], before anything has a side effect.

mod changes;
mod document;
mod edits;
mod expectation;
mod flakes;
mod formats;
mod github;
mod lock;
mod machines;
mod omissions;
mod origin;
mod places;
mod plan;
mod planning;
mod project;
mod request;
mod requirements;
mod scan;
mod scenario;
mod schema;
mod script;
mod selection;
mod setup;
mod shared;
mod starter;
mod step;
mod subject;
mod suggest;
mod suite;
mod values;

use proofrun_model::Problem;

pub use expectation::Expectation;
pub use github::PullRequestEvent;
pub use lock::Lock;
pub use machines::Machines;
pub use origin::{Origin, Source, source_uri, without_login};
pub use places::{Places, cache_folder, relative_to, resolve, state_of};
pub use plan::{ChangeUnderTest, Plan, Suite};

pub use request::{RemotePlan, Request};
pub use requirements::Requirements;
pub use scan::{policy_near, this_host};
pub use schema::{SCHEMAS, schema};
pub use setup::Setup;
pub use starter::{Starter, StarterFile};

pub const PROJECT_FILE: &str = "proofrun.toml";

/// Why no plan could be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A mistake in a file or on the command line. The message says where, and what to do.
    #[error("{0}")]
    Invalid(Problem),
    /// There is no project file in this folder or above it.
    #[error("{}", no_project(.0))]
    NoProject(std::path::PathBuf),
    #[error(transparent)]
    Source(#[from] proofrun_source::Error),
    #[error(transparent)]
    Io(#[from] proofrun_model::IoFailure),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn no_project(folder: &std::path::Path) -> Problem {
    Problem::new(format!("there is no {PROJECT_FILE} in {} or above it", folder.display()))
        .with_help("run `proofrun init`, or name the project's folder with -C")
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::Invalid(problem) => problem,
            Error::NoProject(folder) => no_project(&folder),
            other => Problem::new(other.to_string()),
        }
    }
}
