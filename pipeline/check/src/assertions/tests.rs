use proofrun_model::Selector;

use super::*;

const UNMASKED: Mask = &<[u8]>::to_vec;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

fn passes(check: &TextCheck, text: &str) -> bool {
    check_text("stdout", check, text.as_bytes(), UNMASKED).passed
}

#[test]
fn each_text_check_holds_on_one_text_and_fails_on_another() {
    for (check, right, wrong) in [
        (TextCheck::Equals("a\n".into()), "a\n", "a"),
        (TextCheck::Contains("b".into()), "abc", "ac"),
        (TextCheck::Excludes("b".into()), "ac", "abc"),
        (TextCheck::Matches(regex(r"\d")), "a1", "ab"),
        (TextCheck::Json(Selector::new("$.a").unwrap(), 1.into()), r#"{"a": 1}"#, r#"{"a": 2}"#),
        (TextCheck::NoLine(regex("^WARN"), Vec::new()), "no WARN\n", "fine\nWARN\n"),
    ] {
        assert!(passes(&check, right) && !passes(&check, wrong), "{check:?}");
    }
    let contains = TextCheck::Contains("b".into());
    assert!(holds(&contains, b"abc") && !holds(&contains, b"ac"));
}

#[test]
fn a_record_says_what_was_expected_and_seen() {
    let described = |check: TextCheck| {
        let record = check_text("stdout", &check, b"a\nb\n", UNMASKED);
        format!("{}: {}, {}", record.check, record.expected, record.seen)
    };
    assert_eq!(described(TextCheck::Excludes("b".into())), r#"stdout.excludes: no "b", on line 2"#);
    assert_eq!(described(TextCheck::Excludes("c".into())), r#"stdout.excludes: no "c", absent"#);
    assert_eq!(described(TextCheck::Contains("c".into())), r#"stdout.contains: "c", no match in "a\nb\n""#);
    let different = check_text("stdout", &TextCheck::Equals("a\n".into()), b"b\n", UNMASKED);
    assert!(different.diff.unwrap().ends_with("-a\n+b\n"));
}

#[test]
fn noise_excuses_only_its_own_lines_and_is_counted() {
    let check = TextCheck::NoLine(regex("WARN"), vec![Noise { pattern: regex("old"), reason: "known".into() }]);
    let record = check_text("stderr", &check, b"WARN old\nWARN old\nold\n", UNMASKED);
    assert_eq!((record.passed, &*record.seen), (true, "none; 2 excused: known"));
    assert!(!passes(&check, "WARN old\nWARN new\n"));
}

#[test]
fn a_file_check_needs_the_file_its_size_and_its_text() {
    let passes = |checks: &FileChecks, found: &Found| {
        let records = check_file(checks, found, UNMASKED);
        records.iter().all(|record| record.passed)
    };
    let file = |text: &str| Found::File { size: text.len() as u64, content: Some(text.into()) };
    let exists = FileChecks { path: "out".into(), exists: true, min_size: None, text: Vec::new() };
    let found = [Found::Nothing, Found::BrokenLink, Found::Folder, file("a"), file("ab"), file("bb")];
    for (checks, expected) in [
        (exists.clone(), [false, false, true, true, true, true]),
        (FileChecks { exists: false, ..exists.clone() }, [true, false, false, false, false, false]),
        (FileChecks { min_size: Some(2), ..exists.clone() }, [false, false, false, false, true, true]),
        (
            FileChecks { text: vec![TextCheck::Excludes("a".into())], ..exists.clone() },
            [false, false, false, false, false, true],
        ),
    ] {
        assert_eq!(found.each_ref().map(|found| passes(&checks, found)), expected, "{checks:?}");
    }
    let excludes = FileChecks { text: vec![TextCheck::Excludes("a".into())], ..exists };
    assert!(!passes(&excludes, &Found::File { size: 1 << 30, content: None }));
}

#[test]
fn a_receipt_needs_no_commit_unless_it_names_one_and_never_holds_a_secret() {
    let pattern = LinePattern::new(r"tool (?<version>\S+)").unwrap();
    let passes = |mask: Mask| check_receipt(&pattern, [b"", b"tool 1.2\n"], None, mask).0.passed;
    assert!(passes(UNMASKED) && !passes(&|_| b"[REDACTED]".to_vec()));
}

#[test]
fn a_receipt_matches_whole_lines_and_the_source_commit() {
    let pattern = LinePattern::new(r"tool (?<version>\S+) \((?<commit>\w+)\)").unwrap();
    let check = |output: &str, commit| check_receipt(&pattern, [output.as_bytes(), b""], commit, &<[u8]>::to_vec);
    assert_eq!(check("hello\ntool 1.2 (abc)\r\n", Some("abc")).1.unwrap()["version"], "1.2");
    assert!(!check("not tool 1.2 (abc)\n", Some("abc")).0.passed);
    assert!(!check("tool 1.2 (abc)\n", Some("abd")).0.passed);
    assert!(!check("tool 1.2 (abc)\ntool 1.1 (old)\n", Some("abc")).0.passed);
    assert!(!check("tool 1.2 (abc)\n", None).0.passed);
}

#[test]
fn an_excerpt_is_masked_before_it_is_cut() {
    let output = format!("{}SECRET", "x".repeat(EXCERPT - 3));
    let mask = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace("SECRET", "******").into_bytes();
    let record = check_text("stdout", &TextCheck::Contains("other".into()), output.as_bytes(), &mask);
    assert!(!record.passed && !record.seen.contains("SEC"), "{}", record.seen);
}
