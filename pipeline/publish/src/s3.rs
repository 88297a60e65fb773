//! Publishes to a bucket of S3, or of any store that speaks its API, as one object for each file or as one archive.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{Attribute, Attributes, ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use proofrun_evidence::{Publishable, Sealed};
use proofrun_model::{Artifact, Doing, MANIFEST_FILE, PictureFormat, Problem, root_cause};
use serde::{Deserialize, Serialize};

use crate::archive::{is_archive, is_bundle, pack};
use crate::{Error, Result};

/// The name of a note that lists what an unfinished upload may have left. With it, the next upload can tell those
/// objects from someone else's.
const UNFINISHED: &str = ".proofrun-unfinished";
/// How many objects are uploaded at once.
const UPLOADS: usize = 16;
/// The settings that can supply a login. Without one of them, the client would ask the cloud's metadata address, which
/// is slow to fail outside that cloud.
const LOGINS: [AmazonS3ConfigKey; 5] = [
    AmazonS3ConfigKey::AccessKeyId,
    AmazonS3ConfigKey::WebIdentityTokenFile,
    AmazonS3ConfigKey::ContainerCredentialsRelativeUri,
    AmazonS3ConfigKey::ContainerCredentialsFullUri,
    AmazonS3ConfigKey::MetadataEndpoint,
];

/// A bucket and a path in it, as in `s3://BUCKET/PATH`.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    bucket: String,
    path: Path,
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Place, String> {
        let (bucket, path) = text.split_once('/').unwrap_or((text, ""));
        let is_name = !bucket.is_empty()
            && bucket.chars().all(|character| character.is_ascii_alphanumeric() || "-._".contains(character));
        match Path::parse(path) {
            Ok(path) if is_name && !path.as_ref().is_empty() => Ok(Place { bucket: bucket.into(), path }),
            _ => Err(
                "expected s3://BUCKET/PATH, with a path for this bundle alone; an endpoint goes in AWS_ENDPOINT_URL"
                    .into(),
            ),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.path)
    }
}

/// A list of files. Both a manifest and the note of an unfinished upload can be read as one.
#[derive(Deserialize, Serialize)]
struct Listing {
    artifacts: Vec<Listed>,
}

/// One file of a [`Listing`], by its path within the bundle.
#[derive(Deserialize, Serialize)]
struct Listed {
    path: String,
}

/// A client that is set up for one [`Place`].
struct Bucket<'a> {
    client: AmazonS3,
    place: &'a Place,
}

/// Uploads the bundle: as an archive if the path is named like one, and otherwise file by file.
pub(crate) async fn publish(bundle: &Publishable, place: &Place) -> Result<()> {
    let bucket = Bucket::open(place)?;
    if is_archive(place.path.as_ref()) { bucket.put_archive(bundle).await } else { bucket.put_files(bundle).await }
}

