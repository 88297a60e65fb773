//! GitHub's REST API: requests, pages and rate limits.

use std::time::{Duration, SystemTime};

use proofrun_model::root_cause;
use reqwest::blocking::{Client, Response};
use reqwest::{Method, StatusCode};
use serde_json::Value;

/// The most that GitHub gives in a page.
const PAGE: usize = 100;
const MAX_PAGES: usize = 200;
/// What GitHub asks for where a limit names no time.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Api<'a> {
    client: Client,
    base: &'a str,
    token: &'a str,
}

pub(super) enum Trouble {
    /// The token may not do this, or may not see that it exists.
    Denied(String),
    Limited(Duration),
    /// It may pass, and a write may have taken effect all the same.
    Unsure(String),
    Other(String),
}

impl<'a> Api<'a> {
    pub fn new(base: &'a str, token: &'a str) -> Result<Api<'a>, Trouble> {
        proofrun_image::choose_tls_provider();
        let client = Client::builder().user_agent(concat!("proofrun/", env!("CARGO_PKG_VERSION"))).build();
        Ok(Api {
            client: client.map_err(|error| Trouble::Other(root_cause(&error)))?,
            base: base.trim_end_matches('/'),
            token,
        })
    }

    pub fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value, Trouble> {
        read(self.send(method, path, body)?)
    }

    /// The first item of a list for which `wanted` holds. Pages are asked for by number, so the token goes to no other address.
    pub fn find(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Result<Option<Value>, Trouble> {
        for page in 1..=MAX_PAGES {
            let response = self.send(Method::GET, &format!("{path}?per_page={PAGE}&page={page}"), None)?;
            let has_next = header(&response, "link").is_some_and(|links| links.contains("rel=\"next\""));
            let found = read(response)?.as_array().and_then(|items| items.iter().find(|item| wanted(item)).cloned());
            if found.is_some() || !has_next {
                return Ok(found);
            }
        }
        Err(Trouble::Other(format!("there are more than {} of them", PAGE * MAX_PAGES)))
    }

    fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Response, Trouble> {
        let request = self.client.request(method, format!("{}{path}", self.base)).bearer_auth(self.token);
        let request =
            request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28");
        let request = body.into_iter().fold(request, |request, body| request.json(&body));
        let response = request.send().map_err(|error| Trouble::Unsure(root_cause(&error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let seconds = |name| header(&response, name)?.parse().ok().map(Duration::from_secs);
        let reset = seconds("x-ratelimit-reset").filter(|_| header(&response, "x-ratelimit-remaining") == Some("0"));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let wait = seconds("retry-after").or(reset.map(|reset| reset.saturating_sub(now) + Duration::from_secs(1)));
        let message =
            format!("{status}: {}", read(response).unwrap_or_default()["message"].as_str().unwrap_or_default());
        Err(match status {
            StatusCode::TOO_MANY_REQUESTS => Trouble::Limited(wait.unwrap_or(DEFAULT_WAIT)),
            StatusCode::FORBIDDEN if wait.is_some() || message.contains("rate limit") => {
                Trouble::Limited(wait.unwrap_or(DEFAULT_WAIT))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Trouble::Denied(message),
            _ if status.is_server_error() => Trouble::Unsure(message),
            _ => Trouble::Other(message),
        })
    }
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn read(response: Response) -> Result<Value, Trouble> {
    response.json().map_err(|error| Trouble::Unsure(root_cause(&error)))
}
