//! A run's events for people: a progress bar on a terminal, and the same plain lines everywhere.

mod progress;
mod text;

use std::path::PathBuf;
use std::sync::Mutex;

use console::{Style, pad_str, style};

use proofrun_config::Plan;
use proofrun_evidence::report::{Block, explain};
use proofrun_model::text::counted;
use proofrun_model::{
    Base, BuildRecord, Change, Compared, Event, Finding, KnownCause, LeftOut, PairEntry, PairSummary, Status,
    format_duration, shell_words, tally,
};

use self::progress::Progress;
use self::text::{INDENT, badge, indented, label, passed_build, verdict_colour};
use crate::terminal::{Terminal, shown};

/// The most pairs that a filter may leave out before they lose their own lines.
const MAX_UNSELECTED: usize = 20;
/// The most pairs that a failed build may block before they lose their own lines.
const MAX_BLOCKED: u64 = 5;
const MAX_EDITS_NAMED: usize = 10;

/// Prints a run's events as they come.
pub struct Reporter<'a> {
    terminal: Terminal<'a>,
    progress: Progress,
    id_width: usize,
    /// Whether a filter leaves out so many pairs that a line for each would bury the rest.
    hides_unselected: bool,
    bundle: PathBuf,
    /// The command line that runs a pair again, without its id.
    again: Vec<String>,
    /// The long cause that was printed last. One that blocks many pairs is spelt out only once.
    last_cause: Mutex<Option<String>>,
    details: Mutex<Vec<Details>>,
}

/// What a pair printed. It is shown once all pairs have run, because a later one may show that a value in it is a secret.
struct Details {
    id: String,
    blocks: Vec<Block>,
    footer: String,
}

