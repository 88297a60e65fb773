//! Guards against a redirection that cannot work, as in `app < misspelt.txt`.
//!
//! The shell then never starts the command, and gives it an exit code that looks like the command's own refusal.

use std::ops::Range;

use brush_parser::ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect, Pipeline};
use proofrun_model::SiteKind;

use super::editor::Editor;
use super::idioms;
use super::syntax::redirections_of;

impl Editor<'_> {
    /// Opens a group around the pipeline that first looks at the paths which it redirects. Returns whether there are any.
    /// If so, the caller closes the group. `list` is the one whose check ends the script. Without it, only
    /// what watches for crashes is told.
    pub(super) fn open_redirection_guard(
        &mut self,
        pipeline: &Pipeline,
        span: &Range<usize>,
        list: Option<usize>,
    ) -> bool {
        let text = &self.text[span.clone()];
        let paths: Vec<_> = pipeline.seq.iter().flat_map(redirections_of).filter_map(needed_by).collect();
        // The guard would overwrite these two variables of bash.
        if paths.is_empty() || idioms::mentions_pipe_status(text) || text.contains("$_") {
            return false;
        }
        let to_check =
            list.map(|list| format!("{} {list}", self.site(span.start, SiteKind::Redirection))).unwrap_or_default();
        let mut opening = " { ".to_owned();
        for (need, word) in paths {
            // A word is expanded in an assignment as it is in a redirection.
            opening += &format!(
                "{{ __proofrun_path={word} __proofrun_redirects {need} {to_check}; }} 2>/dev/null && {{ :; }} 2>/dev/null; "
            );
        }
        self.insert(span.start, opening);
        true
    }
}

/// Whether the redirection needs a `file` or that file's `folder`, and its word. A word is left out if expanding it a
/// second time could have an effect or another result.
fn needed_by(redirect: &IoRedirect) -> Option<(&'static str, &str)> {
    let (need, word) = match redirect {
        IoRedirect::File(_, Kind::Read, Target::Filename(word)) => ("file", &word.value),
        IoRedirect::File(_, Kind::Write | Kind::Append | Kind::Clobber, Target::Filename(word))
        | IoRedirect::OutputAndError(word, _)
            if word.value.contains('/') =>
        {
            ("folder", &word.value)
        }
        _ => return None,
    };
    let is_plain = !word.contains(['(', '`', '\n', '*', '?', '[', '=', ',']) && !word.starts_with("/dev/");
    is_plain.then_some((need, word))
}
