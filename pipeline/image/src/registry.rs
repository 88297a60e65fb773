//! The `ref` source: an image pulled from a registry, with no daemon. Every blob is checked against its digest.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use oci_spec::image::{Descriptor, ImageIndex, ImageManifest};
use proofrun_cache::{EntryKind, Key};
use proofrun_model::{Digest, Digesting, Problem, digest_in, root_cause};
use proofrun_system::Interrupt;
use tokio::runtime::Runtime;

use crate::{Error, Image, ImageBuilder, Result, oci, unpack};

pub const MANIFEST_TYPES: [&str; 4] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];
const RETRY_AFTER: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

const DOWNLOADS: usize = 3;

/// With a `pin` or a digest in the reference, an image that the store has needs no network.
pub(crate) fn image(builder: &ImageBuilder, text: &str, pin: Option<Digest>) -> Result<Image> {
    let pin = digest_in(text).map_err(|message| Error::Unusable(Problem::new(message)))?.or(pin);
    let known = || from_store(builder, pin?);
    builder.once(&Key::new(EntryKind::Pull, Digest::of(text)), known, || {
        let registry = Registry::new(builder, text)?;
        let top = registry.manifest(pin).map_err(|error| registry.explain(error, pin))?;
        let digest = match oci::document::<ImageIndex>(builder.cache, top) {
            Ok(index) => {
                let entry = oci::digest_of(oci::for_platform(&index, builder.platform)?)?;
                registry.manifest(Some(entry)).map_err(|error| registry.explain(error, None))?
            }
            Err(_) => top,
        };
        let manifest: ImageManifest = oci::document(builder.cache, digest)?;
        registry.blobs(manifest.layers().iter().chain([manifest.config()]))?;
        Ok(Image { index: (top != digest).then_some(top), ..Image::load(builder.cache, digest)? })
    })
}

fn from_store(builder: &ImageBuilder, top: Digest) -> Option<Image> {
    let Ok(index) = oci::document::<ImageIndex>(builder.cache, top) else {
        return Image::load(builder.cache, top).ok();
    };
    let entry = oci::digest_of(oci::for_platform(&index, builder.platform).ok()?).ok()?;
    Some(Image { index: Some(top), ..Image::load(builder.cache, entry).ok()? })
}

enum Trouble {
    Registry(OciDistributionError),
    Transfer(io::Error),
}

impl From<OciDistributionError> for Trouble {
    fn from(error: OciDistributionError) -> Trouble {
        Trouble::Registry(error)
    }
}

impl From<proofrun_model::IoFailure> for Trouble {
    fn from(failure: proofrun_model::IoFailure) -> Trouble {
        Trouble::Transfer(failure.cause)
    }
}

impl Trouble {
    fn may_pass(&self) -> bool {
        match self {
            Trouble::Registry(OciDistributionError::RequestError(error)) => {
                error.status().is_none_or(|status| status.is_server_error() || status == 429)
            }
            Trouble::Registry(OciDistributionError::ServerError { code, .. }) => *code >= 500 || *code == 429,
            Trouble::Registry(OciDistributionError::RegistryError { envelope, .. }) => {
                envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests)
            }
            Trouble::Registry(_) => false,
            Trouble::Transfer(error) => error.kind() != io::ErrorKind::StorageFull,
        }
    }
}

struct Registry<'a> {
    builder: &'a ImageBuilder<'a>,
    reference: Reference,
    client: Client,
    auth: RegistryAuth,
    runtime: Runtime,
}

impl<'a> Registry<'a> {
    fn new(builder: &'a ImageBuilder, text: &str) -> Result<Registry<'a>> {
        let unusable =
            |error: &dyn std::error::Error| Error::Unusable(Problem::new(format!("cannot pull `{text}`: {error}")));
        let reference: Reference = text.parse().map_err(|error| unusable(&error))?;
        let (client, auth) = crate::client_for(&reference)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .map_err(|error| unusable(&error))?;
        Ok(Registry { builder, auth, client, reference, runtime })
    }

    /// Waits for `work`, unless the run is interrupted first.
    fn wait<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let mut work = std::pin::pin!(work);
        while !self.builder.interrupt.is_raised() {
            if let Ok(value) = self.runtime.block_on(async { tokio::time::timeout(Interrupt::TICK, &mut work).await }) {
                return Ok(value);
            }
        }
        Err(io::Error::other("interrupted"))
    }

    fn retrying<T>(&self, attempt: impl Fn() -> Result<T, Trouble>) -> Result<T, Trouble> {
        for pause in RETRY_AFTER {
            match attempt() {
                Err(trouble) if trouble.may_pass() && self.wait(async { tokio::time::sleep(pause).await }).is_ok() => {}
                settled => return settled,
            }
        }
        attempt()
    }

