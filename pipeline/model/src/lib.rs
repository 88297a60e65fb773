//! The values that proofrun's stages hand to one another, and the formats that a bundle stores. No I/O happens here.

mod comparison;
mod digest;
mod event;
mod failure;
pub mod inside;
mod limits;
mod machines;
mod manifest;
mod outcome;
mod overrides;
mod pattern;
mod project;
mod scenario;
mod step;
mod terminal;
pub mod text;
mod variables;
mod verdict;

pub use comparison::*;
pub use digest::{Digest, Digester, Digesting};
pub use event::Event;
pub use failure::{Doing, IoFailure, root_cause};
pub use limits::{Limits, format_duration, format_size, milliseconds};
pub use machines::*;
pub use manifest::*;
pub use outcome::*;
pub use overrides::Overrides;
pub use pattern::{PathPattern, without_dots};
pub use project::*;
pub use scenario::*;
pub use step::*;
pub use terminal::*;
pub use variables::expand;
pub use verdict::{Conclusion, Counts, Exit, Verdict, conclude};
