//! Walks a script's syntax tree, and inserts a guard wherever a failure would go unnoticed.

use std::ops::Range;
use std::sync::LazyLock;

use brush_parser::Token;
use brush_parser::ast::{
    Command, CompoundCommand, CompoundList, CompoundListItem, Pipeline, Program, SeparatorOperator,
};
use proofrun_model::{CRASH_SIGNALS, GuardedScript, GuardedSite, SiteKind};

use super::crashes::Notes;
use super::editor::{Additions, Editor, HANDLED, call, call_keeping_status};
use super::idioms::{self, name_of};
use super::spans::Spans;
use super::syntax::{alternatives, bodies_of, is_assignment, items_of, last_alternative};

/// The functions of `guard.sh` as one line.
static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    let lines =
        include_str!("guard.sh").lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let codes = CRASH_SIGNALS.iter().map(|(_, number)| 128 + number).chain([126, 127]);
    let abnormal: Vec<String> = codes.map(|code| format!("{code}/*e*")).collect();
    lines.collect::<Vec<_>>().join(" ").replace("ABNORMAL", &abnormal.join(" | "))
});

/// How a list of commands stands in its script.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Its exit code is the script's, so only a failure that does not show in that code needs a guard.
    Last,
    TopLevel,
    /// In a loop, a branch or a function.
    Body,
}

/// Returns the guarded script, or `None` where it needs no guard.
pub(super) fn guard(text: &str, tokens: &[Token], program: &Program) -> Option<GuardedScript> {
    let mut additions = Additions::default();
    Editor { text, spans: Spans::new(text, tokens), offset: 0, additions: &mut additions }.program(program);
    // After an error in arithmetic, bash drops the top-level command and goes on with the next, even under `set -e`.
    if idioms::needs_to_be_one_command(text) {
        additions.texts.insert(0, (0, "{ ".into()));
        additions.texts.push((text.len(), "\n}".into()));
    }
    if additions.texts.is_empty() {
        return None;
    }
    additions.texts.sort_by_key(|(offset, _)| *offset);
    let mut guarded = format!("{} ", *FUNCTIONS);
    let mut copied = 0;
    if idioms::exports_functions(text) {
        let names: Vec<&str> = FUNCTIONS.split(' ').filter_map(|word| word.strip_suffix("()")).collect();
        guarded += &format!("export __proofrun; export -f {}; ", names.join(" "));
    }
    for (offset, addition) in &additions.texts {
        guarded += &text[copied..*offset];
        guarded += addition;
        copied = *offset;
    }
    guarded += &text[copied..];
    let breaks: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let site = |(offset, kind)| GuardedSite { line: 1 + breaks.partition_point(|end| *end < offset), kind };
    Some(GuardedScript { text: guarded, sites: additions.sites.into_iter().map(site).collect() })
}

/// This and [`member_end`] go around an early member of a pipeline.
fn member_start() -> String {
    format!(" {{ {}; ( {}; ", call("before"), call_keeping_status("within"))
}

fn member_end(site: &str, list: usize) -> String {
    format!(" ); {}; }} ", call(&format!("member \"$?\" {site} {list}")))
}

