//! Gets the source that `--rev` or `--from` names. Its commit is read from the checkout, never taken on trust.

use std::path::Path;

use proofrun_cache::Scratch;
use proofrun_config::{Origin, Source};
use proofrun_model::Problem;
use proofrun_source::{Frozen, Repository};

use crate::{Context, Halt};

pub(crate) struct Checkout {
    pub source: Source,
    /// Why this is not the commit that was meant.
    pub mismatch: Option<String>,
    _scratch: Scratch,
}

/// `None` where the source is the working tree.
pub(crate) fn check_out(context: &Context) -> Result<Option<Checkout>, Halt> {
    let (origin, here) = (context.origin, &context.plan.working_tree);
    let Some(local) = here.repository.as_ref().filter(|_| matches!(origin, Origin::Commit(_) | Origin::Remote { .. }))
    else {
        return Ok(None);
    };
    context.working("checking out the source");
    let scratch = context.cache.scratch()?;
    let into = scratch.path().join("clone");
    let clone = match origin {
        Origin::Remote { url, revision } => {
            let clone = Repository::clone_of(url, &local.root, &into)?;
            let commit = match revision {
                Some(revision) => clone.commit_of_remote(revision)?,
                // The branch that is checked out here, if the remote has it, and otherwise its default one.
                None => {
                    let same = local
                        .branch()?
                        .map(|branch| clone.commit(&format!("refs/remotes/origin/{branch}")))
                        .transpose()?;
                    same.flatten().map_or_else(|| clone.commit("HEAD"), |commit| Ok(Some(commit)))?
                }
            };
            let wanted = revision.as_deref().unwrap_or("HEAD");
            clone.check_out(
                &commit.ok_or_else(|| {
                    Halt::Blocked(
                        Problem::new(format!("the remote has no commit `{wanted}`")).with_help("push it first"),
                    )
                })?,
                None,
            )?;
            clone
        }
        Origin::Commit(commit) => local.copy_at(commit, &into)?,
        Origin::WorkingTree | Origin::Candidate(_) => return Ok(None),
    };

    let folder = into.join(here.tree.root().strip_prefix(&local.root).unwrap_or(Path::new("")));
    let frozen = Frozen::new(Some(clone), &[&folder], &[])?;
    let must_be_head = matches!(origin, Origin::Remote { revision: None, .. });
    let mismatch = (must_be_head && frozen.commit != here.commit).then(|| {
        let [remote, local] = [&frozen.commit, &here.commit].map(|commit| commit.as_deref().unwrap_or("no commit"));
        format!(
            "the remote (its branch of the same name, or else its default one) is at {remote}, but HEAD here is {local}; push or pull first, or name the commit with --rev"
        )
    });
    let (tree, changed) = (frozen.tree(&folder), frozen.differing(&[&folder]));
    let absent_submodules = frozen.absent(&[&folder]);
    let source = Source {
        tree,
        changed,
        absent_submodules,
        repository: frozen.repository,
        commit: frozen.commit,
        start: here.start.clone(),
    };
    Ok(Some(Checkout { source, mismatch, _scratch: scratch }))
}
