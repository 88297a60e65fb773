//! `proofrun.lock`: the digest that each image must have.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proofrun_model::{Digest, Doing, ImageSource, Problem};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::document::Document;

pub(crate) const LOCK_FILE: &str = "proofrun.lock";
const FORMAT: u32 = 1;
const HEADING: &str = "# The images that proofrun runs. Commit this file; `proofrun lock` updates it.\n";

/// The content of `proofrun.lock`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    image: BTreeMap<String, Pin>,
}

/// The pinned digests of one image. A registry image has one pin, that of its index. Any other is made anew for each
/// platform, and has a pin for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pin {
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    platforms: BTreeMap<String, Digest>,
}

impl Lock {
    /// Reads the lock file. A missing one has no pins.
    pub(crate) fn read(path: &Path) -> Result<Lock> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        if !path.exists() {
            return Ok(Lock { format: FORMAT, image: BTreeMap::new() });
        }
        let document = Document::open(LOCK_FILE, path)?;
        let damaged = |error| {
            crate::Error::Invalid(Problem::new(format!(
                "{error}\nRestore it from git, or delete it and run `proofrun lock`."
            )))
        };
        match document.parse::<Versioned>().map_err(damaged)?.format {
            FORMAT => document.parse().map_err(damaged),
            other => Err(document.whole_error_with_help(
                format!("its format is {other}, and this proofrun reads format {FORMAT}"),
                "upgrade proofrun",
            )),
        }
    }

    /// Returns the digest that an image must have on `platform`. A registry image's pin counts only for the reference
    /// that it was made from.
    pub fn pin(&self, name: &str, source: &ImageSource, platform: &str) -> Option<Digest> {
        let pin = self.image.get(name)?;
        match source {
            ImageSource::Reference(reference) if pin.reference.as_ref() == Some(reference) => pin.digest,
            ImageSource::Reference(_) => None,
            _ => pin.platforms.get(platform).copied(),
        }
    }

    pub fn unpin(&mut self, name: &str) {
        self.image.remove(name);
    }

    /// Pins an image to `digest`. Unless it is a registry image, its pins for other platforms stay.
    pub fn set(&mut self, name: &str, source: &ImageSource, platform: &str, digest: Digest) {
        let pin = self.image.entry(name.into()).or_default();
        let mut platforms = std::mem::take(&mut pin.platforms);
        platforms.insert(platform.into(), digest);
        *pin = match source {
            ImageSource::Reference(reference) => {
                Pin { reference: Some(reference.clone()), digest: Some(digest), ..Pin::default() }
            }
            _ => Pin { platforms, ..Pin::default() },
        };
    }

    /// Changes the file as it is now, while no other run does. Pins of images that are no longer `declared` are dropped.
    pub fn update(path: &Path, declared: &BTreeMap<String, ImageSource>, change: impl FnOnce(&mut Lock)) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        let guard = fs::File::open(folder).doing("lock", folder)?;
        guard.lock().doing("lock", folder)?;
        let before = Lock::read(path)?;
        let mut lock = before.clone();
        change(&mut lock);
        lock.image.retain(|name, _| declared.contains_key(name));
        if lock != before {
            let text = toml::to_string(&lock).expect("a lock holds only strings and tables");
            proofrun_system::replace_file(path, format!("{HEADING}{text}").as_bytes()).doing("write", path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file that users have stored. It must always be read like this.
    #[test]
    fn format_1_is_written_and_read_as_it_always_was() {
        let (one, two) = (Digest::of("1"), Digest::of("2"));
        let stored = format!(
            "{HEADING}format = 1\n\n[image.host.platforms]\n\"linux/amd64\" = \"{one}\"\n\n[image.rust]\nref = \"rust:1\"\ndigest = \"{two}\"\n"
        );
        let (host, rust) = (ImageSource::Archive("a.tar".into()), ImageSource::Reference("rust:1".into()));
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(LOCK_FILE);
        let declared = BTreeMap::from([("host".into(), host.clone()), ("rust".into(), rust.clone())]);
        let pin_both = |lock: &mut Lock| {
            lock.set("host", &host, "linux/amd64", one);
            lock.set("rust", &rust, "linux/amd64", two);
        };
        Lock::update(&path, &declared, pin_both).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), stored);

        let lock = Lock::read(&path).unwrap();
        assert_eq!([lock.pin("host", &host, "linux/amd64"), lock.pin("host", &host, "linux/arm64")], [Some(one), None]);
        assert_eq!(lock.pin("rust", &rust, "linux/arm64"), Some(two));
        assert_eq!(lock.pin("rust", &ImageSource::Reference("rust:2".into()), "linux/amd64"), None);
    }
}
