//! A run's events for people: a progress bar on a terminal, and the same plain lines everywhere.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use console::{Style, pad_str, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use proofrun_config::Plan;
use proofrun_evidence::report::{Block, explain};
use proofrun_model::text::counted;
use proofrun_model::{
    Base, BuildRecord, Change, Compared, Event, Finding, KnownCause, LeftOut, PairEntry, PairSummary, Status, Verdict,
    format_duration, shell_words, tally,
};

use crate::terminal::{Terminal, shown};

const MAX_UNSELECTED: usize = 20;
const MAX_BLOCKED: u64 = 5;
const MAX_EDITS_NAMED: usize = 10;
const INDENT: &str = "         ";

pub struct Reporter<'a> {
    terminal: Terminal<'a>,
    bars: MultiProgress,
    bar: ProgressBar,
    download: Mutex<Option<ProgressBar>>,
    id_width: usize,
    /// So many are left out by a filter that a line for each would bury the rest.
    hides_unselected: bool,
    bundle: PathBuf,
    /// The command line that runs a pair again, without its id.
    again: Vec<String>,
    /// A cause that blocks many pairs is spelt out once.
    last_block: Mutex<Option<String>>,
    details: Mutex<Vec<Details>>,
}

/// What a pair printed. It is shown once all pairs have run, because a later one may show that a value in it is a secret.
struct Details {
    id: String,
    blocks: Vec<Block>,
    footer: String,
}