impl Bucket<'_> {
    /// Sets up a client from the `AWS_` variables. Plain HTTP is refused unless it is allowed there or the endpoint is
    /// on this machine.
    fn open(place: &Place) -> Result<Bucket<'_>> {
        proofrun_image::choose_tls_provider();
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(&place.bucket);
        let setting = |key: &AmazonS3ConfigKey| builder.get_config_value(key).filter(|value| !value.is_empty());
        if !LOGINS.iter().any(|key| setting(key).is_some()) {
            return Err(Error::Target(
                Problem::new(format!("there is no login for {place}"))
                    .with_help("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
            ));
        }
        let endpoint =
            setting(&AmazonS3ConfigKey::S3Endpoint).or(setting(&AmazonS3ConfigKey::Endpoint)).unwrap_or_default();
        let allows_http =
            setting(&AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp)).is_some_and(|allowed| allowed != "false");
        if !allows_http && let Some(server) = endpoint.strip_prefix("http://") {
            if !proofrun_image::is_loopback(server.split('/').next().unwrap_or_default()) {
                let problem = Problem::new("the endpoint has no TLS");
                return Err(Error::refused(problem.with_help("use https, or set AWS_ALLOW_HTTP=true")));
            }
            builder = builder.with_allow_http(true);
        }
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let client =
            builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "30m").with_retry(retry).build();
        let client = client.map_err(|error| Error::refused(Problem::new(format!("cannot use {place}: {error}"))))?;
        Ok(Bucket { client, place })
    }

    /// Uploads the packed bundle as one object, which may replace only another bundle.
    async fn put_archive(&self, bundle: &Publishable) -> Result<()> {
        let key = &self.place.path;
        if let Some(existing) = self.get(key).await? {
            let copy = tempfile::NamedTempFile::new().and_then(|copy| std::fs::write(&copy, existing).map(|()| copy));
            if !is_bundle(copy.doing("save", "a copy of the object")?.path()) {
                let message = format!("will not replace {}, which is not a proof bundle", self.place);
                return Err(Error::refused(Problem::new(message).with_help("name another")));
            }
        }
        self.put(key, pack(bundle, Vec::new())?).await
    }

    /// Uploads each file as an object, and deletes those of an earlier bundle.
    ///
    /// The old manifest is deleted first and the new one is uploaded last, so an upload that stops never verifies.
    async fn put_files(&self, bundle: &Publishable) -> Result<()> {
        let manifest = self.key(MANIFEST_FILE)?;
        let note = self.key(UNFINISHED)?;
        let files = &bundle.manifest().artifacts;
        let own_manifest = bundle.read_at(MANIFEST_FILE)?;
        let keys = files.iter().map(|file| self.key(&file.path)).collect::<Result<Vec<Path>>>()?;
        let listed = self.client.list(Some(&self.place.path)).try_collect::<Vec<ObjectMeta>>();
        let objects = listed.await.map_err(|error| self.failure("list", error))?;
        let mut present: BTreeSet<Path> = objects.iter().map(|object| object.location.clone()).collect();
        // Some tools make an empty object for a folder.
        present.remove(&self.place.path);

        let mut known = BTreeSet::new();
        let mut stored_manifest = None;
        if present.contains(&note) {
            self.read_listing(&note, &mut known).await?;
        }
        if present.contains(&manifest) {
            stored_manifest = self.read_listing(&manifest, &mut known).await?;
        }
        if let Some(stranger) = present.difference(&known).next() {
            return Err(self.will_not_replace(&format!("it holds {stranger}, which proofrun did not make")));
        }
        if let Some(stored) = &stored_manifest
            && let Some(edited) = self.first_edited(&objects, stored).await?
        {
            return Err(self.will_not_replace(&format!("{edited} in it was edited after proofrun wrote it")));
        }
        if stored_manifest == own_manifest && present == known && !present.contains(&note) {
            return Ok(());
        }

        let wanted: BTreeSet<&Path> = keys.iter().collect();
        let stale: Vec<&Path> =
            present.iter().filter(|key| !wanted.contains(key) && ![&manifest, &note].contains(key)).collect();
        let within = |key: &&Path| Listed { path: self.name_of(key).into() };
        let listing = Listing { artifacts: wanted.iter().chain(&stale).map(within).collect() };
        self.put(&note, serde_json::to_vec(&listing).expect("it holds only strings")).await?;
        self.delete(present.get(&manifest)).await?;
        let upload = async |(file, key): (&Artifact, &Path)| self.put(key, bundle.read(file)?).await;
        stream::iter(files.iter().zip(&keys)).map(Ok).try_for_each_concurrent(UPLOADS, upload).await?;
        self.delete(stale).await?;
        self.put(&manifest, own_manifest.unwrap_or_default()).await?;
        self.delete([&note]).await
    }

    /// Returns the name of the first of `objects` that differs from what the stored manifest says.
    async fn first_edited(&self, objects: &[ObjectMeta], manifest: &[u8]) -> Result<Option<String>> {
        let Some(sealed) = Sealed::from_manifest(manifest) else { return Ok(Some(MANIFEST_FILE.into())) };
        let manifest_object = objects.iter().find(|object| self.name_of(&object.location) == MANIFEST_FILE);
        let sealed_at = manifest_object.map(|object| object.last_modified);
        for object in objects {
            let name = self.name_of(&object.location);
            let Some(size) = sealed.size_of(name) else { continue };
            if object.size != size {
                return Ok(Some(name.into()));
            }
            // The manifest goes up last, so an object that is older need not be read.
            if Some(object.last_modified) < sealed_at {
                continue;
            }
            let content = self.get(&object.location).await?.unwrap_or_default();
            if !sealed.holds(name, &content[..]).unwrap_or(false) {
                return Ok(Some(name.into()));
            }
        }
        Ok(None)
    }

    /// Downloads a manifest or a note. If it is a valid listing, adds its own key and those that it lists to `known`.
    async fn read_listing(&self, key: &Path, known: &mut BTreeSet<Path>) -> Result<Option<Vec<u8>>> {
        let stored = self.get(key).await?;
        if let Some(bytes) = &stored
            && let Ok(listing) = serde_json::from_slice::<Listing>(bytes)
        {
            known.extend(listing.artifacts.iter().filter_map(|file| self.key(&file.path).ok()));
            known.insert(key.clone());
        }
        Ok(stored)
    }

    fn will_not_replace(&self, why: &str) -> Error {
        let message = format!("will not replace {}: {why}. Nothing was changed", self.place);
        Error::refused(Problem::new(message).with_help("name a new path"))
    }

    /// Returns an object's path within the bundle. It is empty for the place itself.
    fn name_of<'k>(&self, key: &'k Path) -> &'k str {
        key.as_ref().get(self.place.path.as_ref().len() + 1..).unwrap_or_default()
    }

    /// Returns the key of the object for a file of the bundle.
    fn key(&self, file: &str) -> Result<Path> {
        Path::parse(format!("{}/{file}", self.place.path)).map_err(|error| {
            let problem = Problem::new(format!("{file} cannot be an object's name ({error})"));
            Error::refused(problem.with_help("publish to a .tar.gz"))
        })
    }

    /// Downloads an object. Returns `None` if there is none.
    async fn get(&self, key: &Path) -> Result<Option<Vec<u8>>> {
        match async { self.client.get(key).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(|bytes| Some(bytes.into())).map_err(|error| self.failure("read from", error)),
        }
    }

    async fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        let attributes = Attributes::from_iter([(Attribute::ContentType, self.media_type(key))]);
        self.client
            .put_opts(key, bytes.into(), attributes.into())
            .await
            .map(drop)
            .map_err(|error| self.failure("write to", error))
    }

    async fn delete<'k>(&self, keys: impl IntoIterator<Item = &'k Path>) -> Result<()> {
        let keys: Vec<_> = keys.into_iter().cloned().map(Ok).collect();
        let deleted = self.client.delete_stream(stream::iter(keys).boxed()).try_collect::<Vec<_>>().await;
        deleted.map(drop).map_err(|error| self.failure("delete from", error))
    }

    /// Chooses the type that an object is served with. What a subject wrote is served as text, so that no page or SVG
    /// of its making runs on the bucket's origin.
    fn media_type(&self, key: &Path) -> &'static str {
        let within = self.name_of(key);
        match (within, PictureFormat::of(within)) {
            ("", _) => "application/gzip",
            ("index.html", _) => "text/html; charset=utf-8",
            (_, Some(format)) if format != PictureFormat::Svg || !within.contains("/artifacts/") => format.media_type(),
            _ => "text/plain; charset=utf-8",
        }
    }

    /// Describes a failed request, with the code and the message from the store's XML answer where it sent one.
    fn failure(&self, operation: &str, error: object_store::Error) -> Error {
        let cause = root_cause(&error);
        let tagged = |tag: &str| Some(cause.split_once(&format!("<{tag}>"))?.1.split_once("</")?.0.to_owned());
        let cause =
            tagged("Code").map_or(cause.clone(), |code| format!("{code}: {}", tagged("Message").unwrap_or_default()));
        let help = "check the bucket's name, the login, AWS_REGION and AWS_ENDPOINT_URL, and publish again";
        Error::Target(Problem::new(format!("cannot {operation} {} ({cause})", self.place)).with_help(help))
    }
}
