//! One pair on the page: why it failed, its pictures, and its transcript in colour.

use maud::{Markup, html};
use proofrun_model::text::{as_uri, counted, one_line, printable};
use proofrun_model::{
    Finding, PairEntry, PairSummary, ScreenSize, Status, StepRecord, StreamRecord, format_duration, shell_words,
};
use proofrun_screen::{Recording, Style, coloured};

use crate::report::explain::{Block, explain};
use crate::report::model::{Picture, ReportModel, Row};

// These limits keep the page quick to open, however much a run printed.
const ROOM_FOR_TEXT: usize = 4 << 20;
const ROOM_FOR_PICTURES: u64 = 12 << 20;
const MAX_STREAM: u64 = 16 << 10;
const MAX_REPLAYED: u64 = 4 << 20;
const MAX_STEPS: usize = 50;
const MAX_LISTED: usize = 24;

/// Draws a card for each pair, and tracks how many bytes of text and of pictures the page still has room for.
pub(super) struct Cards<'a> {
    model: &'a ReportModel<'a>,
    text_room: usize,
    picture_room: u64,
}

impl<'a> Cards<'a> {
    pub fn new(model: &'a ReportModel<'a>) -> Cards<'a> {
        Cards { model, text_room: ROOM_FOR_TEXT, picture_room: ROOM_FOR_PICTURES }
    }

    /// Draws a pair's card, which gets the anchor `p{index}`. Returns `None` once the page is full.
    pub fn card(&mut self, pair: &Row, index: usize, is_open: bool) -> Option<Markup> {
        if self.text_room == 0 {
            return None;
        }
        let entry = pair.entry;
        let summary = self.model.summary(entry)?;
        let before = match pair.before {
            Some(base) if pair.needs_a_look() || self.model.has_pictures(entry) => {
                self.model.summary(base).map(|earlier| (base, earlier))
            }
            _ => None,
        };
        Some(html! {
            details.card id={"p" (index)} data-id=(one_line(&entry.id)) data-kind=(pair.word()) open[is_open] {
                summary {
                    span class={"badge " (pair.word())} { (pair.word()) } " "
                    code { (one_line(&entry.id)) } " "
                    span.about { (one_line(summary.description.as_deref().unwrap_or_default())) } "\n"
                    span.time { (format_duration(summary.duration_ms)) } "\n"
                }
                @if let Some((base, earlier)) = before {
                    div.sides {
                        @for (title, entry, summary) in [("Before", base, &earlier), ("After", entry, &summary)] {
                            div { h3 { (title) " " span class={"badge " (entry.status)} { (entry.status) } "\n" } (self.side(entry, summary)) }
                        }
                    }
                } @else { (self.side(entry, &summary)) }
                @if entry.status == Status::Fail { p.files { "Run it again: " code { (one_line(shell_words(&["proofrun", "run", &entry.id]))) } "\n" } }
            }
        })
    }

    /// Draws one result of a pair: its pictures, why it failed, its steps and links to its files.
    fn side(&mut self, entry: &PairEntry, summary: &PairSummary) -> Markup {
        let folder = entry.path.as_deref().unwrap_or_default();
        let skipped = summary.steps.len().saturating_sub(MAX_STEPS);
        let casts = summary.steps.iter().filter_map(|step| step.cast.as_deref());
        let files = ["transcript.txt", "summary.json"]
            .into_iter()
            .chain(casts)
            .chain(summary.artifacts.iter().map(String::as_str));
        let pictures: Vec<Markup> =
            self.model.pictures(entry).iter().take(MAX_LISTED).map(|picture| self.figure(picture)).collect();
        let text = html! {
            @if entry.status != Status::Pass { (failure(summary.cause.as_deref(), &summary.steps, &summary.findings, false)) }
            div.terminal {
                @if skipped > 0 { p.step { (counted(skipped, "earlier step")) " are in transcript.txt\n" } }
                @for (step, number) in summary.steps.iter().zip(1..).skip(skipped) { (self.step(folder, step, number)) }
            }
            p.files { @for file in files.take(MAX_LISTED) { a href=(as_uri(&format!("{folder}/{file}"))) { (one_line(file)) } "\n" } }
        };
        self.text_room = self.text_room.saturating_sub(text.0.len());
        html! { @if !pictures.is_empty() { div.pictures { @for picture in pictures { (picture) } } } (text) }
    }

    /// Draws one step's command and output.
    fn step(&self, folder: &str, step: &StepRecord, number: usize) -> Markup {
        let read = |stream: &StreamRecord, limit| {
            stream.file.as_ref().map(|file| self.model.excerpt(&format!("{folder}/{file}"), limit))
        };
        let stdout = match step.tty {
            None => read(&step.stdout, MAX_STREAM).map(|bytes| coloured(bytes.trim_ascii_end())),
            Some(size) => read(&step.stdout, MAX_REPLAYED).map(|bytes| replayed(size, bytes)),
        };
        let stderr = read(&step.stderr, MAX_STREAM).map(|bytes| coloured(bytes.trim_ascii_end()));
        let held =
            step.checks.iter().filter(|check| check.passed).map(|check| one_line(&check.check)).collect::<Vec<_>>();
        html! {
            p.step {
                (one_line(step.title(number))) " · " (step.exit.map_or("stopped".into(), |code| format!("exit {code}"))) " · " (format_duration(step.duration_ms))
                @if !held.is_empty() { " · held: " (held[..held.len().min(MAX_LISTED)].join(", ")) } "\n"
            }
            pre.command { "$ " (printable(&step.command)) "\n" }
            @for (class, stream) in [(if step.tty.is_some() { "screen" } else { "stdout" }, stdout), ("stderr", stderr)] {
                @match stream {
                    None => pre class=(class) { "[withheld]\n" },
                    Some(parts) if parts.is_empty() => {},
                    Some(parts) => {
                        // A browser drops the line break that opens a `pre`.
                        pre class=(class) {
                            "\n"
                            @for run in parts.chunk_by(|a, b| a.0 == b.0) {
                                span style=[run[0].0.css("color")] { @for (_, text) in run { (text) } }
                            }
                        }
                        "\n"
                    },
                }
            }
        }
    }

    /// Draws a picture, which is embedded while the page has room, and linked after that.
    fn image(&mut self, picture: &Picture) -> Markup {
        let source =
            self.model.embedded(&picture.path, &mut self.picture_room).unwrap_or_else(|| as_uri(&picture.path));
        html! { img src=(source) alt=(one_line(&picture.name)) loading="lazy"; }
    }

    fn figure(&mut self, picture: &Picture) -> Markup {
        html! {
            figure {
                a href=(as_uri(&picture.path)) { (self.image(picture)) }
                figcaption { (one_line(&picture.name)) @if let Some(text) = &picture.text { " · " a href=(as_uri(text)) { "as text" } } "\n" }
            }
        }
    }

    /// Draws a picture for the gallery. It links to its pair's card if there is one.
    pub fn thumbnail(&mut self, pair: &Row, picture: &Picture, card: Option<&usize>) -> Markup {
        html! {
            figure data-id=(one_line(&pair.entry.id)) data-kind=(pair.word()) {
                a href=(card.map_or_else(|| as_uri(&picture.path), |index| format!("#p{index}"))) { (self.image(picture)) }
                figcaption { code { (one_line(&pair.entry.id)) } " " (one_line(&picture.name)) "\n" }
            }
        }
    }
}

