//! Reports for people and for CI. They are drawn from records that have passed the gate, and keep users' text inert.

mod findings;
mod junit;
mod markdown;
mod transcript;

use std::collections::BTreeSet;

use proofrun_model::text::{one_line, printable};
use proofrun_model::{Finding, RunRecord, StepRecord};

pub use self::findings::{allow_entry, sarif};
pub(crate) use self::junit::junit;
pub use self::markdown::failures;
pub(crate) use self::markdown::summary;
pub use self::transcript::Transcript;

/// One part of the story of a failure.
pub struct Block {
    pub label: String,
    pub text: String,
    pub is_diff: bool,
}

/// What every report says about a failed pair or build: the command, what was expected, a diff and the output's tail.
pub fn explain(steps: &[StepRecord], findings: &[Finding]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut add = |label: &str, text: &str, is_diff| {
        blocks.push(Block { label: one_line(label), text: printable(text.trim_end()), is_diff });
    };
    // Only the step that failed has tails.
    if let Some(step) = steps.last().filter(|step| step.stdout.tail.is_some()) {
        add(&format!("command of {}", step.title(steps.len())), &step.command, false);
        for check in step.checks.iter().filter(|check| !check.passed) {
            add(&check.check, &format!("expected  {}\nseen      {}", check.expected, check.seen), false);
            check.diff.iter().for_each(|diff| add("diff", diff, true));
        }
        for (name, stream) in [("stdout", &step.stdout), ("stderr", &step.stderr)] {
            stream.tail.iter().filter(|tail| !tail.is_empty()).for_each(|tail| add(name, tail, false));
        }
    }
    if !findings.is_empty() {
        add("secrets", &findings.iter().take(20).map(|finding| format!("{finding}\n")).collect::<String>(), false);
        let entries: BTreeSet<String> = findings.iter().take(20).filter_map(allow_entry).collect();
        if !entries.is_empty() {
            add(
                "if that is safe to show, add to `allow = [ ]` under [scan], with a reason",
                &entries.into_iter().collect::<Vec<_>>().join("\n"),
                false,
            );
        }
    }
    blocks
}

fn findings_of_build(run: &RunRecord) -> Vec<Finding> {
    run.scan.findings.iter().filter(|finding| finding.path.starts_with("build/")).cloned().collect()
}