    /// Stores a manifest or an index: the one with this digest, or else the one that the tag names now.
    fn manifest(&self, digest: Option<Digest>) -> Result<Digest, Trouble> {
        let reference =
            digest.map_or(self.reference.clone(), |digest| self.reference.clone_with_digest(digest.to_string()));
        self.retrying(|| {
            let (bytes, _) = self
                .wait(async {
                    self.client.auth(&reference, &self.auth, RegistryOperation::Pull).await?;
                    self.client.pull_manifest_raw(&reference, &self.auth, &MANIFEST_TYPES).await
                })
                .map_err(Trouble::Transfer)??;
            if digest.is_some_and(|digest| digest != Digest::of(&bytes)) {
                return Err(Trouble::Transfer(io::Error::other(
                    "its manifest is corrupt: it does not match its digest",
                )));
            }
            Ok(self.builder.cache.write_blob(|out| out.write_all(&bytes))?.0)
        })
    }

    fn blobs<'b>(&self, all: impl Iterator<Item = &'b Descriptor>) -> Result<()> {
        let mut missing: Vec<(Digest, u64)> =
            all.map(|blob| Ok((oci::digest_of(blob)?, blob.size()))).collect::<Result<_>>()?;
        missing.retain(|(digest, _)| !self.builder.cache.blob(*digest).exists());
        missing.sort_by_key(|(digest, size)| (*size, *digest));
        missing.dedup();
        let total = missing.iter().fold(0u64, |total, (_, size)| total.saturating_add(*size));
        if total > unpack::MAX_BYTES {
            return Err(unpack::too_large());
        }
        let (queue, done) = (std::sync::Mutex::new(missing), AtomicU64::new(0));
        let next = || queue.lock().expect("popping does not panic").pop();
        let work = || {
            std::iter::from_fn(next)
                .try_for_each(|(digest, size)| self.retrying(|| self.blob(digest, size, &done, total)))
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..DOWNLOADS).map(|_| scope.spawn(work)).collect();
            workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).collect()
        });
        results.into_iter().try_for_each(|result| result.map_err(|trouble| self.explain(trouble, None)))
    }

    fn blob(&self, digest: Digest, size: u64, done: &AtomicU64, total: u64) -> Result<(), Trouble> {
        let name = digest.to_string();
        let mut stream =
            self.wait(self.client.pull_blob_stream(&self.reference, name.as_str())).map_err(Trouble::Transfer)??.stream;
        let mut received = 0;
        let kept = self.builder.cache.write_file(&Key::blob(digest), |out| {
            let corrupt = || io::Error::other(format!("its blob {digest} is corrupt: it does not match its digest"));
            let mut check = Digesting::new(io::sink());
            while let Some(chunk) = self.wait(stream.next())? {
                // The client checks the digest too, and reports it as the stream's last error.
                let chunk = chunk.map_err(|error| if received == size { corrupt() } else { error })?;
                received += chunk.len() as u64;
                (self.builder.progress)(
                    done.fetch_add(chunk.len() as u64, Ordering::Relaxed) + chunk.len() as u64,
                    total,
                );
                if received > size {
                    return Err(corrupt());
                }
                check.write_all(&chunk).and_then(|()| out.write_all(&chunk))?;
            }
            if check.finish().0 == digest { Ok(()) } else { Err(corrupt()) }
        });
        Ok(kept.inspect_err(|_| _ = done.fetch_sub(received, Ordering::Relaxed))?)
    }

    fn explain(&self, trouble: Trouble, pin: Option<Digest>) -> Error {
        use OciDistributionError::{AuthenticationFailure, UnauthorizedError};
        let registry = self.reference.registry();

        let unknown = || match pin {
            Some(pin) => format!(
                "the registry no longer has the pinned {pin}; if its tag was moved on purpose, run `proofrun lock`"
            ),
            None => "the registry has no such image; check its name and tag".into(),
        };
        let problem = match &trouble {
            Trouble::Registry(UnauthorizedError { .. } | AuthenticationFailure(_)) => {
                let with = if matches!(self.auth, RegistryAuth::Anonymous) { "without a login" } else { "the login" };
                format!(
                    "the registry refuses {with}, or has no such image; check the name, or run `docker login {registry}`"
                )
            }
            Trouble::Registry(error) if crate::is_missing(error) => unknown(),
            Trouble::Registry(OciDistributionError::RequestError(error)) if error.is_connect() => {
                format!("{}; check the registry's name, and that this machine can reach it", root_cause(error))
            }
            Trouble::Registry(error) => root_cause(error),
            Trouble::Transfer(error) => root_cause(error),
        };
        Error::Unusable(Problem::new(format!("cannot pull `{}`: {problem}", self.reference)))
    }
}
