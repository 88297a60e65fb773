//! Which flake references stand for files that the project's commit holds.

use std::path::{Path, PathBuf};

use proofrun_source::Repository;

/// The parameters of a reference that leave it about the files in the working tree.
const HARMLESS_PARAMETERS: [&str; 4] = ["submodules", "lfs", "shallow", "dir"];

/// The folder of the flake, if `reference` names one at or under `root`, as it is there now. The reference starts at
/// `start`. `../other#tool` and `.?ref=old#tool` are of other files, which no commit of the project vouches for.
pub(crate) fn own_flake(reference: &str, start: &Path, root: &Path) -> Option<PathBuf> {
    let flake = reference.split('#').next()?;
    let (path, query) = flake.split_once('?').unwrap_or((flake, ""));
    let mut parameters = query.split('&').filter(|parameter| !parameter.is_empty());
    let is_harmless = |parameter: &str| HARMLESS_PARAMETERS.contains(&parameter.split('=').next().unwrap_or_default());
    if !path.starts_with('.') || !parameters.all(is_harmless) {
        return None;
    }
    let folder = crate::resolve(&start.join(path)).ok().filter(|folder| folder.starts_with(root))?;
    // A clone that the project ignores lies in its folder, but not in its commit.
    if let (Some(outer), Some(inner)) = (Repository::around(root), Repository::around(&folder))
        && outer.root != inner.root
        && outer.ignores(&inner.root).unwrap_or(false)
    {
        return None;
    }
    // Nix looks for flake.nix from there upwards.
    let found =
        folder.ancestors().take_while(|above| above.starts_with(root)).find(|above| above.join("flake.nix").exists());
    Some(found.unwrap_or(&folder).to_owned())
}
