//! What a project has written down itself, so that the gate can tell an example from a leak.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use proofrun_cache::Cache;
use proofrun_config::Suite;
use proofrun_image::{Image, home_folders};
use proofrun_scan::{Examples, names_in};
use proofrun_source::{Kind, Tree};
use proofrun_system::in_parallel;

/// A larger file is data, which nobody wrote examples in.
const LARGEST_FILE: u64 = 16 << 20;

/// The private addresses and home paths in the source and the suite. They are sought only once a program prints one.
pub struct ProjectNames<'a> {
    trees: Vec<&'a Tree>,
    /// Those that another machine has found in files which it did not send.
    elsewhere: &'a BTreeSet<String>,
    found: OnceLock<BTreeSet<String>>,
}

impl<'a> ProjectNames<'a> {
    pub fn new(suite: &'a Suite, source: &'a Tree, elsewhere: &'a BTreeSet<String>) -> ProjectNames<'a> {
        ProjectNames { trees: suite.trees().chain([source]).collect(), elsewhere, found: OnceLock::new() }
    }

    pub fn get(&self) -> &BTreeSet<String> {
        self.found.get_or_init(|| {
            let mut names = self.elsewhere.clone();
            for tree in &self.trees {
                let files: Vec<_> =
                    tree.files().filter(|file| file.kind != Kind::Link && file.size <= LARGEST_FILE).collect();
                let found = in_parallel(&files, |file| names_in(&tree.read(file).unwrap_or_default()));
                names.extend(found.into_iter().flatten());
            }
            names
        })
    }
}

/// The examples of one pair, recipe or build.
pub struct OwnExamples<'a> {
    cache: &'a Cache,
    names: &'a ProjectNames<'a>,
    /// The files that define the pair, recipe or build.
    files: Vec<PathBuf>,
    text: OnceLock<Vec<u8>>,
    own_names: OnceLock<BTreeSet<String>>,
    image: Image,
    homes: OnceLock<BTreeSet<String>>,
    has_asked_the_source: AtomicBool,
}

impl<'a> OwnExamples<'a> {
    pub fn new(files: Vec<PathBuf>, image: &Image, names: &'a ProjectNames<'a>, cache: &'a Cache) -> OwnExamples<'a> {
        OwnExamples {
            cache,
            names,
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

    /// The text of the files as it is, and again without the escapes of TOML and of the shell.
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
        is_among(self.names.get())
    }

    fn has_home(&self, user: &str) -> bool {
        self.homes.get_or_init(|| home_folders(self.cache, &self.image).unwrap_or_default()).contains(user)
    }
}
