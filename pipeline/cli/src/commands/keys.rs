//! `proofrun keygen`, and reading the key that `--key` names.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use proofrun_attest::{Algorithm, PrivateKey};
use proofrun_model::{Doing, Exit};

use crate::arguments::Keygen;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// The most bytes that are read of a key file. It is far above the size of any key.
const MAX_SIZE: u64 = 64 << 10;

/// Writes a new key pair.
pub fn keygen(Keygen { name, algorithm }: Keygen) -> Result<Exit, Failure> {
    let [private, public] = ["key", "pub"].map(|ending| name.with_added_extension(ending));
    if let Some(existing) = [&private, &public].into_iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Failure::new(
            Exit::Usage,
            format!("{} exists, and a key is never overwritten", existing.display()),
        )
        .with_help("choose another name"));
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

/// Reads the key in a file, or in the variable of an `env://` address. No message repeats `place`, which may be the key
/// itself, given by mistake.
pub fn read_key<K>(place: &str, parse: impl Fn(&str) -> Result<K, &'static str>) -> Result<K, Failure> {
    let refused = |problem: &str| Failure::new(Exit::Usage, format!("--key: {problem}"));
    let mut pem = String::new();
    if let Some(name) = place.strip_prefix("env://") {
        pem = std::env::var(name).unwrap_or_default();
        if pem.is_empty() {
            return Err(refused("its variable is not set"));
        }
    } else if let Err(error) = File::open(place).and_then(|file| file.take(MAX_SIZE).read_to_string(&mut pem)) {
        return Err(
            refused(&format!("cannot read that file ({error})")).with_help("name a PEM file, or env://VARIABLE")
        );
    }
    parse(&pem).map_err(refused)
}
