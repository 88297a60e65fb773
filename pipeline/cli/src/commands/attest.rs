//! `proofrun attest`.

use std::path::PathBuf;

use proofrun_attest::{Kind, PACKED, PrivateKey, SUFFIX, checksums, seal, statements};
use proofrun_evidence::Publishable;
use proofrun_model::{Doing, Exit};
use proofrun_publish::Store;

use super::keys::read_key;
use crate::arguments::Attest;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near, shown};

const PREDICATE: &str = ".predicate.json";
const CHECKSUMS: &str = "subject.sha256";

pub fn attest(start: Option<PathBuf>, Attest { bundle, key, out, .. }: Attest) -> Result<Exit, Failure> {
    let key = key.map(|place| read_key(&place, PrivateKey::from_pem)).transpose()?;
    let (policy, _) = proofrun_config::policy_near(start.as_deref())?;
    let bundle = Publishable::check(&bundle, policy, &proofrun_config::this_host())?;
    let mut files = vec![(CHECKSUMS.to_owned(), checksums(&bundle))];
    for (kind, statement) in statements(&bundle)? {
        files.push((format!("{}{PREDICATE}", kind.name()), format!("{:#}\n", statement.predicate)));
        files.extend(key.iter().map(|key| (format!("{}{SUFFIX}", kind.name()), seal(&statement, key))));
    }

    proofrun_publish::publish(&bundle, &Store::Archive(out.join(PACKED)))?;
    // What an earlier call signed must not stay beside this proof.
    for name in Kind::ALL.iter().flat_map(|kind| [SUFFIX, PREDICATE].map(|ending| format!("{}{ending}", kind.name()))) {
        let path = out.join(name);
        path.exists().then(|| std::fs::remove_file(&path)).transpose().doing("remove", &path)?;
    }
    for (name, text) in &files {
        proofrun_source::replace_file(&out.join(name), text.as_bytes()).doing("write", out.join(name))?;
    }

    let names: Vec<&str> = files.iter().map(|(name, _)| name.as_str()).chain([PACKED]).collect();
    let run = &bundle.manifest().run;
    let lines = [
        format!("wrote    {} in {}", names.join(", "), shown(&out)),
        format!(
            "commit   {}, {}",
            run.source.commit.as_deref().unwrap_or_default(),
            if run.overrides.strict { "strict" } else { "not strict, which the statements say" }
        ),
        key.map_or("signed   by nobody yet".into(), |key| {
            format!("signed   with the key {}", key.public().fingerprint())
        }),
    ];
    Terminal::new(&gate_near(start.as_deref())).line(&lines.join("\n"));
    Ok(Exit::Passed)
}
