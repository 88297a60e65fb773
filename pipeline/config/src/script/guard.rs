//! Walks a script's syntax tree, and inserts a guard wherever a failure would go unnoticed.

mod substitutions;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use brush_parser::Token;
use brush_parser::ast::{
    AndOr, AndOrList, Command, CompoundCommand, CompoundList, CompoundListItem, Pipeline, Program, SeparatorOperator,
};
use proofrun_model::{CRASH_SIGNALS, GuardedScript, GuardedSite, SiteKind};

use self::substitutions::Notes;
use super::idioms::{self, name_of};
use super::spans::Spans;

static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    let lines =
        include_str!("guard.sh").lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let codes = CRASH_SIGNALS.iter().map(|(_, number)| 128 + number).chain([126, 127]);
    let abnormal: Vec<String> = codes.map(|code| format!("{code}/*e*")).collect();
    lines.collect::<Vec<_>>().join(" ").replace("ABNORMAL", &abnormal.join(" | "))
});

/// Stands in a note for the site of a failure that `||` handles.
const HANDLED: &str = "handled";

/// How a list of commands stands in its script.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Its exit code is the script's, so only a failure that does not show in that code needs a guard.
    Last,
    TopLevel,
    /// In a loop, a branch or a function.
    Body,
}

/// What has been added to a script so far.
#[derive(Default)]
struct Additions {
    /// Each with its offset in the script. Of two at one offset, the earlier comes first.
    texts: Vec<(usize, String)>,
    sites: Vec<(usize, SiteKind)>,
    lists: usize,
    /// The functions that the script has defined so far, and whether each reads `PIPESTATUS`.
    functions: HashMap<String, bool>,
    /// It has read another file, so any command may be a function.
    has_sourced: bool,
}

struct Walker<'a> {
    text: &'a str,
    spans: Spans<'a>,
    /// Where `text` starts in the whole script. It is not 0 within `$( )`.
    offset: usize,
    additions: &'a mut Additions,
}

