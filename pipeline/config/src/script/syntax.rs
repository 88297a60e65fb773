//! Finds the parts of a script's syntax tree.

use brush_parser::ast::{
    AndOr, AndOrList, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, CompoundListItem,
    IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, Pipeline, ProcessSubstitutionKind, Program, SubshellCommand,
};

pub(super) fn items_of(program: &Program) -> Vec<&CompoundListItem> {
    program.complete_commands.iter().flat_map(|list| &list.0).collect()
}

/// The list's pipelines, split at each `||`.
pub(super) fn alternatives(list: &AndOrList) -> Vec<Vec<&Pipeline>> {
    let mut all = Vec::new();
    let mut current = vec![&list.first];
    for next in &list.additional {
        match next {
            AndOr::And(pipeline) => current.push(pipeline),
            AndOr::Or(pipeline) => all.push(std::mem::replace(&mut current, vec![pipeline])),
        }
    }
    all.push(current);
    all
}

/// The pipelines after the list's last `||`, whose failure nothing handles.
pub(super) fn last_alternative(list: &AndOrList) -> Vec<&Pipeline> {
    alternatives(list).pop().expect("a list has a pipeline")
}

/// The lists of commands within a group, a loop or a branch, without its conditions.
pub(super) fn bodies_of(compound: &CompoundCommand) -> Vec<&CompoundList> {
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
pub(super) fn is_assignment(command: &Command) -> bool {
    matches!(command, Command::Simple(simple) if simple.word_or_name.is_none())
}

/// Each `<( )` among the command's arguments and redirections.
pub(super) fn read_subshells<'a>(command: &'a Command) -> Vec<&'a SubshellCommand> {
    let of_redirect = |redirect: &'a IoRedirect| match redirect {
        IoRedirect::File(_, IoFileRedirectKind::Read, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
            Some(subshell)
        }
        _ => None,
    };
    let mut subshells: Vec<_> = redirections_of(command).into_iter().filter_map(of_redirect).collect();
    if let Command::Simple(simple) = command {
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            if let Item::ProcessSubstitution(ProcessSubstitutionKind::Read, subshell) = item {
                subshells.push(subshell);
            }
        }
    }
    subshells
}

/// The redirections of the command itself, without those of commands within it.
pub(super) fn redirections_of(command: &Command) -> Vec<&IoRedirect> {
    match command {
        Command::Simple(simple) => {
            let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0);
            let items = prefix.chain(simple.suffix.iter().flat_map(|suffix| &suffix.0));
            items.filter_map(|item| if let Item::IoRedirect(redirect) = item { Some(redirect) } else { None }).collect()
        }
        Command::Compound(_, Some(redirects)) => redirects.0.iter().collect(),
        _ => Vec::new(),
    }
}

/// Whether the whole script is one `! a`.
pub(super) fn is_one_negation(program: &Program) -> bool {
    matches!(items_of(program)[..], [only] if only.0.first.bang && only.0.additional.is_empty())
}
