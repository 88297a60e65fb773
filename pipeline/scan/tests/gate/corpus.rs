//! Every format in every carrier.

use std::collections::BTreeSet;

use proofrun_scan::{Gate, Host, Known, Place, Policy};

use crate::carriers::{ARCHIVES, Carrier, ENCODINGS, FOR_TEXT, STORES, database};
use crate::samples::{Random, templates};
use crate::{findings, rules_found};

#[test]
fn each_rule_matches_its_sample_and_not_its_miss() {
    let gate = Gate::default();
    let mut random = Random::new();
    let mut wrong = BTreeSet::new();
    for template in templates().iter().flat_map(|template| [template; 20]) {
        let [sample, miss] = [&template.sample, &template.miss].map(|text| random.fill(text));
        if !rules_found(&gate, &sample).contains(&template.name) {
            wrong.insert(format!("{} misses {sample}", template.name));
        }
        wrong.extend(rules_found(&gate, &miss).iter().map(|rule| format!("{rule} matches {miss}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(templates().iter().map(|template| &template.name).collect::<BTreeSet<_>>().len() >= 130);
}

/// Wraps each sample in the carriers that `choose` gives, the first innermost. It must be found, and be gone after redaction.
fn assert_all_found(every: usize, mut choose: impl FnMut(&mut Random) -> Vec<Vec<Carrier>>) {
    let gate = Gate::default();
    let mut random = Random::new();
    let mut wrong = Vec::new();
    for template in templates().iter().step_by(every) {
        for nest in choose(&mut random) {
            let (before, after) =
                [("", "\n"), ("error: got ", " from the server"), ("(", ")"), ("a=1\nvalue \"", "\"\nb=2\n")]
                    [random.below(4)];
            let text = format!("{before}{}{after}", random.fill(&template.sample));
            let carried = nest.iter().fold(text.clone().into_bytes(), |bytes, (_, wrap)| wrap(&bytes, &mut random));
            let inspection = gate.clear(Place::output("file"), &carried, usize::MAX);
            let is_found = inspection.findings.iter().any(|finding| finding.rule == template.name);
            if !is_found || inspection.cleared.is_some_and(|cleared| !findings(&gate, &**cleared).is_empty()) {
                wrong.push(format!(
                    "{} in {:?}: {text:.90?} gave {:?}",
                    template.name,
                    nest.iter().map(|(name, _)| name).collect::<Vec<_>>(),
                    inspection.findings
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{} missed:\n{}", wrong.len(), wrong[..wrong.len().min(40)].join("\n"));
}

#[test]
fn every_format_is_found_in_every_carrier() {
    assert_all_found(1, |_| FOR_TEXT.iter().chain(&ENCODINGS).chain(&ARCHIVES).map(|carrier| vec![*carrier]).collect());
}

#[test]
fn every_format_is_found_in_databases_and_repositories() {
    assert_all_found(1, |_| STORES.map(|carrier| vec![carrier]).into());
}

#[test]
fn carriers_are_seen_through_when_nested() {
    let nest = |random: &mut Random| {
        let mut nest = vec![FOR_TEXT[random.below(9)]];
        nest.truncate(random.below(2));
        for _ in 0..2 + random.below(2) {
            nest.push(if random.below(3) == 0 {
                ARCHIVES[random.below(ARCHIVES.len())]
            } else {
                ENCODINGS[random.below(ENCODINGS.len())]
            });
        }
        nest
    };
    assert_all_found(1, |random| (0..8).map(|_| nest(random)).collect());
}

#[test]
fn known_values_and_denied_terms_are_found_in_every_carrier() {
    let mut random = Random::new();
    let canary = random.fill("canary_{h32}");
    let passed = random.fill("p@ss/w{a6}+ &rd");
    let policy = Policy { deny: vec!["Nightjar".into(), "Ünïcode-Plan".into()], ..Policy::default() };
    let gate =
        Gate::new(&policy, &Host::default(), &[Known::whole("canary", &canary), Known::whole("passed", &passed)]);
    for (rule, value) in [("canary", &*canary), ("passed", &passed), ("deny", "the NIGHTJAR plan")] {
        for (name, wrap) in FOR_TEXT.iter().chain(&ENCODINGS).chain(&ARCHIVES).chain(&STORES) {
            assert!(rules_found(&gate, wrap(value.as_bytes(), &mut random)).contains(&rule.into()), "{rule} in {name}");
        }
    }
    let wide: Vec<u8> = "Ünïcode-Plan".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [&b"bmlnaHRqYXI="[..], "see ünïcode-plan".as_bytes(), b"\\u00dcn\\u00efcode-Plan", &wide] {
        assert_eq!(rules_found(&gate, text), ["deny"]);
    }
}

#[test]
fn a_secret_is_found_once_and_on_its_line_at_any_offset_of_a_long_stream() {
    let gate = Gate::default();
    let mut random = Random::new();
    for lines in (0..40).map(|step| (512 << 10) / 8 - 20 + step).chain([229_370, 700_000]) {
        let text =
            format!("{}a {} b\n{}", "filler.\n".repeat(lines), random.fill("ghp_{k36}"), "filler.\n".repeat(40_000));
        let inspection = gate.clear(Place::output("file"), text.as_bytes(), usize::MAX);
        assert_eq!(
            inspection.findings.iter().map(|finding| finding.line).collect::<Vec<_>>(),
            [Some(lines as u64 + 1)]
        );
        assert_eq!(inspection.cleared.unwrap().len(), text.len() - 40 + "[REDACTED github-token]".len());
    }
}

#[test]
fn a_secret_at_the_end_of_a_large_encoded_archive_is_found() {
    let gate = Gate::default();
    let mut random = Random::new();
    let archive = crate::carriers::gzip(&[random.bytes(1 << 20), random.fill(" ghp_{k36}").into()].concat());
    for (name, wrap) in [ENCODINGS[0], ENCODINGS[3], ENCODINGS[4]] {
        assert_eq!(
            rules_found(&gate, [&b"log: "[..], &wrap(&archive, &mut random)].concat()),
            ["github-token"],
            "{name}"
        );
    }
}

#[test]
fn a_compressed_value_that_spans_database_pages_is_found() {
    let gate = Gate::default();
    let mut random = Random::new();
    let value = crate::carriers::gzip(&[random.bytes(3000), random.fill(" ghp_{k36}").into()].concat());
    assert!(rules_found(&gate, database(&value, &mut random, "", "db")).contains(&"github-token".into()));
}

#[test]
fn redaction_keeps_what_is_around_and_withholds_what_is_not_text() {
    let gate = Gate::default();
    let mut random = Random::new();
    let cleared = |text: &str| {
        gate.clear(Place::output("file"), text.as_bytes(), usize::MAX)
            .cleared
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let cases = [
        ("GH_TOKEN=ghp_{k36} ok", "GH_TOKEN=[REDACTED github-token] ok"),
        ("\x1b[32mAKIA{u8}\x1b[1m{u8}\x1b[0m!", "\x1b[32m[REDACTED aws-access-key]\x1b[0m!"),
        ("postgres://app:7{a11}@db.example.com/app", "postgres://app:[REDACTED url-password]@db.example.com/app"),
        ("a\n-----BEGIN {p}KEY-----\n{b64}\n{b7}=\n-----END {p}KEY-----\nb", "a\n[REDACTED private-key]\nb"),
        ("at /home/q{l6}/src/a.rs:3", "at /home/[REDACTED home-path]/src/a.rs:3"),
    ];
    for (template, expected) in cases {
        assert_eq!(cleared(&random.fill(template)).as_deref(), Some(expected));
    }
    assert_eq!(cleared(&random.fill("\0ghp_{k36}")), None);
}
