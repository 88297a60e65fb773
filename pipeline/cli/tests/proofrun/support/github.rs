//! A stand-in for the part of GitHub's REST API that comments need, with its paging and limits. It has pull request 7 of `acme/tool`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

pub struct Github {
    pub address: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub head: String,
    pub comments: Vec<Value>,
    pub requests: Vec<String>,
    /// For the next writes, in order.
    pub faults: VecDeque<Fault>,
    limited_until: Option<SystemTime>,
    /// Requests that came before a limit had ended.
    pub impatient: usize,
}

pub enum Fault {
    /// Each lasts this many seconds.
    PrimaryLimit(u64),
    SecondaryLimit(u64),
    /// The write takes effect, but its answer is an error.
    LostAnswer,
}

type Answer = (u16, Vec<(&'static str, String)>, Value);

impl Github {
    /// Its tokens are `job` and `fork`, which belong to an app, and `person`.
    pub fn start() -> Github {
        let (server, state) = (Arc::new(Server::http("127.0.0.1:0").unwrap()), Arc::<Mutex<State>>::default());
        let github = Github {
            address: format!("http://{}", server.server_addr()),
            server: server.clone(),
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let (status, headers, body) = state.lock().unwrap().answer(&mut request);
                let mut response = Response::from_string(body.to_string()).with_status_code(status);
                headers
                    .iter()
                    .for_each(|(name, value)| response.add_header(Header::from_bytes(*name, &**value).unwrap()));
                request.respond(response).unwrap();
            }
        });
        github
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Github {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn refusal(status: u16, message: &str) -> Answer {
    (status, Vec::new(), json!({ "message": message }))
}

impl State {
    pub fn add_comment(&mut self, author: Value, body: &str) -> Value {
        self.comments.push(json!({ "id": 5_000_000_000 + self.comments.len(), "user": author, "body": body }));
        self.comments.last().unwrap().clone()
    }

    fn answer(&mut self, request: &mut Request) -> Answer {
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        let header = |name: &'static str| {
            request.headers().iter().find(|header| header.field.equiv(name)).map(|header| header.value.as_str())
        };
        let (method, url) =
            (request.method().as_str(), reqwest::Url::parse(&format!("http://x{}", request.url())).unwrap());
        self.requests.push(format!("{method} {}", request.url()));
        self.impatient += usize::from(self.limited_until.is_some_and(|end| SystemTime::now() < end));
        let (token, user) = match header("authorization").and_then(|value| value.strip_prefix("Bearer ")) {
            _ if header("user-agent").is_none() => return refusal(403, "A User-Agent header is required"),
            Some(token @ ("job" | "fork")) => (token, json!({ "login": "github-actions[bot]", "type": "Bot" })),
            Some(token @ "person") => (token, json!({ "login": "maintainer", "type": "User" })),
            _ => return refusal(401, "Bad credentials"),
        };
        let number = |name: &str, default| {
            url.query_pairs().find(|(key, _)| key == name).map_or(default, |(_, value)| value.parse().unwrap())
        };
        match (method, url.path().strip_prefix("/repos/acme/tool").unwrap_or(url.path())) {
            ("GET", "/user") if token == "person" => (200, Vec::new(), user),
            ("GET", "/user") => refusal(403, "Resource not accessible by integration"),
            ("GET", "/pulls/7") => (200, Vec::new(), json!({ "head": { "sha": self.head } })),
            ("GET", "/issues/7/comments") => {
                let (size, page): (usize, usize) = (number("per_page", 30).min(100), number("page", 1));
                let next = (page * size < self.comments.len())
                    .then(|| ("link", format!("<http://127.0.0.1:1/?page={}>; rel=\"next\"", page + 1)));
                (200, Vec::from_iter(next), self.comments.iter().skip((page - 1) * size).take(size).cloned().collect())
            }
            ("POST" | "PATCH", _) if token == "fork" => refusal(403, "Resource not accessible by integration"),
            ("POST" | "PATCH", path) => self.write(method, path, user, body["body"].as_str().unwrap()),
            _ => refusal(404, "Not Found"),
        }
    }

    fn write(&mut self, method: &str, path: &str, user: Value, body: &str) -> Answer {
        let fault = self.faults.pop_front();
        if let Some(Fault::PrimaryLimit(seconds) | Fault::SecondaryLimit(seconds)) = fault {
            let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds;
            self.limited_until = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(end));
            let (status, headers) = match fault {
                Some(Fault::PrimaryLimit(_)) => {
                    (403, vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", end.to_string())])
                }
                _ => (429, vec![("retry-after", seconds.to_string())]),
            };
            return (status, headers, json!({ "message": "API rate limit exceeded" }));
        }
        let existing = self.comments.iter_mut().find(|comment| path == format!("/issues/comments/{}", comment["id"]));
        let written = match (method, existing) {
            _ if body.chars().count() > 65_536 => refusal(422, "Validation Failed"),
            ("PATCH", Some(comment)) => {
                comment["body"] = body.into();
                (200, Vec::new(), comment.clone())
            }
            ("POST", _) if path == "/issues/7/comments" => (201, Vec::new(), self.add_comment(user, body)),
            _ => refusal(404, "Not Found"),
        };
        if fault.is_some() { refusal(502, "Server Error") } else { written }
    }
}
