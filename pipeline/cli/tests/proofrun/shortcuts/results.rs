//! All that a shortcut must leave as it is.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::Outcome;

/// The default stands for a run that was refused for a mistake in the suite.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    verdict: Value,
    subject: Value,
    /// The id, the status and the output of each.
    pairs: Vec<(Value, Value, String)>,
}

impl Results {
    pub fn of(outcome: &Outcome) -> Results {
        match outcome.code {
            Some(2) => Results::default(),
            _ => Results::of_bundle(&outcome.bundle).unwrap_or_else(|| panic!("no bundle:\n{}", outcome.printed)),
        }
    }

    /// `None` where the bundle is missing, or is being replaced.
    pub fn of_bundle(bundle: &Path) -> Option<Results> {
        let manifest: Value = serde_json::from_slice(&fs::read(bundle.join("proof-manifest.json")).ok()?).ok()?;
        let mut pairs = Vec::new();
        for pair in manifest["pairs"].as_array()? {
            let output = match pair["path"].as_str() {
                Some(folder) => fs::read_to_string(bundle.join(folder).join("01-step.stdout")).unwrap_or_default(),
                None => String::new(),
            };
            pairs.push((pair["id"].clone(), pair["status"].clone(), output));
        }
        Some(Results { verdict: manifest["verdict"].clone(), subject: manifest["subject"]["digest"].clone(), pairs })
    }

    pub fn has_bundle(&self) -> bool {
        !self.verdict.is_null()
    }

    pub fn has_subject(&self) -> bool {
        !self.subject.is_null()
    }
}
