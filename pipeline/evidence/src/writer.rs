//! The only way into a bundle. Every name and every byte passes the gate first.

use std::fs::File;
use std::io::{Read, Seek};
use std::sync::Arc;

use proofrun_model::{Doing, IoFailure, Problem, ScanRecord};
use proofrun_scan::{Clearance, Cleared, ClearedBytes, Examples, Gate, Place, Role};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::excerpt;
use crate::findings::{findings_in_name, placed};
use crate::{Error, Result, Staging};

/// The most findings that are listed for one file. Every secret is still redacted and counted.
const MAX_LISTED: usize = 20;
/// The largest file that is redacted. A larger one with a finding is withheld, because redacting needs it in memory.
pub(crate) const MAX_REDACTED: u64 = 65 << 20;
/// How many bytes from its two ends are returned of a large file.
const ENDS: u64 = 60 << 10;

/// Where one subject's evidence goes: the top of the bundle, or the folder of a comparison's base.
#[derive(Clone, Copy)]
pub struct BundlePart<'a> {
    pub staging: &'a Staging,
    pub gate: &'a Gate,
    /// What every path in it starts with. It is empty, or ends in `/`.
    pub prefix: &'static str,
}

impl<'a> BundlePart<'a> {
    /// Makes a writer for one folder of this part.
    pub fn writer(&self, folder: &str) -> BundleWriter<'a> {
        BundleWriter::new(self.staging, self.gate, format!("{}{folder}", self.prefix))
    }
}

/// Writes the files of one folder of a bundle, and records what the gate finds in them.
pub struct BundleWriter<'a> {
    staging: &'a Staging,
    gate: &'a Gate,
    folder: String,
    /// Whether what is stored here could hold this machine's user and host names.
    pub sees_host: bool,
    /// What the project has written down itself, which is masked but is not a finding.
    pub examples: Option<Arc<dyn Examples + Send + 'a>>,
    /// What has been found, redacted and withheld so far.
    pub scan: ScanRecord,
}

