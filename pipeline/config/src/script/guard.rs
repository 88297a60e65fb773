//! Walks a script's syntax tree, and inserts a guard wherever a failure would go unnoticed.

use std::ops::Range;
use std::sync::LazyLock;

use brush_parser::Token;
use brush_parser::ast::{
    AndOr, AndOrList, Command, CommandPrefixOrSuffixItem, CompoundCommand, CompoundList, CompoundListItem, Pipeline,
    Program, SeparatorOperator, SimpleCommand,
};
use proofrun_model::{CRASH_SIGNALS, GuardedScript, GuardedSite, SiteKind};

use super::spans::Spans;

static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    let lines =
        include_str!("guard.sh").lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let crashes = CRASH_SIGNALS.map(|(_, number)| format!("{}/*e*", 128 + number)).join(" | ");
    lines.collect::<Vec<_>>().join(" ").replace("CRASHES", &crashes)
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

/// What has been added to a script so far.
#[derive(Default)]
struct Additions {
    /// Each with its offset in the script. Of two at one offset, the earlier comes first.
    texts: Vec<(usize, String)>,
    sites: Vec<(usize, SiteKind)>,
    lists: usize,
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

impl Walker<'_> {
    fn program(&mut self, program: &Program) {
        let items: Vec<&CompoundListItem> = program.complete_commands.iter().flat_map(|list| &list.0).collect();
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
        // Nobody waits for a background command, and the left side of `||` is handled.
        if matches!(separator, SeparatorOperator::Async) {
            return;
        }
        let unhandled = unhandled_pipelines(list);
        let first = unhandled.first().and_then(|pipeline| self.spans.of(pipeline.seq.first()?));
        let last = unhandled.last().and_then(|pipeline| self.spans.of(pipeline.seq.last()?));
        let (Some(first), Some(last)) = (first, last) else { return };

        let number = self.additions.lists;
        self.additions.lists += 1;
        for pipeline in &unhandled {
            self.pipeline(pipeline, number, position);
        }

        let kind = match &unhandled[..] {
            [only] if only.bang => Some(SiteKind::Negation),
            [_] => None,
            _ if position == Position::Body && is_condition(&unhandled) => return,
            _ => Some(SiteKind::AndList),
        };
        let has_notes = unhandled.iter().any(|pipeline| pipeline.bang || pipeline.seq.len() > 1);
        if has_notes || kind.is_some() && position != Position::Last {
            let site = kind.map(|kind| self.site(first.start, kind).to_string()).unwrap_or_default();
            // The outer braces let a keyword follow with no `;`, as it may after `)`.
            self.insert(last.end, format!("; {{ {}; }}", call(&format!("check \"$?\" {number} {site}"))));
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, list: usize, position: Position) {
        for (command, number) in pipeline.seq.iter().zip(1..) {
            let Some(Range { start, end }) = self.spans.of(command) else { continue };
            if number < pipeline.seq.len() {
                let site = self.site(start, SiteKind::PipelineMember(number));
                let restore = call_keeping_status("within");
                self.insert(start, format!(" {{ {}; ( {restore}; ", call("before")));
                self.command(command, position);
                self.insert(end, format!(" ); {}; }} ", call(&format!("member \"$?\" {site} {list}"))));
            } else if pipeline.bang {
                let site = self.site(start, SiteKind::NegatedCommand);
                self.insert(start, " { ".into());
                self.insert(end, format!("; {}; }} ", call(&format!("negated \"$?\" {site} {list}"))));
            } else {
                self.command(command, position);
            }
        }
    }

    /// Walks the lists within a command. The conditions of `if`, `while` and `until` are handled, and are left alone.
    fn command(&mut self, command: &Command, position: Position) {
        match command {
            Command::Simple(simple) if simple.word_or_name.is_none() => self.assignments(command, simple),
            Command::Simple(_) | Command::ExtendedTest(..) => {}
            Command::Compound(compound, _) => self.compound(compound, position),
            Command::Function(function) => self.compound(&function.body.0, Position::Body),
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, position: Position) {
        let in_group = if position == Position::Body { Position::Body } else { Position::TopLevel };
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, in_group),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list, in_group),
            CompoundCommand::ForClause(clause) => self.list(&clause.body.list, Position::Body),
            CompoundCommand::ArithmeticForClause(clause) => self.list(&clause.body.list, Position::Body),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.1.list, Position::Body);
            }
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.then, Position::Body);
                for branch in clause.elses.iter().flatten() {
                    self.list(&branch.body, Position::Body);
                }
            }
            CompoundCommand::CaseClause(clause) => {
                for body in clause.cases.iter().filter_map(|case| case.cmd.as_ref()) {
                    self.list(body, Position::Body);
                }
            }
            CompoundCommand::Arithmetic(_) | CompoundCommand::Coprocess(_) => {}
        }
    }

    /// `NAME=$(commands)` alone has the exit code of those commands, so they are guarded like a script.
    fn assignments(&mut self, command: &Command, simple: &SimpleCommand) {
        let Some(Range { start, end }) = self.spans.of(command) else { return };
        let first_addition = self.additions.texts.len();
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            let CommandPrefixOrSuffixItem::AssignmentWord(assignment, _) = item else { continue };
            let span = self.spans.bytes(&assignment.loc);
            let Some(inner) = substituted(&self.text[span.clone()]) else { continue };
            let text = &self.text[span.start + inner.start..span.start + inner.end];
            // This fails where the value is more than one substitution, as `$(a)-$(b)` is.
            let Ok((tokens, program)) = super::parse(text) else { continue };
            let offset = self.offset + span.start + inner.start;
            let before = self.additions.texts.len();
            Walker { text, spans: Spans::new(text, &tokens), offset, additions: self.additions }.program(&program);
            let count: usize = program.complete_commands.iter().map(|list| list.0.len()).sum();
            if count > 1 || self.additions.texts.len() > before {
                self.additions.texts.insert(before, (offset, format!("{}; ", call_keeping_status("within"))));
            }
        }
        if self.additions.texts.len() > first_addition {
            self.insert(start, format!(" {{ {}; ", call_keeping_status("remember")));
            self.insert(end, "; } ".into());
        }
    }

    fn insert(&mut self, offset: usize, text: String) {
        self.additions.texts.push((self.offset + offset, text));
    }

    fn site(&mut self, offset: usize, kind: SiteKind) -> usize {
        self.additions.sites.push((self.offset + offset, kind));
        self.additions.sites.len() - 1
    }
}

