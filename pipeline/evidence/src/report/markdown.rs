//! `summary.md` and `failures.md`.

use proofrun_model::text::{as_uri, printable};
use proofrun_model::{Change, Finding, PairEntry, PairSummary, Status, StepRecord, Verdict, shell_words};

use super::explain::explain;
use super::facts::bindings;
use super::grid::{Grid, grids};
use super::inert::{code, fenced, plain};
use super::model::{FailedBuild, ReportModel, Row};

/// The longest summary in bytes, so that it fits into a comment on GitHub, which holds 65,536 characters.
const MAX_SUMMARY: usize = 58_000;
/// How much of that may come before the grid, so that the grid still has room.
const MAX_BEFORE_GRID: usize = 42_000;
/// How much the table of what a comparison found may take, so that the edits to the suite still have room.
const MAX_CHANGES: usize = 30_000;
const MAX_EXPLAINED: usize = 20;
const MAX_PICTURES: usize = 6;
const MAX_LISTED: usize = 50;
const MAX_BLOCKS: usize = 12;
const MAX_BLOCK_BYTES: usize = 3000;

/// A summary that is being written, and whether anything was left out for lack of room.
struct Page {
    text: String,
    is_cut: bool,
}

impl Page {
    /// Adds a part if the page then stays within `limit` bytes, and returns whether it did.
    fn add(&mut self, part: String, limit: usize) -> bool {
        let fits = self.text.len() + part.len() <= limit;
        if fits {
            self.text += &part;
        } else {
            self.is_cut = true;
        }
        fits
    }
}

/// Renders `summary.md`.
pub(crate) fn summary(model: &ReportModel) -> String {
    let text = format!("# {} proofrun: {}\n\n{}\n", sign(model), model.headline(), plain(&model.gist()));
    let mut page = Page { text, is_cut: false };
    if let Some(effect) = model.effect() {
        page.text += &format!("\n**{}**\n", plain(&effect));
    }
    page.add(changes(model), MAX_CHANGES);
    add_suite_edits(&mut page, model);
    let gaps: String = model.gaps().iter().map(|gap| format!("- {}\n", plain(gap))).collect();
    page.add(if gaps.is_empty() { gaps } else { format!("\n## What was not proven\n\n{gaps}") }, MAX_BEFORE_GRID);

    let pairs = model.by_interest();
    add_failures(&mut page, model, &pairs);
    for pair in pairs.iter().filter(|pair| model.has_pictures(pair.entry)).take(MAX_PICTURES) {
        page.add(pictures(model, pair), MAX_BEFORE_GRID);
    }

    let bound_to = bindings_table(model);
    if model.run.not_required.is_none() {
        page.text += "\n## Pairs\n";
        for each in grids(model, 8) {
            if !page.add(grid(&each), MAX_SUMMARY.saturating_sub(bound_to.len())) {
                break;
            }
        }
    }
    page.add(bound_to, MAX_SUMMARY);
    if page.is_cut {
        page.text += "\nThere is more than fits here. `index.html` in the bundle has it all.\n";
    }
    page.text
}

fn sign(model: &ReportModel) -> &'static str {
    if model.run.not_required.is_some() {
        return "⚪";
    }
    match model.conclusion.verdict {
        Verdict::Proven => "✅",
        Verdict::Failed => "❌",
        Verdict::Unproven => "⚠️",
    }
}

fn add_suite_edits(page: &mut Page, model: &ReportModel) {
    let Some((heading, groups)) = model.suite_edits() else { return };
    page.text += &format!("\n## {}\n\n", plain(&heading));
    for group in groups {
        let named = format!("- {}: {}\n", group.title, group.listed(code));
        // However long the names are, no kind of edit goes unmentioned.
        if !page.add(named, MAX_BEFORE_GRID) {
            page.text += &format!("- {}: {}\n", group.title, group.names.len() + group.more);
        }
    }
}

