//! Finds the host's programs by name.

use std::path::PathBuf;

/// Finds a program on the caller's `PATH`.
pub(super) fn find_on_path(name: &str) -> Option<PathBuf> {
    find_in(std::env::split_paths(&std::env::var_os("PATH")?), name)
}

/// Finds a program in the first of `folders` that has it. Relative folders are passed over.
pub(super) fn find_in(folders: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    // git puts its own helpers' folder on PATH for hooks.
    let folders = folders.into_iter().filter(|folder| folder.is_absolute() && !folder.ends_with("git-core"));
    let search_path = std::env::join_paths(folders).ok()?;
    let found = which::which_in_global(name, Some(search_path)).ok()?.next()?;
    // `/bin` and `/usr/bin` may be one folder, and their order on PATH must not change the image.
    Some(found.parent()?.canonicalize().ok()?.join(name))
}
