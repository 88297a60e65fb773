use proptest::prelude::*;

use super::*;

/// A file that users have stored. It must always mean these bytes.
const FORMAT_1: &str = "proofrun snapshot 1\n\nstep show\n$ show all\nexit 3\nstdout\n| C:\\dir é\n|\n\
    ~ a\\\\\\xff\\r\n~ end\\x20\nstderr\n| exit 0\n\\ no newline\n";

#[test]
fn format_1_is_written_and_read_as_it_always_was() {
    let stdout = b"C:\\dir \xc3\xa9\n\na\\\xff\r\nend \n".to_vec();
    let section = Section { exit: 3, stdout, stderr: b"exit 0".to_vec(), screens: vec![] };
    assert_eq!(render(Format::First, [("show", "show all".into(), &section)]), FORMAT_1);
    assert_eq!(parse(FORMAT_1.as_bytes()).unwrap(), (Format::First, vec![section]));
}

#[test]
fn a_merge_conflict_is_an_error_with_its_line() {
    let error = parse(FORMAT_1.replace("|\n", "<<<<<<< HEAD\n").as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "line 8: it is not part of a snapshot");
}

#[test]
fn a_difference_in_any_part_fails_and_so_does_a_missing_snapshot() {
    let stored = Section { exit: 0, stdout: b"a".into(), stderr: b"b".into(), screens: vec![b"c".into()] };
    let passes = |stored: Result<&Section, &str>, seen: &Section| check("", stored, seen, seen, &<[u8]>::to_vec).passed;
    assert!(passes(Ok(&stored), &stored) && !passes(Err("no snapshot"), &stored));
    for seen in [
        Section { exit: 1, ..stored.clone() },
        Section { stdout: vec![], ..stored.clone() },
        Section { stderr: vec![], ..stored.clone() },
        Section { screens: vec![], ..stored.clone() },
    ] {
        assert!(!passes(Ok(&stored), &seen), "{seen:?}");
    }
}

fn output() -> impl Strategy<Value = Vec<u8>> {
    let pieces =
        ["\n", "\r", " ", "\t", "\\", "| ", "~ ", "stderr", "exit 1", NO_NEWLINE, "é", "\u{a0}", "\u{feff}", "\\x41"];
    let piece =
        prop_oneof![prop::sample::select(pieces.to_vec()).prop_map(Vec::from), any::<[u8; 1]>().prop_map(Vec::from)];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #[test]
    fn any_bytes_come_back_even_after_a_windows_editor(stdout in output(), stderr in output(), command: String, screens in prop::collection::vec("(([|~a-c\u{a0} ]{0,3}[aé\\\\])?\n){0,3}", 0..3)) {
        let section = Section { exit: 0, stdout, stderr, screens: screens.into_iter().map(Vec::from).collect() };
        let text = render(Format::First, [("step", command, &section)]);
        let edited = text.lines().fold("\u{feff}".to_owned(), |all, line| all + line.trim_end() + "\r\n");
        prop_assert!(is_same_text(edited.as_bytes(), &text));
        prop_assert_eq!(parse(edited.as_bytes()).unwrap(), (Format::First, vec![section]));
    }
}

#[test]
fn a_failure_names_each_part_that_differs() {
    let stored = Section { exit: 0, stdout: b"a\n".into(), stderr: b"b\n".into(), screens: vec![b"c\n".into()] };
    let seen =
        Section { exit: 1, stdout: b"x\n".into(), screens: vec![b"y\n".into(), b"z\n".into()], ..stored.clone() };
    let record = check("", Ok(&stored), &seen, &seen, &<[u8]>::to_vec);
    assert!(
        record.seen.starts_with("exit 1 instead of 0, different stdout, 2 screens instead of 1, a different screen 1;")
    );
    assert!(record.diff.unwrap().contains("-a\n+x\n"));
    assert_eq!(
        stored.map(|bytes| bytes[..1].into()),
        Section { exit: 0, stdout: b"a".into(), stderr: b"b".into(), screens: vec![b"c".into()] }
    );
}

#[test]
fn no_line_of_a_file_is_passed_over() {
    let problem = |file: &[u8]| parse(file).unwrap_err().to_string();
    assert_eq!(problem(b"proofrun snapshot 1\nexit 0\nstdout\n | indented\n"), "line 4: it is not part of a snapshot");
    assert_eq!(problem(b"proofrun snapshot 1\n\n\xff"), "line 3: it is not UTF-8");
    assert_eq!(parse(b"proofrun snapshot 2\n").unwrap().0, Format::Second);
    assert!(!is_same_text(FORMAT_1.replace("exit 3", "exit 0").as_bytes(), FORMAT_1));
}

#[test]
fn a_tab_stays_literal_and_a_control_character_does_not() {
    assert_eq!([&b"a\tb"[..], b"a\x1bb", b"a  \xff"].map(encode), ["| a\tb", r"~ a\x1bb", r"~ a  \xff"]);
}
