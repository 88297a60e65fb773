//! `index.html`: one page that loads nothing from outside its bundle.

mod pair;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use proofrun_model::text::{as_uri, one_line};
use proofrun_model::{Counts, Digest, MANIFEST_FILE, Status, format_duration};

use self::pair::Cards;
use super::facts::bindings;
use super::grid::{Grid, grids};
use super::model::{FailedBuild, ReportModel, Row};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// The most pairs that get a card. Further ones are only in the grid, which links to their transcripts.
const MAX_CARDS: usize = 500;
/// The most cards that start out open.
const MAX_OPEN: usize = 10;
const MAX_GALLERY: usize = 24;
const MAX_FINDINGS: usize = 200;

/// Renders `index.html`.
pub(crate) fn page(model: &ReportModel) -> String {
    let run = model.run;
    let mut cards = Cards::new(model);
    let pairs = model.by_interest();
    let mut anchors: HashMap<&str, usize> = HashMap::new();
    let mut first = Vec::new();
    let mut rest = Vec::new();
    for (index, pair) in pairs.iter().enumerate().take(MAX_CARDS) {
        let Some(card) = cards.card(pair, index, pair.needs_a_look() && index < MAX_OPEN) else { break };
        anchors.insert(&pair.entry.id, index);
        if pair.needs_a_look() { first.push(card) } else { rest.push(card) }
    }
    let illustrated = pairs.iter().filter(|pair| !pair.needs_a_look() && model.has_pictures(pair.entry));
    let gallery: Vec<Markup> = illustrated
        .flat_map(|pair| model.pictures(pair.entry).into_iter().map(move |picture| (pair, picture)))
        .take(MAX_GALLERY)
        .map(|(pair, picture)| cards.thumbnail(pair, &picture, anchors.get(&*pair.entry.id)))
        .collect();
    // Even text that got past the escaping could run nothing, and fetch nothing.
    let policy = format!(
        "default-src 'none'; img-src data: 'self' file:; style-src 'unsafe-inline'; script-src 'sha256-{}'",
        BASE64_STANDARD.encode(Digest::of(SCRIPT))
    );

    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                title { "proofrun: " (model.headline()) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (header(model))
                @if run.not_required.is_none() { (filter(model)) }
                main {
                    @for FailedBuild { title, build, findings } in model.failed_builds() {
                        section { h2 { (title) } div.card.open { (pair::failure(build.cause.as_deref(), &build.steps, &findings, true)) } }
                    }
                    @if !run.scan.findings.is_empty() {
                        section { h2 { "Findings" } ul { @for finding in run.scan.findings.iter().take(MAX_FINDINGS) { li { code { (one_line(finding.to_string())) } "\n" } } } }
                    }
                    (section(if run.base.is_some() { "Changes and failures" } else { "Failures" }, "", &first))
                    @if run.not_required.is_none() {
                        (section("Scenarios by fixture", "grids", &grids(model, 16).iter().map(|each| grid(each, &anchors)).collect::<Vec<_>>()))
                    }
                    (section("Pictures", "gallery", &gallery))
                    (section("Transcripts", "", &rest))
                    p #nothing hidden { "No pair matches the filter." }
                }
                footer {
                    @if anchors.len() < pairs.len() { p { "This page shows " (anchors.len()) " of " (pairs.len()) " pairs in full. The grid links to the transcripts of the others." } }
                    p {
                        "proofrun " (one_line(&run.proofrun)) " · " (run.started_at.strftime("%Y-%m-%d %H:%M UTC")) " · " (format_duration(run.duration_ms))
                        " · " a href=(MANIFEST_FILE) { "manifest" } " · check this bundle with " code { "proofrun verify" }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
        "\n"
    };
    page.into_string()
}

/// Draws the verdict, the counts, what was not proven and what the proof is bound to.
fn header(model: &ReportModel) -> Markup {
    let Counts { pass, fail, skip, blocked } = model.conclusion.counts;
    let gaps = model.gaps();
    let kind = if model.run.not_required.is_some() { "skip".into() } else { model.headline() };
    html! {
        header {
            h1 class=(kind) { (model.headline()) }
            p.gist { (one_line(model.gist())) }
            @if let Some(effect) = model.effect() { p.gist { strong { (one_line(effect)) } } }
            div.bar aria-hidden="true" {
                @for (kind, count) in [("fail", fail), ("blocked", blocked), ("pass", pass), ("skip", skip)] {
                    @if count > 0 { i class=(kind) style={"flex:" (count)} {} }
                }
            }
            div.facts {
                @if let Some((heading, groups)) = model.suite_edits() {
                    div #edits { h2 { (one_line(heading)) } ul { @for group in groups { li { (one_line(group.to_string())) "\n" } } } }
                }
                @if !gaps.is_empty() { div #gaps { h2 { "What was not proven" } ul { @for gap in gaps { li { (one_line(gap)) "\n" } } } } }
                div {
                    h2 { "Bound to" }
                    dl {
                        @for binding in bindings(model.run) {
                            dt { (one_line(binding.label)) "\n" }
                            dd { @if let Some(name) = binding.name { code.name title=(one_line(&name)) { (one_line(&name)) } " " } span { (one_line(binding.remark)) } "\n" }
                        }
                    }
                }
            }
        }
    }
}

/// Draws the form with which the page's script narrows the pairs down.
fn filter(model: &ReportModel) -> Markup {
    let count = |word: &str| model.pairs().filter(|pair| pair.word() == word).count();
    let kinds = ["broken", "fail", "re-recorded", "fixed", "blocked", "skip", "pass"].map(|word| (word, count(word)));
    html! {
        form #filter role="search" {
            input type="search" name="text" placeholder="Filter pairs" aria-label="Filter pairs by id" autocomplete="off";
            label { input type="radio" name="kind" value="" checked; "all " b { (model.pairs().count()) } }
            @for (word, count) in kinds {
                @if count > 0 { label class=(word) { input type="radio" name="kind" value=(word); (word) " " b { (count) } } }
            }
        }
    }
}

/// Draws a section with a heading, or nothing if it has no parts.
fn section(title: &str, class: &str, parts: &[Markup]) -> Markup {
    html! { @if !parts.is_empty() { section data-group { h2 { (title) } div class=(class) { @for part in parts { (part) "\n" } } } } }
}

/// Draws one grid. `anchors` has the number of each pair's card, by the pair's id.
fn grid(Grid { fixtures, scenarios }: &Grid, anchors: &HashMap<&str, usize>) -> Markup {
    let link = |pair: &Row| match (anchors.get(&*pair.entry.id), &pair.entry.path) {
        (Some(index), _) => Some(format!("#p{index}")),
        (None, folder) => folder.as_ref().map(|folder| as_uri(&format!("{folder}/transcript.txt"))),
    };
    let cause = |pair: &Row| {
        if pair.entry.status == Status::Pass {
            return None;
        }
        pair.entry.cause.as_deref()?.lines().next().map(one_line)
    };
    html! {
        div.grid data-group style={"contain-intrinsic-size:auto " (34 * (scenarios.len() + 1)) "px"} {
            table {
                tr { td {} @for fixture in fixtures { th scope="col" { @if fixture.is_empty() { em { "no fixture" } } @else { (one_line(fixture)) } "\n" } } }
                @for (scenario, cells) in scenarios {
                    tr data-group {
                        th scope="row" { (one_line(scenario)) "\n" }
                        @for cell in cells {
                            td { @if let Some(pair) = cell {
                                a class={"badge " (pair.word())} href=[link(pair)] title=[cause(pair)] data-id=(one_line(&pair.entry.id)) data-kind=(pair.word()) { (pair.word()) } "\n"
                            } }
                        }
                    }
                }
            }
        }
    }
}
