//! The connection to Docker or Podman, with blocking calls that never wait for ever.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use bollard::Docker;
use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use proofrun_model::Problem;
use tokio::runtime::Runtime;

use crate::{Error, Result};

/// For a daemon to answer an ordinary request, even on a loaded machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);
const GREETING: Duration = Duration::from_secs(15);
const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

pub(super) type ApiError = bollard::errors::Error;

pub(super) struct Daemon {
    pub api: Docker,
    /// Such as `Podman 4.3.1`.
    pub name: String,
    pub platform: String,
    pub is_podman: bool,
    /// It can read this machine's files.
    pub is_local: bool,
    runtime: Runtime,
}

impl Daemon {
    /// Looks where the docker CLI does. If that names nothing, it also tries the sockets of rootless Docker and Podman.
    pub fn connect() -> Result<Daemon> {
        let unreachable = |problem: String| {
            Error::Unavailable(
                Problem::new(format!("no Docker or Podman daemon answers ({problem})"))
                    .with_help("start one, or name it in DOCKER_HOST"),
            )
        };
        proofrun_image::choose_tls_provider();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| unreachable(error.to_string()))?;
        let named = bollard::context::resolve_host("").map_err(|error| unreachable(error.to_string()))?;
        let hosts = if named.is_empty() { usual_hosts() } else { vec![named] };

        let mut first_problem = None;
        for host in hosts {
            let greeting = runtime.block_on(async {
                let greet = async {
                    let api = Docker::connect_with_host(&host)?.negotiate_version().await?;
                    api.version().await.map(|version| (api, version))
                };
                tokio::time::timeout(GREETING, greet).await.unwrap_or(Err(ApiError::RequestTimeoutError))
            });
            match greeting {
                Ok((api, version)) => {
                    let is_podman =
                        version.components.iter().flatten().any(|component| component.name.contains("Podman"));
                    return Ok(Daemon {
                        // Each call sets its own limit.
                        api: api.with_timeout(Duration::from_secs(24 * 3600)),
                        name: format!(
                            "{} {}",
                            if is_podman { "Podman" } else { "Docker" },
                            version.version.unwrap_or_default()
                        ),
                        platform: format!("{}/{}", version.os.unwrap_or_default(), version.arch.unwrap_or_default()),
                        is_local: cfg!(target_os = "linux") && host.starts_with("unix://"),
                        is_podman,
                        runtime,
                    });
                }
                Err(error) => first_problem = first_problem.or(Some(format!("{host}: {}", explain(&error)))),
            }
        }
        Err(unreachable(first_problem.unwrap_or_default()))
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        self.runtime.spawn(work)
    }

    /// `None` if it takes longer than `patience`.
    pub fn within<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(async { tokio::time::timeout(patience, work).await.ok() })
    }

    pub fn try_call<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        self.within(PATIENCE, request).unwrap_or(Err(ApiError::RequestTimeoutError))
    }

    pub fn call<T>(&self, operation: &str, request: impl Future<Output = Result<T, ApiError>>) -> Result<T> {
        self.try_call(request).map_err(|error| self.failure(operation, &error))
    }

    pub fn failure(&self, operation: &str, error: &ApiError) -> Error {
        Error::Unavailable(Problem::new(format!("{} could not {operation}: {}", self.name, explain(error))))
    }

    /// A response's body as a blocking reader. `None` where the daemon says that there is no such thing.
    pub fn reader<'a>(
        &'a self,
        body: impl Stream<Item = Result<Bytes, ApiError>> + 'a,
        patience: Duration,
    ) -> Result<Option<impl Read + 'a>, ApiError> {
        let mut body = Box::pin(body);
        let mut next =
            move || self.within(patience, body.next()).unwrap_or(Some(Err(ApiError::RequestTimeoutError))).transpose();
        match next() {
            Err(error) if is_missing(&error) => Ok(None),
            first => Ok(Some(BodyReader { chunk: first?.unwrap_or_default(), next })),
        }
    }
}

struct BodyReader<F> {
    chunk: Bytes,
    next: F,
}

impl<F: FnMut() -> Result<Option<Bytes>, ApiError>> Read for BodyReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = (self.next)().map_err(|error| io::Error::other(explain(&error)))? else { return Ok(0) };
            self.chunk = chunk;
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

/// A file as a request's body.
pub(super) fn body_of(mut file: std::fs::File) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    let rewound = io::Seek::rewind(&mut file).err().map(Err);
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(256 << 10);
        (&file).take(256 << 10).read_to_end(&mut chunk).map(|count| (count > 0).then(|| chunk.into())).transpose()
    });
    futures_util::stream::iter(rewound.into_iter().chain(chunks))
}

pub(super) fn is_missing(error: &ApiError) -> bool {
    matches!(error, ApiError::DockerResponseServerError { status_code: 404, .. })
}

/// The HTTP library's outer errors say only that a request failed.
pub(super) fn explain(error: &ApiError) -> String {
    match error {
        ApiError::DockerResponseServerError { message, .. } | ApiError::DockerStreamError { error: message } => {
            message.trim().into()
        }
        ApiError::RequestTimeoutError => "it did not answer in time".into(),
        ApiError::SocketNotFoundError(_) => "there is no such socket".into(),
        other => proofrun_model::root_cause(other),
    }
}

fn usual_hosts() -> Vec<String> {
    let per_user = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let per_user = per_user.iter().flat_map(|folder| [folder.join("docker.sock"), folder.join("podman/podman.sock")]);
    let others = per_user.chain(["/run/podman/podman.sock".into()]).filter(|socket| socket.exists());
    [DEFAULT_HOST.to_owned()].into_iter().chain(others.map(|socket| format!("unix://{}", socket.display()))).collect()
}

pub(super) fn unique_name(kind: &str) -> String {
    let mut random = [0; 12];
    getrandom::fill(&mut random).expect("the system has no source of randomness");
    format!("proofrun-{kind}-{}", hex::encode(random))
}
