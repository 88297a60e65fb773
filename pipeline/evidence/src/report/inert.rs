//! Puts users' text into Markdown so that it stays text, and never becomes markup.

use proofrun_model::text::one_line;

/// Returns a run of at least `least` backticks that is longer than any in `text`.
fn backticks_beyond(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat((longest + 1).max(least))
}

/// Makes inline code of `text`.
pub(super) fn code(text: &str) -> String {
    let text = one_line(text);
    let ticks = backticks_beyond(&text, 1);
    let space = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// Makes a code block of `text`.
pub(super) fn fenced(text: &str, language: &str) -> String {
    let fence = backticks_beyond(text, 3);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

/// Makes `text` safe within a line. Each run of words that could be markup, a link or a mention becomes code.
pub(super) fn plain(text: &str) -> String {
    let is_harmless = |word: &&str| {
        let is_plain = |character: char| character.is_alphanumeric() || ",.;:'\"()-/".contains(character);
        // A colon within a word could make an emoji.
        word.chars().all(is_plain)
            && !word.trim_end_matches(':').contains(':')
            && !word.contains("//")
            && !word.contains("www.")
    };
    let words: Vec<&str> = text[..text.floor_char_boundary(500)].split(' ').collect();
    let runs = words.chunk_by(|a, b| is_harmless(a) == is_harmless(b));
    let shown =
        |run: &[&str]| if is_harmless(&run[0]) { run.join(" ") } else { code(&run.join(" ").replace('|', "¦")) };
    runs.map(shown).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    proptest! {
        #[test]
        fn no_text_becomes_markup(text in "([`|*_~#\\\\ \n!\\[\\]()a-]|<b>|```|&amp;|http://x){1,20}") {
            let page = format!("| a |\n|---|\n| x {} {} |\n\n{}", plain(&text), code(&text).replace('|', "\\|"), fenced(&text, "text"));
            let events: Vec<Event> = Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).collect();
            let opened = events.iter().filter(|event| matches!(event, Event::Start(_))).count();
            // A table, its head, a row, two cells and a code block.
            prop_assert_eq!(opened, 6, "{}", page);
            prop_assert!(events.iter().any(|event| matches!(event, Event::Start(Tag::CodeBlock(_)))));
            prop_assert!(!events.iter().any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_))), "{}", page);
        }
    }
}
