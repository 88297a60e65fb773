//! Publishes to GitHub: a job's summary, and one comment on its pull request that is updated in place.

mod api;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use proofrun_evidence::{Publishable, report};
use proofrun_model::{Doing, Problem};
use reqwest::Method;
use serde_json::{Value, json};

use self::api::{Api, ApiError};
use crate::{Error, Result};

/// The longest summary, in bytes. A comment holds 65,536 characters, so this leaves room for the lines around it.
const MAX_SUMMARY: usize = 64_000;
const ATTEMPTS: u32 = 5;
/// The longest rate limit that is waited out.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// The text that GitHub shows for a run. It serves both as the job's summary and as the comment.
pub struct Post {
    /// The first line, by which the comment is found again.
    mark: String,
    pub text: String,
}

/// The pull request to comment on, and how to reach it.
pub struct Destination {
    /// The address of GitHub's REST API.
    pub api: String,
    /// The repository, as `OWNER/NAME`.
    pub repository: String,
    pub number: u64,
    pub token: String,
}

/// What came of an attempt to comment.
pub enum Commented {
    Created,
    Updated,
    Unchanged,
    /// The pull request has moved on to this commit, so the comment is left to that commit's proof.
    Outdated(String),
    /// The token may not comment. This holds GitHub's own message.
    Denied(String),
}

/// Returns the hidden first line of the comments for the project `name`.
fn mark_of(name: &str) -> String {
    format!("<!-- proofrun {:.16} -->\n", proofrun_model::Digest::of(name).hex())
}

/// Whether `text` is a web address that can stand in a Markdown link, and has no login or query to give away.
fn can_be_linked(text: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(text) else { return false };
    let breaks_markdown = text.contains(|character: char| character.is_whitespace() || "<>\\".contains(character));
    url.scheme().starts_with("http") && url.username().is_empty() && url.query().is_none() && !breaks_markdown
}

impl Post {
    /// Renders the post for a bundle. `name` tells one project's comment from another's. `files` is the address at
    /// which the bundle's folder is served, and `job` is the page that offers it for download.
    pub fn new(bundle: &Publishable, name: &str, files: Option<&str>, job: Option<&str>) -> Result<Post> {
        if let Some(other) = files.iter().chain(&job).find(|text| !can_be_linked(text)) {
            let problem = Problem::new(format!("`{other}` cannot be linked to"));
            return Err(Error::refused(problem.with_help("give an https address with no login, query or space")));
        }
        let mark = mark_of(name);
        let links = [
            files.map(|folder| format!("[The full report](<{}/index.html>)", folder.trim_end_matches('/'))),
            job.map(|job| format!("[The run and its bundle](<{job}>)")),
        ];
        let links = links.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let summary = report::for_github(bundle, files, MAX_SUMMARY - links.len().min(MAX_SUMMARY));
        let (headline, rest) = summary.split_once('\n').unwrap_or((&summary, ""));
        Ok(Post { text: format!("{mark}{headline}\n\n{links}\n{rest}"), mark })
    }

    /// Makes the post that replaces an earlier commit's comment when there is no proof of `head` to show.
    pub fn of_no_proof(name: &str, head: &str) -> Post {
        let mark = mark_of(name);
        let text = format!(
            "{mark}# ⚠️ proofrun: no proof\n\nThe run on commit {head:.12} left no bundle that can be shown. The job's log says why.\n"
        );
        Post { mark, text }
    }

    /// Adds the text to the job's summary, unless it is there already. It appends, because other commands of the step
    /// may write to that file too.
    pub fn add_to_job_summary(&self, file: &Path) -> Result<()> {
        if !fs::read_to_string(file).is_ok_and(|written| written.contains(&self.text)) {
            let file_at_end = File::options().append(true).create(true).open(file);
            file_at_end.and_then(|mut file| write!(file, "\n{}\n", self.text)).doing("write", file)?;
        }
        Ok(())
    }

    /// Creates or updates the comment, and tries again after a rate limit or a temporary failure. `head` is the pull
    /// request's commit that the proof is of, where that is known. `waiting` is called before each pause.
    pub fn comment(&self, to: &Destination, head: Option<&str>, waiting: &dyn Fn(Duration)) -> Result<Commented> {
        let failure = |cause: &str, help: &str| {
            let message = format!("cannot comment on pull request {} of {}: {cause}", to.number, to.repository);
            Error::Target(Problem::new(message).with_help(help))
        };
        // This loop does not use `backon`, whose blocking retry cannot take its pause from the error, as a rate limit
        // requires.
        // Each attempt starts by looking for the comment, because one that seemed to fail may have made it.
        let mut attempt = 1;
        loop {
            let pause = match Api::new(&to.api, &to.token).and_then(|api| self.upsert(&api, to, head)) {
                Ok(commented) => return Ok(commented),
                Err(ApiError::Denied(message)) => return Ok(Commented::Denied(message)),
                Err(ApiError::Limited(wait)) if wait <= LONGEST_WAIT && attempt < ATTEMPTS => wait,
                Err(ApiError::Limited(wait)) => {
                    let help = format!("publish again in {} s", wait.as_secs());
                    return Err(failure("GitHub's rate limit is reached", &help));
                }
                Err(ApiError::Unsure(_)) if attempt < ATTEMPTS => Duration::from_millis(125 << attempt),
                Err(ApiError::Unsure(problem) | ApiError::Other(problem)) => {
                    return Err(failure(&problem, "publish again"));
                }
            };
            waiting(pause);
            std::thread::sleep(pause);
            attempt += 1;
        }
    }

    /// Makes one attempt to create the comment, or to update the one that is there.
    fn upsert(&self, api: &Api, to: &Destination, head: Option<&str>) -> Result<Commented, ApiError> {
        let Destination { repository, number, .. } = to;
        let request = api.call(Method::GET, &format!("/repos/{repository}/pulls/{number}"), None)?;
        if let Some(now) = request["head"]["sha"].as_str()
            && head.is_some_and(|head| head != now)
        {
            return Ok(Commented::Outdated(now.into()));
        }
        // Anyone can start a comment with the mark. An app's token has no user, and comments as a bot.
        let own = match api.call(Method::GET, "/user", None) {
            Err(ApiError::Denied(_)) => None,
            user => Some(user?["login"].clone()),
        };
        let is_ours = |comment: &Value| {
            let is_by_us =
                own.as_ref().map_or(comment["user"]["type"] == "Bot", |own| comment["user"]["login"] == *own);
            is_by_us && comment["body"].as_str().is_some_and(|body| body.starts_with(self.mark.trim_end()))
        };
        let comments = format!("/repos/{repository}/issues/{number}/comments");
        let body = Some(json!({ "body": self.text }));
        match api.find(&comments, is_ours)? {
            Some(comment) if comment["body"].as_str().map(str::trim) == Some(self.text.trim()) => {
                Ok(Commented::Unchanged)
            }
            Some(comment) => {
                let path =
                    format!("/repos/{repository}/issues/comments/{}", comment["id"].as_u64().unwrap_or_default());
                api.call(Method::PATCH, &path, body).map(|_| Commented::Updated)
            }
            None => api.call(Method::POST, &comments, body).map(|_| Commented::Created),
        }
    }
}
