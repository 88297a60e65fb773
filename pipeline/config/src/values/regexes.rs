//! Regexes, and those that are refused because no output could change their result.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind, Look};

/// Shortens the regex crate's error to its last line.
pub(super) fn regex_error(error: regex::Error) -> String {
    let text = error.to_string();
    format!("invalid regex: {}", text.lines().last().unwrap_or_default().trim_start_matches("error: "))
}

/// Compiles a regex in which `^` and `$` match at each line.
pub(crate) fn regex(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).multi_line(true).build().map_err(regex_error)
}

/// Compiles a regex that must find something in a text, and refuses one that any text matches.
pub(super) fn nontrivial_regex(pattern: &str) -> Result<Regex, String> {
    let regex = regex(pattern)?;
    let tree = syntax_tree(pattern);
    let places = [[Look::Start, Look::StartLF, Look::StartCRLF], [Look::End, Look::EndLF, Look::EndCRLF]];
    if places.iter().any(|anchors| matches_nothing_at(&tree, anchors)) || tree == syntax_tree("^.*$") {
        return Err(format!(
            "/{pattern}/ matches any text, even an empty one; make it need a character, as `+` does in place of `*`"
        ));
    }
    Ok(regex)
}

/// Compiles a regex that is tried on one line at a time, and refuses one that needs a line break.
pub(super) fn line_regex(pattern: &str) -> Result<Regex, String> {
    let regex = regex(pattern)?;
    if needs_a_byte(&syntax_tree(pattern), |byte| *byte == b'\n') {
        return Err(format!(
            "/{pattern}/ needs a line break, so it can match no single line; end it with `$`, or use `excludes`"
        ));
    }
    Ok(regex)
}

/// Parses a pattern that has been compiled already.
fn syntax_tree(pattern: &str) -> Hir {
    let parsed = regex_syntax::ParserBuilder::new().multi_line(true).utf8(false).build().parse(pattern);
    parsed.unwrap_or_else(|_| Hir::fail())
}

/// Whether it matches the empty text at any place where `anchors` hold.
fn matches_nothing_at(tree: &Hir, anchors: &[Look]) -> bool {
    match tree.kind() {
        HirKind::Empty => true,
        HirKind::Literal(_) | HirKind::Class(_) => false,
        HirKind::Look(anchor) => anchors.contains(anchor),
        HirKind::Repetition(repetition) => repetition.min == 0 || matches_nothing_at(&repetition.sub, anchors),
        HirKind::Capture(group) => matches_nothing_at(&group.sub, anchors),
        HirKind::Concat(parts) => parts.iter().all(|part| matches_nothing_at(part, anchors)),
        HirKind::Alternation(choices) => choices.iter().any(|choice| matches_nothing_at(choice, anchors)),
    }
}

/// Whether every match of the pattern holds a control character, such as a tab or an escape.
pub(super) fn needs_a_control_character(pattern: &str) -> bool {
    needs_a_byte(&syntax_tree(pattern), u8::is_ascii_control)
}

fn needs_a_byte(tree: &Hir, is_such: fn(&u8) -> bool) -> bool {
    match tree.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => false,
        HirKind::Literal(literal) => literal.0.iter().any(is_such),
        HirKind::Repetition(repetition) => repetition.min > 0 && needs_a_byte(&repetition.sub, is_such),
        HirKind::Capture(group) => needs_a_byte(&group.sub, is_such),
        HirKind::Concat(parts) => parts.iter().any(|part| needs_a_byte(part, is_such)),
        HirKind::Alternation(choices) => choices.iter().all(|choice| needs_a_byte(choice, is_such)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regex_that_any_text_matches_is_refused() {
        for pattern in ["", ".*", "^", "$", r"\d*", "^a?", "ok|", "(a*)+$", "^.*$", "(?s).*"] {
            assert!(nontrivial_regex(pattern).is_err(), "{pattern}");
        }
        for pattern in [".+", "^$", r"^\d*$", r"\A\s*\z", r"\b", "a|b", r"(?-u)\xff"] {
            assert!(nontrivial_regex(pattern).is_ok(), "{pattern}");
        }
    }

    #[test]
    fn a_regex_that_no_line_can_match_is_refused() {
        assert_eq!(
            [r"a\nb", r"(a\n)+", r"a\n?", r"a\n|b", r"a\sb"].map(|pattern| line_regex(pattern).is_ok()),
            [false, false, true, true, true]
        );
    }
}
