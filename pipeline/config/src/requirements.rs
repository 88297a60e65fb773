//! `[doctor]`: what must hold before a run does anything costly.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::document::{Document, Spanned};
use crate::values::{Size, Version, Words};

/// Local settings, which tend to hold secrets, and packages, which a build could install in place of the source.
const FORBIDDEN: [&str; 8] = [".env", ".env.local", ".env.*.local", "*.tgz", "*.tar.gz", "*.whl", "*.crate", "*.gem"];
/// The folders in which files like those above are allowed, because there they are what is being tested.
const TEST_DATA: &str = "**/{fixtures,testdata,test,tests}/**";
const FREE_DISK: u64 = 256 << 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct DoctorTable {
    forbid: Option<Spanned<Words>>,
    allow: Option<Spanned<Words>>,
    #[serde(default)]
    tools: BTreeMap<String, Version>,
    free_disk: Option<Size>,
}

/// What a project demands of this machine and of its own source.
#[derive(Clone)]
pub struct Requirements {
    forbidden: GlobSet,
    usually_forbidden: GlobSet,
    test_data: GlobSet,
    allowed: GlobSet,
    /// Host programs, with the least version of each. An empty version accepts any.
    pub tools: BTreeMap<String, Vec<u64>>,
    pub free_disk: u64,
}

impl Requirements {
    pub(crate) fn read(document: &Document, table: DoctorTable) -> Result<Requirements> {
        let own = |list: Option<Spanned<Words>>| match list {
            Some(list) => globs(&list.get_ref().0).map_err(|error| document.error(list.span(), error.to_string())),
            None => Ok(GlobSet::empty()),
        };
        Ok(Requirements {
            forbidden: own(table.forbid)?,
            usually_forbidden: globs(&FORBIDDEN).expect("fixed patterns"),
            test_data: globs(&[TEST_DATA]).expect("a fixed pattern"),
            allowed: own(table.allow)?,
            tools: table.tools.into_iter().map(|(name, version)| (name, version.0)).collect(),
            free_disk: table.free_disk.map_or(FREE_DISK, |size| size.0),
        })
    }

    /// Whether the source must not hold a file at `path`, which is relative to it.
    pub fn forbids(&self, path: &std::path::Path) -> bool {
        let by_default = self.usually_forbidden.is_match(path) && !self.test_data.is_match(path);
        (by_default || self.forbidden.is_match(path)) && !self.allowed.is_match(path)
    }
}

/// Compiles the patterns into one set. As in `.gitignore`, a pattern with no slash matches in any folder.
fn globs(patterns: &[impl AsRef<str>]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(AsRef::as_ref) {
        set.add(Glob::new(&if pattern.contains('/') {
            pattern.trim_start_matches('/').into()
        } else {
            format!("**/{pattern}")
        })?);
    }
    set.build()
}
