//! Where a parsed command starts and ends in the script's text.
//!
//! The syntax tree has places for words and compound commands, but not for redirections. Those come from the tokens.

use std::ops::Range;

use brush_parser::ast::{
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, IfClauseCommand, IoFileRedirectTarget as Target,
    IoRedirect, RedirectList, SimpleCommand, SourceLocation,
};
use brush_parser::{SourceSpan, Token};

pub(super) struct Spans<'a> {
    text: &'a str,
    /// For each character, and for the end, its offset in bytes. The parser counts characters.
    offsets: Vec<usize>,
    /// In order of place, with the bytes that each covers.
    tokens: Vec<(Range<usize>, &'a Token)>,
}

impl<'a> Spans<'a> {
    pub fn new(text: &'a str, tokens: &'a [Token]) -> Spans<'a> {
        let offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect();
        let mut spans = Spans { text, offsets, tokens: Vec::new() };
        spans.tokens = tokens.iter().map(|token| (spans.bytes(token.location()), token)).collect();
        spans.tokens.sort_by_key(|(range, _)| range.start);
        spans
    }

    pub fn bytes(&self, span: &SourceSpan) -> Range<usize> {
        let offset = |index: usize| self.offsets[index.min(self.offsets.len() - 1)];
        let start = offset(span.start.index);
        let end = offset(span.end.index);
        // The place of a token can take in the blanks around it, which are no part of it unless they are escaped.
        let covered = &self.text[start..end.max(start)];
        let start = start + (covered.len() - covered.trim_start_matches([' ', '\t']).len());
        start..end.max(start)
    }

    /// The words that lie within `span`.
    pub fn words_in(&self, span: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let first = self.tokens.partition_point(|(range, _)| range.start < span.start);
        let within = self.tokens[first..].iter().take_while(|(range, _)| range.end <= span.end);
        within.filter(|(_, token)| matches!(token, Token::Word(..))).map(|(range, _)| range.clone())
    }

    pub fn of(&self, command: &Command) -> Option<Range<usize>> {
        let (own, redirects) = match command {
            Command::Simple(simple) => return self.of_simple(simple),
            Command::Compound(CompoundCommand::IfClause(clause), redirects) => (self.of_if(clause), redirects),
            Command::Compound(compound, redirects) => (compound.location(), redirects),
            Command::ExtendedTest(test, redirects) => (test.location(), redirects),
            Command::Function(function) => (function.location(), &function.body.1),
        };
        let redirects = redirects.iter().flat_map(|RedirectList(all)| all).map(|redirect| self.of_redirect(redirect));
        joined([own.map(|span| self.bytes(&span))].into_iter().chain(redirects))
    }

    /// The parser gives an `if` only the place of its first word. It ends at the first `fi` after its last command.
    fn of_if(&self, clause: &IfClauseCommand) -> Option<SourceSpan> {
        let last_body = clause.elses.iter().flatten().last().map_or(&clause.then, |branch| &branch.body);
        let (_, last_pipeline) = last_body.0.last()?.0.iter().last()?;
        let body_end = self.of(last_pipeline.seq.last()?)?.end;
        let after = &self.tokens[self.tokens.partition_point(|(range, _)| range.start < body_end)..];
        let (_, fi) = after.iter().find(|(_, token)| token.to_str() == "fi")?;
        Some(SourceSpan { start: clause.loc.start.clone(), end: fi.location().end.clone() })
    }

    fn of_simple(&self, command: &SimpleCommand) -> Option<Range<usize>> {
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let items = prefix.chain(suffix).map(|item| match item {
            Item::IoRedirect(redirect) => self.of_redirect(redirect),
            Item::Word(word) => Some(self.bytes(word.loc.as_ref()?)),
            Item::AssignmentWord(assignment, _) => Some(self.bytes(&assignment.loc)),
            Item::ProcessSubstitution(_, subshell) => Some(self.bytes(&subshell.loc)),
        });
        let name = command.word_or_name.iter().map(|word| Some(self.bytes(word.loc.as_ref()?)));
        joined(items.chain(name))
    }

    pub fn of_redirect(&self, redirect: &IoRedirect) -> Option<Range<usize>> {
        let (has_number, target) = match redirect {
            IoRedirect::File(number, _, Target::Filename(word) | Target::Duplicate(word))
            | IoRedirect::HereString(number, word) => (number.is_some(), word.loc.as_ref()?),
            IoRedirect::File(number, _, Target::ProcessSubstitution(_, subshell)) => (number.is_some(), &subshell.loc),
            IoRedirect::File(_, _, Target::Fd(_)) => return None,
            IoRedirect::HereDocument(number, document) => (number.is_some(), document.here_end.loc.as_ref()?),
            IoRedirect::OutputAndError(word, _) => (false, word.loc.as_ref()?),
        };
        let target = self.bytes(target);
        let index = self.tokens.partition_point(|(range, _)| range.start < target.start);
        let first = index.checked_sub(1 + usize::from(has_number))?;
        Some(self.tokens[first].0.start..target.end)
    }
}

/// From the first start to the last end. Parts with no place are made up by the parser, as for bash's `|&`.
fn joined(parts: impl Iterator<Item = Option<Range<usize>>>) -> Option<Range<usize>> {
    parts.flatten().reduce(|all, part| all.start.min(part.start)..all.end.max(part.end))
}
