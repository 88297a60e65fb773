//! The last stage of a run: conclude, render the reports, hash every file into the manifest, and put it in place.

use std::fs;

use proofrun_model::{
    Artifact, Conclusion, Digest, Doing, MANIFEST_FILE, MANIFEST_FORMAT, Manifest, RunRecord, conclude,
};
use proofrun_scan::Gate;

use crate::report::{self, Story};
use crate::{Result, Shelf, Staging};

impl Staging {
    pub fn seal(self, gate: &Gate, mut run: RunRecord) -> Result<(Manifest, Conclusion)> {
        if gate.knows_of_copies() {
            run.scan.withheld.extend(self.redact_copies(gate)?);
        }
        let mut shelf = Shelf::new(&self, gate, String::new());
        let mut run = shelf.clear_record(MANIFEST_FILE, run)?;
        let files = std::mem::take(&mut *self.artifacts.lock().expect("pushing does not panic"));
        let render = |run: &RunRecord| {
            let story = Story::new(run, &self.folder, &files, gate);
            [("summary.md", report::summary(&story)), ("junit.xml", report::junit(&story))]
        };
        // What the gate finds in a report changes the verdict, and so the reports.
        let mut reports = render(&run).map(|(name, text)| (name, shelf.clear_report(name, &text).into_owned()));
        if !shelf.scan.findings.is_empty() {
            run.scan.absorb(std::mem::take(&mut shelf.scan));
            reports = render(&run).map(|(name, text)| (name, shelf.clear_report(name, &text).into_owned()));
        }
        reports.iter().try_for_each(|(name, text)| shelf.write(name, text.as_bytes()))?;

        // These two only rearrange and cut what is cleared already. What that makes look like a secret is hidden, and fails nothing.
        let story = Story::new(&run, &self.folder, &files, gate);
        let sheet = report::contact_sheet(&story).map(|sheet| ("contact-sheet.svg", sheet));
        for (name, text) in sheet.into_iter().chain([("index.html", report::page(&story))]) {
            shelf.write(name, gate.inspect_repeated(name, &text).0.as_bytes())?;
        }

        let mut artifacts = files;
        artifacts.append(&mut self.artifacts.lock().expect("pushing does not panic"));
        artifacts.sort_by(|a, b| a.path.cmp(&b.path));
        let conclusion = conclude(&run);
        let mut manifest = Manifest {
            format: MANIFEST_FORMAT,
            verdict: conclusion.verdict,
            evidence_digest: run.evidence_digest(),
            counts: conclusion.counts,
            run,
            artifacts,
            manifest_digest: Digest::ZERO,
        };
        let text = shelf.record_text(MANIFEST_FILE, &manifest)?;
        manifest.manifest_digest = Digest::of(&text);
        shelf.write(MANIFEST_FILE, &with_last_replaced(text.as_bytes(), Digest::ZERO, manifest.manifest_digest))?;
        self.put_in_place()?;
        Ok((manifest, conclusion))
    }

    /// A file may have been stored before anything showed that a value in it is a secret. Gives the files that are withheld.
    fn redact_copies(&self, gate: &Gate) -> Result<Vec<String>> {
        let stored = std::mem::take(&mut *self.artifacts.lock().expect("pushing does not panic"));
        let (shelf, mut withheld) = (Shelf::new(self, gate, String::new()), Vec::new());
        for Artifact { path, .. } in stored {
            let place = self.folder.join(&path);
            let bytes = fs::read(&place).doing("read", &path)?;
            fs::remove_file(&place).doing("remove", &path)?;
            match gate.without_copies(&bytes).filter(|_| gate.mask_text(&path) == path) {
                Some(cleared) => shelf.write(&path, &cleared)?,
                None => withheld.push(gate.mask_text(&path).into_owned()),
            }
        }
        Ok(withheld)
    }
}

/// Whether the bytes of a manifest are those that were sealed with this digest.
pub(crate) fn is_as_sealed(manifest: &[u8], digest: Digest) -> bool {
    Digest::of(with_last_replaced(manifest, digest, Digest::ZERO)) == digest
}

/// The manifest's own digest is its last field. It is defined on bytes, so that no change of any kind goes unseen.
fn with_last_replaced(bytes: &[u8], old: Digest, new: Digest) -> Vec<u8> {
    let (old, mut bytes) = (old.to_string(), bytes.to_vec());
    if let Some(at) = bytes.windows(old.len()).rposition(|window| window == old.as_bytes()) {
        bytes[at..at + old.len()].copy_from_slice(new.to_string().as_bytes());
    }
    bytes
}