/// Plays a terminal's output, and returns what it showed as styled runs of text.
fn replayed(size: ScreenSize, output: Vec<u8>) -> Vec<(Style, String)> {
    let screen = Recording::still(size, output).transcript();
    let mut runs = Vec::new();
    for row in &screen.rows[..screen.used_rows()] {
        runs.extend(row.iter().map(|span| (span.style, span.text.clone())));
        runs.push((Style::PLAIN, "\n".into()));
    }
    runs
}

/// Returns the CSS class of a line that a diff removes or adds.
fn diff_class(block: &Block, line: &str) -> Option<&'static str> {
    if !block.is_diff {
        return None;
    }
    match line.chars().next() {
        Some('-') => Some("gone"),
        Some('+') => Some("come"),
        _ => None,
    }
}

/// Draws why a pair or a build failed. A pair's transcript follows this, so only a build asks for its command and
/// output with `with_output`.
pub(super) fn failure(cause: Option<&str>, steps: &[StepRecord], findings: &[Finding], with_output: bool) -> Markup {
    html! {
        pre.cause { (printable(cause.unwrap_or_default())) "\n" }
        @for block in explain(steps, findings).iter().filter(|block| with_output || !block.is_in_transcript).take(MAX_LISTED) {
            h4 { (block.label) "\n" }
            pre.block { "\n" @for line in block.text.lines() {
                span class=[diff_class(block, line)] { (line) "\n" }
            } }
        }
    }
}
