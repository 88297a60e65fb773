//! `[scan]`, and what the gate needs to know about this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proofrun_model::{KNOWN_RULES, Pair};
use proofrun_scan::{Allow, Host, OwnRule, Policy};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::{Document, Spanned};
use crate::places::find_project_file;
use crate::suggest::suggest;
use crate::values::Words;
use crate::{Error, PROJECT_FILE, Result};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ScanTable {
    deny: Option<Spanned<Words>>,
    #[serde(default)]
    allow: Vec<Spanned<AllowTable>>,
    #[serde(default)]
    rules: Vec<Spanned<RuleTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `rule`, `path` and `reason`")]
struct AllowTable {
    rule: String,
    path: String,
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `name` and `pattern`")]
struct RuleTable {
    name: String,
    pattern: String,
    sample: Option<String>,
}

impl ScanTable {
    pub fn into_policy(self, document: &Document) -> Result<Policy> {
        let mut policy = Policy::default();
        if let Some(deny) = self.deny {
            if deny.get_ref().0.iter().any(|term| term.trim().len() < 3) {
                return Err(document.error(deny.span(), "a `deny` term needs at least three characters"));
            }
            policy.deny = deny.into_inner().0;
        }
        for table in self.rules {
            let (span, RuleTable { name, pattern, sample }) = table.into_parts();
            let is_plain = !name.is_empty()
                && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
            if !is_plain
                || KNOWN_RULES.contains(&&*name)
                || proofrun_scan::rule_names().any(|built_in| built_in == name)
            {
                return Err(document.error(span, "a rule needs a name of its own, of letters, digits and `-`"));
            }
            policy.rules.push(
                OwnRule::new(name, &pattern, sample.as_deref()).map_err(|problem| document.error(span, problem))?,
            );
        }
        for table in self.allow {
            let (span, AllowTable { rule, path, reason }) = table.into_parts();
            let allow = check_entry(&rule, &reason, &policy).and_then(|()| Allow::new(rule, path, reason));
            policy.allow.push(allow.map_err(|problem| document.error(span, problem))?);
        }
        Ok(policy)
    }
}

/// Checks that an allow entry names a rule that can be allowed, and gives a reason.
fn check_entry(rule: &str, reason: &str, policy: &Policy) -> Result<(), String> {
    let own = policy.rules.iter().map(|own| own.name.as_str());
    let names: BTreeSet<&str> = own.chain(proofrun_scan::rule_names().map(|name| name as &str)).collect();
    if KNOWN_RULES.contains(&rule) {
        Err("a canary or a passed secret can never be allowed".into())
    } else if !names.contains(rule) {
        Err(format!("unknown rule `{rule}`; {}", suggest(rule, names, "rules")))
    } else if reason.trim().is_empty() {
        Err("say in `reason` why this is safe to show".into())
    } else {
        Ok(())
    }
}

/// An allow entry of a scenario, which covers all of that scenario's evidence.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `rule` and `reason`")]
pub(crate) struct OwnAllowTable {
    rule: String,
    reason: String,
}

impl OwnAllowTable {
    pub fn read(table: Spanned<OwnAllowTable>, document: &Document, policy: &Policy) -> Result<(String, String)> {
        let (span, OwnAllowTable { rule, reason }) = table.into_parts();
        check_entry(&rule, &reason, policy).map_err(|problem| document.error(span, problem))?;
        Ok((rule, reason))
    }
}

/// Adds the scenarios' own allow entries, each with a path that covers the folders of its pairs and no others.
pub(crate) fn with_scenario_entries(mut policy: Policy, pairs: &[Pair]) -> Policy {
    let mut by_scenario: BTreeMap<&str, Vec<&Pair>> = BTreeMap::new();
    for pair in pairs.iter().filter(|pair| !pair.scenario.allow.is_empty()) {
        by_scenario.entry(&pair.scenario.name).or_default().push(pair);
    }
    for pairs in by_scenario.into_values() {
        let folders: Vec<String> =
            pairs.iter().map(|pair| globset::escape(&pair.folder()).replace(',', "[,]")).collect();
        let path = match &folders[..] {
            [only] => format!("pairs/{only}/**"),
            all => format!("pairs/{{{}}}/**", all.join(",")),
        };
        let entries =
            pairs[0].scenario.allow.iter().map(|(rule, reason)| Allow::new(rule.clone(), path.clone(), reason.clone()));
        policy.allow.extend(entries.flatten());
    }
    policy
}

/// Returns the policy and the folder of the project around `start`, if there is one. The rest of its file is not looked
/// at.
pub fn policy_near(start: Option<&Path>) -> Result<(Policy, Option<PathBuf>)> {
    #[derive(Deserialize)]
    struct File {
        #[serde(default)]
        scan: ScanTable,
    }

    let file = match find_project_file(start.unwrap_or(Path::new("."))) {
        Err(Error::NoProject(_)) => return Ok((Policy::default(), None)),
        file => file?,
    };
    let document = Document::open(PROJECT_FILE, &file)?;
    Ok((document.parse::<File>()?.scan.into_policy(&document)?, file.parent().map(Path::to_owned)))
}

/// Returns the names of this machine and its user, which the gate keeps out of the evidence.
pub fn this_host() -> Host {
    let home = std::env::home_dir().unwrap_or_default();
    let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    Host {
        user: user.or_else(|| Some(home.file_name()?.to_str()?.into())).unwrap_or_default(),
        name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        home: home.to_string_lossy().into_owned(),
    }
}
