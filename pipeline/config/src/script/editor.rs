//! Inserts text into a script, at places that its syntax tree gives.

use std::collections::HashMap;
use std::ops::Range;

use brush_parser::ast::{Command, CompoundCommand, Pipeline, Program};
use brush_parser::word::{WordPiece, WordPieceWithSource};
use proofrun_model::SiteKind;

use super::idioms::{self, name_of};
use super::parse::{parse, parser_options};
use super::spans::Spans;
use super::syntax::read_subshells;

/// Stands in a note for the site of a failure that `||` handles.
pub(super) const HANDLED: &str = "handled";

/// What has been added to a script so far.
#[derive(Default)]
pub(super) struct Additions {
    /// Each with its offset in the script. Of two at one offset, the earlier comes first.
    pub texts: Vec<(usize, String)>,
    pub sites: Vec<(usize, SiteKind)>,
    pub lists: usize,
    /// The functions that the script has defined so far, and whether each reads `PIPESTATUS`.
    pub functions: HashMap<String, bool>,
    /// It has read another file, so any command may be a function.
    pub has_sourced: bool,
}

/// A script, or a substitution within one, that is being guarded.
pub(super) struct Editor<'a> {
    pub text: &'a str,
    pub spans: Spans<'a>,
    /// Where `text` starts in the whole script. It is not 0 within `$( )`.
    pub offset: usize,
    pub additions: &'a mut Additions,
}

/// A call of one of the guard's functions, which `set -x` does not show.
pub(super) fn call(function: &str) -> String {
    format!("{{ __proofrun_{function}; }} 2>/dev/null")
}

/// The same for a function that gives back the `$?` it found, which must not end the script.
pub(super) fn call_keeping_status(function: &str) -> String {
    format!("{} && {{ :; }} 2>/dev/null", call(function))
}

impl Editor<'_> {
    pub(super) fn insert(&mut self, offset: usize, text: String) {
        self.additions.texts.push((self.offset + offset, text));
    }

    pub(super) fn site(&mut self, offset: usize, kind: SiteKind) -> usize {
        self.additions.sites.push((self.offset + offset, kind));
        self.additions.sites.len() - 1
    }

    pub(super) fn new_list(&mut self) -> usize {
        self.additions.lists += 1;
        self.additions.lists
    }

    pub(super) fn span_of(&self, pipeline: &Pipeline) -> Option<Range<usize>> {
        Some(self.spans.of(pipeline.seq.first()?)?.start..self.spans.of(pipeline.seq.last()?)?.end)
    }

    /// Whether it is a loop, a group or the like, or may be a call of a function.
    pub(super) fn has_commands_within(&self, command: &Command) -> bool {
        match name_of(command) {
            Some(_) if self.additions.has_sourced => true,
            Some(name) if name.contains('$') => !self.additions.functions.is_empty(),
            Some(name) => self.additions.functions.contains_key(name),
            None => matches!(command, Command::Compound(..)),
        }
    }

    pub(super) fn remember_options_before(&mut self, command: &Command) {
        let Some(span) = self.spans.of(command) else { return };
        self.insert(span.start, format!(" {{ {}; ", call_keeping_status("remember")));
        self.insert(span.end, "; } ".into());
    }

    /// Parses a part of the text, and lets `walk` guard it.
    pub(super) fn walk_within(&mut self, commands: &Range<usize>, walk: impl FnOnce(&mut Editor, &Program)) {
        let text = &self.text[commands.clone()];
        // bash reads the file in `$(<file)` only if nothing else stands there.
        if idioms::mentions_pipe_status(text) || text.trim_start().starts_with('<') || text.trim().is_empty() {
            return;
        }
        let Ok((tokens, program)) = parse(text) else { return };
        let spans = Spans::new(text, &tokens);
        let offset = self.offset + commands.start;
        walk(&mut Editor { text, spans, offset, additions: self.additions }, &program);
    }

    /// Where the commands of each substitution in the command's own words are, in order.
    pub(super) fn substituted_in(&self, command: &Command) -> Vec<Range<usize>> {
        let mut words = match command {
            Command::Simple(_) | Command::ExtendedTest(..) | Command::Compound(CompoundCommand::Arithmetic(_), _) => {
                self.spans.of(command).into_iter().collect()
            }
            Command::Compound(CompoundCommand::ForClause(clause), _) => clause
                .values
                .iter()
                .flatten()
                .filter_map(|word| word.loc.as_ref())
                .map(|loc| self.spans.bytes(loc))
                .collect(),
            Command::Compound(CompoundCommand::CaseClause(clause), _) => {
                clause.value.loc.iter().map(|loc| self.spans.bytes(loc)).collect()
            }
            _ => Vec::new(),
        };
        if let Command::Compound(_, Some(redirects)) = command {
            words.extend(redirects.0.iter().filter_map(|redirect| self.spans.of_redirect(redirect)));
        }
        let mut found: Vec<Range<usize>> = Vec::new();
        for subshell in read_subshells(command) {
            let span = self.spans.bytes(&subshell.loc);
            found.push(span.start + 1..span.end - 1);
        }
        for word in words.iter().flat_map(|span| self.spans.words_in(span)) {
            if found.iter().any(|outer| outer.contains(&word.start)) {
                continue;
            }
            let pieces =
                brush_parser::word::parse(&self.text[word.clone()], &parser_options(self.text)).unwrap_or_default();
            self.add_substituted(&pieces, word.start, &mut found);
        }
        found
    }

    fn add_substituted(&self, pieces: &[WordPieceWithSource], word_start: usize, found: &mut Vec<Range<usize>>) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let start = word_start + start_index;
            let end = word_start + end_index;
            match piece {
                WordPiece::DoubleQuotedSequence(inner) => self.add_substituted(inner, word_start, found),
                WordPiece::CommandSubstitution(_) => found.push(start + 2..end - 1),
                // Between backticks, the shell takes backslashes away before it parses.
                WordPiece::BackquotedCommandSubstitution(_) if !self.text[start..end].contains('\\') => {
                    found.push(start + 1..end - 1);
                }
                _ => {}
            }
        }
    }
}