impl<'a> Reporter<'a> {
    pub fn new(terminal: Terminal<'a>, plan: &Plan, again: Vec<String>) -> Reporter<'a> {
        let mut reporter = Reporter::without_pairs(terminal);
        reporter.bar.set_length(plan.selected().count() as u64);
        reporter.bar.set_style(bar_style("{spinner} {bar:30} {pos}/{len} {elapsed} {wide_msg}"));
        reporter.id_width =
            plan.pairs.iter().map(|pair| console::measure_text_width(&pair.id)).max().unwrap_or(0).min(48);
        reporter.hides_unselected =
            plan.pairs.iter().filter(|pair| pair.left_out == Some(LeftOut::NotSelected)).nth(MAX_UNSELECTED).is_some();
        (reporter.bundle, reporter.again) = (plan.places.out.clone(), again);
        reporter
    }

    pub fn without_pairs(terminal: Terminal<'a>) -> Reporter<'a> {
        let is_watched = std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
        let bars = MultiProgress::with_draw_target(if is_watched {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        });
        let bar = bars.add(ProgressBar::no_length().with_style(bar_style("{spinner} {elapsed} {wide_msg}")));
        if is_watched {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Reporter {
            terminal,
            bars,
            bar,
            download: Mutex::default(),
            id_width: 0,
            hides_unselected: false,
            bundle: PathBuf::new(),
            again: Vec::new(),
            last_block: Mutex::default(),
            details: Mutex::default(),
        }
    }

    fn show_download(&self, done: u64, total: u64) {
        let mut download = self.download.lock().expect("drawing does not panic");
        let style = || bar_style("  {bar:30} {bytes}/{total_bytes} {bytes_per_sec}");
        download.get_or_insert_with(|| self.bars.add(ProgressBar::new(total).with_style(style()))).set_position(done);
        download.take_if(|_| done >= total).inspect(|finished| finished.finish_and_clear());
    }

    /// Prints the details that have been held back.
    pub fn show_details(&self) {
        for Details { id, blocks, footer } in self.details.lock().expect("pushing does not panic").drain(..) {
            let text = format!(
                "\n{} {}{}",
                style("details ").red().bold(),
                self.terminal.safe(&id),
                self.story("", &blocks, &footer)
            );
            self.bars.suspend(|| self.terminal.write(&text));
        }
    }

    fn hold_back(&self, id: &str, blocks: Vec<Block>, footer: String) {
        self.details.lock().expect("pushing does not panic").push(Details { id: id.into(), blocks, footer });
    }

    pub fn show(&self, event: &Event) {
        if event.follows_the_pairs() {
            self.show_details();
        }
        let label =
            |name: &str, text: String| format!("{} {}", style(format!("{name:<8}")).dim(), self.terminal.safe(&text));
        let text = match event {
            Event::Planned { pairs, selected } if pairs == selected => label("plan", counted(*pairs, "pair")),
            Event::Planned { pairs, selected } => label("plan", format!("{selected} of {}", counted(*pairs, "pair"))),
            Event::Note { message } => label("note", self.terminal.safe_message(message)),
            Event::Working { message } if self.bar.is_hidden() => label("working", message.to_string()),
            Event::Working { message } => return self.bar.set_message(self.terminal.safe(message)),
            Event::Progress { done, total } => return self.show_download(*done, *total),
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
                if self.bar.length() > Some(MAX_BLOCKED) && entry.known_cause() == Some(KnownCause::BuildFailed) =>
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
                self.bar.finish_and_clear();
                let colour = match verdict {
                    Verdict::Proven => Style::new().green(),
                    Verdict::Failed => Style::new().red(),
                    Verdict::Unproven => Style::new().yellow(),
                };
                let mut lines = vec![String::new()];
                // A pair's or the build's findings were shown with it.
                let elsewhere = scan.findings.iter().filter(|finding| !finding.path.contains('/'));
                lines.extend(elsewhere.map(|finding| label("secret", finding.to_string())));
                lines.push(format!(
                    "{:<8} {counts} in {}",
                    colour.bold().apply_to(verdict.to_string()),
                    format_duration(*duration_ms)
                ));
                lines.extend((!open.is_empty()).then(|| label("because", open.join(", "))));
                lines.extend([
                    label("digest", evidence_digest.to_string()),
                    label("bundle", self.terminal.safe_message(&shown(bundle))),
                ]);
                lines.extend(self.is_watched().then(|| label("report", shown(&bundle.join("index.html")))));
                lines.join("\n")
            }
        };
        self.bar.set_message("");
        self.bars.suspend(|| self.terminal.write(&text));
    }

    fn pair(&self, entry: &PairEntry, summary: Option<&PairSummary>) -> String {
        self.bar.inc(u64::from(entry.status != Status::Skip));
        let id = pad_str(&self.terminal.safe(&entry.id), self.id_width, console::Alignment::Left, None).into_owned();
        let exit = entry.exit.map_or("-".into(), |exit| exit.to_string());
        let time = entry.duration_ms.map_or("-".into(), format_duration);
        let mut line = format!("{} {id}  exit {exit:<3} {time:>8}", badge(entry.status));
        line.extend(entry.host.iter().map(|host| format!("  on {}", self.terminal.safe(host))));
        line.extend(entry.reused.then_some("  reused"));
        line.extend(entry.repeats.map(|repeats| format!("  {}", counted(repeats.runs as usize, "run"))));
        let cause = entry.cause.as_deref().unwrap_or_default();
        match (entry.status, summary) {
            (Status::Pass, _) => line,
            (Status::Fail, Some(summary)) => {
                line += &format!("  {}", entry.reason.map(|reason| reason.to_string()).unwrap_or_default());
                let evidence = self.bundle.join(entry.path.as_deref().unwrap_or_default());
                let separator = entry.id.starts_with('-').then(|| "--".to_owned());
                let again: Vec<String> =
                    self.again.iter().cloned().chain(separator).chain([entry.id.clone()]).collect();
                let footer = format!("evidence: {}\nrun again: {}", shown(&evidence), shell_words(&again));
                self.hold_back(&entry.id, explain(&summary.steps, &summary.findings), footer);
                line + &self.story(cause, &[], "")
            }
            _ if cause.len() <= 40 && !cause.contains('\n') => format!("{line}  {}", self.terminal.safe(cause)),
            _ if self.is_repeated(cause) => format!("{line}  as above"),
            _ => line + &self.story(cause, &[], ""),
        }
    }

    /// Ends the progress bar.
    pub fn step_aside(&self) {
        self.bar.finish_and_clear();
    }

    fn is_watched(&self) -> bool {
        !self.bars.is_hidden()
    }

    fn comparison(&self, base: &Base, pairs: &[Compared], gap: Option<&str>) -> String {
        let mut lines = vec![String::new()];
        if let Some(build) = base.build.as_ref().filter(|build| build.status != Status::Pass) {
            let story = self.story(build.cause.as_deref().unwrap_or_default(), &explain(&build.steps, &[]), "");
            lines
                .push(format!("{} the base does not build, so nothing counts as fixed{story}", badge(Status::Blocked)));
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
        lines.extend(gap.map(|why| format!("{INDENT}Nothing was compared, because {why}.")));
        lines.join("\n")
    }

    fn is_repeated(&self, cause: &str) -> bool {
        self.last_block.lock().expect("comparing does not panic").replace(cause.into()).as_deref() == Some(cause)
    }

    fn failed_build(&self, build: &BuildRecord, findings: &[Finding]) -> String {
        let cause = build.cause.as_deref().unwrap_or_default();
        self.is_repeated(cause);
        let mut footer = format!("evidence: {}", shown(&self.bundle.join("build")));
        if build.is_quick() {
            footer += "\nIt was a quick build; --fresh makes one from nothing.";
        }
        format!("{} the build{}", badge(build.status), self.story(cause, &explain(&build.steps, findings), &footer))
    }

    fn story(&self, cause: &str, blocks: &[Block], footer: &str) -> String {
        let mut lines: Vec<String> = self.terminal.safe(cause).lines().map(str::to_owned).collect();
        for block in blocks {
            lines.push(self.terminal.styled(&format!("{}:", block.label), &Style::new().bold()));
            for line in self.terminal.safe(&block.text).lines() {
                let colour = match line.chars().next().filter(|_| block.is_diff) {
                    Some('-') => Style::new().red(),
                    Some('+') => Style::new().green(),
                    _ => Style::new(),
                };
                lines.push(format!("{} {}", style("│").dim(), colour.apply_to(line)));
            }
        }
        // Without a bundle that stays, there is nothing to point to.
        lines.extend(
            self.terminal.safe(footer).lines().map(str::to_owned).filter(|_| !self.bundle.as_os_str().is_empty()),
        );
        lines.iter().map(|line| format!("\n{INDENT}{line}")).collect()
    }
}

impl Drop for Reporter<'_> {
    fn drop(&mut self) {
        self.show_details();
        self.bar.finish_and_clear();
    }
}

fn passed_build(build: &BuildRecord) -> String {
    let outcome = if build.cached {
        "unchanged, so not built again".into()
    } else {
        format!("done in {}", format_duration(build.steps.iter().map(|step| step.duration_ms).sum()))
    };
    if build.is_quick() { format!("{outcome}. It is a quick build; --fresh makes one from nothing") } else { outcome }
}

fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a fixed template")
}

fn badge(status: Status) -> String {
    let colour = match status {
        Status::Pass => Style::new().green(),
        Status::Fail => Style::new().red().bold(),
        Status::Skip => Style::new().dim(),
        Status::Blocked => Style::new().yellow().bold(),
    };
    colour.apply_to(format!("{:<8}", status.to_string().to_uppercase())).to_string()
}
