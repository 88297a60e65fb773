//! Publishes to an OCI registry, as one artifact whose only layer is the packed bundle. The artifact's manifest is
//! uploaded last.

use oci_client::errors::OciDistributionError;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_client::{Reference, RegistryOperation};
use proofrun_evidence::Publishable;
use proofrun_model::{Digest, Problem, root_cause};
use reqwest::header::HeaderValue;
use serde_json::{Value, json};

use crate::archive::pack;
use crate::{Error, Result};

const ARTIFACT_TYPE: &str = "application/vnd.proofrun.bundle.v1";

/// Parses what follows `oci://`. It must name a registry, and must not name a digest.
pub(crate) fn reference(text: &str) -> Result<Reference, String> {
    let expected = "expected oci://REGISTRY/REPOSITORY:TAG";
    let reference: Reference = text.parse().map_err(|error| format!("{expected} ({error})"))?;
    // A name with no registry would mean Docker Hub, which nobody should publish to by accident.
    let is_whole = reference.digest().is_none() && text.starts_with(&format!("{}/", reference.registry()));
    if is_whole { Ok(reference) } else { Err(expected.into()) }
}

/// Pushes the bundle to the tag, unless that tag holds something other than a bundle.
pub(crate) async fn publish(bundle: &Publishable, reference: &Reference) -> Result<()> {
    let (client, login) = proofrun_image::client_for(reference).map_err(|error| Error::Target(error.into()))?;
    let failure = |error: OciDistributionError| {
        let help =
            format!("check the name, run `docker login {}` if it needs that, and publish again", reference.registry());
        Error::Target(
            Problem::new(format!("cannot publish to oci://{reference} ({})", root_cause(&error))).with_help(help),
        )
    };
    client.auth(reference, &login, RegistryOperation::Push).await.map_err(failure)?;
    match client.pull_manifest_raw(reference, &login, &proofrun_image::MANIFEST_TYPES).await {
        Ok((existing, _))
            if serde_json::from_slice::<Value>(&existing).unwrap_or_default()["artifactType"] != ARTIFACT_TYPE =>
        {
            let message = format!("will not replace oci://{reference}, which is not a proof bundle");
            return Err(Error::refused(Problem::new(message).with_help("name another tag")));
        }
        Err(error) if !proofrun_image::is_missing(&error) => return Err(failure(error)),
        _ => {}
    }

    let push = async |media_type: &str, blob: Vec<u8>| {
        let digest = Digest::of(&blob).to_string();
        let size = blob.len();
        client.push_blob(reference, blob, &digest).await.map_err(failure)?;
        Ok::<_, Error>(json!({ "mediaType": media_type, "digest": digest, "size": size }))
    };
    let mut layer = push(&format!("{ARTIFACT_TYPE}.tar+gzip"), pack(bundle, Vec::new())?).await?;
    layer["annotations"] = json!({ "org.opencontainers.image.title": "proof.tar.gz" });
    let proof = bundle.manifest();
    let mut annotations = json!({
        "org.opencontainers.image.created": proof.run.started_at,
        "org.opencontainers.image.description": format!("{}: {}", proof.verdict, proof.counts),
    });
    if let Some(commit) = &proof.run.source.commit {
        annotations["org.opencontainers.image.revision"] = json!(commit);
    }
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "artifactType": ARTIFACT_TYPE,
        "config": push("application/vnd.oci.empty.v1+json", b"{}".into()).await?,
        "layers": [layer],
        "annotations": annotations,
    });
    let pushed =
        client.push_manifest_raw(reference, manifest.to_string(), HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE));
    pushed.await.map(drop).map_err(failure)
}
