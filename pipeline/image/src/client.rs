//! A client for one registry, with the user's login.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use proofrun_model::Problem;

use crate::{Error, Result};

const SILENCE: Duration = Duration::from_secs(30);

/// rustls has no default until one is installed. Doing so twice is harmless.
#[allow(
    deprecated,
    reason = "the other provider is minutes of C to compile, and every blob is checked by digest anyway"
)]
pub fn choose_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Only a server on this machine may do without TLS. `authority` may have a port.
pub fn is_loopback(authority: &str) -> bool {
    let host = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host);
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub fn client_for(reference: &Reference) -> Result<(Client, RegistryAuth)> {
    choose_tls_provider();
    let registry = reference.registry();
    let client = Client::try_from(ClientConfig {
        protocol: if is_loopback(registry) {
            ClientProtocol::HttpsExcept(vec![registry.into()])
        } else {
            ClientProtocol::Https
        },
        connect_timeout: Some(SILENCE),
        read_timeout: Some(SILENCE),
        user_agent: concat!("proofrun/", env!("CARGO_PKG_VERSION")),
        // Google's registry refuses a blob that comes in chunks.
        use_monolithic_push: true,
        ..ClientConfig::default()
    });
    Ok((
        client.map_err(|error| Error::Unusable(Problem::new(format!("cannot reach {registry}: {error}"))))?,
        login(registry)?,
    ))
}

/// From Docker's configuration and its credential helpers, or else Podman's.
fn login(registry: &str) -> Result<RegistryAuth> {
    // Docker Hub's logins are stored under the address of its first API.
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server)
        .or_else(|error| docker_credential::get_podman_credential(registry).map_err(|_| error))
    {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        // Azure's registry, which issues these, takes one as the password of this user.
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
        Err(CredentialRetrievalError::CredentialDecodingError | CredentialRetrievalError::CredentialMismatchError) => {
            Err(Error::Unusable(
                Problem::new(format!("Docker's stored login for {registry} is damaged"))
                    .with_help(format!("run `docker login {registry}`")),
            ))
        }
        // A helper also fails when it merely has no login, and most images need none.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// Whether the registry says that it has no such repository or tag.
pub fn is_missing(error: &OciDistributionError) -> bool {
    use OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
    match error {
        OciDistributionError::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|error| matches!(error.code, ManifestUnknown | NameUnknown | NotFound))
        }
        other => matches!(other, OciDistributionError::ServerError { code: 404, .. }),
    }
}
