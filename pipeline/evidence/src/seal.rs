//! The last stage of a run: conclude, render the reports, hash every file into the manifest, and put it in place.

use proofrun_model::{Conclusion, Digest, MANIFEST_FILE, MANIFEST_FORMAT, Manifest, RunRecord, conclude};
use proofrun_scan::{Cleared, Gate, Role};

use crate::report::{REPORTS, ReportModel};
use crate::{BundleWriter, Result, Staging};

impl Staging {
    /// Finishes the bundle and makes it the output folder. Returns its manifest as it was stored, and the run's
    /// conclusion.
    pub fn seal(self, gate: &Gate, mut run: RunRecord) -> Result<(Cleared<Manifest>, Conclusion)> {
        if gate.has_learnt() {
            run.scan.withheld.extend(self.redact_copies(gate)?);
        }
        let mut writer = BundleWriter::new(&self, gate, String::new());
        let mut run = writer.clear_record(MANIFEST_FILE, run)?;
        let files = self.take_artifacts();
        let render = |run: &RunRecord, findings_count: bool| {
            let model = ReportModel::new(run, &self.folder, &files, gate);
            let reports = REPORTS.iter().filter(|report| report.findings_count == findings_count);
            reports.filter_map(|report| Some((report.file, (report.render)(&model)?))).collect::<Vec<_>>()
        };
        // What the gate finds in a report changes the verdict, and so the reports.
        let mut reports = render(&run, true);
        for (name, text) in &reports {
            writer.clear(name, Role::Report, text.as_bytes(), usize::MAX);
        }
        if !writer.scan.findings.is_empty() {
            run.scan.absorb(std::mem::take(&mut writer.scan));
            reports = render(&run, true);
        }
        reports.extend(render(&run, false));
        for (name, text) in &reports {
            writer.store_report(name, text)?;
        }

        let mut artifacts = files;
        artifacts.extend(self.take_artifacts());
        artifacts.sort_by(|a, b| a.path.cmp(&b.path));
        let conclusion = conclude(&run);
        let manifest = Manifest {
            format: MANIFEST_FORMAT,
            verdict: conclusion.verdict,
            evidence_digest: run.evidence_digest(),
            counts: conclusion.counts,
            run,
            artifacts,
            manifest_digest: Digest::ZERO,
        };
        let (manifest, text) = writer.as_json(MANIFEST_FILE, manifest)?;
        let manifest = writer
            .store_record(MANIFEST_FILE, Manifest { manifest_digest: Digest::of(&**text), ..manifest.into_inner() })?;
        drop(writer);
        self.put_in_place()?;
        Ok((manifest, conclusion))
    }
}
