//! Paths, and globs on them as `artifacts`, `inputs` and `fetch_inputs` use them.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

/// A glob on paths. `*` stays within one folder and `**` crosses folders. A pattern that names a folder covers all that
/// is in it.
#[derive(Clone, Debug)]
pub struct PathPattern {
    text: String,
    base: String,
    rest: Option<GlobMatcher>,
}

impl PathPattern {
    pub fn new(text: &str) -> Result<PathPattern, String> {
        if text.is_empty() {
            return Err("a path pattern cannot be empty".into());
        }
        let trimmed = text.trim_start_matches("./").trim_end_matches('/');
        let (base, rest) = match trimmed.find(['*', '?', '[', '{', '\\']) {
            None => (trimmed, None),
            Some(special) => match trimmed[..special].rfind('/') {
                Some(slash) => (&trimmed[..slash.max(1)], Some(&trimmed[slash + 1..])),
                None => ("", Some(trimmed)),
            },
        };
        let rest = rest
            .map(|glob| GlobBuilder::new(glob).literal_separator(true).build())
            .transpose()
            .map_err(|error| format!("`{text}` is not a valid glob: {}", error.kind()))?;
        Ok(PathPattern { text: text.into(), base: base.into(), rest: rest.map(|glob| glob.compile_matcher()) })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the leading part that has no wildcard, which is the only place where matches can be.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// Whether an absolute path is covered, where the pattern starts at `folder`.
    pub fn covers(&self, folder: &Path, path: &Path) -> bool {
        path.strip_prefix(without_dots(&folder.join(&self.base))).is_ok_and(|below| self.matches_below_base(below))
    }

    /// Whether a path, given relative to [`Self::base`], is covered.
    pub fn matches_below_base(&self, path: &Path) -> bool {
        let Some(rest) = &self.rest else { return true };
        path.ancestors().any(|part| !part.as_os_str().is_empty() && rest.is_match(part))
    }
}

/// Resolves `.` and `..` by the letter, without asking the file system.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_the_last_folder_without_a_wildcard() {
        for (text, base) in [("out/**", "out"), ("*.log", ""), ("./a/b/", "a/b"), ("/tmp/x*/y", "/tmp"), ("/*", "/")] {
            assert_eq!(PathPattern::new(text).unwrap().base(), base, "{text}");
        }
    }

    #[test]
    fn a_star_stays_in_its_folder_but_covers_a_folder_that_it_names() {
        let pattern = PathPattern::new("*.d").unwrap();
        assert!(pattern.matches_below_base(Path::new("conf.d/deep/file")));
        assert!(!pattern.matches_below_base(Path::new("deep/conf.d")));
    }
}
