//! The title bar that a picture has above its screen.

use proofrun_model::ScreenSize;
use proofrun_model::text::is_invisible;

use crate::style::{TITLE, TITLE_BAR};
use crate::{Emulator, Span, Style};

/// Lays `command` out as one row of `columns` cells, after a prompt.
pub(crate) fn title(command: &str, columns: usize) -> Vec<Span> {
    let command = command.split_whitespace().collect::<Vec<_>>().join(" ").replace(is_invisible, " ");
    let mut emulator = Emulator::new(ScreenSize { columns: columns as u16, rows: 1 }, 0);
    let cut = if command.chars().count() + 2 > columns { "…" } else { "" };
    // With wrapping off, the last column takes all that does not fit.
    emulator.catch_up(format!("\x1b[?7l$ {command}{cut}").as_bytes());
    let style = Style { ink: TITLE, paper: TITLE_BAR, ..Style::PLAIN };
    emulator.screen().rows.remove(0).into_iter().map(|span| Span { style, ..span }).collect()
}
