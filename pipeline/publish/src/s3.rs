//! A bucket of S3, or of any store that speaks its API: one object for each file, or one archive.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{Attribute, Attributes, ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use proofrun_evidence::{Demands, Publishable, Sealed, verify};
use proofrun_model::{Artifact, Doing, MANIFEST_FILE, PictureFormat, Problem, root_cause};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, is_archive, pack, refused};

/// Lists what an unfinished upload may have left, so that the next one knows those objects from a stranger's.
const UNFINISHED: &str = ".proofrun-unfinished";
const UPLOADS: usize = 16;
/// Without one of these, the client would ask the cloud's metadata address, which is slow to fail elsewhere.
const LOGINS: [AmazonS3ConfigKey; 5] = [
    AmazonS3ConfigKey::AccessKeyId,
    AmazonS3ConfigKey::WebIdentityTokenFile,
    AmazonS3ConfigKey::ContainerCredentialsRelativeUri,
    AmazonS3ConfigKey::ContainerCredentialsFullUri,
    AmazonS3ConfigKey::MetadataEndpoint,
];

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

/// Both a manifest and the note of an unfinished upload have this shape.
#[derive(Deserialize, Serialize)]
struct Listing {
    artifacts: Vec<Listed>,
}

#[derive(Deserialize, Serialize)]
struct Listed {
    path: String,
}

struct Bucket<'a> {
    client: AmazonS3,
    place: &'a Place,
}

pub(crate) async fn publish(bundle: &Publishable, place: &Place) -> Result<()> {
    let bucket = Bucket::open(place)?;
    if is_archive(place.path.as_ref()) { bucket.put_archive(bundle).await } else { bucket.put_files(bundle).await }
}

