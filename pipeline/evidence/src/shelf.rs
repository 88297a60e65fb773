//! The only way into a bundle. Every name and every byte passes the gate first.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};

use proofrun_model::{Artifact, Digest, Doing, Finding, IoFailure, ScanRecord};
use proofrun_scan::Gate;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result, Staging};

/// Every secret is redacted and counted, but a flood of them is not listed.
const MAX_LISTED: usize = 20;

/// One folder of a bundle, and what the gate has found in it.
pub struct Shelf<'a> {
    staging: &'a Staging,
    pub gate: &'a Gate,
    folder: String,
    pub scan: ScanRecord,
}

impl<'a> Shelf<'a> {
    pub fn new(staging: &'a Staging, gate: &'a Gate, folder: String) -> Shelf<'a> {
        Shelf { staging, gate, folder, scan: ScanRecord::default() }
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Stores the first `keep` bytes of `raw`, and gives them back as they were stored. `None`: the file was withheld.
    pub fn store<'b>(&mut self, name: &str, raw: &'b [u8], keep: usize) -> Result<Option<Cow<'b, [u8]>>, IoFailure> {
        let cleared = self.clear_name(name).then(|| self.clear(name, raw, keep)).flatten();
        match &cleared {
            Some(bytes) => self.write(name, bytes)?,
            None => self.scan.withheld.push(self.shown_path(name)),
        }
        Ok(cleared)
    }

    pub fn store_text(&mut self, name: &str, text: &str) -> Result<(), IoFailure> {
        self.store(name, text.as_bytes(), usize::MAX).map(drop)
    }

    /// Whether a file may have this name. If not, that is a finding.
    pub fn clear_name(&mut self, name: &str) -> bool {
        let findings = self.gate.inspect(name.as_bytes(), usize::MAX).findings;
        let is_clear = findings.is_empty();
        self.note(name, findings.into_iter().map(|finding| proofrun_scan::Finding { line: None, ..finding }).collect());
        is_clear
    }

    /// Redacts bytes that are bound for the file `name`, without storing them.
    pub fn clear<'b>(&mut self, name: &str, raw: &'b [u8], keep: usize) -> Option<Cow<'b, [u8]>> {
        let inspection = self.gate.inspect(raw, keep);
        self.scan.redactions += if inspection.cleared.is_some() { inspection.findings.len() as u64 } else { 0 };
        self.note(name, inspection.findings);
        inspection.cleared
    }

    /// Redacts each string of a record that is bound for the file `name`, so that it stays valid JSON.
    pub fn clear_record<T: Serialize + DeserializeOwned>(&mut self, name: &str, record: T) -> Result<T> {
        let mut value = serde_json::to_value(&record).map_err(|_| unclearable(name))?;
        let before = self.scan.redactions;
        self.clear_strings(name, &mut value);
        if self.scan.redactions == before {
            Ok(record)
        } else {
            serde_json::from_value(value).map_err(|_| unclearable(name))
        }
    }

    /// For a record that has been through [`Self::clear_record`].
    pub fn store_record(&mut self, name: &str, record: &impl Serialize) -> Result<()> {
        let text = self.record_text(name, record)?;
        Ok(self.write(name, text.as_bytes())?)
    }

    pub(crate) fn record_text(&self, name: &str, record: &impl Serialize) -> Result<String> {
        let text = serde_json::to_string_pretty(record).map_err(|_| unclearable(name))? + "\n";
        if self.gate.inspect(text.as_bytes(), usize::MAX).findings.is_empty() {
            Ok(text)
        } else {
            Err(unclearable(name))
        }
    }

    fn clear_strings(&mut self, name: &str, value: &mut Value) {
        match value {
            Value::String(text) => {
                let findings = self.gate.inspect(text.as_bytes(), usize::MAX).findings;
                if !findings.is_empty() {
                    *text = self.gate.mask_text(text).into_owned();
                    self.scan.redactions += findings.len() as u64;
                    self.note(
                        name,
                        findings.into_iter().map(|finding| proofrun_scan::Finding { line: None, ..finding }).collect(),
                    );
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.clear_strings(name, item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.clear_strings(name, field)),
            _ => {}
        }
    }

    fn note(&mut self, name: &str, findings: Vec<proofrun_scan::Finding>) {
        for proofrun_scan::Finding { rule, line } in findings.into_iter().take(MAX_LISTED) {
            let finding = Finding { path: self.shown_path(name), rule, line };
            if self.scan.findings.last() != Some(&finding) {
                self.scan.findings.push(finding);
            }
        }
    }

    fn path(&self, name: &str) -> String {
        if self.folder.is_empty() { name.to_owned() } else { format!("{}/{name}", self.folder) }
    }

    fn shown_path(&self, name: &str) -> String {
        self.path(&self.gate.mask_text(name))
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<(), IoFailure> {
        let path = self.path(name);
        let place = self.staging.folder.join(&path);
        let file = File::create_new(&place).or_else(|error| match (error.kind(), place.parent()) {
            (io::ErrorKind::NotFound, Some(parent)) => {
                fs::create_dir_all(parent).and_then(|()| File::create_new(&place))
            }
            _ => Err(error),
        });
        file.and_then(|mut file| file.write_all(bytes)).doing("write", &path)?;
        let artifact = Artifact { path, sha256: Digest::of(bytes).hex(), size: bytes.len() as u64 };
        self.staging.artifacts.lock().expect("pushing does not panic").push(artifact);
        Ok(())
    }
}

fn unclearable(name: &str) -> Error {
    Error::Refused(format!(
        "{name} cannot be written, because the scan matches its own structure; narrow the rule under [scan]"
    ))
}
