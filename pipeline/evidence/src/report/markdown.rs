//! `summary.md` and `failures.md`.

use proofrun_model::text::printable;
use proofrun_model::{Change, Finding, PairEntry, PairSummary, Status, StepRecord, Verdict, shell_words};

use super::facts::bindings;
use super::grid::{Grid, grids};
use super::inert::{code, fenced, plain};
use super::story::Row;
use super::{ReportModel, as_uri, explain};

/// In bytes, so that it fits into a comment on GitHub, which holds 65,536 characters.
const MAX_SUMMARY: usize = 58_000;
/// Of that, so that the grid still has room.
const MAX_STORIES: usize = 42_000;
/// For the table of what a comparison found, so that the edits to the suite still have room.
const MAX_CHANGES: usize = 30_000;
const MAX_EXPLAINED: usize = 20;
const MAX_PICTURES: usize = 6;
const MAX_LISTED: usize = 50;
const MAX_BLOCKS: usize = 12;
const MAX_BLOCK_BYTES: usize = 3000;

struct Page {
    text: String,
    is_cut: bool,
}

impl Page {
    /// Adds a part whole or not at all.
    fn add(&mut self, part: String, limit: usize) -> bool {
        let fits = self.text.len() + part.len() <= limit;
        self.text += if fits { &part } else { "" };
        self.is_cut |= !fits;
        fits
    }
}

pub(crate) fn summary(story: &ReportModel) -> String {
    let sign = match story.conclusion.verdict {
        _ if story.run.not_required.is_some() => "⚪",
        Verdict::Proven => "✅",
        Verdict::Failed => "❌",
        Verdict::Unproven => "⚠️",
    };
    let mut page =
        Page { text: format!("# {sign} proofrun: {}\n\n{}\n", story.headline(), plain(&story.gist())), is_cut: false };
    page.text.extend(story.effect().map(|effect| format!("\n**{}**\n", plain(&effect))));
    page.add(changes(story), MAX_CHANGES);
    if let Some((heading, groups)) = story.suite_edits() {
        page.text += &format!("\n## {}\n\n", plain(&heading));
        for group in groups {
            let named = format!("- {}: {}\n", group.title, group.listed(code));
            // However long the names are, no kind of edit goes unmentioned.
            if !page.add(named, MAX_STORIES) {
                page.text += &format!("- {}: {}\n", group.title, group.names.len() + group.more);
            }
        }
    }
    let gaps: String = story.gaps().iter().map(|gap| format!("- {}\n", plain(gap))).collect();
    page.add(if gaps.is_empty() { gaps } else { format!("\n## What was not proven\n\n{gaps}") }, MAX_STORIES);

    for (title, build, findings) in story.failed_builds() {
        page.add(format!("\n## {title}\n\n{}", told(build.cause.as_deref(), &build.steps, &findings)), MAX_STORIES);
    }
    let pairs = story.by_interest();
    let failed = pairs.iter().filter(|pair| matches!(pair.entry.status, Status::Fail | Status::Blocked));
    page.is_cut |= failed.clone().count() > MAX_EXPLAINED;
    for (pair, summary) in failed.take(MAX_EXPLAINED).filter_map(|pair| Some((pair, story.summary(pair.entry)?))) {
        let text = told(summary.cause.as_deref(), &summary.steps, &summary.findings);
        page.add(format!("\n## {}: {}\n\n{text}", pair.word(), code(&summary.id)), MAX_STORIES);
    }
    let findings =
        story.run.scan.findings.iter().take(MAX_LISTED).map(|finding| format!("- {}\n", code(&finding.to_string())));
    if !story.run.scan.findings.is_empty() {
        page.add(format!("\n## Findings\n\n{}", findings.collect::<String>()), MAX_STORIES);
    }
    for pair in pairs.iter().filter(|pair| story.has_pictures(pair.entry)).take(MAX_PICTURES) {
        page.add(pictures(story, pair), MAX_STORIES);
    }

    let mut table = "\n## Bound to\n\n| | |\n|---|---|\n".to_owned();
    for binding in bindings(story.run) {
        let parts =
            [binding.name.as_deref().map(code), Some(plain(&binding.remark)).filter(|remark| !remark.is_empty())];
        table += &format!(
            "| {} | {} |\n",
            plain(&binding.label),
            parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        );
    }
    if story.run.not_required.is_none() {
        page.text += "\n## Pairs\n";
        grids(story, 8).iter().all(|grid| page.add(self::grid(grid), MAX_SUMMARY.saturating_sub(table.len())));
    }
    page.add(table, MAX_SUMMARY);
    page.text
        + if page.is_cut { "\nThere is more than fits here. `index.html` in the bundle has it all.\n" } else { "" }
}

