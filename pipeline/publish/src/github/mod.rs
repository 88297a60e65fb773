//! GitHub: a job's summary, and one comment on its pull request that is updated in place.

mod api;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use proofrun_evidence::{Publishable, report};
use proofrun_model::{Doing, Problem};
use reqwest::Method;
use serde_json::{Value, json};

use self::api::{Api, Trouble};
use crate::{Error, Result, refused};

/// In bytes, with room for the lines around the summary. A comment holds 65,536 characters.
const MAX_SUMMARY: usize = 64_000;
const ATTEMPTS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// The same text serves as the job's summary and as the comment.
pub struct Post {
    /// The first line, by which the comment is found again.
    mark: String,
    pub text: String,
}

pub struct Destination {
    pub api: String,
    /// `OWNER/NAME`.
    pub repository: String,
    pub number: u64,
    pub token: String,
}

pub enum Commented {
    Created,
    Updated,
    Unchanged,
    /// The pull request has moved on to this commit, and its comment is left to that one's proof.
    Outdated(String),
    /// With GitHub's words.
    Denied(String),
}

fn mark_of(name: &str) -> String {
    format!("<!-- proofrun {:.16} -->\n", proofrun_model::Digest::of(name).hex())
}

impl Post {
    /// `name` tells one project's comment from another's. `files` is where the bundle's folder is served, and `job` the
    /// page that offers it for download.
    pub fn new(bundle: &Publishable, name: &str, files: Option<&str>, job: Option<&str>) -> Result<Post> {
        let is_address = |text: &&str| {
            reqwest::Url::parse(text)
                .is_ok_and(|url| url.scheme().starts_with("http") && url.username().is_empty() && url.query().is_none())
                && !text.contains(|character: char| character.is_whitespace() || "<>\\".contains(character))
        };
        if let Some(other) = files.iter().chain(&job).find(|text| !is_address(text)) {
            return Err(refused(format!(
                "`{other}` cannot be linked to; give an https address with no login, query or space"
            )));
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

    /// Takes the place of an earlier commit's comment where there is no proof of `head` to show.
    pub fn of_no_proof(name: &str, head: &str) -> Post {
        let mark = mark_of(name);
        let text = format!(
            "{mark}# ⚠️ proofrun: no proof\n\nThe run on commit {head:.12} left no bundle that can be shown. The job's log says why.\n"
        );
        Post { mark, text }
    }

    /// Other commands of the step may write there too.
    pub fn add_to_job_summary(&self, file: &Path) -> Result<()> {
        if !fs::read_to_string(file).is_ok_and(|written| written.contains(&self.text)) {
            let file_at_end = File::options().append(true).create(true).open(file);
            file_at_end.and_then(|mut file| write!(file, "\n{}\n", self.text)).doing("write", file)?;
        }
        Ok(())
    }

    /// `head` is the pull request's commit that the proof is of, where that is known. `waiting` hears of each pause.
    pub fn comment(&self, to: &Destination, head: Option<&str>, waiting: &dyn Fn(Duration)) -> Result<Commented> {
        let failure = |problem: String| {
            Error::Target(Problem::new(format!(
                "cannot comment on pull request {} of {}: {problem}",
                to.number, to.repository
            )))
        };
        // Each attempt starts by looking for the comment, because one that seemed to fail may have made it.
        let mut attempt = 1;
        loop {
            let pause = match Api::new(&to.api, &to.token).and_then(|api| self.upsert(&api, to, head)) {
                Ok(commented) => return Ok(commented),
                Err(Trouble::Denied(message)) => return Ok(Commented::Denied(message)),
                Err(Trouble::Limited(wait)) if wait <= LONGEST_WAIT && attempt < ATTEMPTS => wait,
                Err(Trouble::Limited(wait)) => {
                    return Err(failure(format!(
                        "GitHub's rate limit is reached; publish again in {} s",
                        wait.as_secs()
                    )));
                }
                Err(Trouble::Unsure(_)) if attempt < ATTEMPTS => Duration::from_millis(125 << attempt),
                Err(Trouble::Unsure(problem) | Trouble::Other(problem)) => {
                    return Err(failure(format!("{problem}; publish again")));
                }
            };
            waiting(pause);
            std::thread::sleep(pause);
            attempt += 1;
        }
    }

    fn upsert(
        &self,
        api: &Api,
        Destination { repository, number, .. }: &Destination,
        head: Option<&str>,
    ) -> Result<Commented, Trouble> {
        let request = api.call(Method::GET, &format!("/repos/{repository}/pulls/{number}"), None)?;
        if let Some(now) = request["head"]["sha"].as_str().filter(|now| head.is_some_and(|head| head != *now)) {
            return Ok(Commented::Outdated(now.into()));
        }
        // Anyone can start a comment with the mark. An app's token has no user, and comments as a bot.
        let own = match api.call(Method::GET, "/user", None) {
            Err(Trouble::Denied(_)) => None,
            user => Some(user?["login"].clone()),
        };
        let is_ours = |comment: &Value| {
            let is_by_us =
                own.as_ref().map_or(comment["user"]["type"] == "Bot", |own| comment["user"]["login"] == *own);
            is_by_us && comment["body"].as_str().is_some_and(|body| body.starts_with(self.mark.trim_end()))
        };
        let (comments, body) =
            (format!("/repos/{repository}/issues/{number}/comments"), Some(json!({ "body": self.text })));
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