/// Explains the failed builds and the first pairs that failed or were blocked, and lists the scan's findings.
fn add_failures(page: &mut Page, model: &ReportModel, pairs: &[Row]) {
    for FailedBuild { title, build, findings } in model.failed_builds() {
        let text = explanation(build.cause.as_deref(), &build.steps, &findings);
        page.add(format!("\n## {title}\n\n{text}"), MAX_BEFORE_GRID);
    }
    let failed = pairs.iter().filter(|pair| matches!(pair.entry.status, Status::Fail | Status::Blocked));
    page.is_cut |= failed.clone().count() > MAX_EXPLAINED;
    for pair in failed.take(MAX_EXPLAINED) {
        let Some(summary) = model.summary(pair.entry) else { continue };
        let text = explanation(summary.cause.as_deref(), &summary.steps, &summary.findings);
        page.add(format!("\n## {}: {}\n\n{text}", pair.word(), code(&summary.id)), MAX_BEFORE_GRID);
    }
    let findings = &model.run.scan.findings;
    if !findings.is_empty() {
        let items = findings.iter().take(MAX_LISTED).map(|finding| format!("- {}\n", code(&finding.to_string())));
        page.add(format!("\n## Findings\n\n{}", items.collect::<String>()), MAX_BEFORE_GRID);
    }
}

fn bindings_table(model: &ReportModel) -> String {
    let mut table = "\n## Bound to\n\n| | |\n|---|---|\n".to_owned();
    for binding in bindings(model.run) {
        let mut parts = Vec::from_iter(binding.name.as_deref().map(code));
        let remark = plain(&binding.remark);
        if !remark.is_empty() {
            parts.push(remark);
        }
        table += &format!("| {} | {} |\n", plain(&binding.label), parts.join(", "));
    }
    table
}

/// Makes the table of the pairs whose result differs from the base's. It is empty if there are none.
fn changes(model: &ReportModel) -> String {
    let mut rows = String::new();
    for pair in model.compared.iter().filter(|pair| pair.change.is_flip()).take(MAX_LISTED) {
        let (before, after) = (result(pair.before), result(pair.after));
        rows += &format!("| **{}** | {} | {before} | {after} |\n", pair.change, cell(&pair.after.id));
    }
    if rows.is_empty() { rows } else { format!("\n| | pair | before | after |\n|---|---|---|---|\n{rows}") }
}

fn result(entry: &PairEntry) -> String {
    if entry.status == Status::Pass {
        return "passes".into();
    }
    format!("fails: {}", plain(entry.cause.as_deref().and_then(|cause| cause.lines().next()).unwrap_or_default()))
}

/// Shows a pair's pictures. Each is followed by its text, for places that lack the bundle's files, such as a comment.
fn pictures(model: &ReportModel, pair: &Row) -> String {
    let sides = match pair.before {
        Some(before) if pair.change().is_some_and(Change::is_flip) => {
            vec![("before, ", before), ("after, ", pair.entry)]
        }
        _ => vec![("", pair.entry)],
    };
    let mut text = format!("\n## Pictures of {}\n", code(&pair.entry.id));
    for (side, entry) in sides {
        let mut last_screen: Option<String> = None;
        for picture in model.pictures(entry).iter().take(MAX_PICTURES) {
            text += &format!("\n{side}{}:\n\n![a picture]({})\n", code(&picture.name), as_uri(&picture.path));
            let Some(path) = &picture.text else { continue };
            // An animation's text is long, and mostly repeats a still's.
            if last_screen.is_some() && picture.name.ends_with(".gif") {
                continue;
            }
            let screen = printable(model.excerpt(path, MAX_BLOCK_BYTES as u64));
            if last_screen.as_ref() != Some(&screen) {
                text += &format!("\n{}", fenced(screen.trim_end(), "text"));
            }
            last_screen = Some(screen);
        }
    }
    text
}

/// Makes inline code that is safe in a table's cell.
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

/// Renders a pair's `failures.md`.
pub fn failures(pair: &PairSummary) -> String {
    let again = fenced(&shell_words(&["proofrun", "run", &pair.id]), "sh");
    let explained = explanation(pair.cause.as_deref(), &pair.steps, &pair.findings);
    format!("# {}: {}\n\n{explained}\nTo run it again:\n\n{again}", pair.status, code(&pair.id))
}

/// Renders the cause of a failure, and the blocks that explain it.
fn explanation(cause: Option<&str>, steps: &[StepRecord], findings: &[Finding]) -> String {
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
