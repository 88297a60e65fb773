//! One way of building one source.

use std::path::Path;

use proofrun_cache::{EntryKind, Key};
use proofrun_config::Source;
use proofrun_image::Image;
use proofrun_model::{Digester, Layout, Subject, inside};
use proofrun_sandbox::Spec;

use crate::fingerprint::{ImageFingerprint, MethodFingerprint};

/// How much of earlier builds a run may use. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuildReuse {
    Nothing,
    /// What a fresh build of this very source has fetched and built.
    FreshBuilds,
    /// What `fetch` left for another source with the same `fetch_inputs`.
    OlderFetches,
    /// The `cache` folders of an earlier build.
    CacheFolders,
}

pub(crate) struct BuildJob<'a> {
    pub subject: &'a Subject,
    pub image: Image,
    pub source: &'a Source,
    /// The folder of `proofrun.toml`. Projects share no fetched files and no `cache` folders.
    pub project: &'a Path,
    /// `SOURCE_DATE_EPOCH`, which is the commit's time.
    pub epoch: u64,
    pub reuse: BuildReuse,
}

impl BuildJob<'_> {
    /// The folder in which the build's commands start.
    pub fn cwd(&self, layout: &Layout) -> String {
        inside::join(layout.source, &self.source.start.to_string_lossy())
    }

    pub fn spec(&self, writable: Vec<&'static str>, network: bool) -> Spec {
        Spec { limits: self.subject.limits, writable, network, userns: self.subject.userns }
    }

    /// The key of its `cache` folders. Each project has folders of its own for each way of building.
    pub fn cache_folders_key(&self) -> Key {
        let mut key = Digester::new("cache");
        key.field(MethodFingerprint::of_build(self.subject, ImageFingerprint::of(&self.image), self.source));
        key.field(self.project.as_os_str().as_encoded_bytes());
        key.field([u8::from(self.source.commit.is_some())]);
        Key::new(EntryKind::BuildFolders, key.finish())
    }
}
