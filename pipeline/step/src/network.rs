//! What a sandbox with a network is lent of the host: its proxy settings and CA certificates.

use proofrun_model::Environment;
use proofrun_sandbox::Sandbox;

use crate::error::StageError;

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

/// Copies the host's CA certificates into the sandbox, and returns the variables that name them and the host's proxy.
pub fn lend_network_settings(sandbox: &mut dyn Sandbox) -> Result<Environment, StageError> {
    let mut env = proxy_settings();
    let candidates = std::env::var_os("SSL_CERT_FILE").into_iter().chain(HOST_CERTIFICATES.map(Into::into));
    if let Some(certificates) = candidates.into_iter().find_map(|file| std::fs::read(file).ok()) {
        let file = format!("{}/.proofrun-ca.crt", sandbox.layout().tmp);
        sandbox.put_files(&[(&file, &certificates)])?;
        env.extend(CERTIFICATE_VARIABLES.map(|name| (name.into(), file.clone())));
    }
    Ok(env)
}

fn proxy_settings() -> Environment {
    let names = PROXY_VARIABLES.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]);
    names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect()
}

/// The passwords in the proxy settings. One that is too short to tell from a word is left to the rule for URLs.
pub fn proxy_passwords() -> Vec<String> {
    let password = |url: String| Some(url.rsplit_once('@')?.0.rsplit("://").next()?.split_once(':')?.1.to_owned());
    proxy_settings().into_values().filter_map(password).filter(|password| password.len() >= 8).collect()
}

/// The names of the settings that hold a login.
pub fn with_logins(settings: &Environment) -> impl Iterator<Item = String> {
    settings.iter().filter(|(_, value)| value.contains('@')).map(|(name, _)| name.clone())
}
