//! Known formats that a line break cuts, or that arrive in pieces.

use proofrun_scan::{Gate, Live};

use crate::samples::Random;
use crate::{masked, rules_found};

const TOKENS: [&str; 5] = ["ghp_{k36}", "glpat-7{a19}", "AKIA{u8}7{u7}", "sk_live_7{a23}", "github_pat_11{a20}_{a59}"];

#[test]
fn a_token_is_found_wherever_one_break_cuts_it() {
    let gate = Gate::default();
    let mut random = Random::new();
    for token in TOKENS.map(|template| random.fill(template)) {
        for (head, tail) in (1..token.len() - 7).map(|at| token.split_at(at)) {
            for gap in ["\n", "\r\n    ", " \\\n", " │\n│ "] {
                let shown = masked(&gate, &format!("│ got {head}{gap}{tail} ok\n"));
                assert!(
                    shown.starts_with("│ got [REDACTED ") && shown.ends_with("] ok\n"),
                    "{head}{gap}{tail} gave {shown}"
                );
            }
        }
    }
}

#[test]
fn a_token_is_found_in_a_narrow_terminal_a_cell_and_a_log() {
    let gate = Gate::default();
    let mut random = Random::new();
    for token in TOKENS.map(|template| random.fill(template)) {
        for width in [6, 10, 17] {
            for frame in ["@\r\n", "| id | @ | other |\n", "2027-01-02T10:00:00Z app: @\n"] {
                let rows = token.as_bytes().chunks(width).map(|row| frame.replace('@', str::from_utf8(row).unwrap()));
                let text: String = rows.collect();
                assert!(!rules_found(&gate, &text).is_empty(), "{text}");
            }
        }
    }
}

#[test]
fn lines_of_words_do_not_add_up_to_a_token_and_a_word_after_one_stays() {
    let gate = Gate::default();
    let token = Random::new().fill("glpat-7{a19}");
    let help =
        "Tokens start with glpat-\nand_are_followed_by_twenty_characters\nglpat-\nconfiguration\nauthentication\n";
    assert_eq!(masked(&gate, help), help);
    assert_eq!(masked(&gate, &format!("{token}\ndone\n")), "[REDACTED gitlab-token]\ndone\n");
}

#[test]
fn live_output_holds_an_unfinished_word_and_masks_the_rest_of_one_that_was_shown() {
    let gate = Gate::default();
    let token = Random::new().fill("ghp_{k36}");
    let mut live = Live::new(&gate);
    let mut shown = |raw: &str, is_due: bool| {
        live.push(raw.as_bytes());
        if is_due { live.take_all() } else { live.take_finished() }.into_string()
    };
    assert_eq!(shown("$ \x1b[1;1H", false), "$ \x1b[1;1H");
    assert_eq!(shown(&format!("got {}", &token[..12]), false), "got ");
    assert_eq!(shown(&format!("{}\n", &token[12..]), false), "[REDACTED github-token]\n");
    assert_eq!(shown(&token[..8], true), &token[..8]);
    assert_eq!(shown(&format!("{} ", &token[8..]), false), "[REDACTED github-token] ");
}
