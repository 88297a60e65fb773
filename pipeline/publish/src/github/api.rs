//! GitHub's REST API: requests, pages and rate limits.

use std::time::{Duration, SystemTime};

use proofrun_model::root_cause;
use reqwest::blocking::{Client, Response};
use reqwest::{Method, StatusCode};
use serde_json::Value;

/// The most items that GitHub gives in a page.
const PAGE: usize = 100;
const MAX_PAGES: usize = 200;
/// The pause that GitHub asks for when a rate limit names no time.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);

/// A client for one API address and one token.
pub(super) struct Api<'a> {
    client: Client,
    base: &'a str,
    token: &'a str,
}

/// Why a request failed. The variant decides whether it is tried again.
pub(super) enum ApiError {
    /// The token may not do this, or may not see that it exists.
    Denied(String),
    /// A rate limit was reached, and lifts after this time.
    Limited(Duration),
    /// The failure may be temporary, and a write may have taken effect all the same.
    Unsure(String),
    /// Trying again would not help.
    Other(String),
}

impl<'a> Api<'a> {
    pub fn new(base: &'a str, token: &'a str) -> Result<Api<'a>, ApiError> {
        proofrun_image::choose_tls_provider();
        let client = Client::builder().user_agent(concat!("proofrun/", env!("CARGO_PKG_VERSION"))).build();
        Ok(Api {
            client: client.map_err(|error| ApiError::Other(root_cause(&error)))?,
            base: base.trim_end_matches('/'),
            token,
        })
    }

    /// Sends one request, and returns the JSON of its answer.
    pub fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value, ApiError> {
        read(self.send(method, path, body)?)
    }

    /// Returns the first item of a list for which `wanted` holds. Pages are requested by number and not by their links,
    /// so that the token goes to no other address.
    pub fn find(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Result<Option<Value>, ApiError> {
        for page in 1..=MAX_PAGES {
            let response = self.send(Method::GET, &format!("{path}?per_page={PAGE}&page={page}"), None)?;
            let has_next = header(&response, "link").is_some_and(|links| links.contains("rel=\"next\""));
            let found = read(response)?.as_array().and_then(|items| items.iter().find(|item| wanted(item)).cloned());
            if found.is_some() || !has_next {
                return Ok(found);
            }
        }
        Err(ApiError::Other(format!("the list has more than {} items", PAGE * MAX_PAGES)))
    }

    fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Response, ApiError> {
        let mut request = self
            .client
            .request(method, format!("{}{path}", self.base))
            .bearer_auth(self.token)
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(body) = &body {
            request = request.json(body);
        }
        let response = request.send().map_err(|error| ApiError::Unsure(root_cause(&error)))?;
        if response.status().is_success() { Ok(response) } else { Err(error_of(response)) }
    }
}

/// Classifies an answer that is not a success.
fn error_of(response: Response) -> ApiError {
    let status = response.status();
    let wait = requested_wait(&response);
    let message = format!("{status}: {}", read(response).unwrap_or_default()["message"].as_str().unwrap_or_default());
    // GitHub may send a secondary rate limit as a 403 with no header. Only its words then tell it from a denial.
    let is_limit = wait.is_some() || message.contains("rate limit");
    if status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::FORBIDDEN && is_limit {
        ApiError::Limited(wait.unwrap_or(DEFAULT_WAIT))
    } else if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
        ApiError::Denied(message)
    } else if status.is_server_error() {
        ApiError::Unsure(message)
    } else {
        ApiError::Other(message)
    }
}

/// Returns how long the answer's headers ask the client to wait, if they do.
fn requested_wait(response: &Response) -> Option<Duration> {
    let seconds = |name| header(response, name)?.parse().ok().map(Duration::from_secs);
    if let Some(wait) = seconds("retry-after") {
        return Some(wait);
    }
    if header(response, "x-ratelimit-remaining") != Some("0") {
        return None;
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Some(seconds("x-ratelimit-reset")?.saturating_sub(now) + Duration::from_secs(1))
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn read(response: Response) -> Result<Value, ApiError> {
    response.json().map_err(|error| ApiError::Unsure(root_cause(&error)))
}
