//! The connection to Docker or Podman, with blocking calls that never wait for ever.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use bollard::Docker;
use bollard::models::SystemVersion;
use bytes::{Buf, Bytes};
use futures_util::{Stream, TryStreamExt};
use proofrun_model::Problem;
use proofrun_system::Interrupt;
use tokio::runtime::Runtime;

use super::api_error::{ApiError, explain, is_missing};
use super::tasks::Tasks;
use crate::{Error, Result};

/// How long a daemon may take to answer an ordinary request, even on a loaded machine.
pub(super) const TIMEOUT: Duration = Duration::from_secs(90);
/// How long a daemon may take to say which version it is.
const GREETING_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// A connection to Docker or Podman.
pub(super) struct Daemon {
    pub api: Docker,
    /// Its name and version, such as `Podman 4.3.1`.
    pub name: String,
    pub platform: String,
    pub is_podman: bool,
    /// Whether it can read this machine's files.
    pub is_local: bool,
    runtime: &'static Runtime,
    /// The background tasks. They come after `api`, so that its connections are unused by the time they are ended.
    tasks: Tasks,
}

impl Daemon {
    /// Connects to the daemon that the docker CLI would use. If its settings name none, the sockets of rootless Docker
    /// and Podman are tried too.
    pub fn connect() -> Result<Daemon> {
        let unreachable = |problem: String| {
            Error::Unavailable(
                Problem::new(format!("no Docker or Podman daemon answers ({problem})"))
                    .with_help("start one, or name it in DOCKER_HOST"),
            )
        };
        proofrun_image::choose_tls_provider();
        let runtime = proofrun_system::runtime().map_err(|error| unreachable(error.to_string()))?;
        let named = bollard::context::resolve_host("").map_err(|error| unreachable(error.to_string()))?;
        let hosts = if named.is_empty() { usual_hosts() } else { vec![named] };

        let mut first_problem = None;
        for host in hosts {
            match runtime.block_on(Daemon::greet(&host)) {
                Ok((api, version)) => return Ok(Daemon::new(api, version, &host, runtime)),
                Err(error) => first_problem = first_problem.or(Some(format!("{host}: {}", explain(&error)))),
            }
        }
        Err(unreachable(first_problem.unwrap_or_default()))
    }

    /// Connects to `host`, and asks for its version.
    async fn greet(host: &str) -> Result<(Docker, SystemVersion), ApiError> {
        let greeting = async {
            let api = Docker::connect_with_host(host)?.negotiate_version().await?;
            let version = api.version().await?;
            Ok((api, version))
        };
        tokio::time::timeout(GREETING_TIMEOUT, greeting).await.unwrap_or(Err(ApiError::RequestTimeoutError))
    }

    fn new(api: Docker, version: SystemVersion, host: &str, runtime: &'static Runtime) -> Daemon {
        let is_podman = version.components.iter().flatten().any(|component| component.name.contains("Podman"));
        let product = if is_podman { "Podman" } else { "Docker" };
        Daemon {
            // Each call sets its own limit.
            api: api.with_timeout(Duration::from_secs(24 * 3600)),
            name: format!("{product} {}", version.version.unwrap_or_default()),
            platform: format!("{}/{}", version.os.unwrap_or_default(), version.arch.unwrap_or_default()),
            is_local: cfg!(target_os = "linux") && host.starts_with("unix://"),
            is_podman,
            runtime,
            tasks: Tasks::on(runtime),
        }
    }

    /// Runs `work` in the background, for at most as long as this connection lives.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    /// Waits for `work`, and returns `None` if it takes longer than `timeout`.
    pub fn within<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(async { tokio::time::timeout(timeout, work).await.ok() })
    }

    /// Makes an ordinary request, for a caller that looks at the daemon's error itself.
    pub fn try_call<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        self.within(TIMEOUT, request).unwrap_or(Err(ApiError::RequestTimeoutError))
    }

    /// Makes an ordinary request. `operation` completes the message "Docker could not ...".
    pub fn call<T>(&self, operation: &str, request: impl Future<Output = Result<T, ApiError>>) -> Result<T> {
        self.try_call(request).map_err(|error| self.failure(operation, &error))
    }

    /// Returns the error for a request that has failed.
    pub fn failure(&self, operation: &str, error: &ApiError) -> Error {
        Error::unavailable(format!("{} could not {operation}: {}", self.name, explain(error)))
    }

    /// Returns a response's body as a blocking reader, or `None` where the daemon says that there is no such thing. A
    /// read fails after `timeout`, or when `interrupt` is raised.
    pub fn reader<'a>(
        &'a self,
        body: impl Stream<Item = Result<Bytes, ApiError>> + 'a,
        timeout: Duration,
        interrupt: Interrupt,
    ) -> Result<Option<impl Read + 'a>, ApiError> {
        let mut body = Box::pin(body);
        let mut next = move || slow_call(timeout, &interrupt, body.try_next());
        match next() {
            Err(error) if is_missing(&error) => Ok(None),
            first => Ok(Some(BodyReader { chunk: first?.unwrap_or_default(), next })),
        }
    }
}

/// Makes a request that may take long. It gives up after `timeout`, or when the run is interrupted.
pub(super) fn slow_call<T>(
    timeout: Duration,
    interrupt: &Interrupt,
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let answer = proofrun_system::block_on(interrupt, async { tokio::time::timeout(timeout, request).await })?;
    answer.unwrap_or(Err(ApiError::RequestTimeoutError))
}

/// Reads the chunks that `next` returns, as one stream.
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

/// Returns a whole file, from its start, as a request's body.
pub(super) fn body_of(mut file: std::fs::File) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    let rewound = io::Seek::rewind(&mut file).err().map(Err);
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(256 << 10);
        match (&file).take(256 << 10).read_to_end(&mut chunk) {
            Ok(0) => None,
            Ok(_) => Some(Ok(chunk.into())),
            Err(error) => Some(Err(error)),
        }
    });
    futures_util::stream::iter(rewound.into_iter().chain(chunks))
}

/// Lists Docker's default socket, and those of rootless Docker and of Podman that exist.
fn usual_hosts() -> Vec<String> {
    let per_user = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let per_user = per_user.iter().flat_map(|folder| [folder.join("docker.sock"), folder.join("podman/podman.sock")]);
    let others = per_user.chain(["/run/podman/podman.sock".into()]).filter(|socket| socket.exists());
    [DEFAULT_HOST.to_owned()].into_iter().chain(others.map(|socket| format!("unix://{}", socket.display()))).collect()
}

/// Returns a random name for a volume or a marker.
pub(super) fn unique_name(kind: &str) -> String {
    let mut random = [0; 12];
    getrandom::fill(&mut random).expect("the system has no source of randomness");
    format!("proofrun-{kind}-{}", hex::encode(random))
}
