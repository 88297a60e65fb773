//! The plan: everything that a run needs to know, read once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proofrun_model::{
    Digest, Environment, ImageSource, InputRecord, NotRequired, Overrides, Pair, PullRequest, Subject, SuiteEdits,
};
use proofrun_scan::Policy;
use proofrun_source::Tree;

use crate::expectation::Expectation;
use crate::lock::Lock;
use crate::machines::Machines;
use crate::origin::{Origin, Source};
use crate::places::{Places, relative_to};
use crate::requirements::Requirements;

/// The flags and the project's files, checked and resolved.
pub struct Plan {
    pub places: Places,
    /// The images as they are declared. `overrides` may name others to run instead.
    pub images: BTreeMap<String, ImageSource>,
    pub lock: Lock,
    /// The subject as this run builds it: quickly, or fresh.
    pub subject: Option<Subject>,
    pub has_quick_table: bool,
    /// The digest of the bytes of `proofrun.toml`, also where that is a link.
    pub project_digest: Digest,
    pub machines: Machines,
    pub requirements: Requirements,
    pub policy: Policy,

    pub suite: Suite,
    /// Every pair of the suite, selected or not, in order of id.
    pub pairs: Vec<Pair>,
    /// The source in the user's folder. Its `changed` also holds the suite's changes.
    pub working_tree: Source,
    /// The variables of this machine that the selected pairs name, as far as they are set.
    pub host_variables: Environment,

    pub overrides: Overrides,
    pub origin: Origin,
    /// The file of `--built`.
    pub built: Option<PathBuf>,
    /// The new folder of `--save-subject`.
    pub save_subject: Option<PathBuf>,
    pub expectation: Option<Expectation>,
    pub change: ChangeUnderTest,
    /// What the user should know, though nothing is wrong.
    pub notes: Vec<String>,
}

/// The files that define the tests, frozen.
pub struct Suite {
    pub record: InputRecord,
    /// The project file, the lock file, the scenarios, the snapshots, and each file that a scenario names.
    pub definitions: Vec<Tree>,
    pub fixtures: Tree,
    pub snapshots: Tree,
    /// Every file or folder whose change counts as a change of the suite, whether it exists or not.
    pub(crate) places: Vec<PathBuf>,
}

impl Suite {
    /// Returns every tree of the suite, the fixtures included.
    pub fn trees(&self) -> impl Iterator<Item = &Tree> {
        self.definitions.iter().chain([&self.fixtures])
    }
}

/// What is known of the change that a pull request, `compare` or `--changed-since` is about.
#[derive(Default)]
pub struct ChangeUnderTest {
    pub pull_request: Option<PullRequest>,
    /// The commit that `compare` tests first.
    pub base: Option<Origin>,
    /// It is set where nothing that changed requires a proof.
    pub not_required: Option<NotRequired>,
    pub suite_edits: Option<SuiteEdits>,
    /// The ids of the pairs that expect something else than they did on the base.
    pub edited_pairs: BTreeSet<String>,
}

impl Plan {
    /// The folder that holds the project's own files: its repository, or else the project itself.
    pub fn root(&self) -> &Path {
        self.working_tree.repository.as_ref().map_or(&self.places.project, |repository| &repository.root)
    }

    /// The project's folder within its repository.
    pub fn folder_in_repository(&self) -> Option<String> {
        let root = &self.working_tree.repository.as_ref()?.root;
        Some(relative_to(root, &self.places.project).to_string_lossy().into_owned())
    }

    /// Returns every input file, and the folders that lead to it.
    pub fn input_paths(&self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::new();
        for tree in self.suite.trees().chain([&self.working_tree.tree]) {
            let mut within: BTreeSet<&Path> = tree.entries().iter().flat_map(|entry| entry.path.ancestors()).collect();
            within.insert(Path::new(""));
            paths.extend(within.into_iter().map(|path| tree.root().iter().chain(path).collect::<PathBuf>()));
        }
        paths
    }

    pub fn selected(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| pair.is_selected())
    }
}