impl<'a> BundleWriter<'a> {
    pub fn new(staging: &'a Staging, gate: &'a Gate, folder: String) -> BundleWriter<'a> {
        BundleWriter { staging, gate, folder, sees_host: false, examples: None, scan: ScanRecord::default() }
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Stores the first `limit` bytes of `raw`, and returns them as they were stored. Returns `None` if the file was
    /// withheld.
    pub fn store<'b>(
        &mut self,
        name: &str,
        raw: &'b [u8],
        limit: usize,
    ) -> Result<Option<ClearedBytes<'b>>, IoFailure> {
        let cleared = if self.accepts_name(name) { self.clear(name, Role::Output, raw, limit) } else { None };
        match &cleared {
            Some(bytes) => self.staging.write(self.path(name), bytes)?,
            None => self.list_as_withheld(name),
        }
        Ok(cleared)
    }

    /// Like [`Self::store`], for a file that may be too large for memory. It returns only the two ends of what was
    /// stored.
    pub fn store_large(&mut self, name: &str, mut raw: &File, limit: u64) -> Result<Option<Vec<u8>>, IoFailure> {
        let path = self.path(name);
        let size = raw.metadata().doing("read", name)?.len();
        match Cleared::file(self.gate, self.place(&path, Role::Output), raw, limit).doing("read", name)? {
            Some(cleared) if self.accepts_name(name) => self.staging.copy(path.clone(), cleared)?,
            Some(_) => self.list_as_withheld(name),
            None if size <= MAX_REDACTED => {
                let mut bytes = Vec::new();
                raw.read_to_end(&mut bytes).doing("read", name)?;
                self.store(name, &bytes, limit as usize)?;
            }
            None => {
                raw.rewind().doing("read", name)?;
                self.note(name, self.gate.scan(self.place(&path, Role::View), &mut raw));
                self.list_as_withheld(name);
            }
        }
        Ok(excerpt(&self.staging.folder.join(path), ENDS).ok())
    }

    /// Stores a text that was made from data which has passed the gate already.
    pub fn store_report(&mut self, name: &str, text: &str) -> Result<(), IoFailure> {
        match self.clear(name, Role::Report, text.as_bytes(), usize::MAX) {
            Some(cleared) => self.staging.write(self.path(name), &cleared),
            None => Ok(()),
        }
    }

    /// Stores a record as JSON. It must have been through [`Self::clear_record`].
    pub fn store_record<T: Serialize + DeserializeOwned>(&mut self, name: &str, record: T) -> Result<Cleared<T>> {
        let (record, text) = self.as_json(name, record)?;
        self.staging.write(self.path(name), &text)?;
        Ok(record)
    }

    /// Stores the files of a pair that an earlier run cleared. If today's gate would change any of them, it stores
    /// nothing and returns `false`.
    pub fn restore(&self, files: &[(&str, &[u8])]) -> Result<bool, IoFailure> {
        let mut unchanged = Vec::new();
        for (name, bytes) in files {
            match self.view(name, bytes, usize::MAX).cleared {
                Some(cleared) if !cleared.is_changed() => unchanged.push((*name, cleared)),
                _ => return Ok(false),
            }
        }
        if !self.staging.recycle(&self.folder, &unchanged) {
            for (name, bytes) in &unchanged {
                self.staging.write(self.path(name), bytes)?;
            }
        }
        Ok(true)
    }

    /// Reports what is in `raw`, but does not store it.
    pub fn withhold(&mut self, name: &str, raw: &[u8]) {
        self.clear(name, Role::Output, raw, 0);
        self.list_as_withheld(name);
    }

    /// Redacts bytes that are bound for the file `name`, and notes what is found, without storing them.
    pub fn clear<'b>(&mut self, name: &str, role: Role, raw: &'b [u8], limit: usize) -> Option<ClearedBytes<'b>> {
        let clearance = self.gate.clear(self.place(&self.path(name), role), raw, limit);
        self.scan.redactions +=
            if role == Role::Report { clearance.findings.len() as u64 } else { clearance.redactions };
        self.note(name, clearance.findings);
        clearance.cleared
    }

    /// Redacts another form of bytes that pass the gate anyway, such as a screen. Nothing is recorded or counted.
    pub fn view<'b>(&self, name: &str, raw: &'b [u8], limit: usize) -> Clearance<'b> {
        self.gate.clear(self.place(&self.path(name), Role::View), raw, limit)
    }

    /// Redacts each string of a record that is bound for the file `name`.
    pub fn clear_record<T: Serialize + DeserializeOwned>(&mut self, name: &str, record: T) -> Result<T> {
        let mut findings = Vec::new();
        let cleared = Cleared::record(self.gate, self.place(&self.path(name), Role::Report), record, &mut findings);
        self.scan.redactions += findings.len() as u64;
        self.note(name, findings);
        cleared.map(Cleared::into_inner).map_err(|_| unclearable(name))
    }

    /// Whether a file may have this name. If not, that is a finding.
    pub fn accepts_name(&mut self, name: &str) -> bool {
        let findings = findings_in_name(self.gate, &self.path(name));
        let is_clear = findings.is_empty();
        self.scan.findings.extend(findings);
        is_clear
    }

    /// Records findings in the file `name`. One that repeats the last is left out.
    pub fn note(&mut self, name: &str, findings: Vec<proofrun_scan::Finding>) {
        for found in findings.into_iter().take(MAX_LISTED) {
            let finding = placed(&self.path(name), found);
            if self.scan.findings.last() != Some(&finding) {
                self.scan.findings.push(finding);
            }
        }
    }

    /// Renders a record as the JSON that would be stored for it.
    pub(crate) fn as_json<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        record: T,
    ) -> Result<(Cleared<T>, ClearedBytes<'static>)> {
        Cleared::json(self.gate, Place::output(&self.path(name)), record).ok_or_else(|| unclearable(name))
    }

    fn list_as_withheld(&mut self, name: &str) {
        self.scan.withheld.push(self.gate.mask(&self.path(name)).into_string());
    }

    fn place<'p>(&'p self, path: &'p str, role: Role) -> Place<'p> {
        let examples = self.examples.as_deref().map(|examples| examples as &dyn Examples);
        Place { path, role, sees_host: self.sees_host, examples }
    }

    fn path(&self, name: &str) -> String {
        if self.folder.is_empty() { name.to_owned() } else { format!("{}/{name}", self.folder) }
    }
}

/// The error for a record that would no longer be valid once it was redacted.
fn unclearable(name: &str) -> Error {
    let message = format!(
        "{name} cannot be written, because a `deny` term or a rule matches its own keys or hashes, such as `pass` or `sha256`"
    );
    Error::Refused(Problem::new(message).with_help("narrow that under [scan]"))
}
