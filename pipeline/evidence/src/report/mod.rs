//! Reports for people and for CI. They are drawn from records that have passed the gate, and keep users' text inert.

// A report that is written but not listed in `REPORTS` must not compile.
#![deny(dead_code)]

mod facts;
mod findings;
mod github;
mod grid;
mod inert;
mod junit;
mod markdown;
mod page;
mod sheet;
mod story;
mod transcript;

use std::collections::BTreeSet;

use proofrun_model::text::{as_uri, one_line, printable};
use proofrun_model::{BASE_FOLDER, BuildRecord, Finding, ScanRecord, Status, StepRecord};

pub use self::findings::{allow_entry, sarif};
pub use self::github::{annotations, for_github};
pub use self::markdown::failures;
pub(crate) use self::story::{ReportModel, excerpt};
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

pub(crate) const REPORTS: &[Report] = &[
    Report { file: "summary.md", render: |model| Some(markdown::summary(model)), findings_count: true },
    Report { file: "junit.xml", render: |model| Some(junit::junit(model)), findings_count: true },
    Report { file: "contact-sheet.svg", render: sheet::contact_sheet, findings_count: false },
    Report { file: "index.html", render: |model| Some(page::page(model)), findings_count: false },
];

/// One part of the story of a failure.
pub struct Block {
    pub label: String,
    pub text: String,
    pub is_diff: bool,
    /// It is the command, or its output.
    is_in_transcript: bool,
}

impl Block {
    pub fn diff(label: &str, text: &str) -> Block {
        Block { label: label.into(), text: printable(text.trim_end()), is_diff: true, is_in_transcript: false }
    }
}

/// What every report says about a failed pair or build: the command, what was expected, a diff and the output's tail.
pub fn explain(steps: &[StepRecord], findings: &[Finding]) -> Vec<Block> {
    #[derive(PartialEq)]
    enum Kind {
        Text,
        Diff,
        Transcript,
    }

    let mut blocks = Vec::new();
    let mut add = |label: &str, text: &str, kind: Kind| {
        blocks.push(Block {
            label: one_line(label),
            text: printable(text.trim_end()),
            is_diff: kind == Kind::Diff,
            is_in_transcript: kind == Kind::Transcript,
        });
    };
    // Only the step that failed has tails.
    if let Some(step) = steps.last().filter(|step| step.stdout.tail.is_some()) {
        add(&format!("command of {}", step.title(steps.len())), &step.command, Kind::Transcript);
        for check in step.checks.iter().filter(|check| !check.passed) {
            add(&check.check, &format!("expected  {}\nseen      {}", check.expected, check.seen), Kind::Text);
            check.diff.iter().for_each(|diff| add("diff", diff, Kind::Diff));
        }
        for (name, stream) in
            [(if step.tty.is_some() { "screen" } else { "stdout" }, &step.stdout), ("stderr", &step.stderr)]
        {
            stream.tail.iter().filter(|tail| !tail.is_empty()).for_each(|tail| add(name, tail, Kind::Transcript));
        }
        for (name, log) in &step.service_logs {
            add(&format!("log of the service `{name}`"), log, Kind::Text);
        }
    }
    if !findings.is_empty() {
        add("secrets", &findings.iter().take(20).map(|finding| format!("{finding}\n")).collect::<String>(), Kind::Text);
        let entries: BTreeSet<String> = findings.iter().take(20).filter_map(allow_entry).collect();
        if !entries.is_empty() {
            add(
                "if that is safe to show, add to `allow = [ ]` under [scan], or without its `path` in the scenario, with a reason",
                &entries.into_iter().collect::<Vec<_>>().join("\n"),
                Kind::Text,
            );
        }
    }
    blocks
}

impl ReportModel<'_> {
    /// Each with its title and its findings.
    fn failed_builds(&self) -> impl Iterator<Item = (&'static str, &BuildRecord, Vec<Finding>)> {
        let own = Some(("The build", &self.run.build, &self.run.scan));
        let base = self.run.base.as_ref().map(|base| ("The build of the base", &base.build, &base.scan));
        let is_of_build = |finding: &&Finding| finding.path.trim_start_matches(BASE_FOLDER).starts_with("build/");
        own.into_iter().chain(base).filter_map(move |(title, build, scan): (_, &Option<BuildRecord>, &ScanRecord)| {
            let build = build.as_ref().filter(|build| build.status != Status::Pass)?;
            Some((title, build, scan.findings.iter().filter(is_of_build).cloned().collect()))
        })
    }
}
