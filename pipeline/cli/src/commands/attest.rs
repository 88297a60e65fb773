//! `proofrun attest`.

use std::path::{Path, PathBuf};

use proofrun_attest::{Kind, PACKED, PrivateKey, SUFFIX, attestable, checksums, seal, statements};
use proofrun_evidence::Publishable;
use proofrun_model::text::one_line;
use proofrun_model::{Artifact, Doing, Exit, MANIFEST_FILE};
use proofrun_publish::Store;

use super::keys::read_key;
use super::verify::{digest_of, listed_as};
use crate::arguments::Attest;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near, shown};

const PREDICATE: &str = ".predicate.json";
const CHECKSUMS: &str = "subject.sha256";

/// Packs a proven bundle, and writes the statements about it. They are signed if there is a key.
pub fn attest(start: Option<PathBuf>, Attest { bundle, key, subjects, out, .. }: Attest) -> Result<Exit, Failure> {
    let key = key.map(|place| read_key(&place, PrivateKey::from_pem)).transpose()?;
    let (policy, _) = proofrun_config::policy_near(start.as_deref())?;
    let bundle = Publishable::check(&bundle, policy)?;
    let commit = attestable(&bundle)?;
    let run = &bundle.manifest().run;
    let mut attested = released_files(&bundle, &subjects)?;
    let packed = out.join(PACKED);
    proofrun_publish::publish(&bundle, &Store::Archive(packed.clone()))?;
    let size = packed.metadata().doing("read", &packed)?.len();
    attested.push(Artifact { path: PACKED.into(), sha256: digest_of(&packed)?.hex(), size });
    let released = attested.len();
    // The manifest pins all the evidence, however the bundle is stored.
    attested.extend(bundle.files().filter(|file| file.path == MANIFEST_FILE).cloned());
    let listed = if subjects.is_empty() { &attested[..] } else { &attested[..released] };
    let mut files = vec![(CHECKSUMS.to_owned(), checksums(listed))];
    for (kind, statement) in statements(run, &commit, &attested) {
        files.push((format!("{}{PREDICATE}", kind.name()), format!("{:#}\n", statement.predicate)));
        if let Some(key) = &key {
            files.push((format!("{}{SUFFIX}", kind.name()), seal(&statement, key)));
        }
    }
    remove_earlier_statements(&out)?;
    for (name, text) in &files {
        proofrun_system::replace_file(&out.join(name), text.as_bytes()).doing("write", out.join(name))?;
    }

    let names: Vec<&str> = files.iter().map(|(name, _)| name.as_str()).chain([PACKED]).collect();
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

/// Removes the statements in `out`. What an earlier call signed must not stay beside this proof.
fn remove_earlier_statements(out: &Path) -> Result<(), Failure> {
    for kind in Kind::ALL {
        for ending in [SUFFIX, PREDICATE] {
            let path = out.join(format!("{}{ending}", kind.name()));
            if path.exists() {
                std::fs::remove_file(&path).doing("remove", &path)?;
            }
        }
    }
    Ok(())
}

/// Returns the files that `--subject` names, each by its own name, or else all those of the subject.
fn released_files(bundle: &Publishable, named: &[PathBuf]) -> Result<Vec<Artifact>, Failure> {
    let manifest = bundle.manifest();
    if named.is_empty() {
        return Ok(manifest.run.subject.iter().flat_map(|subject| subject.files.clone()).collect());
    }
    let renamed = |file: &PathBuf| {
        let path = one_line(file.file_name().unwrap_or_default().as_encoded_bytes());
        Ok(Artifact { path, ..listed_as(manifest, file, digest_of(file)?)?.clone() })
    };
    named.iter().map(renamed).collect()
}
