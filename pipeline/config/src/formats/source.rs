//! What the loader of a format is given.

use std::collections::BTreeSet;
use std::path::Path;

use crate::document::Document;
use crate::places::Places;
use crate::project::Project;
use crate::shared::Shared;

/// One file of the scenario folder, with what it may refer to.
#[derive(Clone, Copy)]
pub(crate) struct ScenarioSource<'a> {
    /// The scenario's name: its path within the scenario folder, without the ending.
    pub name: &'a str,
    /// The file's absolute path.
    pub path: &'a Path,
    pub document: &'a Document,
    pub project: &'a Project,
    pub places: &'a Places,
    /// The names of all fixtures.
    pub fixtures: &'a BTreeSet<String>,
    /// Opens the other files that it names, and remembers them.
    pub shared: &'a Shared<'a>,
}
