//! The only way into a bundle. Every name and every byte passes the gate first.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use proofrun_model::{Doing, Finding, IN_NAME, IoFailure, ScanRecord};
use proofrun_scan::{Gate, Inspection};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::report::excerpt;
use crate::{Error, Result, Staging};

/// Every secret is redacted and counted, but a flood of them is not listed.
const MAX_LISTED: usize = 20;
/// A larger file with a finding is withheld, because redacting needs it in memory.
const MAX_REDACTED: u64 = 65 << 20;
const ENDS: u64 = 60 << 10;
pub(crate) const BUFFER: usize = 256 << 10;

/// One folder of a bundle, and what the gate has found in it.
pub struct Shelf<'a> {
    staging: &'a Staging,
    gate: &'a Gate,
    folder: String,
    pub scan: ScanRecord,
}

/// `path` must have passed the gate itself.
pub fn placed(path: &str, found: proofrun_scan::Finding) -> Finding {
    Finding { path: path.into(), rule: found.rule, line: found.line, detail: found.detail }
}

/// What is in a file's name. No allow entry covers that, because the manifest must repeat the name.
pub fn findings_in_name(gate: &Gate, path: &str) -> Vec<Finding> {
    let found = gate.inspect("", path.as_bytes(), 0).findings.into_iter();
    found
        .map(|found| Finding { line: None, detail: Some(IN_NAME.into()), ..placed(&gate.mask_text(path), found) })
        .collect()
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
            None => self.list_as_withheld(name),
        }
        Ok(cleared)
    }

    /// The same for a file that may be too large for memory. It gives back only the two ends of what was stored.
    pub fn store_large(&mut self, name: &str, mut raw: &File, keep: u64) -> Result<Option<Vec<u8>>, IoFailure> {
        let (path, size) =
            (self.path(name), raw.metadata().and_then(|file| raw.rewind().map(|()| file.len())).doing("read", name)?);
        let findings = self.gate.scan(&path, &mut raw);
        raw.rewind().doing("read", name)?;
        if !findings.is_empty() && size <= MAX_REDACTED {
            let mut bytes = Vec::new();
            raw.read_to_end(&mut bytes).doing("read", name)?;
            self.store(name, &bytes, keep as usize)?;
        } else if findings.is_empty() && self.clear_name(name) {
            self.staging.write_with(path.clone(), |out| {
                io::copy(&mut BufReader::with_capacity(BUFFER, raw.take(keep)), out).map(drop)
            })?;
        } else {
            self.note(name, findings);
            self.list_as_withheld(name);
        }
        Ok(excerpt(&self.staging.folder.join(path), ENDS).ok())
    }

    /// For the files of a pair that an earlier run cleared. Stores nothing, and says so, if today's gate would change one.
    pub fn restore(&self, files: &[(&str, &[u8])]) -> Result<bool, IoFailure> {
        let is_clear = |(name, bytes): &(&str, &[u8])| {
            matches!(self.look_again(name, bytes, usize::MAX).cleared, Some(Cow::Borrowed(_)))
        };
        if !files.iter().all(is_clear) {
            return Ok(false);
        }
        if !self.staging.recycle(&self.folder, files) {
            files.iter().try_for_each(|(name, bytes)| self.write(name, bytes))?;
        }
        Ok(true)
    }

    /// Reports what is in `raw`, but does not store it.
    pub fn withhold<T>(&mut self, name: &str, raw: &[u8]) -> Option<T> {
        self.clear(name, raw, 0);
        self.list_as_withheld(name);
        None
    }

    fn list_as_withheld(&mut self, name: &str) {
        self.scan.withheld.push(self.gate.mask_text(&self.path(name)).into_owned());
    }

    /// For another form of bytes that are inspected anyway. Nothing is noted or counted.
    pub fn look_again<'b>(&self, name: &str, raw: &'b [u8], keep: usize) -> Inspection<'b> {
        self.gate.inspect_again(&self.path(name), raw, keep)
    }

    /// For text that is made from what has been cleared already.
    pub fn store_report(&mut self, name: &str, text: &str) -> Result<(), IoFailure> {
        let cleared = self.clear_report(name, text);
        self.write(name, cleared.as_bytes())
    }

    /// Whether a file may have this name. If not, that is a finding.
    pub fn clear_name(&mut self, name: &str) -> bool {
        let findings = findings_in_name(self.gate, &self.path(name));
        let is_clear = findings.is_empty();
        self.scan.findings.extend(findings);
        is_clear
    }

    /// Redacts bytes that are bound for the file `name`, without storing them.
    pub fn clear<'b>(&mut self, name: &str, raw: &'b [u8], keep: usize) -> Option<Cow<'b, [u8]>> {
        let inspection = self.gate.inspect(&self.path(name), raw, keep);
        self.scan.redactions += inspection.redactions;
        self.note(name, inspection.findings);
        inspection.cleared
    }

    pub fn clear_report<'b>(&mut self, name: &str, text: &'b str) -> Cow<'b, str> {
        let (cleared, findings) = self.gate.inspect_repeated(&self.path(name), text);
        self.scan.redactions += findings.len() as u64;
        self.note(name, findings);
        cleared
    }

    /// Redacts each string of a record that is bound for the file `name`, so that it stays valid JSON.
    pub fn clear_record<T: Serialize + DeserializeOwned>(&mut self, name: &str, record: T) -> Result<T> {
        let mut value = serde_json::to_value(&record).map_err(|_| unclearable(name))?;
        let mut is_changed = false;
        each_string(&mut value, &mut |text| {
            if let Cow::Owned(cleared) = self.clear_report(name, text) {
                (*text, is_changed) = (cleared, true);
            }
        });
        if is_changed { serde_json::from_value(value).map_err(|_| unclearable(name)) } else { Ok(record) }
    }

    /// For a record that has been through [`Self::clear_record`].
    pub fn store_record(&mut self, name: &str, record: &impl Serialize) -> Result<()> {
        let text = self.record_text(name, record)?;
        Ok(self.write(name, text.as_bytes())?)
    }

    /// The text is searched once more as a whole, because a key and its value may together be a finding.
    pub(crate) fn record_text(&self, name: &str, record: &impl Serialize) -> Result<String> {
        let text = serde_json::to_string_pretty(record).map_err(|_| unclearable(name))? + "\n";
        match self.gate.inspect_repeated(&self.path(name), &text) {
            (Cow::Borrowed(_), _) => Ok(text),
            (Cow::Owned(cleared), findings)
                if findings.is_empty() && serde_json::from_str::<IgnoredAny>(&cleared).is_ok() =>
            {
                Ok(cleared)
            }
            _ => Err(unclearable(name)),
        }
    }

    pub fn note(&mut self, name: &str, findings: Vec<proofrun_scan::Finding>) {
        for found in findings.into_iter().take(MAX_LISTED) {
            let finding = placed(&self.path(name), found);
            if self.scan.findings.last() != Some(&finding) {
                self.scan.findings.push(finding);
            }
        }
    }

    fn path(&self, name: &str) -> String {
        if self.folder.is_empty() { name.to_owned() } else { format!("{}/{name}", self.folder) }
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<(), IoFailure> {
        self.staging.write(self.path(name), bytes)
    }
}

pub fn each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, visit)),
        _ => {}
    }
}

fn unclearable(name: &str) -> Error {
    Error::Refused(format!(
        "{name} cannot be written, because a `deny` term or a rule matches its own keys or hashes, such as `pass` or `sha256`; narrow that under [scan]"
    ))
}
