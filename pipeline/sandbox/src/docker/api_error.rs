//! What an error of the daemon's API means.

pub(super) type ApiError = bollard::errors::Error;

/// The causes of a failed request that proofrun acts on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// The files that were sent do not fit.
    DiskFull,
    /// A path leads through a file, or through a loop of links.
    PathLeadsNowhere,
    /// The image lacks the container's first program.
    ProgramMissing,
    Other,
}

impl Cause {
    /// Reads the cause from the daemon's text. The API has no codes for these: Docker and Podman only pass on the words
    /// of the system or of the container runtime. No other place looks at that text.
    pub fn of(error: &ApiError) -> Cause {
        let text = explain(error);
        if text.contains("no space left on device") {
            Cause::DiskFull
        } else if text.contains("executable file") && text.contains("not found") {
            Cause::ProgramMissing
        } else if text.contains("not a directory") || text.contains("too many l") {
            // The last is the start of both "too many links" and "too many levels of symbolic links".
            Cause::PathLeadsNowhere
        } else {
            Cause::Other
        }
    }
}

/// Whether the daemon says that there is no such container, volume, image or path.
pub(super) fn is_missing(error: &ApiError) -> bool {
    matches!(error, ApiError::DockerResponseServerError { status_code: 404, .. })
}

/// Returns the most telling text of an error. The HTTP library's outer errors say only that a request failed.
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
