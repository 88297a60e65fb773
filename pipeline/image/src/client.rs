//! A client for one registry, with the user's login.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use proofrun_model::Problem;

use crate::{Error, Result};

/// How long a registry may take to connect, or to send the next piece of an answer.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Makes `ring` the provider of TLS, because rustls has no default until one is installed. Calling it twice is
/// harmless.
#[allow(
    deprecated,
    reason = "the other provider is minutes of C to compile, and every blob is checked by digest anyway"
)]
pub fn choose_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Whether `authority`, which may have a port, names this machine. Only such a server may do without TLS.
pub fn is_loopback(authority: &str) -> bool {
    let host = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host);
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Returns a client for the registry that `reference` names, and the user's login for it.
pub fn client_for(reference: &Reference) -> Result<(Client, RegistryAuth)> {
    choose_tls_provider();
    let registry = reference.registry();
    let client = Client::try_from(ClientConfig {
        protocol: if is_loopback(registry) {
            ClientProtocol::HttpsExcept(vec![registry.into()])
        } else {
            ClientProtocol::Https
        },
        connect_timeout: Some(TIMEOUT),
        read_timeout: Some(TIMEOUT),
        user_agent: concat!("proofrun/", env!("CARGO_PKG_VERSION")),
        // Google's registry refuses a blob that comes in chunks.
        use_monolithic_push: true,
        ..ClientConfig::default()
    });
    let client = client.map_err(|error| Error::unusable(format!("cannot reach {registry}: {error}")))?;
    Ok((client, login(registry)?))
}

/// Looks up the user's login in Docker's configuration and its credential helpers, or else in Podman's.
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
