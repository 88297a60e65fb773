//! The pieces of text that a run's report is made of. They hold no state, and print nothing.

use console::{Style, style};
use proofrun_evidence::report::Block;
use proofrun_model::{BuildRecord, Status, Verdict, format_duration};

use crate::terminal::Terminal;

/// The width of the first column, which holds a label or a badge.
pub(super) const INDENT: &str = "         ";

/// Formats a line with a dim word in its first column.
pub(super) fn label(terminal: &Terminal, name: &str, text: &str) -> String {
    format!("{} {}", style(format!("{name:<8}")).dim(), terminal.safe(text))
}

/// Formats a cause, blocks of output and a footer as indented lines. Each line starts with a line break.
pub(super) fn indented(terminal: &Terminal, cause: &str, blocks: &[Block], footer: &str) -> String {
    let mut lines: Vec<String> = terminal.safe(cause).lines().map(str::to_owned).collect();
    for block in blocks {
        lines.push(terminal.styled(&format!("{}:", block.label), &Style::new().bold()));
        for line in terminal.safe(&block.text).lines() {
            let colour = match line.chars().next() {
                Some('-') if block.is_diff => Style::new().red(),
                Some('+') if block.is_diff => Style::new().green(),
                _ => Style::new(),
            };
            lines.push(format!("{} {}", style("│").dim(), colour.apply_to(line)));
        }
    }
    lines.extend(terminal.safe(footer).lines().map(str::to_owned));
    lines.iter().map(|line| format!("\n{INDENT}{line}")).collect()
}

/// Describes a build that passed.
pub(super) fn passed_build(build: &BuildRecord) -> String {
    let outcome = if build.cached {
        "unchanged, so not built again".into()
    } else {
        format!("done in {}", format_duration(build.steps.iter().map(|step| step.duration_ms).sum()))
    };
    if build.is_quick() { format!("{outcome}. It is a quick build; --fresh makes one from nothing") } else { outcome }
}

/// Formats a status as a coloured word for the first column.
pub(super) fn badge(status: Status) -> String {
    let colour = match status {
        Status::Pass => Style::new().green(),
        Status::Fail => Style::new().red().bold(),
        Status::Skip => Style::new().dim(),
        Status::Blocked => Style::new().yellow().bold(),
    };
    colour.apply_to(format!("{:<8}", status.to_string().to_uppercase())).to_string()
}

pub(super) fn verdict_colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Proven => Style::new().green(),
        Verdict::Failed => Style::new().red(),
        Verdict::Unproven => Style::new().yellow(),
    }
}
