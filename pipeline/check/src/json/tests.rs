use super::*;

const UNMASKED: Mask = &<[u8]>::to_vec;

/// Whether `path` gives `expected` in `document`. All three are JSON text.
fn holds(document: &str, path: &str, expected: &str) -> bool {
    let expected = Document::parse(expected.as_bytes()).unwrap().into_exact();
    compare(&Selector::new(path).unwrap(), &expected, document.as_bytes(), UNMASKED).0
}

#[test]
fn values_are_the_same_only_in_every_part() {
    let document = r#"{"a": [1, {"b": "1", "c": true}]}"#;
    assert!(holds(document, "$.a", r#"[1.0, {"c": true, "b": "1"}]"#));
    for other in [
        r#"[1]"#,
        r#"[1, {"b": "1", "c": true}, 1]"#,
        r#"[2, {"b": "1", "c": true}]"#,
        r#"[1, {"b": 1, "c": true}]"#,
        r#"[1, {"b": "2", "c": true}]"#,
        r#"[1, {"b": "1"}]"#,
        r#"[1, {"b": "1", "d": true}]"#,
        r#"[1, {"b": "1", "c": true, "d": true}]"#,
    ] {
        assert!(!holds(document, "$.a", other), "{other}");
    }
    assert!(!holds("no JSON", "$", "1") && !holds("{}", "$.a", "null"));
}

#[test]
fn every_digit_counts() {
    let document = r#"{"id": 340282366920938463463374607431768211455, "sum": [1234567890123456.78], "n": 9007199254740993, "s": "1e999"}"#;
    assert!(holds(document, "$.id", "340282366920938463463374607431768211455"));
    assert!(!holds(document, "$.id", "340282366920938463463374607431768200000"));
    assert!(
        holds(document, "$.sum[*]", "[1234567890123456.780]") && !holds(document, "$.sum[*]", "[1234567890123456.79]")
    );
    assert!(!holds(document, "$.n", "9007199254740992.0") && holds(document, "$.s", "\"1e999\""));
    let from = Capture::Json(Selector::new("$.id").unwrap());
    assert_eq!(
        capture("ID", &from, document.as_bytes(), UNMASKED).1.unwrap(),
        "340282366920938463463374607431768211455"
    );
}

#[test]
fn a_filter_never_takes_one_number_for_another() {
    let document = r#"[{"id": 9007199254740992, "twin": 9007199254740993, "name": "a"}]"#;
    assert!(!holds(document, "$[?@.id == 9007199254740993].name", r#"["a"]"#));
    assert!(!holds(document, "$[?@.id == @.twin].name", r#"["a"]"#));
    assert!(holds(document, "$[?@.name == 'a'].twin", "[9007199254740993]"));
    assert!(holds(document, "$[?'a' == @.name && @.id > 7].name", r#"["a"]"#));
    assert!(holds(r#"[{"id": 9007199254740993, "n": 1.0}]"#, "$[?@.id == 9007199254740993 && @.n == 1].n", "[1]"));
}

#[test]
fn a_snapshot_has_every_digit_and_the_first_format_stays_rounded() {
    let sorted = |format| {
        String::from_utf8(sorted_json(br#"{"b": 1e2, "a": 18446744073709551617}"#, format, UNMASKED).unwrap()).unwrap()
    };
    assert_eq!(sorted(Format::Second), "{\n  \"a\": 18446744073709551617,\n  \"b\": 100.0\n}\n");
    assert_eq!(sorted(Format::First), "{\n  \"a\": 1.8446744073709552e+19,\n  \"b\": 100.0\n}\n");
    assert!(!sorted_json(b"{", Format::Second, UNMASKED).unwrap_err().passed);
}

#[test]
fn a_key_with_two_values_is_no_json() {
    assert!(!holds(r#"{"ok": false, "ok": true}"#, "$.ok", "true"));
    assert!(holds(r#"{"ok": true, "ok": true}"#, "$.ok", "true"));
}

#[test]
fn an_empty_list_holds_only_where_the_path_had_something_to_look_at() {
    let document =
        r#"{"errors": [], "nil": null, "text": "boom", "jobs": [{"status": "ok", "a.b": {"é": 1}}], "wanted": "bad"}"#;
    for path in [
        "$.errors[*]",
        "$.errors.*",
        "$.errors[*].code",
        "$.errors[?@.anything == 1]",
        r"$.jobs[?search(@.status, 'failed \\(')]",
        "$.jobs[1:]",
        "$.jobs[?@.status == 'failed']",
        "$.jobs[?@.status == '@.other == ]'].name",
        "$['jobs'][?@['a.b'].é > 1]",
        "$.jobs[?@.status == $.wanted]",
        "$.jobs[?@.error]",
        "$.jobs[?!@.status || @.error]",
        "$..[?@.error]",
        "$..[?@.status == 'failed']",
        "$[?@[?@.status == 'failed']]",
    ] {
        assert!(holds(document, path, "[]"), "{path}");
    }
    for path in [
        "$.errrors[*]",
        "$['errrors'].*",
        "$.text[*]",
        "$.nil[*]",
        r"$.jobs[?search(@.status, 'ok\\')]",
        "$.jobs[?search(@.status, 'ok (')]",
        "$.jobs[5].*",
        "$.jobs[*].stauts",
        "$.jobs[*]['x', 'y']",
        "$..stauts",
        "$..['stauts']",
        "$.jobs[?@.stauts == 'failed']",
        "$.jobs[?'failed' == @.stauts]",
        "$.jobs[?@['a.b'].e > 1]",
        "$.jobs[?@.status == $.wnted]",
        "$.jobs[?match(@.stauts, 'f.*')]",
        "$..[?@.stauts == 'failed']",
        "$.jobs[*]",
    ] {
        assert!(!holds(document, path, "[]"), "{path}");
    }
}

#[test]
fn a_capture_is_one_text_that_is_not_empty() {
    let captured = |from: &Capture, stdout: &str| {
        let (check, value) = capture("A", from, stdout.as_bytes(), UNMASKED);
        assert_eq!(check.passed, value.is_some());
        value
    };
    let json = |path| Capture::Json(Selector::new(path).unwrap());
    let document = r#"{"one": ["a"], "two": [true, 2], "empty": "", "nul": "a\u0000"}"#;
    assert_eq!(
        ["$.one[*]", "$.two[0]", "$.two[1]"].map(|path| captured(&json(path), document).unwrap()),
        ["a", "true", "2"]
    );
    for path in ["$.one", "$.two[*]", "$.empty", "$.nul", "$.other"] {
        assert_eq!(captured(&json(path), document), None, "{path}");
    }
    let regex = |pattern| Capture::Regex(regex::bytes::Regex::new(pattern).unwrap());
    assert_eq!([regex(r"id (\d+)"), regex(r"id \d")].map(|from| captured(&from, "id 42").unwrap()), ["42", "id 4"]);
    assert_eq!(captured(&regex("x"), "id 42"), None);
}

#[test]
fn rows_must_be_there_and_the_same() {
    let query = Query { db: "a.db".into(), sql: "select 1".into(), rows: serde_json::json!([[1]]) };
    let passes = |rows| check_rows(&query, rows, UNMASKED).passed;
    assert!(
        passes(Ok(serde_json::json!([[1]])))
            && !passes(Ok(serde_json::json!([])))
            && !passes(Err("no database".into()))
    );
}

#[test]
fn a_failure_shows_the_value_cut_short_or_the_text_that_is_no_json() {
    let seen = |document: &str| compare(&Selector::new("$").unwrap(), &Value::Null, document.as_bytes(), UNMASKED).1;
    assert_eq!(seen("[1]"), "[1]");
    assert!(seen(&format!("[{}1]", "1,".repeat(200))).ends_with("1…"));
    assert!(seen("oops").starts_with("no JSON") && seen("oops").contains("oops"));
    assert!(holds(r#"{"a": 1}"#, "$", r#"{"a": 1.0}"#));
}

#[test]
fn neither_value_of_a_repeated_key_holds_and_zero_has_no_sign() {
    assert!(["1", "2"].iter().all(|value| !holds(r#"{"a": 1, "a": 2}"#, "$.a", value)));
    assert!(!holds("[-0.0, 1e-400]", "$[?@ == 0]", "[0, 1e-400]") && !holds("[-1e-400]", "$[?@ == 0]", "[-1e-400]"));
    assert!(compare(&Selector::new("$.b").unwrap(), &Value::Null, br#"{"a":1}"#, UNMASKED).1.ends_with(r#"{"a":1}"#));
}
