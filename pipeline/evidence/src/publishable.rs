//! The only form in which a bundle can leave: every hash checked, and every file scanned again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use proofrun_model::{Artifact, Digest, Digesting, Doing, Manifest, PairEntry, PairSummary, RunRecord};
use proofrun_scan::{Allow, Gate, Host, Place, Policy};
use proofrun_system::Tee;
use tempfile::TempDir;

use crate::files::{BUFFER, create_parent};
use crate::inventory::each_tar_entry;
use crate::{Demands, Error, Result, Verified, findings_in_name, placed, verify};

/// A bundle that has been verified and scanned again, and so may be sent elsewhere.
pub struct Publishable {
    verified: Verified,
    pub(crate) folder: PathBuf,
    /// The gate that the bundle was scanned with.
    pub(crate) gate: Gate,
    /// The temporary folder of a bundle that came as a tar.
    _unpacked: Option<TempDir>,
}

impl Publishable {
    /// Verifies a bundle's folder or tar, and scans all its files. Any verdict will do, because a failed proof is worth
    /// showing too. The names of this machine do not count as secrets, because the bundle may be from another.
    pub fn check(bundle: &Path, mut policy: Policy) -> Result<Publishable> {
        let verified = verify(bundle, &Demands { integrity_only: true, ..Demands::default() })?;
        let unpacked = if bundle.is_dir() { None } else { Some(unpack(bundle, &verified).doing("unpack", bundle)?) };
        let folder = unpacked.as_ref().map_or(bundle, TempDir::path).to_owned();

        // What the run allowed stays allowed, so that a bundle can be published without its project.
        allow_as_recorded(&mut policy, &verified.manifest.run);
        let publishable =
            Publishable { verified, folder, gate: Gate::new(&policy, &Host::default(), &[]), _unpacked: unpacked };
        let files: Vec<&Artifact> = publishable.files().collect();
        let problems = proofrun_system::in_parallel(&files, |file| publishable.scan(file))
            .into_iter()
            .collect::<Result<Vec<Vec<_>>>>()?
            .concat();
        if problems.is_empty() { Ok(publishable) } else { Err(Error::Rejected(problems)) }
    }

    /// Scans a file's name and content, and describes the first findings.
    fn scan(&self, file: &Artifact) -> Result<Vec<String>> {
        let mut found = Vec::new();
        self.stream(file, |mut content| {
            found = self.gate.scan(Place::output(&file.path), &mut content);
            Ok(())
        })?;
        let found = found.into_iter().map(|found| placed(&file.path, found));
        let findings = findings_in_name(&self.gate, &file.path).into_iter().chain(found).take(20);
        Ok(findings.map(|finding| format!("the scan found {finding}")).collect())
    }

    /// Whether `path` is inside the bundle's own folder.
    pub fn holds(&self, path: &Path) -> bool {
        let above = std::path::absolute(path)
            .ok()
            .and_then(|path| path.ancestors().skip(1).find_map(|above| above.canonicalize().ok()));
        above.zip(self.folder.canonicalize().ok()).is_some_and(|(above, folder)| above.starts_with(folder))
    }

    pub fn manifest(&self) -> &Manifest {
        &self.verified.manifest
    }

    /// Lists the bundle's files. The manifest comes last, so that a copy which stops halfway does not look like a
    /// bundle.
    pub fn files(&self) -> impl Iterator<Item = &Artifact> {
        self.verified.manifest.artifacts.iter().chain([&self.verified.manifest_file])
    }

    /// Reads the file at a path within the bundle. Returns `None` if there is no such file.
    pub fn read_at(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let sorted = &self.manifest().artifacts;
        let quickly = sorted.binary_search_by(|file| file.path.as_str().cmp(path)).ok().map(|index| &sorted[index]);
        quickly.or_else(|| self.files().find(|file| file.path == path)).map(|file| self.read(file)).transpose()
    }

    /// Reads a pair's summary. Returns `None` for a pair that never started.
    pub fn summary_of(&self, pair: &PairEntry) -> Result<Option<PairSummary>> {
        let Some(folder) = &pair.path else { return Ok(None) };
        let file = self.read_at(&format!("{folder}/summary.json"))?;
        Ok(file.and_then(|file| serde_json::from_slice(&file).ok()))
    }

    /// Streams a file of any size to `copy`, and fails afterwards if it has changed since it was checked. So `copy`
    /// must only stage what it gets.
    pub fn stream(&self, file: &Artifact, copy: impl FnOnce(&mut dyn BufRead) -> Result<()>) -> Result<()> {
        let content =
            Tee(File::open(self.folder.join(&file.path)).doing("read", &file.path)?, Digesting::new(io::sink()));
        let mut content = BufReader::with_capacity((file.size as usize + 1).min(BUFFER), content);
        copy(&mut content)?;
        io::copy(&mut content, &mut io::sink()).doing("read", &file.path)?;
        confirm(file, content.into_inner().1.finish().0)
    }

    /// Reads a whole file, and fails if it has changed since it was checked.
    pub fn read(&self, file: &Artifact) -> Result<Vec<u8>> {
        let content = fs::read(self.folder.join(&file.path)).doing("read", &file.path)?;
        confirm(file, Digest::of(&content)).map(|()| content)
    }
}

/// Adds the allow entries that a run recorded to `policy`.
pub fn allow_as_recorded(policy: &mut Policy, run: &RunRecord) {
    let recorded = run.scan.allowed.iter().cloned();
    policy.allow.extend(recorded.filter_map(|entry| Allow::new(entry.rule, entry.path, entry.reason).ok()));
}

/// Fails unless the digest of what was read is the one that the manifest lists.
fn confirm(file: &Artifact, read: Digest) -> Result<()> {
    if read.hex() == file.sha256 {
        Ok(())
    } else {
        Err(Error::Rejected(vec![format!("{}: changed while it was being published", file.path)]))
    }
}

/// Unpacks the files that the manifest lists, and no others, into a temporary folder.
fn unpack(tar: &Path, verified: &Verified) -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let listed: HashSet<&str> =
        verified.manifest.artifacts.iter().chain([&verified.manifest_file]).map(|file| file.path.as_str()).collect();
    each_tar_entry(tar, |name, _, content| {
        if let Some(name) = name.strip_prefix(&verified.prefix)
            && listed.contains(name)
            && let Some(content) = content
        {
            let place = folder.path().join(name);
            create_parent(&place)?;
            io::copy(content, &mut File::create_new(place)?)?;
        }
        Ok(())
    })?;
    Ok(folder)
}