impl<'a> Reporter<'a> {
    /// Makes the reporter of a run of `plan`. `again` is the command line that runs a pair again, without its id.
    pub fn new(terminal: Terminal<'a>, plan: &Plan, again: Vec<String>) -> Reporter<'a> {
        let mut reporter = Reporter::without_pairs(terminal);
        reporter.progress.count_pairs(plan.selected().count() as u64);
        reporter.id_width =
            plan.pairs.iter().map(|pair| console::measure_text_width(&pair.id)).max().unwrap_or(0).min(48);
        reporter.hides_unselected =
            plan.pairs.iter().filter(|pair| pair.left_out == Some(LeftOut::NotSelected)).nth(MAX_UNSELECTED).is_some();
        reporter.bundle = plan.places.out.clone();
        reporter.again = again;
        reporter
    }

    /// Makes a reporter that counts no pairs, and points to no bundle.
    pub fn without_pairs(terminal: Terminal<'a>) -> Reporter<'a> {
        Reporter {
            terminal,
            progress: Progress::start(),
            id_width: 0,
            hides_unselected: false,
            bundle: PathBuf::new(),
            again: Vec::new(),
            last_cause: Mutex::default(),
            details: Mutex::default(),
        }
    }

    /// Prints the details that have been held back.
    pub fn show_details(&self) {
        for Details { id, blocks, footer } in self.details.lock().expect("pushing does not panic").drain(..) {
            let text = format!(
                "\n{} {}{}",
                style("details ").red().bold(),
                self.terminal.safe(&id),
                self.explanation("", &blocks, &footer)
            );
            self.progress.suspend(|| self.terminal.write(&text));
        }
    }

    /// Saves a pair's details for [`Reporter::show_details`].
    fn hold_back(&self, id: &str, blocks: Vec<Block>, footer: String) {
        self.details.lock().expect("pushing does not panic").push(Details { id: id.into(), blocks, footer });
    }

    /// Prints one event, or updates the progress bar.
    pub fn show(&self, event: &Event) {
        if event.follows_the_pairs() {
            self.show_details();
        }
        let label = |name: &str, text: String| label(&self.terminal, name, &text);
        let text = match event {
            Event::Planned { pairs, selected } if pairs == selected => label("plan", counted(*pairs, "pair")),
            Event::Planned { pairs, selected } => label("plan", format!("{selected} of {}", counted(*pairs, "pair"))),
            Event::Note { message } => label("note", self.terminal.safe_message(message)),
            Event::Working { message } if !self.progress.is_visible() => label("working", message.to_string()),
            Event::Working { message } => return self.progress.set_message(self.terminal.safe(message)),
            Event::Progress { done, total } => return self.progress.show_download(*done, *total),
            Event::Engine(engine) => label("engine", engine.to_string()),
            Event::Image { name, image } => {
                let pin = if image.pinned { "pinned" } else { "not pinned" };
                label("image", format!("{name}: {:.19}, {}, {pin}", image.digest.to_string(), image.platform))
            }
            Event::Build { build, .. } if build.status == Status::Pass => label("build", passed_build(build)),
            Event::Build { build, findings } => self.failed_build(build, findings),
            Event::Pair { entry, summary: None }
                if self.hides_unselected && entry.known_cause() == Some(KnownCause::NotSelected) =>
            {
                return;
            }
            // A line for each pair would push the build's error off the screen.
            Event::Pair { entry, summary: None }
                if self.progress.pairs() > Some(MAX_BLOCKED)
                    && entry.known_cause() == Some(KnownCause::BuildFailed) =>
            {
                return;
            }
            Event::Pair { entry, summary } => self.pair(entry, *summary),
            Event::Flaky { id, repeats, difference } => {
                self.hold_back(id, vec![Block::diff("how the runs differ", difference)], String::new());
                let heading = self.terminal.safe(&format!(
                    "{id} passed {} and failed {} of {} runs",
                    repeats.passed, repeats.failed, repeats.runs
                ));
                format!("{} {heading}", style("FLAKY   ").yellow().bold())
            }
            Event::Compared { base, pairs, gap } => self.comparison(base, pairs, *gap),
            Event::SuiteEdited(edits) => {
                let groups = edits
                    .groups(MAX_EDITS_NAMED)
                    .into_iter()
                    .map(|group| format!("\n{INDENT}{}", self.terminal.safe(&group.to_string())));
                label("suite", format!("edited since commit {:.12}", edits.since)) + &groups.collect::<String>()
            }
            Event::Finished { not_required: true, bundle, .. } => {
                format!(
                    "\n{} nothing that changed calls for a proof, so nothing ran\n{}",
                    style("not required:").bold(),
                    label("bundle", self.terminal.safe_message(&shown(bundle)))
                )
            }
            Event::Finished { verdict, counts, open, scan, evidence_digest, duration_ms, bundle, .. } => {
                self.progress.finish();

                let mut lines = vec![String::new()];
                // A pair's or the build's findings were shown with it.
                let elsewhere = scan.findings.iter().filter(|finding| !finding.path.contains('/'));
                lines.extend(elsewhere.map(|finding| label("secret", finding.to_string())));
                lines.push(format!(
                    "{:<8} {counts} in {}",
                    verdict_colour(*verdict).bold().apply_to(verdict.to_string()),
                    format_duration(*duration_ms)
                ));
                if !open.is_empty() {
                    lines.push(label("because", open.join(", ")));
                }
                lines.extend([
                    label("digest", evidence_digest.to_string()),
                    label("bundle", self.terminal.safe_message(&shown(bundle))),
                ]);
                if self.progress.is_visible() {
                    lines.push(label("report", shown(&bundle.join("index.html"))));
                }
                lines.join("\n")
            }
        };
        self.progress.set_message("");
        self.progress.suspend(|| self.terminal.write(&text));
    }

    /// Counts a pair as finished, and returns its line. The details of a failure are held back.
    fn pair(&self, entry: &PairEntry, summary: Option<&PairSummary>) -> String {
        if entry.status != Status::Skip {
            self.progress.count_finished_pair();
        }
        let id = pad_str(&self.terminal.safe(&entry.id), self.id_width, console::Alignment::Left, None).into_owned();
        let exit = entry.exit.map_or("-".into(), |exit| exit.to_string());
        let time = entry.duration_ms.map_or("-".into(), format_duration);
        let mut line = format!("{} {id}  exit {exit:<3} {time:>8}", badge(entry.status));
        if let Some(host) = &entry.host {
            line += &format!("  on {}", self.terminal.safe(host));
        }
        if entry.reused {
            line += "  reused";
        }
        if let Some(repeats) = entry.repeats {
            line += &format!("  {}", counted(repeats.runs as usize, "run"));
        }
        let cause = entry.cause.as_deref().unwrap_or_default();
        if entry.status == Status::Pass {
            line
        } else if entry.status == Status::Fail
            && let Some(summary) = summary
        {
            self.hold_back(&entry.id, explain(&summary.steps, &summary.findings), self.footer_of(entry));
            let reason = entry.reason.map(|reason| reason.to_string()).unwrap_or_default();
            format!("{line}  {reason}{}", self.explanation(cause, &[], ""))
        } else if cause.len() <= 40 && !cause.contains('\n') {
            format!("{line}  {}", self.terminal.safe(cause))
        } else if self.is_repeated(cause) {
            format!("{line}  as above")
        } else {
            line + &self.explanation(cause, &[], "")
        }
    }

    /// Says where a failed pair's evidence is, and how to run it again.
    fn footer_of(&self, entry: &PairEntry) -> String {
        let evidence = self.bundle.join(entry.path.as_deref().unwrap_or_default());
        let mut again = self.again.clone();
        if entry.id.starts_with('-') {
            again.push("--".into());
        }
        again.push(entry.id.clone());
        format!("evidence: {}\nrun again: {}", shown(&evidence), shell_words(&again))
    }

    /// Ends the progress bar.
    pub fn end_progress(&self) {
        self.progress.finish();
    }

    /// Formats the result of `compare`: a line for each pair that changed, and the totals.
    fn comparison(&self, base: &Base, pairs: &[Compared], gap: Option<&str>) -> String {
        let mut lines = vec![String::new()];
        if let Some(build) = base.build.as_ref().filter(|build| build.status != Status::Pass) {
            let explanation =
                self.explanation(build.cause.as_deref().unwrap_or_default(), &explain(&build.steps, &[]), "");
            lines.push(format!(
                "{} the base does not build, so nothing counts as fixed{explanation}",
                badge(Status::Blocked)
            ));
        }
        let cause = |entry: &PairEntry| {
            entry.cause.as_deref().and_then(|cause| cause.lines().next()).unwrap_or_default().to_owned()
        };
        for Compared { change, before, after } in pairs {
            let (word, colour, what) = match change {
                Change::Fixed => {
                    ("FIXED", Style::new().green(), format!("fails before, passes after. Before: {}", cause(before)))
                }
                Change::ReRecorded => (
                    "EDITED",
                    Style::new().yellow(),
                    format!("re-recorded: it passes, but what it expects has changed. On the base: {}", cause(before)),
                ),
                Change::Broken => {
                    ("BROKEN", Style::new().red(), format!("passes before, fails after: {}", cause(after)))
                }
                Change::NotCompared if before.status == Status::Blocked && !self.is_repeated(&cause(before)) => {
                    ("UNKNOWN", Style::new().yellow(), format!("on the base: {}", cause(before)))
                }
                _ => continue,
            };
            lines.push(format!(
                "{:<8} {}",
                colour.bold().apply_to(word),
                self.terminal.safe(&format!("{}  {what}", after.id))
            ));
        }
        let commit = base.source.commit.as_deref().unwrap_or("the base");
        lines.push(format!("{} {} against {commit:.12}", style("compared").dim(), tally(pairs)));
        if let Some(why) = gap {
            lines.push(format!("{INDENT}Nothing was compared, because {why}."));
        }
        lines.join("\n")
    }

    /// Remembers a cause, and returns whether it is the same as the one before.
    fn is_repeated(&self, cause: &str) -> bool {
        self.last_cause.lock().expect("comparing does not panic").replace(cause.into()).as_deref() == Some(cause)
    }

    fn failed_build(&self, build: &BuildRecord, findings: &[Finding]) -> String {
        let cause = build.cause.as_deref().unwrap_or_default();
        self.is_repeated(cause);
        let mut footer = format!("evidence: {}", shown(&self.bundle.join("build")));
        if build.is_quick() {
            footer += "\nIt was a quick build; --fresh makes one from nothing.";
        }
        format!(
            "{} the build{}",
            badge(build.status),
            self.explanation(cause, &explain(&build.steps, findings), &footer)
        )
    }

    /// Formats the lines that follow the line of a failure.
    fn explanation(&self, cause: &str, blocks: &[Block], footer: &str) -> String {
        // Without a bundle that stays, a footer has nothing to point to.
        let footer = if self.bundle.as_os_str().is_empty() { "" } else { footer };
        indented(&self.terminal, cause, blocks, footer)
    }
}

impl Drop for Reporter<'_> {
    fn drop(&mut self) {
        self.show_details();
        self.progress.finish();
    }
}
