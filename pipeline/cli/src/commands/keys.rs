//! `proofrun keygen`, and reading the key that `--key` names.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use proofrun_attest::{Algorithm, PrivateKey};
use proofrun_model::{Doing, Exit};

use crate::arguments::Keygen;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// Far above any key.
const MAX_SIZE: u64 = 64 << 10;

pub fn keygen(Keygen { name, algorithm }: Keygen) -> Result<Exit, Failure> {
    let [private, public] = ["key", "pub"].map(|ending| name.with_added_extension(ending));
    if let Some(existing) = [&private, &public].into_iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Failure::new(
            Exit::Usage,
            format!("{} exists, and a key is never overwritten; choose another name", existing.display()),
        ));
    }
    let key = PrivateKey::generate(if algorithm == "ed25519" { Algorithm::Ed25519 } else { Algorithm::P256 });
    for (path, mode, pem) in [(&private, 0o600, key.to_pem()), (&public, 0o644, key.public().to_pem())] {
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path).doing("create", path)?;
        file.write_all(pem.as_bytes())
            .and_then(|()| file.sync_all())
            .inspect_err(|_| _ = fs::remove_file(path))
            .doing("write", path)?;
    }
    Terminal::new(&gate_near(None)).line(&format!(
        "private  {}: keep it out of the repository\npublic   {}: {}",
        private.display(),
        public.display(),
        key.public().fingerprint()
    ));
    Ok(Exit::Passed)
}

/// No message repeats `place`, which may be the key itself, given by mistake.
pub fn read_key<K>(place: &str, parse: impl Fn(&str) -> Result<K, &'static str>) -> Result<K, Failure> {
    let from_file = || {
        let mut pem = String::new();
        File::open(place).and_then(|file| file.take(MAX_SIZE).read_to_string(&mut pem)).map(|_| pem)
    };
    let pem = match place.strip_prefix("env://") {
        Some(name) => {
            std::env::var(name).ok().filter(|pem| !pem.is_empty()).ok_or("its variable is not set".to_owned())
        }
        None => {
            from_file().map_err(|error| format!("cannot read that file ({error}); name a PEM file, or env://VARIABLE"))
        }
    };
    pem.and_then(|pem| Ok(parse(&pem)?)).map_err(|problem| Failure::new(Exit::Usage, format!("--key: {problem}")))
}
