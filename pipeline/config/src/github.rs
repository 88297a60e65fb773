//! What GitHub Actions says of the pull request that a job runs for.

use proofrun_model::PullRequest;
use serde_json::Value;

use crate::{Result, Source};

pub struct PullRequestEvent {
    pub pull_request: PullRequest,
    /// Its job has a token that cannot write.
    pub is_untrusted: bool,
}

impl PullRequestEvent {
    /// `None` outside such a job.
    pub fn of_this_job() -> Option<PullRequestEvent> {
        let event: Value = serde_json::from_slice(&std::fs::read(std::env::var_os("GITHUB_EVENT_PATH")?).ok()?).ok()?;
        let request = event.get("pull_request")?;
        let is_fork = request["head"]["repo"]["full_name"] != request["base"]["repo"]["full_name"];
        Some(PullRequestEvent {
            pull_request: PullRequest {
                number: request["number"].as_u64()?,
                head: request["head"]["sha"].as_str()?.into(),
            },
            is_untrusted: is_fork || request["user"]["login"] == "dependabot[bot]",
        })
    }
}

/// The event's word counts only where git agrees that the commit is that head, or a merge of it.
pub(crate) fn pull_request_of(source: &Source) -> Result<Option<PullRequest>> {
    let (Some(event), Some(repository), Some(commit)) =
        (PullRequestEvent::of_this_job(), &source.repository, &source.commit)
    else {
        return Ok(None);
    };
    let (head, parents) = (&event.pull_request.head, repository.parents(commit)?);
    Ok((head == commit || parents.len() > 1 && parents.contains(head)).then_some(event.pull_request))
}