/// `None` where the script needs no guard.
pub(super) fn guard(text: &str, tokens: &[Token], program: &Program) -> Option<GuardedScript> {
    let mut additions = Additions::default();
    Walker { text, spans: Spans::new(text, tokens), offset: 0, additions: &mut additions }.program(program);
    if additions.texts.is_empty() {
        return None;
    }
    additions.texts.sort_by_key(|(offset, _)| *offset);
    let (mut guarded, mut copied) = (format!("{} ", *FUNCTIONS), 0);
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

/// A call of one of the guard's functions, which `set -x` does not show.
fn call(function: &str) -> String {
    format!("{{ __proofrun_{function}; }} 2>/dev/null")
}

/// The same for a function that gives back the `$?` it found, which must not end the script.
fn call_keeping_status(function: &str) -> String {
    format!("{} && {{ :; }} 2>/dev/null", call(function))
}

/// These two go around an early member of a pipeline.
fn member_start() -> String {
    format!(" {{ {}; ( {}; ", call("before"), call_keeping_status("within"))
}

fn member_end(site: &str, list: usize) -> String {
    format!(" ); {}; }} ", call(&format!("member \"$?\" {site} {list}")))
}

impl Walker<'_> {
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
        let (first, last) = (&spans[0], &spans[spans.len() - 1]);
        let is_condition = position == Position::Body && idioms::is_condition(&unhandled);

        let (number, mut has_notes) = (self.new_list(), false);
        for (pipeline, span) in unhandled.iter().zip(&spans) {
            if self.is_left_to_the_script(pipeline, span) {
                continue;
            }
            has_notes |= self.pipeline(pipeline, number, position);
            // Before `&&`, the shell turns `set -e` off for all the commands within. So the list is cut in two there.
            if span != last
                && !is_condition
                && !pipeline.bang
                && pipeline.seq.iter().any(|command| self.has_commands_within(command) || self.assigns_output(command))
            {
                self.site(span.start, SiteKind::GroupBeforeAnd);
                self.insert(span.end, format!("; {}", call("remember")));
            }
        }

        let kind = match &unhandled[..] {
            [only] if only.bang => Some(SiteKind::Negation),
            [_] => None,
            _ if is_condition => return self.condition(&unhandled, first.start..last.end, number),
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

    /// For what stands before `||`. The shell calls the handler only for the last member of a pipeline.
    fn pass_failures_to_handler(&mut self, pipelines: &[&Pipeline]) {
        let Some(last) = pipelines.last().and_then(|pipeline| self.span_of(pipeline)) else { return };
        let (list, before) = (self.new_list(), self.additions.texts.len());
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

    /// Whether it is a loop, a group or the like, or may be a call of a function.
    fn has_commands_within(&self, command: &Command) -> bool {
        match name_of(command) {
            Some(name) => self.additions.has_sourced || self.additions.functions.contains_key(name),
            None => matches!(command, Command::Compound(..)),
        }
    }

    /// Whether the script reads `PIPESTATUS` in or right after the pipeline at `span`. It then judges the members itself,
    /// and any guard would overwrite what it reads.
    fn is_left_to_the_script(&self, pipeline: &Pipeline, span: &Range<usize>) -> bool {
        let (own, next) = (&self.text[span.clone()], idioms::next_command(&self.text[span.end..]));
        let function = next.split_whitespace().next().and_then(|name| self.additions.functions.get(name));
        pipeline.seq.len() > 1
            && (idioms::mentions_pipe_status(own) || idioms::mentions_pipe_status(next) || function == Some(&true))
    }

    fn span_of(&self, pipeline: &Pipeline) -> Option<Range<usize>> {
        Some(self.spans.of(pipeline.seq.first()?)?.start..self.spans.of(pipeline.seq.last()?)?.end)
    }

    fn new_list(&mut self) -> usize {
        self.additions.lists += 1;
        self.additions.lists
    }

    fn insert(&mut self, offset: usize, text: String) {
        self.additions.texts.push((self.offset + offset, text));
    }

    fn site(&mut self, offset: usize, kind: SiteKind) -> usize {
        self.additions.sites.push((self.offset + offset, kind));
        self.additions.sites.len() - 1
    }
}

/// The list's pipelines, split at each `||`.
fn alternatives(list: &AndOrList) -> Vec<Vec<&Pipeline>> {
    let (mut all, mut current) = (Vec::new(), vec![&list.first]);
    for next in &list.additional {
        match next {
            AndOr::And(pipeline) => current.push(pipeline),
            AndOr::Or(pipeline) => all.push(std::mem::replace(&mut current, vec![pipeline])),
        }
    }
    all.push(current);
    all
}

/// The lists of commands within a group, a loop or a branch, without its conditions.
fn bodies_of(compound: &CompoundCommand) -> Vec<&CompoundList> {
    match compound {
        CompoundCommand::BraceGroup(group) => vec![&group.list],
        CompoundCommand::Subshell(subshell) => vec![&subshell.list],
        CompoundCommand::ForClause(clause) => vec![&clause.body.list],
        CompoundCommand::ArithmeticForClause(clause) => vec![&clause.body.list],
        CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => vec![&clause.1.list],
        CompoundCommand::IfClause(clause) => {
            let others = clause.elses.iter().flatten().map(|branch| &branch.body);
            std::iter::once(&clause.then).chain(others).collect()
        }
        CompoundCommand::CaseClause(clause) => clause.cases.iter().filter_map(|case| case.cmd.as_ref()).collect(),
        CompoundCommand::Arithmetic(_) | CompoundCommand::Coprocess(_) => Vec::new(),
    }
}

/// Whether it is a command that only assigns variables.
fn is_assignment(command: &Command) -> bool {
    matches!(command, Command::Simple(simple) if simple.word_or_name.is_none())
}

fn items_of(program: &Program) -> Vec<&CompoundListItem> {
    program.complete_commands.iter().flat_map(|list| &list.0).collect()
}