/// The pipelines after the list's last `||`, or all of them if it has none.
fn unhandled_pipelines(list: &AndOrList) -> Vec<&Pipeline> {
    let mut pipelines = vec![&list.first];
    for next in &list.additional {
        match next {
            AndOr::And(pipeline) => pipelines.push(pipeline),
            AndOr::Or(pipeline) => pipelines = vec![pipeline],
        }
    }
    pipelines
}

/// Whether `a && b` is a short way to write `if`, as in `[ -d "$name" ] && continue` or `connect && break`.
fn is_condition(pipelines: &[&Pipeline]) -> bool {
    let is_one_of = |pipeline: &Pipeline, names: &[&str]| match &pipeline.seq[..] {
        [Command::Simple(simple)] => simple.word_or_name.as_ref().is_some_and(|word| names.contains(&&*word.value)),
        _ => false,
    };
    let is_bash_test = matches!(
        &pipelines[0].seq[..],
        [Command::ExtendedTest(..) | Command::Compound(CompoundCommand::Arithmetic(_), _)]
    );
    let jumps = |pipeline: &Pipeline| is_one_of(pipeline, &["break", "continue", "return", "exit"]);
    let last = pipelines[pipelines.len() - 1];
    let ends_in_jump = match &last.seq[..] {
        [Command::Compound(CompoundCommand::BraceGroup(group), _)] => {
            group.list.0.last().is_some_and(|item| jumps(&item.0.first))
        }
        _ => jumps(last),
    };
    is_bash_test || is_one_of(pipelines[0], &["[", "test"]) || ends_in_jump
}

/// Where the commands are in `NAME=$(commands)` or `NAME="$(commands)"`.
fn substituted(assignment: &str) -> Option<Range<usize>> {
    let (name, value) = assignment.split_once('=')?;
    let (open, close) = if value.starts_with('"') { ("\"$(", ")\"") } else { ("$(", ")") };
    let commands = value.strip_prefix(open)?.strip_suffix(close)?;
    let start = name.len() + 1 + open.len();
    // `$((` starts arithmetic.
    (!commands.starts_with('(')).then_some(start..start + commands.len())
}
