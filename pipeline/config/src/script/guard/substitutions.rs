//! Guards the commands within `$( )`, backticks and `<( )`.
//!
//! In a command that only assigns, they are guarded like a script. In an argument, an ordinary failure is often the
//! answer, as in `[ "$(grep -c a file)" = 0 ]`. There only a command that crashed or never ran fails the script.

use std::ops::Range;

use brush_parser::ast::{
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundListItem, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect, Pipeline, ProcessSubstitutionKind, Program, SeparatorOperator, SubshellCommand,
};
use brush_parser::word::{WordPiece, WordPieceWithSource};
use proofrun_model::SiteKind;

use super::super::spans::Spans;
use super::super::{idioms, parse, parser_options};
use super::{HANDLED, Walker, alternatives, bodies_of, call, call_keeping_status, is_assignment, items_of};

/// Who reads the note of a failure. Each holds the number of a list of commands.
#[derive(Clone, Copy)]
pub(super) enum Notes {
    /// The check at the end of the list, which ends the script.
    ForCheck(usize),
    /// The `||` after the list, which runs its handler.
    ForHandler(usize),
}

impl Walker<'_> {
    /// Returns whether it added a guard that may leave a note for the check at the end of `list`.
    pub(super) fn substitutions(&mut self, command: &Command, list: usize) -> bool {
        if is_assignment(command) {
            self.assignments(command, list)
        } else {
            self.arguments(command, Notes::ForCheck(list))
        }
    }

    /// Whether it is a command such as `name=$(a)`.
    pub(super) fn assigns_output(&self, command: &Command) -> bool {
        is_assignment(command) && !self.substituted_in(command).is_empty()
    }

    /// Guards `name=$(a | b)` before `||`, so that the handler runs if `a` fails.
    pub(super) fn handled_assignments(&mut self, command: &Command, list: usize) {
        let first_addition = self.additions.texts.len();
        let note_end = call_keeping_status(&format!("at_exit member {HANDLED} {list}"));
        for commands in self.substituted_in(command) {
            self.walk_within(&commands, |inner, program| {
                let [item] = items_of(program)[..] else { return };
                let unhandled = alternatives(&item.0).pop().expect("a list has a pipeline");
                for pipeline in unhandled.into_iter().filter(|pipeline| !pipeline.bang) {
                    for member in &pipeline.seq[..pipeline.seq.len() - 1] {
                        let Some(span) = inner.spans.of(member) else { continue };
                        inner.insert(span.start, format!(" {{ {note_end}; "));
                        inner.insert(span.end, "; } ".into());
                    }
                }
            });
        }
        if self.additions.texts.len() > first_addition {
            self.remember_options_before(command);
        } else {
            self.arguments(command, Notes::ForHandler(list));
        }
    }

    /// Guards `! a | b` before `||`, so that the handler runs if either crashes.
    pub(super) fn watch_negated(&mut self, pipeline: &Pipeline, notes: Notes) {
        if idioms::looks_for_a_program(pipeline) {
            return;
        }
        for command in &pipeline.seq {
            let Some(span) = self.spans.of(command) else { continue };
            let watch = self.start_watching(span.start, SiteKind::NegatedCommand, notes);
            self.insert(span.start, format!(" {{ {}; {watch}; ", call_keeping_status("remember")));
            self.watch_command(command, notes);
            self.insert(span.end, format!("; {}; }} ", call("crash \"$?\"")));
        }
    }

    /// The shell gives such a command the exit code of its last substitution, so each earlier one leaves a note.
    fn assignments(&mut self, command: &Command, list: usize) -> bool {
        let (all, first_addition) = (self.substituted_in(command), self.additions.texts.len());
        for (commands, number) in all.iter().zip(1..) {
            self.walk_within(commands, |inner, program| {
                if number < all.len() {
                    let site = inner.site(0, SiteKind::Assignment);
                    inner.insert(0, format!("{}; ", call_keeping_status(&format!("at_exit member {site} {list}"))));
                }
                let before = inner.additions.texts.len();
                inner.program(program);
                let is_one_command = match items_of(program)[..] {
                    [only] => !only.0.first.seq.iter().any(|command| inner.has_commands_within(command)),
                    _ => false,
                };
                if !is_one_command || inner.additions.texts.len() > before {
                    let restore_options = format!("{}; ", call_keeping_status("within"));
                    inner.additions.texts.insert(before, (inner.offset, restore_options));
                }
            });
        }
        if self.additions.texts.len() > first_addition {
            self.remember_options_before(command);
        }
        all.len() > 1
    }

    /// Guards a command after `!` or before `||`, where the shell turns `set -e` off for all the commands within it.
    pub(super) fn watch_within(&mut self, command: &Command, notes: Notes) {
        let Some(span) = self.spans.of(command) else { return };
        if !self.has_commands_within(command) {
            self.arguments(command, notes);
            return;
        }
        let watch = self.start_watching(span.start, SiteKind::NegatedCommand, notes);
        self.insert(span.start, format!(" {{ {}; {watch}; ", call_keeping_status("remember")));
        self.watch_command(command, notes);
        self.insert(span.end, "; } ".into());
    }

    /// The call that sends the notes of crashes to `notes`.
    fn start_watching(&mut self, offset: usize, kind: SiteKind, notes: Notes) -> String {
        call_keeping_status(&match notes {
            Notes::ForCheck(list) => format!("watch {} {list}", self.site(offset, kind)),
            Notes::ForHandler(list) => format!("watch {HANDLED} {list}"),
        })
    }

    /// Returns whether it added a guard.
    fn arguments(&mut self, command: &Command, notes: Notes) -> bool {
        let first_addition = self.additions.texts.len();
        self.watch_arguments(command, notes);
        let has_added = self.additions.texts.len() > first_addition;
        if has_added {
            self.remember_options_before(command);
        }
        has_added
    }

    fn watch_arguments(&mut self, command: &Command, notes: Notes) {
        for commands in self.substituted_in(command) {
            self.walk_within(&commands, |inner, program| {
                let items = items_of(program);
                if items.iter().any(|item| item.0.iter().any(|(_, pipeline)| idioms::looks_for_a_program(pipeline))) {
                    return;
                }
                let watch = inner.start_watching(0, SiteKind::Argument, notes);
                inner.insert(0, format!("{watch}; {}; ", call_keeping_status("at_exit crash")));
                inner.watch_items(&items, notes);
            });
        }
    }

    /// Notes each crash that nothing handles in these commands. Their ordinary failures are left to the shell.
    fn watch_items(&mut self, items: &[&CompoundListItem], notes: Notes) {
        for CompoundListItem(commands, separator) in items {
            let unhandled = alternatives(commands).pop().expect("a list has a pipeline");
            if matches!(separator, SeparatorOperator::Async)
                || unhandled.iter().any(|pipeline| idioms::looks_for_a_program(pipeline))
            {
                continue;
            }
            for pipeline in &unhandled {
                for (command, member) in pipeline.seq.iter().zip(1..) {
                    let Some(span) = self.spans.of(command) else { continue };
                    let is_early = member < pipeline.seq.len();
                    if is_early {
                        self.insert(span.start, format!(" {{ {}; ", call_keeping_status("at_exit crash")));
                    }
                    self.watch_command(command, notes);
                    if is_early {
                        self.insert(span.end, "; } ".into());
                    }
                }
            }
            // Where `set -e` is off, the next command would hide this one's exit code.
            if let Some(span) = self.span_of(unhandled[unhandled.len() - 1]) {
                self.insert(span.end, format!("; {{ {}; }}", call_keeping_status("crash \"$?\"")));
            }
        }
    }

    fn watch_command(&mut self, command: &Command, notes: Notes) {
        self.watch_arguments(command, notes);
        if let Command::Compound(compound, _) = command {
            for list in bodies_of(compound) {
                self.watch_items(&list.0.iter().collect::<Vec<_>>(), notes);
            }
        }
    }

    fn remember_options_before(&mut self, command: &Command) {
        let Some(span) = self.spans.of(command) else { return };
        self.insert(span.start, format!(" {{ {}; ", call_keeping_status("remember")));
        self.insert(span.end, "; } ".into());
    }

    /// Parses a part of the text, and lets `walk` guard it.
    fn walk_within(&mut self, commands: &Range<usize>, walk: impl FnOnce(&mut Walker, &Program)) {
        let text = &self.text[commands.clone()];
        // bash reads the file in `$(<file)` only if nothing else stands there.
        if idioms::mentions_pipe_status(text) || text.trim_start().starts_with('<') || text.trim().is_empty() {
            return;
        }
        let Ok((tokens, program)) = parse(text) else { return };
        let (spans, offset) = (Spans::new(text, &tokens), self.offset + commands.start);
        walk(&mut Walker { text, spans, offset, additions: self.additions }, &program);
    }

    /// Where the commands of each substitution in the command's own words are, in order.
    fn substituted_in(&self, command: &Command) -> Vec<Range<usize>> {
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
            let (start, end) = (word_start + start_index, word_start + end_index);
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

/// Each `<( )` among the command's arguments and redirections.
fn read_subshells<'a>(command: &'a Command) -> Vec<&'a SubshellCommand> {
    let of_redirect = |redirect: &'a IoRedirect| match redirect {
        IoRedirect::File(_, IoFileRedirectKind::Read, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
            Some(subshell)
        }
        _ => None,
    };
    match command {
        Command::Simple(simple) => {
            let items = simple.suffix.iter().flat_map(|suffix| &suffix.0);
            let of_item = |item: &'a Item| match item {
                Item::ProcessSubstitution(ProcessSubstitutionKind::Read, subshell) => Some(subshell),
                Item::IoRedirect(redirect) => of_redirect(redirect),
                _ => None,
            };
            items.filter_map(of_item).collect()
        }
        Command::Compound(_, Some(redirects)) => redirects.0.iter().filter_map(of_redirect).collect(),
        _ => Vec::new(),
    }
}
