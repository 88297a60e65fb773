//! How a change edits the suite that judges it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What happened to a part of the suite. The variants are in the order in which a reviewer should look at them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Removed,
    Changed,
    Added,
}

/// The kind of thing in a suite that an edit touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuitePart {
    Scenario,
    Snapshot,
    AllowEntry,
    PathRule,
    Setting,
    Fixture,
    /// Included steps, a simulator, the lock, or a file among the scenarios that is not one.
    File,
}

/// One edit, such as the removal of a scenario.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SuiteEdit {
    pub edit: Edit,
    pub part: SuitePart,
    pub name: String,
}

/// All that a change did to the suite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteEdits {
    /// The commit at which the change branched off.
    pub since: String,
    pub edits: Vec<SuiteEdit>,
}

/// The edits of one kind, such as the scenarios that were removed.
pub struct EditGroup<'a> {
    pub title: String,
    /// The names of the first few.
    pub names: Vec<&'a str>,
    /// How many more there are.
    pub more: usize,
}

impl SuiteEdits {
    /// Groups the edits by kind, with at most `max_names` names in each. Groups that can weaken the suite come first.
    pub fn groups(&self, max_names: usize) -> Vec<EditGroup<'_>> {
        let mut edits: Vec<&SuiteEdit> = self.edits.iter().collect();
        let only_adds_tests = |edit: &SuiteEdit| {
            edit.edit == Edit::Added
                && !matches!(edit.part, SuitePart::AllowEntry | SuitePart::PathRule | SuitePart::Setting)
        };
        edits.sort_by_key(|edit| (only_adds_tests(edit), edit.part, edit.edit));
        let groups = edits.chunk_by(|a, b| (a.part, a.edit) == (b.part, b.edit));
        groups
            .map(|group| EditGroup {
                title: title(group[0].part, group[0].edit),
                names: group.iter().take(max_names).map(|edit| edit.name.as_str()).collect(),
                more: group.len().saturating_sub(max_names),
            })
            .collect()
    }
}

impl EditGroup<'_> {
    /// Joins the names into a list, each as `show` formats it.
    pub fn listed(&self, show: impl Fn(&str) -> String) -> String {
        let names: Vec<String> = self.names.iter().map(|name| show(name)).collect();
        let rest = if self.more > 0 { format!(" and {} more", self.more) } else { String::new() };
        names.join(", ") + &rest
    }
}

impl fmt::Display for EditGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.title, self.listed(str::to_owned))
    }
}

fn title(part: SuitePart, edit: Edit) -> String {
    let things = match part {
        SuitePart::Scenario => "Scenarios",
        SuitePart::Snapshot => "Snapshots",
        SuitePart::AllowEntry => "Allow entries",
        SuitePart::PathRule => "Path rules",
        SuitePart::Setting => "Settings",
        SuitePart::Fixture => "Fixtures",
        SuitePart::File => "Other files",
    };
    let verb = match (part, edit) {
        (SuitePart::Snapshot, Edit::Changed) => "recorded anew",
        (_, Edit::Changed) => "changed",
        (_, Edit::Removed) => "removed",
        (_, Edit::Added) => "added",
    };
    format!("{things} {verb}")
}
