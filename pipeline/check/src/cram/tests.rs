use proptest::prelude::*;

use super::*;

/// A file with one command for each list of expected lines.
fn file(expectations: &[&[&str]]) -> Cram {
    let mut lines = Vec::new();
    let mut commands = Vec::new();
    for expected in expectations {
        let start = lines.len();
        lines.push("  $ tool".to_owned());
        lines.extend(expected.iter().map(|line| format!("  {line}")));
        commands.push(CramCommand {
            script: "tool\n".into(),
            lines: start..start + 1,
            expected: (start + 1..lines.len()).collect(),
        });
    }
    Cram { path: "a.t".into(), lines, commands }
}

fn judged(cram: &Cram, output: &str, shell_exit: i32) -> (Vec<CheckRecord>, String) {
    judge(cram, &replies(output.as_bytes(), "MARK", shell_exit), "/tmp/cram", &<[u8]>::to_vec)
}

/// Whether each check of the session passed.
fn results(expectations: &[&[&str]], output: &str, shell_exit: i32) -> Vec<bool> {
    judged(&file(expectations), output, shell_exit).0.iter().map(|check| check.passed).collect()
}

#[test]
fn a_mark_stands_before_and_after_each_command() {
    assert_eq!(script(&file(&[&[], &[]]), "MARK"), "echo MARK $?\ntool\necho MARK $?\ntool\necho MARK $? end\n");
    assert_eq!(results(&[&[], &[]], "MARK 0\nMARK 0\nMARK 0 end\n", 0), [true, true]);
    assert_eq!(results(&[&[], &[]], "MARK 0\nMARK 0 end\n", 0), [true, true, false]);
}

#[test]
fn a_command_passes_only_with_its_whole_output_and_its_exit_code() {
    let passes = |expected: &[&str], printed: &str, exit: i32| {
        results(&[expected], &format!("MARK 0\n{printed}MARK {exit}\n"), 0) == [true]
    };
    assert!(passes(&["a", "b"], "a\nb\n", 0) && passes(&["a", "[3]"], "a\n", 3) && passes(&["a (no-eol)"], "a", 0));
    assert!(!passes(&["a", "b"], "a\n", 0) && !passes(&["a"], "a\nb\n", 0) && !passes(&["a", "b"], "a\nc\n", 0));
    assert!(!passes(&["a"], "a\n", 3) && !passes(&["a", "[3]"], "a\n", 0) && !passes(&["a"], "a", 0));
    assert!(passes(&["$TMPDIR/a"], "/tmp/cram/a\n", 0) && !passes(&["$TMPDIR/a"], "/tmp/cram/b\n", 0));
    assert!(passes(&["+ echo MARK 7"], "+ echo MARK 7\n", 0));
}

#[test]
fn a_shell_that_ends_early_or_badly_fails() {
    assert_eq!(results(&[&[], &[]], "MARK 0\n", 0), [true, false]);
    assert_eq!(results(&[&[]], "MARK 0\n", 3), [false]);
    assert_eq!(results(&[&[]], "MARK 0\nMARK 0\n", 3), [true, false]);
}

#[test]
fn only_exit_80_skips_and_an_earlier_mismatch_stands() {
    assert_eq!([0, 1, 80].map(|exit| asks_to_skip(&replies(b"MARK 0\n", "MARK", exit))), [false, false, true]);
    assert_eq!(results(&[&["a"], &[], &[]], "MARK 0\nb\nMARK 0\n", 80), [false]);
    assert_eq!(results(&[&[]], "MARK 0\nMARK 0\n", 80), [true]);
}

#[test]
fn the_update_keeps_patterns_that_fit_and_comments_and_escapes_the_rest() {
    let mut cram = file(&[&[], &["a* (glob)", "a* (glob)", "comment", "old"]]);
    cram.lines[4] = "A comment.".into();
    cram.commands[1].expected = vec![2, 3, 5];
    let (checks, updated) = judged(&cram, "MARK 0\nMARK 0\nab\nac\nad\na\tb\nx\\\r\t\x1b\nMARK 0\n", 0);
    assert_eq!(
        updated,
        "  $ tool\n  $ tool\n  a* (glob)\n  a* (glob)\n  ad\n  a\tb\n  x\\\\\\r\\t\\x1b (esc)\nA comment.\n"
    );
    assert!(checks[1].check == "line 2" && checks[1].diff.as_ref().unwrap().contains("-old\n+ad\n"));
    assert!(patch(&cram, &updated).starts_with("--- a/a.t\n+++ b/a.t\n"));
}

#[test]
fn keywords_match_whole_lines() {
    for (expected, fitting, other) in [
        (r"\d+ \<a\>(?!x) (re)", "12 <a>", "12 <a> b"),
        ("a|b (re)", "b", "ab"),
        (r"*.t? \* (glob)", "a.tx *", "a.tx b"),
        (r"\x1b[0m\t\\ (esc)", "\x1b[0m\t\\", "[0m\t\\"),
        ("( (re)", "( (re)", "("),
    ] {
        assert!(matches(expected, fitting.as_bytes()) && !matches(expected, other.as_bytes()), "{expected}");
    }
}

proptest! {
    #[test]
    fn a_line_matches_its_own_escaped_form_and_no_longer_one(line: Vec<u8>) {
        prop_assert!(matches(&escaped(&line), &line));
        prop_assert!(!matches(&escaped(&line), &[&line[..], b"x"].concat()));
    }
}
