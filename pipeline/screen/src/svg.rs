//! A screen as SVG, with its text as text.

use maud::{Markup, html};

use crate::style::{INK, PAPER, TITLE_BAR};
use crate::title::title;
use crate::{Screen, Span};

const CELL_WIDTH: usize = 9;
const CELL_HEIGHT: usize = 18;
const BASELINE: usize = 14;
const MARGIN: usize = 12;
const BAR: usize = 30;
const FONTS: &str = "'DejaVu Sans Mono',Menlo,Consolas,'Liberation Mono',monospace";

/// Draws a screen as SVG, under a title bar that shows `command`.
pub fn svg(screen: &Screen, command: &str) -> String {
    let rows = &screen.rows[..screen.used_rows()];
    let (width, height) = (screen.columns * CELL_WIDTH + 2 * MARGIN, BAR + rows.len() * CELL_HEIGHT + 2 * MARGIN);
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 " (width) " " (height)}
            font-family=(FONTS) font-size="15" fill=(INK) {
            rect width=(width) height=(height) rx="8" fill=(TITLE_BAR) {}
            rect y=(BAR) width=(width) height=(height - BAR) rx="8" fill=(PAPER) {}
            rect y=(BAR) width=(width) height="8" fill=(PAPER) {}
            (row(&title(command, screen.columns), (BAR - CELL_HEIGHT) / 2))
            @for (index, spans) in rows.iter().enumerate() { (row(spans, BAR + MARGIN + index * CELL_HEIGHT)) }
        }
        "\n"
    };
    picture.into_string()
}

/// Draws one row. Each word is placed and stretched to its cells, so that the grid holds whatever a viewer does with
/// fonts and spaces.
fn row(spans: &[Span], top: usize) -> Markup {
    let place = |span: &Span| (MARGIN + span.column * CELL_WIDTH, span.width * CELL_WIDTH);
    html! {
        "\n"
        @for span in spans.iter().filter(|span| span.style.paper != PAPER) {
            @let (x, width) = place(span);
            rect x=(x) y=(top) width=(width) height=(CELL_HEIGHT) fill=(span.style.paper) shape-rendering="crispEdges" {}
        }
        @for span in spans {
            @let (left, width) = place(span);
            @for (offset, word) in words(&span.text) {
                @if offset > 0 { " " }
                @if !word.is_empty() {
                    @let length = if word.is_ascii() { word.len() * CELL_WIDTH } else { width };
                    text x=(left + offset * CELL_WIDTH) y=(top + BASELINE) textLength=(length) style=[span.style.css("fill")] { (word) }
                }
            }
        }
    }
}

/// Splits text into words, each with its offset. There is an empty word between two spaces.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split(' ').scan(0, |offset, word| Some((std::mem::replace(offset, *offset + word.len() + 1), word)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::emulator::tests::{after, output};

    proptest! {
        #[test]
        fn any_output_and_command_stay_text(output in output(), command: String) {
            let screen = after(&output).screen();
            let picture = svg(&screen, &command);
            let document = roxmltree::Document::parse(&picture).unwrap();
            let mut elements = document.descendants().filter(|node| node.is_element());
            prop_assert!(elements.all(|node| ["svg", "rect", "text"].contains(&node.tag_name().name())));
            let text: String = document.descendants().filter(|node| node.is_text()).filter_map(|node| node.text()).collect();
            let rows: Vec<&str> = text.lines().skip(2).map(str::trim_end).collect();
            let shown = rows.join("\n");
            let expected = screen.text();
            prop_assert_eq!(shown.trim_end(), expected.trim_end());
        }
    }
}
