//! The `ref` source: an image pulled from a registry, with no daemon. Every blob is checked against its digest.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::BlockingRetryable;
use futures_util::StreamExt;
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use oci_spec::image::{Descriptor, ImageIndex, ImageManifest};
use proofrun_cache::{EntryKind, Key};
use proofrun_model::{Digest, Digesting, Problem, digest_in, root_cause};
use rayon::ThreadPoolBuilder;
use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::client::{client_for, is_missing};
use crate::{Error, Image, ImageBuilder, Result, oci, unpack};

/// The media types of the indexes and manifests that proofrun can read.
pub const MANIFEST_TYPES: [&str; 4] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];

/// The pause before each new try of a request.
const RETRY_AFTER: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// How many blobs are downloaded at once.
const DOWNLOADS: usize = 3;

/// Pulls the image that `text` names. With a `pin` or a digest in the reference, an image that the cache has needs no
/// network.
pub(crate) fn image(builder: &ImageBuilder, text: &str, pin: Option<Digest>) -> Result<Image> {
    let pin = digest_in(text).map_err(Error::unusable)?.or(pin);
    let known = || from_cache(builder, pin?);
    builder.find_or_make(&Key::new(EntryKind::Pull, Digest::of(text)), known, || {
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
        let index = if top == digest { None } else { Some(top) };
        Ok(Image { index, ..Image::load(builder.cache, digest)? })
    })
}

/// Returns the image that a manifest or an index stands for, if the cache has all of it.
fn from_cache(builder: &ImageBuilder, top: Digest) -> Option<Image> {
    let Ok(index) = oci::document::<ImageIndex>(builder.cache, top) else {
        return Image::load(builder.cache, top).ok();
    };
    let entry = oci::digest_of(oci::for_platform(&index, builder.platform).ok()?).ok()?;
    Some(Image { index: Some(top), ..Image::load(builder.cache, entry).ok()? })
}

/// Why one request to a registry failed.
enum PullError {
    /// The registry refused, or could not be reached.
    Registry(OciDistributionError),
    /// What it sent was cut short or corrupt, or could not be written.
    Transfer(io::Error),
}

impl From<OciDistributionError> for PullError {
    fn from(error: OciDistributionError) -> PullError {
        PullError::Registry(error)
    }
}

impl From<proofrun_model::IoFailure> for PullError {
    fn from(failure: proofrun_model::IoFailure) -> PullError {
        PullError::Transfer(failure.cause)
    }
}

impl PullError {
    /// Whether another try could succeed.
    fn is_transient(&self) -> bool {
        match self {
            PullError::Registry(OciDistributionError::RequestError(error)) => {
                error.status().is_none_or(|status| status.is_server_error() || status == 429)
            }
            PullError::Registry(OciDistributionError::ServerError { code, .. }) => *code >= 500 || *code == 429,
            PullError::Registry(OciDistributionError::RegistryError { envelope, .. }) => {
                envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests)
            }
            PullError::Registry(_) => false,
            PullError::Transfer(error) => error.kind() != io::ErrorKind::StorageFull,
        }
    }
}

/// The connection through which one image is pulled. The client's idle connections close when it is dropped.
struct Registry<'a> {
    builder: &'a ImageBuilder<'a>,
    reference: Reference,
    client: Client,
    auth: RegistryAuth,
}

impl<'a> Registry<'a> {
    fn new(builder: &'a ImageBuilder, text: &str) -> Result<Registry<'a>> {
        let reference: Reference =
            text.parse().map_err(|error| Error::unusable(format!("cannot pull `{text}`: {error}")))?;
        let (client, auth) = client_for(&reference)?;
        Ok(Registry { builder, auth, client, reference })
    }

    /// Waits for `work`, unless the run is interrupted first.
    fn wait<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        proofrun_system::block_on(self.builder.interrupt, work)
    }

    /// Calls `attempt`, and again after each of the pauses for as long as its error is transient.
    fn retrying<T>(&self, attempt: impl Fn() -> Result<T, PullError>) -> Result<T, PullError> {
        let interrupt = self.builder.interrupt.clone();
        attempt
            .retry(RETRY_AFTER.into_iter())
            // An interrupt cuts the pause short, and the next try then fails before it sends anything.
            .sleep(move |pause| interrupt.sleep(pause).unwrap_or(()))
            .when(|error| error.is_transient() && !self.builder.interrupt.is_raised())
            .call()
    }

