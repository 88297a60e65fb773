//! Guards the places where an ordinary failure is often the answer, and only a crash or a missing program is a fault.
//!
//! These are a substitution in an argument, as in `[ "$(grep -c a file)" = 0 ]`, and what stands after `!` or before `||`.

use brush_parser::ast::{Command, CompoundList, CompoundListItem, Pipeline, SeparatorOperator};
use proofrun_model::SiteKind;

use super::editor::{Editor, HANDLED, call, call_keeping_status};
use super::idioms;
use super::syntax::{bodies_of, items_of, last_alternative};

/// Who reads the note of a failure. Each holds the number of a list of commands.
#[derive(Clone, Copy)]
pub(super) enum Notes {
    /// The check at the end of the list, which ends the script.
    ForCheck(usize),
    /// The `||` after the list, which runs its handler.
    ForHandler(usize),
}

impl Editor<'_> {
    /// Returns whether it added a guard.
    pub(super) fn arguments(&mut self, command: &Command, notes: Notes) -> bool {
        let first_addition = self.additions.texts.len();
        self.watch_arguments(command, notes);
        let has_added = self.additions.texts.len() > first_addition;
        if has_added {
            self.remember_options_before(command);
        }
        has_added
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

    /// Notes a crash in a function's body, for a caller that watches for one. `set -e` is off where such a caller stands,
    /// so the next command would hide the exit code. That of the last command is the function's own.
    pub(super) fn watch_function(&mut self, body: &CompoundList) {
        for (item, number) in body.0.iter().zip(1..) {
            if number < body.0.len() {
                self.note_crash_after(item);
            }
            self.watch_nested_in_function(item);
        }
    }

    fn watch_nested_in_function(&mut self, item: &CompoundListItem) {
        let unhandled = last_alternative(&item.0);
        for command in unhandled.iter().flat_map(|pipeline| &pipeline.seq) {
            let Command::Compound(compound, _) = command else { continue };
            for inner in bodies_of(compound).into_iter().flat_map(|list| &list.0) {
                self.note_crash_after(inner);
                self.watch_nested_in_function(inner);
            }
        }
    }

    fn note_crash_after(&mut self, CompoundListItem(commands, separator): &CompoundListItem) {
        let unhandled = last_alternative(commands);
        let last = unhandled[unhandled.len() - 1];
        let Some(span) = self.span_of(last) else { return };
        let is_plain =
            matches!(last.seq.last(), Some(Command::Simple(_))) && matches!(separator, SeparatorOperator::Sequence);
        if is_plain
            && !unhandled.iter().any(|pipeline| idioms::looks_for_a_program(pipeline))
            && !self.is_left_to_the_script(last, &span)
        {
            // bash's `$_` keeps its value by being the last argument.
            let note = call(r#"crash "$?" "${_-}""#);
            self.insert(span.end, format!(r#"; {{ {note} && {{ : "${{_-}}"; }} 2>/dev/null; }}"#));
        }
    }

    /// The call that sends the notes of crashes to `notes`.
    fn start_watching(&mut self, offset: usize, kind: SiteKind, notes: Notes) -> String {
        call_keeping_status(&match notes {
            Notes::ForCheck(list) => format!("watch {} {list}", self.site(offset, kind)),
            Notes::ForHandler(list) => format!("watch {HANDLED} {list}"),
        })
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
            let unhandled = last_alternative(commands);
            if matches!(separator, SeparatorOperator::Async)
                || unhandled.iter().any(|pipeline| idioms::looks_for_a_program(pipeline))
            {
                continue;
            }
            let is_condition = unhandled.len() > 1 && idioms::is_condition(&unhandled);
            for pipeline in &unhandled {
                let Some(whole) = self.span_of(pipeline) else { continue };
                let has_redirections = !is_condition && self.open_redirection_guard(pipeline, &whole, None);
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
                if has_redirections {
                    self.insert(whole.end, "; } ".into());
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
}
