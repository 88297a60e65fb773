//! What GitHub Actions says of the pull request that a job runs for.

use proofrun_model::PullRequest;
use serde_json::Value;

use crate::{Result, Source};

/// The event that started a pull request's job.
pub struct PullRequestEvent {
    pub pull_request: PullRequest,
    /// Whether it comes from a fork or from Dependabot, so that its job has a token that cannot write.
    pub is_untrusted: bool,
}

impl PullRequestEvent {
    /// Reads the event of the current job. It is `None` outside the job of a pull request.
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

/// Returns the pull request of the current job, but only if git agrees that the commit is its head, or a merge of that.
pub(crate) fn pull_request_of(source: &Source) -> Result<Option<PullRequest>> {
    let (Some(event), Some(repository), Some(commit)) =
        (PullRequestEvent::of_this_job(), &source.repository, &source.commit)
    else {
        return Ok(None);
    };
    let head = &event.pull_request.head;
    let parents = repository.parents(commit)?;
    if head == commit || parents.len() > 1 && parents.contains(head) { Ok(Some(event.pull_request)) } else { Ok(None) }
}