    /// Stores a manifest or an index: the one with this digest, or else the one that the tag names now.
    fn manifest(&self, digest: Option<Digest>) -> Result<Digest, PullError> {
        let reference =
            digest.map_or(self.reference.clone(), |digest| self.reference.clone_with_digest(digest.to_string()));
        self.retrying(|| {
            let (bytes, _) = self
                .wait(async {
                    self.client.auth(&reference, &self.auth, RegistryOperation::Pull).await?;
                    self.client.pull_manifest_raw(&reference, &self.auth, &MANIFEST_TYPES).await
                })
                .map_err(PullError::Transfer)??;
            if digest.is_some_and(|digest| digest != Digest::of(&bytes)) {
                return Err(PullError::Transfer(io::Error::other(
                    "its manifest is corrupt: it does not match its digest",
                )));
            }
            Ok(self.builder.cache.write_blob(|out| out.write_all(&bytes))?.0)
        })
    }

    /// Downloads those of the blobs that the cache lacks.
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
        let done = AtomicU64::new(0);
        let pool = ThreadPoolBuilder::new().num_threads(DOWNLOADS).build();
        let pool = pool.map_err(|error| self.explain(PullError::Transfer(io::Error::other(error)), None))?;
        // The bridge hands the blobs out in order, so the largest start first.
        let largest_first = missing.into_iter().rev().par_bridge();
        pool.install(|| {
            largest_first.try_for_each(|(digest, size)| self.retrying(|| self.blob(digest, size, &done, total)))
        })
        .map_err(|error| self.explain(error, None))
    }

    /// Downloads one blob. `done` counts the bytes of all downloads, towards their `total`.
    fn blob(&self, digest: Digest, size: u64, done: &AtomicU64, total: u64) -> Result<(), PullError> {
        let name = digest.to_string();
        let mut stream = self
            .wait(self.client.pull_blob_stream(&self.reference, name.as_str()))
            .map_err(PullError::Transfer)??
            .stream;
        let mut received = 0;
        let written = self.builder.cache.write_file(&Key::blob(digest), |out| {
            let corrupt = || io::Error::other(format!("its blob {digest} is corrupt: it does not match its digest"));
            let mut check = Digesting::new(io::sink());
            while let Some(chunk) = self.wait(stream.next())? {
                // The client checks the digest too, and reports it as the stream's last error.
                let chunk = chunk.map_err(|error| if received == size { corrupt() } else { error })?;
                let length = chunk.len() as u64;
                received += length;
                (self.builder.progress)(done.fetch_add(length, Ordering::Relaxed) + length, total);
                if received > size {
                    return Err(corrupt());
                }
                check.write_all(&chunk).and_then(|()| out.write_all(&chunk))?;
            }
            if check.finish().0 == digest { Ok(()) } else { Err(corrupt()) }
        });
        if written.is_err() {
            // Another try starts from the beginning.
            done.fetch_sub(received, Ordering::Relaxed);
        }
        Ok(written?)
    }

    /// Turns a failed request into a message with its help. `pin` is the pinned digest, if that is what was asked for.
    fn explain(&self, error: PullError, pin: Option<Digest>) -> Error {
        use OciDistributionError::{AuthenticationFailure, UnauthorizedError};
        let problem = match &error {
            PullError::Registry(UnauthorizedError { .. } | AuthenticationFailure(_)) => {
                let refused =
                    if matches!(self.auth, RegistryAuth::Anonymous) { "requests without a login" } else { "the login" };
                Problem::new(format!("the registry refuses {refused}, or has no such image"))
                    .with_help(format!("check the name, or run `docker login {}`", self.reference.registry()))
            }
            PullError::Registry(error) if is_missing(error) => match pin {
                Some(pin) => Problem::new(format!("the registry no longer has the pinned {pin}"))
                    .with_help("if its tag was moved on purpose, run `proofrun lock`"),
                None => Problem::new("the registry has no such image").with_help("check its name and tag"),
            },
            PullError::Registry(OciDistributionError::RequestError(error)) if error.is_connect() => {
                Problem::new(root_cause(error))
                    .with_help("check the registry's name, and that this machine can reach it")
            }
            PullError::Registry(error) => Problem::new(root_cause(error)),
            PullError::Transfer(error) => Problem::new(root_cause(error)),
        };
        Error::Unusable(problem.about(format_args!("cannot pull `{}`", self.reference)))
    }
}
