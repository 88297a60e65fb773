//! Explains a failed pair or build as a list of blocks, which each report then draws in its own way.

use std::collections::BTreeSet;

use proofrun_model::text::{one_line, printable};
use proofrun_model::{Finding, StepRecord};

use super::findings::allow_entry;

/// The most findings that an explanation lists.
const MAX_FINDINGS: usize = 20;

/// One labelled part of the explanation of a failure.
pub struct Block {
    pub label: String,
    pub text: String,
    pub is_diff: bool,
    /// Whether it is the command or its output, which a transcript shows too.
    pub(super) is_in_transcript: bool,
}

impl Block {
    /// Makes a block whose text is a unified diff.
    pub fn diff(label: &str, text: &str) -> Block {
        Block { label: label.into(), is_diff: true, ..Block::plain(label, text) }
    }

    fn plain(label: &str, text: &str) -> Block {
        Block { label: one_line(label), text: printable(text.trim_end()), is_diff: false, is_in_transcript: false }
    }

    fn of_transcript(label: &str, text: &str) -> Block {
        Block { is_in_transcript: true, ..Block::plain(label, text) }
    }
}

/// Explains a failed pair or build: the command, what was expected, a diff, the output's tail and any secrets.
pub fn explain(steps: &[StepRecord], findings: &[Finding]) -> Vec<Block> {
    let mut blocks = Vec::new();
    // Only the step that failed has tails.
    if let Some(step) = steps.last()
        && step.stdout.tail.is_some()
    {
        explain_step(step, steps.len(), &mut blocks);
    }
    if !findings.is_empty() {
        explain_findings(&findings[..findings.len().min(MAX_FINDINGS)], &mut blocks);
    }
    blocks
}

fn explain_step(step: &StepRecord, number: usize, blocks: &mut Vec<Block>) {
    blocks.push(Block::of_transcript(&format!("command of {}", step.title(number)), &step.command));
    for check in step.checks.iter().filter(|check| !check.passed) {
        blocks.push(Block::plain(&check.check, &format!("expected  {}\nseen      {}", check.expected, check.seen)));
        if let Some(diff) = &check.diff {
            blocks.push(Block::diff("diff", diff));
        }
    }
    let stdout_name = if step.tty.is_some() { "screen" } else { "stdout" };
    for (name, stream) in [(stdout_name, &step.stdout), ("stderr", &step.stderr)] {
        if let Some(tail) = &stream.tail
            && !tail.is_empty()
        {
            blocks.push(Block::of_transcript(name, tail));
        }
    }
    for (name, log) in &step.service_logs {
        blocks.push(Block::plain(&format!("log of the service `{name}`"), log));
    }
}

fn explain_findings(findings: &[Finding], blocks: &mut Vec<Block>) {
    blocks.push(Block::plain("secrets", &findings.iter().map(|finding| format!("{finding}\n")).collect::<String>()));
    let entries: BTreeSet<String> = findings.iter().filter_map(allow_entry).collect();
    if !entries.is_empty() {
        blocks.push(Block::plain(
            "if that is safe to show, give a reason and add this to `allow = [ ]` under [scan] (in a scenario, leave out `path`)",
            &Vec::from_iter(entries).join("\n"),
        ));
    }
}
