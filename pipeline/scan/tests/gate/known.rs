//! Known values, however a program quotes, escapes or wraps them.

use proofrun_scan::{Gate, Host, Known, Policy};
use proptest::prelude::*;

use crate::samples::Random;
use crate::{findings, masked};

fn gate_for(value: &str) -> Gate {
    Gate::new(&Policy::default(), &Host::default(), &Known::with_parts("passed", value))
}

/// Rewrites each character of the value that is not a letter or a digit.
fn with_signs(value: &str, write: impl Fn(char) -> String) -> String {
    value
        .chars()
        .map(|character| if character.is_ascii_alphanumeric() { character.into() } else { write(character) })
        .collect()
}

/// Returns the value as various programs would quote, escape or wrap it.
fn forms(value: &str) -> Vec<String> {
    let json = |text: &str| serde_json::to_string(text).unwrap();
    let in_box = |width: usize| {
        let characters: Vec<char> = value.chars().collect();
        characters.chunks(width).map(|row| format!("│ {:width$} │ other │\n", String::from_iter(row))).collect()
    };
    vec![
        json(value),
        json(&json(value)),
        format!("'{}'", value.replace('\'', r"'\''")),
        format!("'{}'", value.replace('\'', r#"'"'"'"#)),
        value.replace('\'', "''").replace('"', "\"\""),
        value.replace('$', "$$").replace('%', "%%"),
        with_signs(value, |sign| format!("\\{sign}")),
        with_signs(value, |sign| format!("^{sign}")),
        with_signs(value, |sign| format!("&#{};", sign as u32)),
        with_signs(value, |sign| {
            if sign == ' ' { "+".into() } else { sign.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect() }
        }),
        in_box(12),
        in_box(7),
    ]
}

proptest! {
    #[test]
    fn a_value_is_found_and_hidden_in_every_form(runs in ["[A-Z][a-z0-9]{7,11}", "Q[a-z0-9]{3,8}", "Z[a-z0-9]{3,8}"], signs in ["[ \"'$%&\\\\/<é]{1,2}", "[ \"'!*;]"]) {
        let value = format!("{}{}{}{}{}", runs[0], signs[0], runs[1], signs[1], runs[2]);
        let gate = gate_for(&value);
        for form in forms(&value) {
            let shown = masked(&gate, &form);
            prop_assert!(!findings(&gate, &form).is_empty() && runs.iter().all(|run| !shown.contains(&run[..4])), "{form} gave {shown}");
        }
    }
}

#[test]
fn a_secret_part_counts_and_a_public_one_does_not() {
    let mut random = Random::new();
    let token = random.fill("{a40}");
    let line = random.fill("{b64}");
    let password = random.fill("7{a11}");
    let document = serde_json::json!({
        "type": "service_account", "token_uri": "https://oauth2.example.com/v4/token", "client_email": "deploy-robot@project.example.com",
        "signing": token, "nested": { "key": format!("first\n{line}\n"), "password": password, "phrase": "seven green otters jump" },
    });
    let gate = gate_for(&format!("{document:#}"));
    for part in [&token, &token[10..26], &line, &password, "seven green otters jump"] {
        assert_eq!(masked(&gate, &format!("got {part}.")), "got [REDACTED passed].");
    }
    let public = format!(
        "service_account deploy-robot@project.example.com https://oauth2.example.com/v4/token {}****",
        &token[..8]
    );
    assert_eq!(masked(&gate, &public), public);

    let gate = gate_for(&format!("postgres://app:{password}@db-{}.example.com/app", &token[..20]));
    assert_eq!(
        masked(&gate, &format!("{password} db-{}", &token[..20])),
        format!("[REDACTED passed] db-{}", &token[..20])
    );
    assert_eq!(findings(&gate_for("test-token-one"), "test the token for one"), []);
}
