//! The only way into a bundle. Every name and every byte passes the gate first.

use std::fs::File;
use std::io::{Read, Seek};
use std::sync::Arc;

use proofrun_model::{Doing, Finding, IN_NAME, IoFailure, Problem, ScanRecord};
use proofrun_scan::{Clearance, Cleared, ClearedBytes, Examples, Gate, Place, Role};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::report::excerpt;
use crate::{Error, Result, Staging};

/// Every secret is redacted and counted, but a flood of them is not listed.
const MAX_LISTED: usize = 20;
/// A larger file with a finding is withheld, because redacting needs it in memory.
pub(crate) const MAX_REDACTED: u64 = 65 << 20;
const ENDS: u64 = 60 << 10;
pub(crate) const BUFFER: usize = 256 << 10;

/// Where one subject's evidence goes: the top of the bundle, or the folder of a comparison's base.
#[derive(Clone, Copy)]
pub struct BundlePart<'a> {
    pub staging: &'a Staging,
    pub gate: &'a Gate,
    /// What every path in it starts with. It is empty, or ends in `/`.
    pub prefix: &'static str,
}

impl<'a> BundlePart<'a> {
    pub fn writer(&self, folder: &str) -> BundleWriter<'a> {
        BundleWriter::new(self.staging, self.gate, format!("{}{folder}", self.prefix))
    }
}

/// One folder of a bundle, and what the gate has found in it.
pub struct BundleWriter<'a> {
    staging: &'a Staging,
    gate: &'a Gate,
    folder: String,
    /// Whether what is stored here could hold this machine's user and host names.
    pub sees_host: bool,
    pub examples: Option<Arc<dyn Examples + Send + 'a>>,
    pub scan: ScanRecord,
}

/// `path` must have passed the gate itself.
pub fn placed(path: &str, found: proofrun_scan::Finding) -> Finding {
    Finding { path: path.into(), rule: found.rule, line: found.line, detail: found.detail }
}

/// What is in a file's name. No allow entry covers that, because the manifest must repeat the name.
pub fn findings_in_name(gate: &Gate, path: &str) -> Vec<Finding> {
    let found = gate.clear(Place::default(), path.as_bytes(), 0).findings.into_iter();
    found
        .map(|found| Finding {
            line: None,
            detail: Some(IN_NAME.into()),
            ..placed(&gate.mask(path).into_text(), found)
        })
        .collect()
}

impl<'a> BundleWriter<'a> {
    pub fn new(staging: &'a Staging, gate: &'a Gate, folder: String) -> BundleWriter<'a> {
        BundleWriter { staging, gate, folder, sees_host: false, examples: None, scan: ScanRecord::default() }
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Stores the first `keep` bytes of `raw`, and gives them back as they were stored. `None`: the file was withheld.
    pub fn store<'b>(&mut self, name: &str, raw: &'b [u8], keep: usize) -> Result<Option<ClearedBytes<'b>>, IoFailure> {
        let cleared = self.clear_name(name).then(|| self.clear(name, Role::Output, raw, keep)).flatten();
        match &cleared {
            Some(bytes) => self.staging.write(self.path(name), bytes)?,
            None => self.list_as_withheld(name),
        }
        Ok(cleared)
    }

    /// The same for a file that may be too large for memory. It gives back only the two ends of what was stored.
    pub fn store_large(&mut self, name: &str, mut raw: &File, keep: u64) -> Result<Option<Vec<u8>>, IoFailure> {
        let (path, size) = (self.path(name), raw.metadata().doing("read", name)?.len());
        match Cleared::file(self.gate, self.place(&path, Role::Output), raw, keep).doing("read", name)? {
            Some(cleared) if self.clear_name(name) => self.staging.copy(path.clone(), cleared)?,
            Some(_) => self.list_as_withheld(name),
            None if size <= MAX_REDACTED => {
                let mut bytes = Vec::new();
                raw.read_to_end(&mut bytes).doing("read", name)?;
                self.store(name, &bytes, keep as usize)?;
            }
            None => {
                raw.rewind().doing("read", name)?;
                self.note(name, self.gate.scan(self.place(&path, Role::View), &mut raw));
                self.list_as_withheld(name);
            }
        }
        Ok(excerpt(&self.staging.folder.join(path), ENDS).ok())
    }

    /// For text that is made from what has been cleared already.
    pub fn store_report(&mut self, name: &str, text: &str) -> Result<(), IoFailure> {
        let cleared = self.clear(name, Role::Report, text.as_bytes(), usize::MAX);
        cleared.map_or(Ok(()), |cleared| self.staging.write(self.path(name), &cleared))
    }

    /// For a record that has been through [`Self::clear_record`].
    pub fn store_record<T: Serialize + DeserializeOwned>(&mut self, name: &str, record: T) -> Result<Cleared<T>> {
        let (record, text) = self.as_json(name, record)?;
        self.staging.write(self.path(name), &text)?;
        Ok(record)
    }

    /// For the files of a pair that an earlier run cleared. Stores nothing, and says so, if today's gate would change one.
    pub fn restore(&self, files: &[(&str, &[u8])]) -> Result<bool, IoFailure> {
        let unchanged = files.iter().map(|(name, bytes)| {
            Some((*name, self.view(name, bytes, usize::MAX).cleared.filter(|cleared| !cleared.is_changed())?))
        });
        let Some(files) = unchanged.collect::<Option<Vec<_>>>() else { return Ok(false) };
        if !self.staging.recycle(&self.folder, &files) {
            files.iter().try_for_each(|(name, bytes)| self.staging.write(self.path(name), bytes))?;
        }
        Ok(true)
    }

    /// Reports what is in `raw`, but does not store it.
    pub fn withhold(&mut self, name: &str, raw: &[u8]) {
        self.clear(name, Role::Output, raw, 0);
        self.list_as_withheld(name);
    }

    /// Redacts bytes that are bound for the file `name`, and notes what is found, without storing them.
    pub fn clear<'b>(&mut self, name: &str, role: Role, raw: &'b [u8], keep: usize) -> Option<ClearedBytes<'b>> {
        let clearance = self.gate.clear(self.place(&self.path(name), role), raw, keep);
        self.scan.redactions +=
            if role == Role::Report { clearance.findings.len() as u64 } else { clearance.redactions };
        self.note(name, clearance.findings);
        clearance.cleared
    }

    /// For another form of bytes that are cleared anyway. Nothing is noted or counted.
    pub fn view<'b>(&self, name: &str, raw: &'b [u8], keep: usize) -> Clearance<'b> {
        self.gate.clear(self.place(&self.path(name), Role::View), raw, keep)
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
    pub fn clear_name(&mut self, name: &str) -> bool {
        let findings = findings_in_name(self.gate, &self.path(name));
        let is_clear = findings.is_empty();
        self.scan.findings.extend(findings);
        is_clear
    }

    pub fn note(&mut self, name: &str, findings: Vec<proofrun_scan::Finding>) {
        for found in findings.into_iter().take(MAX_LISTED) {
            let finding = placed(&self.path(name), found);
            if self.scan.findings.last() != Some(&finding) {
                self.scan.findings.push(finding);
            }
        }
    }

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

fn unclearable(name: &str) -> Error {
    Error::Refused(Problem::new(format!("{name} cannot be written, because a `deny` term or a rule matches its own keys or hashes, such as `pass` or `sha256`")).with_help("narrow that under [scan]"))
}
