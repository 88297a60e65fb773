//! Files that editors and file managers leave beside the ones that people write.

use std::path::Path;

const NAMES: [&str; 2] = [".DS_Store", "Thumbs.db"];
const PREFIXES: [&str; 4] = ["._", ".#", ".~lock.", ".goutputstream-"];
const SUFFIXES: [&str; 5] = ["~", ".kate-swp", ".crswap", "___jb_tmp___", "___jb_old___"];

/// Whether the file is an editor's lock, swap or backup file, or a file manager's notes on a folder.
pub fn is_stray(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_emacs_autosave = name.starts_with('#') && name.ends_with('#');
    let is_vim_swap = name.starts_with('.') && [".swp", ".swo", ".swn", ".swx"].iter().any(|end| name.ends_with(end));
    is_emacs_autosave
        || is_vim_swap
        || NAMES.contains(&&*name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}
