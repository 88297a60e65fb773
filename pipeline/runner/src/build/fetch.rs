//! `fetch`: the one build command with a network. What it writes in `/deps` and `/src` is kept for the build.

use std::path::{Path, PathBuf};

use proofrun_config::Plan;
use proofrun_image::Key;
use proofrun_model::{Command, Digest, Environment, Reason, inside};
use proofrun_sandbox::{Prepared, Sandbox};
use proofrun_source::{Stamp, Tree};
use serde::{Deserialize, Serialize};

use super::Build;
use super::source::Sources;
use crate::{Halt, stash};

const CERTIFICATES: &str = "/tmp/.proofrun-ca.crt";
/// Where distributions keep their bundle.
const HOST_CERTIFICATES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Each tool has a name of its own for that file.
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

pub(super) struct Fetched {
    pub tar: PathBuf,
    /// Changes whenever `fetch` has run again.
    pub version: Digest,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    stamp: Stamp,
    /// What `fetch` wrote in `/src`, which the build sees in place of the source's own files.
    written: Vec<String>,
    /// Of the source's files at those paths. If they have changed, the kept ones would hide the change.
    covered: Digest,
}

impl Build<'_> {
    /// `None` where the journal holds a failure.
    pub(super) fn fetch(
        &mut self,
        prepared: &dyn Prepared,
        sources: &Sources,
        command: &Command,
    ) -> Result<Option<Fetched>, Halt> {
        let (store, source) = (&self.context.store, self.source);
        let mut key = self.key("fetch", Some(command));
        key.field(match &self.subject.fetch_inputs[..] {
            [] => source.tree.digest(),
            patterns => Tree::digest_of(patterns.iter().flat_map(|pattern| source.matching(pattern))),
        });
        // Two projects with one lock file may still fetch different things.
        key.field(self.context.plan.places.project.as_os_str().as_encoded_bytes());
        let key = Key::new("fetches", key.finish());
        let covered =
            |written: &[String]| Tree::digest_of(written.iter().filter_map(|path| sources.get(Path::new(path))));
        let fetched = |stamp: &Stamp| Some(Fetched { tar: store.path(&key), version: stamp.digest() });

        let _turn = store.lock(&key)?;
        if let Some(known) = store
            .record::<Remembered>(&key)
            .filter(|known| self.may_reuse() && known.stamp.is_current() && covered(&known.written) == known.covered)
        {
            self.record.fetch_cached = true;
            return Ok(fetched(&known.stamp));
        }

        self.context.working("fetching the subject's dependencies");
        let mut sandbox = self.sandbox(prepared, true)?;
        sources.put(&mut *sandbox, inside::EPOCH, |_| inside::EPOCH)?;
        let env = lend_network_settings(&mut *sandbox)?;
        self.command(&mut *sandbox, "fetch", command, &env)?;
        if self.journal.has_failed() {
            return Ok(None);
        }

        let mut written = Vec::new();
        let folders = [inside::DEPS.to_owned(), inside::SOURCE.to_owned()];
        let kept = stash::keep(store, &key, &mut *sandbox, (&folders, self.subject.limits.disk), |path, header| {
            let kind = header.entry_type();
            let is_untouched = |entry: &proofrun_source::Entry| {
                let same_mode =
                    header.mode().is_ok_and(|mode| (mode & 0o100 != 0) == (entry.kind != proofrun_source::Kind::File));
                kind.is_symlink() || same_mode && header.mtime().is_ok_and(|mtime| mtime == inside::EPOCH)
            };
            let is_old_folder = kind.is_dir() && header.mtime().is_ok_and(|mtime| mtime == inside::EPOCH);
            let wanted =
                !path.starts_with("/src/.git") && !is_old_folder && !sources.get(path).is_some_and(is_untouched);
            written.extend((wanted && path.starts_with(inside::SOURCE)).then(|| path.to_string_lossy().into_owned()));
            wanted
        })?;
        sandbox.destroy()?;
        match kept {
            Ok(stamp) => {
                let fetched = fetched(&stamp);
                store.keep_record(&key, &Remembered { stamp, covered: covered(&written), written })?;
                Ok(fetched)
            }
            Err(problem) => {
                self.journal.fail(Reason::Disk, format!("what `fetch` wrote is refused: {problem}"));
                Ok(None)
            }
        }
    }
}

/// The host's proxy settings and CA certificates, as variables.
fn lend_network_settings(sandbox: &mut dyn Sandbox) -> Result<Environment, Halt> {
    let mut env = proxy_settings();
    let candidates = std::env::var_os("SSL_CERT_FILE").into_iter().chain(HOST_CERTIFICATES.map(Into::into));
    if let Some(certificates) = candidates.into_iter().find_map(|file| std::fs::read(file).ok()) {
        sandbox.put_files(&[(CERTIFICATES, &certificates)])?;
        env.extend(CERTIFICATE_VARIABLES.map(|name| (name.into(), CERTIFICATES.into())));
    }
    Ok(env)
}

fn proxy_settings() -> Environment {
    let names = PROXY_VARIABLES.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]);
    names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect()
}

/// The secrets that `fetch` is passed. One that is too short to tell from a word is left to the rule for URLs.
pub(crate) fn proxy_passwords(plan: &Plan) -> Vec<String> {
    let has_fetch = plan.subject.as_ref().is_some_and(|subject| subject.fetch.is_some());
    let password = |url: String| Some(url.rsplit_once('@')?.0.rsplit("://").next()?.split_once(':')?.1.to_owned());
    proxy_settings().into_values().filter_map(password).filter(|password| has_fetch && password.len() >= 8).collect()
}
