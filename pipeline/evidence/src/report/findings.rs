//! Findings for people and for code-scanning tools.

use std::collections::BTreeSet;

use proofrun_model::text::as_uri;
use proofrun_model::{Finding, IN_NAME, KNOWN_RULES, inside};
use serde_json::{Value, json};

/// Returns the entry to paste into `allow` under `[scan]`, or `None` if no entry could allow the finding.
pub fn allow_entry(finding: &Finding) -> Option<String> {
    let is_in_bundle = !inside::WRITABLE.contains(&&*finding.path);
    let can_be_allowed =
        is_in_bundle && !KNOWN_RULES.contains(&&*finding.rule) && finding.detail.as_deref() != Some(IN_NAME);
    if !can_be_allowed {
        return None;
    }
    // A JSON string is a TOML string too. The reason is left empty, which is refused, so that someone must write one.
    let (rule, path) = (json!(finding.rule), json!(globset::escape(&finding.path)));
    Some(format!("{{ rule = {rule}, path = {path}, reason = \"\" }},"))
}

/// Renders findings as a SARIF 2.1.0 log.
pub fn sarif(findings: &[&Finding]) -> Value {
    let rules: BTreeSet<&str> = findings.iter().map(|finding| finding.rule.as_str()).collect();
    let rules: Vec<Value> = rules
        .iter()
        .map(|rule| json!({ "id": rule, "shortDescription": { "text": rule.replace('-', " ") } }))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "proofrun", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "results": findings.iter().copied().map(sarif_result).collect::<Vec<_>>(),
        }],
    })
}

fn sarif_result(finding: &Finding) -> Value {
    let mut place = json!({ "artifactLocation": { "uri": as_uri(&finding.path) } });
    // A line within an archive's member is not a line of the file.
    if let Some(line) = finding.line
        && finding.detail.is_none()
    {
        place["region"] = json!({ "startLine": line });
    }
    // Brackets would make a link in a message, and braces a placeholder.
    let text = finding
        .to_string()
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}");
    json!({
        "ruleId": finding.rule,
        "level": "error",
        "message": { "text": text },
        "locations": [{ "physicalLocation": place }],
    })
}