impl Bucket<'_> {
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
        if let Some(server) = endpoint.strip_prefix("http://").filter(|_| !allows_http) {
            if !proofrun_image::is_loopback(server.split('/').next().unwrap_or_default()) {
                return Err(refused("the endpoint has no TLS; use https, or set AWS_ALLOW_HTTP=true".into()));
            }
            builder = builder.with_allow_http(true);
        }
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let client =
            builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "30m").with_retry(retry).build();
        Ok(Bucket { client: client.map_err(|error| refused(format!("cannot use {place}: {error}")))?, place })
    }

    async fn put_archive(&self, bundle: &Publishable) -> Result<()> {
        let key = &self.place.path;
        if let Some(existing) = self.get(key).await? {
            let copy = tempfile::NamedTempFile::new().and_then(|copy| std::fs::write(&copy, existing).map(|()| copy));
            let whole = Demands { integrity_only: true, ..Demands::default() };
            if verify(copy.doing("keep", "a copy of the object")?.path(), &whole).is_err() {
                return Err(refused(format!(
                    "will not replace {}, which is not a proof bundle; name another",
                    self.place
                )));
            }
        }
        self.put(key, pack(bundle, Vec::new())?).await
    }

    async fn put_files(&self, bundle: &Publishable) -> Result<()> {
        let (manifest, note) = (self.key(MANIFEST_FILE)?, self.key(UNFINISHED)?);
        let (files, own_manifest) = (&bundle.manifest().artifacts, bundle.read_at(MANIFEST_FILE)?);
        let keys = files.iter().map(|file| self.key(&file.path)).collect::<Result<Vec<Path>>>()?;
        let listed = self.client.list(Some(&self.place.path)).try_collect::<Vec<ObjectMeta>>();
        let objects = listed.await.map_err(|error| self.failure("list", error))?;
        let mut present: BTreeSet<Path> = objects.iter().map(|object| object.location.clone()).collect();
        // Some tools make an empty object for a folder.
        present.remove(&self.place.path);

        let (mut known, mut stored_manifest) = (BTreeSet::new(), None);
        for key in [&note, &manifest].into_iter().filter(|key| present.contains(key)) {
            stored_manifest = self.get(key).await?;
            let Some(listing) =
                stored_manifest.as_ref().and_then(|bytes| serde_json::from_slice::<Listing>(bytes).ok())
            else {
                continue;
            };
            known.extend(listing.artifacts.iter().filter_map(|file| self.key(&file.path).ok()).chain([key.clone()]));
        }
        if let Some(stranger) = present.difference(&known).next() {
            return Err(refused(format!(
                "will not replace {}: it holds {stranger}, which proofrun did not make. Nothing was changed; name a new path",
                self.place
            )));
        }
        if let Some(stored) = stored_manifest.as_ref().filter(|_| present.contains(&manifest))
            && let Some(edited) = self.first_edited(&objects, stored).await?
        {
            return Err(refused(format!(
                "will not replace {}: {edited} in it was edited after proofrun wrote it. Nothing was changed; name a new path",
                self.place
            )));
        }
        if stored_manifest == own_manifest && present == known && !present.contains(&note) {
            return Ok(());
        }

        let wanted: BTreeSet<&Path> = keys.iter().collect();
        let stale: Vec<&Path> =
            present.iter().filter(|key| !wanted.contains(key) && ![&manifest, &note].contains(key)).collect();
        let within = |key: &&Path| Listed { path: key.as_ref()[self.place.path.as_ref().len() + 1..].into() };
        let listing = Listing { artifacts: wanted.iter().chain(&stale).map(within).collect() };
        self.put(&note, serde_json::to_vec(&listing).expect("it holds only strings")).await?;
        self.delete(present.get(&manifest)).await?;
        let upload = async |(file, key): (&Artifact, &Path)| self.put(key, bundle.read(file)?).await;
        stream::iter(files.iter().zip(&keys)).map(Ok).try_for_each_concurrent(UPLOADS, upload).await?;
        self.delete(stale).await?;
        self.put(&manifest, own_manifest.unwrap_or_default()).await?;
        self.delete([&note]).await
    }

    /// The first of `objects` that is not what the stored manifest says.
    async fn first_edited(&self, objects: &[ObjectMeta], manifest: &[u8]) -> Result<Option<String>> {
        let Some(sealed) = Sealed::from_manifest(manifest) else { return Ok(Some(MANIFEST_FILE.into())) };
        let name_of = |object: &ObjectMeta| {
            object.location.as_ref().get(self.place.path.as_ref().len() + 1..).unwrap_or_default().to_owned()
        };
        let sealed_at =
            objects.iter().find(|object| name_of(object) == MANIFEST_FILE).map(|object| object.last_modified);
        for object in objects {
            let name = name_of(object);
            let Some(size) = sealed.size_of(&name) else { continue };
            // The manifest goes up last, so an object that is older need not be read.
            let is_as_sealed = object.size == size
                && (Some(object.last_modified) < sealed_at || {
                    let content = self.get(&object.location).await?.unwrap_or_default();
                    sealed.holds(&name, &content[..]).unwrap_or(false)
                });
            if !is_as_sealed {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn key(&self, file: &str) -> Result<Path> {
        Path::parse(format!("{}/{file}", self.place.path))
            .map_err(|error| refused(format!("{file} cannot be an object's name ({error}); publish to a .tar.gz")))
    }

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

    /// What a subject wrote is served as text, so that no page or SVG of its making runs on the bucket's origin.
    fn media_type(&self, key: &Path) -> &'static str {
        let within = key.as_ref().get(self.place.path.as_ref().len() + 1..).unwrap_or_default();
        match (within, PictureFormat::of(within)) {
            ("", _) => "application/gzip",
            ("index.html", _) => "text/html; charset=utf-8",
            (_, Some(format)) if format != PictureFormat::Svg || !within.contains("/artifacts/") => format.media_type(),
            _ => "text/plain; charset=utf-8",
        }
    }

    fn failure(&self, operation: &str, error: object_store::Error) -> Error {
        let cause = root_cause(&error);
        let tagged = |tag: &str| Some(cause.split_once(&format!("<{tag}>"))?.1.split_once("</")?.0.to_owned());
        let cause =
            tagged("Code").map_or(cause.clone(), |code| format!("{code}: {}", tagged("Message").unwrap_or_default()));
        let cure = "check the bucket's name, the login, AWS_REGION and AWS_ENDPOINT_URL, and publish again";
        Error::Target(Problem::new(format!("cannot {operation} {} ({cause})", self.place)).with_help(cure))
    }
}