fn changes(story: &ReportModel) -> String {
    let changed = story.compared.iter().filter(|pair| pair.change.is_flip());
    let result = |entry: &PairEntry| match entry.status {
        Status::Pass => "passes".to_owned(),
        _ => format!(
            "fails: {}",
            plain(entry.cause.as_deref().and_then(|cause| cause.lines().next()).unwrap_or_default())
        ),
    };
    let rows = changed.take(MAX_LISTED).map(|pair| {
        format!(
            "| **{}** | {} | {} | {} |\n",
            pair.change,
            cell(&pair.after.id),
            result(pair.before),
            result(pair.after)
        )
    });
    let rows: String = rows.collect();
    if rows.is_empty() { rows } else { format!("\n| | pair | before | after |\n|---|---|---|---|\n{rows}") }
}

/// The text is there for where the bundle's files are not, as in a comment.
fn pictures(story: &ReportModel, pair: &Row) -> String {
    let changed = pair.before.filter(|_| pair.change().is_some_and(Change::is_flip));
    let sides = match changed {
        Some(before) => vec![("before, ", before), ("after, ", pair.entry)],
        None => vec![("", pair.entry)],
    };
    let mut text = format!("\n## Pictures of {}\n", code(&pair.entry.id));
    for (side, entry) in sides {
        let mut earlier = None;
        for picture in story.pictures(entry).iter().take(MAX_PICTURES) {
            text += &format!("\n{side}{}:\n\n![a picture]({})\n", code(&picture.name), as_uri(&picture.path));
            let companion = picture.text.as_ref().map(|path| printable(story.excerpt(path, MAX_BLOCK_BYTES as u64)));
            // An animation's text is long, and mostly repeats a still's.
            let companion = companion.filter(|_| earlier.is_none() || !picture.name.ends_with(".gif"));
            if let Some(companion) = companion.filter(|text| earlier.replace(text.clone()).as_ref() != Some(text)) {
                text += &format!("\n{}", fenced(companion.trim_end(), "text"));
            }
        }
    }
    text
}

fn cell(text: &str) -> String {
    code(text).replace('|', "\\|")
}

fn grid(Grid { fixtures, scenarios }: &Grid) -> String {
    let heads =
        fixtures.iter().map(|name| if name.is_empty() { " no fixture |".into() } else { format!(" {} |", cell(name)) });
    let mut table = format!("\n| scenario |{}\n|---|{}\n", heads.collect::<String>(), ":-:|".repeat(fixtures.len()));
    let mark = |pair: &Option<Row>| match pair {
        None => " |".to_owned(),
        Some(pair) if pair.needs_a_look() || pair.entry.status == Status::Blocked => format!(" **{}** |", pair.word()),
        Some(pair) => format!(" {} |", pair.word()),
    };
    for (name, cells) in scenarios {
        table += &format!("| {} |{}\n", cell(name), cells.iter().map(mark).collect::<String>());
    }
    table
}

/// A pair's `failures.md`.
pub fn failures(pair: &PairSummary) -> String {
    let again = fenced(&shell_words(&["proofrun", "run", &pair.id]), "sh");
    let story = told(pair.cause.as_deref(), &pair.steps, &pair.findings);
    format!("# {}: {}\n\n{story}\nTo run it again:\n\n{again}", pair.status, code(&pair.id))
}

fn told(cause: Option<&str>, steps: &[StepRecord], findings: &[Finding]) -> String {
    let (first, rest) = cause.map(|cause| cause.split_once('\n').unwrap_or((cause, ""))).unwrap_or_default();
    let mut text = format!("Cause: {}\n", plain(first));
    if !rest.is_empty() {
        text += &format!("\n{}", fenced(&printable(rest), "text"));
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
