//! Allow entries, a project's own rules, and the host's names.

use proofrun_scan::{Allow, Gate, Host, Known, OwnRule, Place, Policy};

use crate::{masked, rules_found};

#[test]
fn an_allow_entry_covers_its_rule_and_path_and_never_a_known_value() {
    let allow = |rule: &str| Allow::new(rule.into(), "pairs/help/**".into(), "a test".into()).unwrap();
    let policy = Policy { allow: vec![allow("private-endpoint"), allow("canary"), allow("jwt")], ..Policy::default() };
    let gate = Gate::new(&policy, &Host::default(), &[Known::whole("canary", "a-known-value")]);
    let rules = |path: &str| {
        gate.scan(Place::output(path), &mut &b"http://10.1.2.3:80\n10.1.2.4:80 a-known-value /home/quill"[..])
            .into_iter()
            .map(|found| found.rule)
            .collect::<Vec<_>>()
    };
    assert_eq!(rules("pairs/help/_/01-step.stdout"), ["canary", "home-path"]);
    assert_eq!(rules("pairs/other/_/01-step.stdout").len(), 4);
    assert_eq!(gate.allowed().map(|(_, count)| count).collect::<Vec<_>>(), [2, 0, 0]);
}

#[test]
fn a_projects_own_rule_sees_through_carriers_and_redacts_its_group() {
    let rule = OwnRule::new("ticket".into(), r"ticket=(?<secret>T-\d{6})", Some("ticket=T-123456")).unwrap();
    let gate = Gate::new(&Policy { rules: vec![rule], ..Policy::default() }, &Host::default(), &[]);
    assert_eq!(masked(&gate, "a ticket=T-654321 b"), "a ticket=[REDACTED ticket] b");
    assert_eq!(rules_found(&gate, hex::encode("ticket=T-654321")), ["ticket"]);
    assert!(OwnRule::new("a".into(), "x*", None).is_err() && OwnRule::new("a".into(), "x", Some("y")).is_err());
}

#[test]
fn the_hosts_names_are_findings_in_paths_and_addresses_only() {
    let host = Host { user: "quill".into(), name: "falcon.office".into(), home: "/data/quill".into() };
    let gate = Gate::new(&Policy::default(), &host, &[]);
    let on_host = |text: &str| gate.scan(Place { sees_host: true, ..Place::default() }, &mut text.as_bytes());
    for text in [
        "/data/quill/notes",
        "~quill/bin",
        "quill@gateway:~$",
        "file:///srv/quill",
        "http://falcon:8080",
        "root@falcon",
        "FALCON.local",
    ] {
        assert!(on_host(text).iter().any(|finding| finding.rule.ends_with("-name")), "{text}");
        assert_eq!(
            (rules_found(&gate, text).len(), &*masked(&gate, text)),
            (0, text),
            "a hermetic pair cannot know them"
        );
    }
    for text in [
        "a quill and a falcon",
        "https://github.com/quill/falcon",
        "quill@example.com",
        "/work/quill/falcon",
        "/data/quilling",
        "https://falcon.dev/",
    ] {
        assert_eq!(on_host(text), [], "{text}");
    }
    assert_eq!(*gate.mask_message("cannot read /data/quill/notes"), "cannot read ~/notes");
}

#[test]
fn anchors_hold_at_each_line_and_terms_in_the_cases_of_any_script() {
    let rules = vec![OwnRule::new("ticket".into(), "^TK[0-9]+$", None).unwrap()];
    let gate = Gate::new(&Policy { rules, deny: vec!["Ünïcorn".into()], ..Policy::default() }, &Host::default(), &[]);
    assert_eq!(masked(&gate, "a TK1\nTK2\r\nüNïCORN\n"), "a TK1\n[REDACTED ticket]\r\n[REDACTED deny]\n");
}

#[test]
fn a_known_value_is_found_wherever_a_line_breaks_it() {
    let value = "first-half-and-second-half";
    let gate = Gate::new(&Policy::default(), &Host::default(), &[Known::whole("canary", value)]);
    for (head, tail) in (1..value.len()).map(|at| value.split_at(at)) {
        assert_eq!(masked(&gate, &format!("is {head}\r\n  {tail}.")), "is [REDACTED canary].");
    }
    assert_eq!(masked(&gate, "first-half-only"), "first-half-only");
}

#[test]
fn a_password_once_seen_is_redacted_where_it_stands_alone() {
    let gate = Gate::default();
    let value = ["Hk3wP7", "bQ1zY5c"].concat();
    let text = format!("using {value}\nPASSWORD={value}\n");
    let cleared = gate.clear(Place::output("file"), text.as_bytes(), usize::MAX).cleared.unwrap();
    assert_eq!(&**cleared, b"using [REDACTED password]\nPASSWORD=[REDACTED password]\n");
    assert_eq!(masked(&gate, &hex::encode(&value)), "[REDACTED password]");
    assert!(gate.clear(Place::default(), format!("\0{value}").as_bytes(), usize::MAX).cleared.is_none());
}

#[test]
fn an_archive_is_found_at_the_end_of_a_url() {
    use base64::prelude::*;
    let data = BASE64_URL_SAFE_NO_PAD.encode(crate::carriers::gzip(b"http://10.1.2.3:80"));
    for path in ["a", "ab", "api", "api/"] {
        assert_eq!(rules_found(&Gate::default(), format!("https://example.com/{path}v1/{data}")), ["private-endpoint"]);
    }
}
