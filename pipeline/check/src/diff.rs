//! A short diff. It looks only at a window after the first difference, so its cost does not grow with the output.

use std::fmt::Write;

use proofrun_model::text::{boundary, escape, is_invisible};
use similar::{Algorithm, ChangeTag};

const CONTEXT: usize = 2;
/// The number of lines of each side that are compared.
const WINDOW: usize = 400;
const MAX_LINES: usize = 40;
/// The number of lines that are shown of each run of removed or added lines.
const MAX_RUN: usize = 12;
const MAX_WIDTH: usize = 240;

/// Returns a diff of two texts that are known to differ. Both are masked already, so they may look equal.
pub fn short_diff(expected: &[u8], seen: &[u8]) -> String {
    if expected == seen {
        return "(the difference is inside redacted text)\n".into();
    }
    let first = expected.iter().zip(seen).take_while(|(a, b)| a == b).count();
    let mut line_starts = memchr::memrchr_iter(b'\n', &expected[..first]).map(|at| at + 1);
    let column = first - line_starts.next().unwrap_or(0);
    let start = line_starts.nth(CONTEXT - 1).unwrap_or(0);
    let skipped = memchr::memchr_iter(b'\n', &expected[..start]).count();
    let [old, new] = [expected, seen]
        .map(|bytes| bytes[start..].split_inclusive(|byte| *byte == b'\n').take(WINDOW).collect::<Vec<_>>());

    let mut lines = Vec::new();
    for group in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT) {
        lines.push(format!("@@ line {} @@", skipped + group[0].old_range().start + 1));
        for (tag, run) in group.iter().flat_map(|operation| operation.iter_slices(&old[..], &new[..])) {
            let sign = match tag {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.extend(run.iter().take(MAX_RUN).map(|line| format!("{sign}{}", show(line, column))));
            if run.len() > MAX_RUN {
                lines.push(format!("{sign}…"));
            }
        }
    }
    let complete = lines.len() <= MAX_LINES
        && (old.len() < WINDOW && new.len() < WINDOW || ends_alike(expected, seen, start, &old, &new));
    let mut diff = String::from("--- expected\n+++ seen\n");
    for line in lines.iter().take(MAX_LINES) {
        let _ = writeln!(diff, "{line}");
    }
    if !complete {
        diff += "… and further differences\n";
    }
    diff
}

/// Whether the two texts are the same after the lines that were compared.
fn ends_alike(expected: &[u8], seen: &[u8], start: usize, old: &[&[u8]], new: &[&[u8]]) -> bool {
    let end = |lines: &[&[u8]]| start + lines.iter().map(|line| line.len()).sum::<usize>();
    expected[end(old)..] == seen[end(new)..]
}

/// Makes line ends visible, and shows a long line around `column`.
fn show(line: &[u8], column: usize) -> String {
    let (text, ending) = line.strip_suffix(b"\n").map_or((line, " (no newline)"), |text| (text, ""));
    let from = if text.len() > MAX_WIDTH && column <= text.len() {
        boundary(text, column.saturating_sub(MAX_WIDTH / 4))
    } else {
        0
    };
    let to = boundary(text, from + MAX_WIDTH);
    let dots = |cut| if cut { "…" } else { "" };
    let ending = if ending.is_empty() && text.ends_with(b" ") { " (trailing space)" } else { ending };
    format!("{}{}{}{ending}", dots(from > 0), escape(&text[from..to], is_invisible), dots(to < text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn shows_the_changed_line_with_its_number_and_context() {
        let diff = short_diff(b"1\n2\n3\n4\n5\n", b"1\n2\n3\nfour\r\n5");
        assert_eq!(diff, "--- expected\n+++ seen\n@@ line 2 @@\n 2\n 3\n-4\n-5\n+four\\r\n+5 (no newline)\n");
    }

    #[test]
    fn shows_a_long_line_where_it_differs() {
        let line = |middle: &str| format!("{0}{middle}{0}\n", "x".repeat(50_000));
        let diff = short_diff(line("old").as_bytes(), line("new").as_bytes());
        assert!(diff.contains("xoldx") && diff.contains("xnewx") && diff.len() < 600, "{diff}");
    }

    proptest! {
        #[test]
        fn any_difference_shows_as_a_changed_line(expected in "[ab\n]{0,30}", seen in "[ab\n]{0,30}") {
            prop_assume!(expected != seen);
            let diff = short_diff(expected.as_bytes(), seen.as_bytes());
            prop_assert!(diff.lines().skip(2).any(|line| line.starts_with(['-', '+'])));
        }
    }
}
