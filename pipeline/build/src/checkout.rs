//! Checks out the source that `--rev`, `--from` or `compare` names. Its commit is read from the checkout, never taken on trust.

use std::ffi::OsStr;
use std::path::Path;

use proofrun_cache::Scratch;
use proofrun_config::{Origin, Source};
use proofrun_model::{Events, Problem};
use proofrun_source::{Frozen, Repository};
use proofrun_step::{Executor, StageError};

/// A copy of another commit, which is removed when this is dropped.
pub struct Checkout {
    pub source: Source,
    /// Why this is not the commit that was meant, if it is not.
    pub mismatch: Option<String>,
    _scratch: Scratch,
}

/// Returns `None` where the source is the working tree itself.
pub fn check_out(
    origin: &Origin,
    working_tree: &Source,
    executor: Executor,
    events: Events,
) -> Result<Option<Checkout>, StageError> {
    let Some(local) = &working_tree.repository else { return Ok(None) };
    let local = &local.with_interrupt(executor.interrupt);
    let begin = || {
        events.working("checking out the source");
        executor.cache.scratch()
    };
    let (clone, scratch) = match origin {
        Origin::WorkingTree | Origin::Candidate(_) => return Ok(None),
        Origin::Commit(commit) => {
            let scratch = begin()?;
            (local.copy_at(commit, &scratch.path().join("clone"))?, scratch)
        }
        Origin::Remote { url, revision } => {
            let scratch = begin()?;
            (clone_remote(local, url, revision.as_deref(), &scratch.path().join("clone"))?, scratch)
        }
    };

    let within = working_tree.tree.root().strip_prefix(&local.root).unwrap_or(Path::new(""));
    let folder = scratch.path().join("clone").join(within);
    let frozen = Frozen::new(Some(clone), &[&folder], &[])?;
    let mut mismatch = None;
    if matches!(origin, Origin::Remote { revision: None, .. }) && frozen.commit != working_tree.commit {
        let [remote, local] =
            [&frozen.commit, &working_tree.commit].map(|commit| commit.as_deref().unwrap_or("no commit"));
        mismatch = Some(format!(
            "the remote (its branch of the same name, or else its default one) is at {remote}, but HEAD here is {local}; push or pull first, or name the commit with --rev"
        ));
    }
    let source = Source {
        tree: frozen.tree(&folder),
        changed: frozen.differing(&[&folder]),
        absent_submodules: frozen.absent_submodules(&[&folder]),
        repository: frozen.repository,
        commit: frozen.commit,
        start: working_tree.start.clone(),
    };
    Ok(Some(Checkout { source, mismatch, _scratch: scratch }))
}

/// Without a `revision`, it takes the branch that is checked out here if the remote has it, and otherwise its default one.
fn clone_remote(
    local: &Repository,
    url: &OsStr,
    revision: Option<&str>,
    into: &Path,
) -> Result<Repository, StageError> {
    let clone = local.clone_remote(url, into)?;
    let commit = if let Some(revision) = revision {
        clone.commit_of_remote(revision)?
    } else if let Some(branch) = local.branch()?
        && let Some(commit) = clone.commit(&format!("refs/remotes/origin/{branch}"))?
    {
        Some(commit)
    } else {
        clone.commit("HEAD")?
    };
    let Some(commit) = commit else {
        let wanted = revision.unwrap_or("HEAD");
        return Err(Problem::new(format!("the remote has no commit `{wanted}`")).with_help("push it first").into());
    };
    clone.check_out(&commit, None)?;
    Ok(clone)
}
