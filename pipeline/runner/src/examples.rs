//! What a project has written down itself, so that the gate can tell an example from a leak.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use proofrun_cache::Cache;
use proofrun_config::Plan;
use proofrun_image::{Image, home_folders};
use proofrun_model::Scenario;
use proofrun_scan::{Examples, names_in};
use proofrun_source::{Kind, Tree};
use proofrun_system::in_parallel;

use crate::Context;

/// A larger file is data, which nobody wrote examples in.
const LARGEST_FILE: u64 = 16 << 20;

/// The private addresses and home paths in the source and the suite. They are sought only once one is printed.
#[derive(Default)]
pub(crate) struct ProjectNames(OnceLock<BTreeSet<String>>);

impl ProjectNames {
    pub fn get(&self, plan: &Plan) -> &BTreeSet<String> {
        self.with_source(plan, &plan.working_tree.tree)
    }

    /// For a subject of another commit, this must be called while its `source` is checked out.
    pub fn with_source(&self, plan: &Plan, source: &Tree) -> &BTreeSet<String> {
        self.0.get_or_init(|| {
            let mut names = plan.handover.as_ref().map(|handover| handover.names.clone()).unwrap_or_default();
            for tree in plan.suite_trees.iter().chain([&plan.fixtures, source]) {
                let files: Vec<_> =
                    tree.files().filter(|file| file.kind != Kind::Link && file.size <= LARGEST_FILE).collect();
                names.extend(
                    in_parallel(&files, |file| names_in(&tree.read(file).unwrap_or_default())).into_iter().flatten(),
                );
            }
            names
        })
    }
}

/// The examples of one pair, recipe or build.
pub(crate) struct OwnExamples<'a> {
    plan: &'a Plan,
    cache: &'a Cache,
    names: &'a ProjectNames,
    /// Those that define it.
    files: Vec<PathBuf>,
    text: OnceLock<Vec<u8>>,
    own_names: OnceLock<BTreeSet<String>>,
    image: Image,
    homes: OnceLock<BTreeSet<String>>,
    has_asked_the_source: AtomicBool,
}

impl<'a> OwnExamples<'a> {
    /// The steps that a scenario includes are its own too.
    pub fn of_scenario(context: &'a Context<'a>, scenario: &Scenario, image: &Image) -> OwnExamples<'a> {
        let included = scenario.origin.named.keys().filter(|file| file.extension() == Some("toml".as_ref()));
        OwnExamples::new(context, included.chain([&scenario.origin.path]).cloned().collect(), image)
    }

    pub fn of_build(context: &'a Context<'a>, image: &Image) -> OwnExamples<'a> {
        OwnExamples::new(context, vec![context.plan.places.project_file()], image)
    }

    fn new(context: &'a Context<'a>, files: Vec<PathBuf>, image: &Image) -> OwnExamples<'a> {
        OwnExamples {
            plan: context.plan,
            cache: &context.cache,
            names: context.names,
            files,
            text: OnceLock::new(),
            own_names: OnceLock::new(),
            image: image.clone(),
            homes: OnceLock::new(),
            has_asked_the_source: AtomicBool::new(false),
        }
    }

    /// Whether the result rests on files beyond those that define it.
    pub fn has_asked_the_source(&self) -> bool {
        self.has_asked_the_source.load(Ordering::Relaxed)
    }

    /// The files as they are, and again without the escapes of TOML and of the shell.
    fn text(&self) -> &[u8] {
        self.text.get_or_init(|| {
            let text: String = self.files.iter().filter_map(|file| std::fs::read_to_string(file).ok()).collect();
            format!("{text}\n{}\n{}", text.replace(r#"\""#, "\"").replace(r"\\", r"\"), text.replace('\\', "")).into()
        })
    }
}

impl Examples for OwnExamples<'_> {
    fn has_value(&self, value: &[u8]) -> bool {
        memchr::memmem::find(self.text(), value).is_some()
    }

    fn has_name(&self, name: &str) -> bool {
        // What stands before a host in a file, such as the `n` of `\n`, cannot be told from its start.
        let is_among = |names: &BTreeSet<String>| {
            names.contains(name)
                || name.starts_with(char::is_alphabetic) && names.iter().any(|other| other.ends_with(name))
        };
        if is_among(self.own_names.get_or_init(|| names_in(self.text()).into_iter().collect())) {
            return true;
        }
        self.has_asked_the_source.store(true, Ordering::Relaxed);
        is_among(self.names.get(self.plan))
    }

    fn has_home(&self, user: &str) -> bool {
        self.homes.get_or_init(|| home_folders(self.cache, &self.image).unwrap_or_default()).contains(user)
    }
}
