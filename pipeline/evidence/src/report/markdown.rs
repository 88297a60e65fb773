//! `summary.md` and `failures.md`.

use std::fmt::Write;

use proofrun_model::text::{counted, one_line};
use proofrun_model::{
    Conclusion, Finding, InputRecord, PairEntry, PairSummary, RunRecord, Status, StepRecord, SubjectMode,
    format_duration, shell_words,
};

use super::{explain, findings_of_build};

/// These keep a summary readable, and within the 1 MiB of a GitHub job summary.
const MAX_EXPLAINED: usize = 20;
const MAX_ROWS: usize = 200;
const MAX_BLOCKS: usize = 12;
const MAX_BLOCK_BYTES: usize = 3000;

pub(crate) fn summary(run: &RunRecord, conclusion: &Conclusion, failures: &[PairSummary]) -> String {
    let mut page = format!("# proofrun: {}\n\n{}.\n\n", conclusion.verdict, conclusion.counts);
    if !conclusion.open.is_empty() {
        page += &format!("Not proven, because {}.\n\n", plain(&conclusion.open.join(", ")));
    }
    page += "| | |\n|---|---|\n";
    let mut row = |name: &str, value: String| writeln!(page, "| {name} | {value} |").unwrap_or(());
    row("source", commit(&run.source));
    if let Some(subject) = &run.subject {
        let mode = if subject.mode == SubjectMode::Candidate { ", **a candidate, bound to no commit**" } else { "" };
        row("subject", subject.digest.map_or("not built".into(), |digest| format!("`{digest}`{mode}")));
    }
    for (name, image) in &run.images {
        let pin = if image.pinned { "pinned" } else { "not pinned" };
        row(&format!("image {}", plain(name)), format!("`{}`, {}, {pin}", image.digest, plain(&image.platform)));
    }
    if let Some(engine) = &run.engine {
        row("engine", plain(&engine.to_string()));
    }
    if run.overrides.strict {
        row("lane", "strict".into());
    }
    let allowed: u64 = run.scan.allowed.iter().map(|entry| entry.count).sum();
    row(
        "scan",
        format!(
            "{}, {allowed} allowed, {} withheld",
            counted(run.scan.findings.len(), "finding"),
            run.scan.withheld.len()
        ),
    );
    row("evidence digest", format!("`{}`", run.evidence_digest()));

    if let Some(build) = run.build.as_ref().filter(|build| build.status != Status::Pass) {
        page += &format!("\n## The build\n\n{}", story(build.cause.as_deref(), &build.steps, &findings_of_build(run)));
    }
    for pair in failures.iter().take(MAX_EXPLAINED) {
        page += &format!(
            "\n## {}: {}\n\n{}",
            pair.status,
            code(&pair.id),
            story(pair.cause.as_deref(), &pair.steps, &pair.findings)
        );
    }
    if !run.scan.findings.is_empty() {
        page += "\n## Findings\n\n";
        run.scan
            .findings
            .iter()
            .take(MAX_ROWS)
            .for_each(|finding| page += &format!("- {}\n", code(&finding.to_string())));
    }

    page += "\n## Pairs\n\n| pair | status | exit | time | why |\n|---|---|--:|--:|---|\n";
    let mut pairs: Vec<&PairEntry> = run.pairs.iter().collect();
    pairs.sort_by_key(|pair| {
        [Status::Fail, Status::Blocked, Status::Pass, Status::Skip].iter().position(|status| *status == pair.status)
    });
    for pair in pairs.iter().take(MAX_ROWS) {
        let status = pair.reason.map_or(pair.status.to_string(), |reason| format!("**fail** ({reason})"));
        let exit = pair.exit.map(|exit| exit.to_string()).unwrap_or_default();
        let time = pair.duration_ms.map(format_duration).unwrap_or_default();
        let why = pair.cause.as_deref().and_then(|cause| cause.lines().next()).unwrap_or_default();
        page += &format!("| {} | {status} | {exit} | {time} | {} |\n", code(&pair.id).replace('|', "\\|"), plain(why));
    }
    if pairs.len() > MAX_ROWS {
        page += &format!("\nThe other {} are in `proof-manifest.json`.\n", pairs.len() - MAX_ROWS);
    }
    page
}

/// A pair's `failures.md`.
pub fn failures(pair: &PairSummary) -> String {
    let again = fenced(&shell_words(&["proofrun", "run", &pair.id]), "sh");
    let story = story(pair.cause.as_deref(), &pair.steps, &pair.findings);
    format!("# {}: {}\n\n{story}\nTo run it again:\n\n{again}", pair.status, code(&pair.id))
}

fn commit(input: &InputRecord) -> String {
    match &input.commit {
        None => input.digest.map_or("not available".into(), |digest| format!("no commit; `{digest}`")),
        Some(commit) => format!(
            "commit {}, {}",
            code(commit),
            if input.dirty == Some(false) { "clean" } else { "**with changes**" }
        ),
    }
}

fn story(cause: Option<&str>, steps: &[StepRecord], findings: &[Finding]) -> String {
    let (first, rest) = cause.map(|cause| cause.split_once('\n').unwrap_or((cause, ""))).unwrap_or_default();
    let mut text = format!("Cause: {}\n", plain(first));
    if !rest.is_empty() {
        text += &format!("\n{}", fenced(&proofrun_model::text::printable(rest), "text"));
    }
    for block in explain(steps, findings).iter().take(MAX_BLOCKS) {
        let shown = &block.text[..block.text.floor_char_boundary(MAX_BLOCK_BYTES)];
        text += &format!(
            "\n**{}**:\n\n{}",
            plain(&block.label),
            fenced(shown, if block.is_diff { "diff" } else { "text" })
        );
    }
    text
}

fn backticks_beyond(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat((longest + 1).max(least))
}

fn code(text: &str) -> String {
    let text = one_line(text);
    let ticks = backticks_beyond(&text, 1);
    let space = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

fn fenced(text: &str, language: &str) -> String {
    let fence = backticks_beyond(text, 3);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

/// Text within a line. Where it could be markup, a link or a mention, it becomes code.
fn plain(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(500)];
    let is_harmless = |character: char| character.is_alphanumeric() || " ,.;:'\"()-/".contains(character);
    if text.chars().all(is_harmless) && !text.contains("//") && !text.contains("www.") {
        return text.to_owned();
    }
    code(&text.replace('|', "¦"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    proptest! {
        #[test]
        fn no_text_becomes_markup(text in "([`|*_~#\\\\ \n!\\[\\]()a-]|<b>|```|&amp;|http://x){1,20}") {
            let page = format!("| a |\n|---|\n| x {} {} |\n\n{}", plain(&text), code(&text).replace('|', "\\|"), fenced(&text, "text"));
            let events: Vec<Event> = Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).collect();
            let opened = events.iter().filter(|event| matches!(event, Event::Start(_))).count();
            // A table, its head, a row, two cells and a code block.
            prop_assert_eq!(opened, 6, "{}", page);
            prop_assert!(events.iter().any(|event| matches!(event, Event::Start(Tag::CodeBlock(_)))));
            prop_assert!(!events.iter().any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_))), "{}", page);
        }
    }
}
