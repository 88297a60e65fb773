//! Reports for people and for CI. They are drawn from records that have passed the gate, and keep users' text inert.

// A report that is written but not listed in `REPORTS` must not compile.
#![deny(dead_code)]

mod explain;
mod facts;
mod findings;
mod github;
mod grid;
mod inert;
mod junit;
mod markdown;
mod model;
mod page;
mod sheet;
mod transcript;

pub use self::explain::{Block, explain};
pub use self::findings::{allow_entry, sarif};
pub use self::github::{annotations, for_github};
pub use self::markdown::failures;
pub(crate) use self::model::ReportModel;
pub use self::transcript::Transcript;

/// A file at the top of every bundle.
pub(crate) struct Report {
    pub file: &'static str,
    /// Returns `None` where this run has nothing for the report to show.
    pub render: fn(&ReportModel) -> Option<String>,
    /// Whether a secret that the gate finds in it fails the run. If the report only rearranges and cuts what has passed
    /// the gate already, whatever that makes look like a secret is hidden and fails nothing.
    pub findings_count: bool,
}

/// Every report that sealing a bundle writes.
pub(crate) const REPORTS: &[Report] = &[
    Report { file: "summary.md", render: |model| Some(markdown::summary(model)), findings_count: true },
    Report { file: "junit.xml", render: |model| Some(junit::junit(model)), findings_count: true },
    Report { file: "contact-sheet.svg", render: sheet::contact_sheet, findings_count: false },
    Report { file: "index.html", render: |model| Some(page::page(model)), findings_count: false },
];