impl Editor<'_> {
    fn program(&mut self, program: &Program) {
        let items = items_of(program);
        for (item, number) in items.iter().zip(1..) {
            self.item(item, if number == items.len() { Position::Last } else { Position::TopLevel });
        }
    }

    fn list(&mut self, list: &CompoundList, position: Position) {
        for item in &list.0 {
            self.item(item, position);
        }
    }

    fn item(&mut self, CompoundListItem(list, separator): &CompoundListItem, position: Position) {
        // Nobody waits for a background command.
        if matches!(separator, SeparatorOperator::Async) {
            return;
        }
        let mut handled = alternatives(list);
        let unhandled = handled.pop().expect("a list has a pipeline");
        for pipelines in &handled {
            self.pass_failures_to_handler(pipelines);
        }
        let spans: Option<Vec<Range<usize>>> = unhandled.iter().map(|pipeline| self.span_of(pipeline)).collect();
        let Some(spans) = spans else { return };
        let first = &spans[0];
        let last = &spans[spans.len() - 1];
        let is_condition = position == Position::Body && idioms::is_condition(&unhandled);

        let number = self.new_list();
        let mut has_notes = false;
        for (pipeline, span) in unhandled.iter().zip(&spans) {
            if self.is_left_to_the_script(pipeline, span) {
                continue;
            }
            let has_redirections = !is_condition && self.open_redirection_guard(pipeline, span, Some(number));
            has_notes |= self.pipeline(pipeline, number, position);
            if has_redirections {
                self.insert(span.end, "; } ".into());
            }
            // Before `&&`, the shell turns `set -e` off for all the commands within. So the list is cut in two there.
            // The same cut ends the script if `b` fails in `test && b && c`.
            let must_succeed = if is_condition {
                !idioms::ends_in_jump(&unhandled)
                    && !idioms::is_test(pipeline)
                    && !idioms::looks_for_a_program(pipeline)
            } else {
                pipeline.seq.iter().any(|command| self.has_commands_within(command) || self.assigns_output(command))
            };
            if span != last && !pipeline.bang && must_succeed {
                self.site(span.start, SiteKind::GroupBeforeAnd);
                self.insert(span.end, format!("; {}", call("remember")));
            }
        }

        if unhandled.len() > 1 && is_condition {
            return self.condition(&unhandled, first.start..last.end, number);
        }
        let kind = match &unhandled[..] {
            [only] if only.bang => Some(SiteKind::Negation),
            [_] => None,
            _ => Some(SiteKind::AndList),
        };

        if has_notes || kind.is_some() && position != Position::Last {
            let site = kind.map(|kind| self.site(first.start, kind).to_string()).unwrap_or_default();
            // The outer braces let a keyword follow with no `;`, as it may after `)`.
            self.insert(last.end, format!("; {{ {}; }}", call(&format!("check \"$?\" {number} '{site}' \"${{_-}}\""))));
        }
    }

    /// Guards an `a && b` that stands for an `if`.
    fn condition(&mut self, pipelines: &[&Pipeline], span: Range<usize>, list: usize) {
        if !pipelines.iter().any(|pipeline| idioms::looks_for_a_program(pipeline)) {
            let site = self.site(span.start, SiteKind::Condition);
            let check = call(&format!("condition \"$?\" {list} {site}"));
            self.insert(span.end, format!("; {{ {check}; {}; }}", call_keeping_status("restore")));
        }
    }

    /// Guards what stands before `||`. The shell calls the handler only for the last member of a pipeline.
    fn pass_failures_to_handler(&mut self, pipelines: &[&Pipeline]) {
        let Some(last) = pipelines.last().and_then(|pipeline| self.span_of(pipeline)) else { return };
        let list = self.new_list();
        let before = self.additions.texts.len();
        for pipeline in pipelines {
            if self.span_of(pipeline).is_none_or(|span| self.is_left_to_the_script(pipeline, &span)) {
                continue;
            }
            if pipeline.bang {
                self.watch_negated(pipeline, Notes::ForHandler(list));
                continue;
            }
            for (command, number) in pipeline.seq.iter().zip(1..) {
                let Some(span) = self.spans.of(command) else { continue };
                let is_early = number < pipeline.seq.len();
                if is_early {
                    self.insert(span.start, member_start());
                }
                if is_assignment(command) {
                    self.handled_assignments(command, list);
                } else {
                    self.watch_within(command, Notes::ForHandler(list));
                }
                if is_early {
                    self.insert(span.end, member_end(HANDLED, list));
                }
            }
        }
        if self.additions.texts.len() > before {
            let handled = call(&format!("handled \"$?\" {list}"));
            self.insert(last.end, format!(" && {handled} || {handled} "));
        }
    }

    /// Returns whether a guard in it may leave a note for the check at the end of `list`.
    fn pipeline(&mut self, pipeline: &Pipeline, list: usize, position: Position) -> bool {
        let mut has_notes = pipeline.bang || pipeline.seq.len() > 1;
        for (command, number) in pipeline.seq.iter().zip(1..) {
            let Some(Range { start, end }) = self.spans.of(command) else { continue };
            if number < pipeline.seq.len() {
                let site = self.site(start, SiteKind::PipelineMember(number));
                self.insert(start, member_start());
                self.substitutions(command, list);
                self.command(command, position);
                self.insert(end, member_end(&site.to_string(), list));
            } else if pipeline.bang && idioms::looks_for_a_program(pipeline) {
                // Any exit code is an answer.
            } else if pipeline.bang {
                let site = self.site(start, SiteKind::NegatedCommand);
                self.insert(start, " { ".into());
                self.watch_within(command, Notes::ForCheck(list));
                self.insert(end, format!("; {}; }} ", call(&format!("negated \"$?\" {site} {list}"))));
            } else {
                has_notes |= self.substitutions(command, list);
                self.command(command, position);
            }
        }
        has_notes
    }

    /// Walks the lists within a command. The conditions of `if`, `while` and `until` are handled, and are left alone.
    fn command(&mut self, command: &Command, position: Position) {
        match command {
            Command::Simple(_) => self.additions.has_sourced |= matches!(name_of(command), Some("." | "source")),
            Command::ExtendedTest(..) => {}
            Command::Compound(compound, _) => self.compound(compound, position),
            Command::Function(function) => {
                let reads_statuses =
                    self.spans.of(command).is_some_and(|span| idioms::mentions_pipe_status(&self.text[span]));
                self.additions.functions.insert(function.fname.value.clone(), reads_statuses);
                self.compound(&function.body.0, Position::Body);
                for body in bodies_of(&function.body.0) {
                    self.watch_function(body);
                }
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, position: Position) {
        let is_group = matches!(compound, CompoundCommand::BraceGroup(_) | CompoundCommand::Subshell(_));
        let position = if is_group && position != Position::Body { Position::TopLevel } else { Position::Body };
        for list in bodies_of(compound) {
            self.list(list, position);
        }
    }

    /// Whether the script reads `PIPESTATUS` in or right after the pipeline at `span`. It then judges the members itself,
    /// and any guard would overwrite what it reads.
    pub(super) fn is_left_to_the_script(&self, pipeline: &Pipeline, span: &Range<usize>) -> bool {
        let own = &self.text[span.clone()];
        let next = idioms::next_command(&self.text[span.end..]);
        let function = next.split_whitespace().next().and_then(|name| self.additions.functions.get(name));
        pipeline.seq.len() > 1
            && (idioms::mentions_pipe_status(own) || idioms::mentions_pipe_status(next) || function == Some(&true))
    }

    /// Returns whether it added a guard that may leave a note for the check at the end of `list`.
    fn substitutions(&mut self, command: &Command, list: usize) -> bool {
        if is_assignment(command) {
            self.assignments(command, list)
        } else {
            self.arguments(command, Notes::ForCheck(list))
        }
    }

    /// Whether it is a command such as `name=$(a)`.
    fn assigns_output(&self, command: &Command) -> bool {
        is_assignment(command) && !self.substituted_in(command).is_empty()
    }

    /// The shell gives such a command the exit code of its last substitution, so each earlier one leaves a note.
    fn assignments(&mut self, command: &Command, list: usize) -> bool {
        let all = self.substituted_in(command);
        let first_addition = self.additions.texts.len();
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

    /// Guards `name=$(a | b)` before `||`, so that the handler runs if `a` fails.
    fn handled_assignments(&mut self, command: &Command, list: usize) {
        let first_addition = self.additions.texts.len();
        let note_end = call_keeping_status(&format!("at_exit member {HANDLED} {list}"));
        for commands in self.substituted_in(command) {
            self.walk_within(&commands, |inner, program| {
                let [item] = items_of(program)[..] else { return };
                let unhandled = last_alternative(&item.0);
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
}
