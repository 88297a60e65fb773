//! Filters, `--tag`, `--fixture`, `--live` and `--shard`.

use std::collections::BTreeSet;

use globset::Glob;
use proofrun_model::{LeftOut, Overrides, Pair, Problem};

use crate::scenario::matching_fixtures;
use crate::suggest::suggest;
use crate::{Error, Result};

/// Marks the pairs that the flags leave out. A pair is selected if it matches any filter, any `--tag` and any
/// `--fixture`. Each of those must match something.
pub(crate) fn select(pairs: &mut [Pair], overrides: &Overrides) -> Result<()> {
    if !overrides.filters.is_empty() {
        select_by_filters(pairs, &overrides.filters)?;
    }
    if !overrides.tags.is_empty() {
        select_by_tags(pairs, &overrides.tags)?;
    }
    if !overrides.fixtures.is_empty() {
        select_by_fixtures(pairs, &overrides.fixtures)?;
    }
    select_live(pairs, overrides.live.as_deref())?;
    if let Some(shard) = overrides.shard {
        for (place, pair) in pairs.iter_mut().filter(|pair| pair.is_selected()).enumerate() {
            pair.select_if(shard.holds(place), LeftOut::OtherShard);
        }
    }
    Ok(())
}

fn select_by_filters(pairs: &mut [Pair], filters: &[String]) -> Result<()> {
    let mut chosen = BTreeSet::new();
    for filter in filters {
        chosen.extend(matching(pairs, filter)?);
    }
    for (index, pair) in pairs.iter_mut().enumerate() {
        pair.select_if(chosen.contains(&index), LeftOut::NotSelected);
    }
    Ok(())
}

fn select_by_tags(pairs: &mut [Pair], wanted: &[String]) -> Result<()> {
    let selected = pairs.iter().filter(|pair| pair.is_selected());
    let tags: BTreeSet<&str> = selected.flat_map(|pair| &pair.scenario.tags).map(String::as_str).collect();
    if let Some(tag) = wanted.iter().find(|tag| !tags.contains(tag.as_str())) {
        let problem = Problem::new(format!("--tag: no selected pair has the tag `{tag}`"));
        return Err(Error::Invalid(problem.with_help(suggest(tag, tags, "tags"))));
    }
    for pair in pairs {
        pair.select_if(pair.scenario.tags.iter().any(|tag| wanted.contains(tag)), LeftOut::NotSelected);
    }
    Ok(())
}

fn select_by_fixtures(pairs: &mut [Pair], patterns: &[String]) -> Result<()> {
    let used = pairs.iter().filter(|pair| pair.is_selected()).filter_map(|pair| pair.fixture.clone()).collect();
    let chosen = matching_fixtures(patterns, &used)
        .map_err(|problem| Error::Invalid(Problem::new(format!("--fixture: among the selected pairs, {problem}"))))?;
    for pair in pairs {
        pair.select_if(pair.fixture.as_ref().is_some_and(|name| chosen.contains(name)), LeftOut::NotSelected);
    }
    Ok(())
}

/// Leaves out each live pair whose label `--live` does not ask for.
fn select_live(pairs: &mut [Pair], asked: Option<&[String]>) -> Result<()> {
    let labels: BTreeSet<String> = pairs.iter().filter_map(|pair| pair.scenario.live.clone()).collect();
    if let Some(label) = asked.unwrap_or_default().iter().find(|label| !labels.contains(*label)) {
        let hint = suggest(label, labels.iter().map(String::as_str), "labels");
        return Err(Error::Invalid(
            Problem::new(format!("--live: no scenario has the label `{label}`")).with_help(hint),
        ));
    }
    let is_asked = |label: &String| asked.is_some_and(|asked| asked.is_empty() || asked.contains(label));
    for pair in pairs {
        if let Some(label) = &pair.scenario.live
            && !is_asked(label)
        {
            pair.left_out = Some(LeftOut::NotLive);
        }
    }
    Ok(())
}

/// Returns the indices of the pairs whose id or scenario a filter matches.
fn matching(pairs: &[Pair], filter: &str) -> Result<Vec<usize>> {
    let indices = |wanted: &dyn Fn(&str) -> bool| -> Vec<usize> {
        let is_wanted = |pair: &Pair| {
            wanted(&pair.id) || wanted(pair.id.trim_end_matches(&*pair.target)) || wanted(&pair.scenario.name)
        };
        (0..pairs.len()).filter(|index| is_wanted(&pairs[*index])).collect()
    };
    // An exact name comes first, so that one with brackets in it need not be escaped.
    let mut matched = indices(&|name| name == filter);
    if matched.is_empty() {
        let glob =
            Glob::new(filter).map_err(|error| Error::Invalid(Problem::new(error.to_string())))?.compile_matcher();
        matched = indices(&|name| glob.is_match(name));
    }
    if matched.is_empty() {
        let names: BTreeSet<&str> = pairs.iter().flat_map(|pair| [pair.id.as_str(), &pair.scenario.name]).collect();
        return Err(Error::Invalid(
            Problem::new(format!("the filter `{filter}` matches no pair")).with_help(suggest(filter, names, "names")),
        ));
    }
    Ok(matched)
}

/// Returns the number of a step of the one pair that `shell` has selected. That pair then runs on this machine.
pub(crate) fn step_of_only_pair(pairs: &mut [Pair], overrides: &Overrides, step: &str) -> Result<usize> {
    let mut selected: Vec<&mut Pair> = pairs.iter_mut().filter(|pair| pair.is_selected()).collect();
    let [pair] = &mut selected[..] else {
        let filter = overrides.filters.join(" ");
        let ids: Vec<&str> = selected.iter().take(10).map(|pair| &*pair.id).collect();
        let problem = if ids.is_empty() {
            Problem::new(format!("`{filter}` is live")).with_help("add --live")
        } else {
            Problem::new(format!("`{filter}` is several pairs"))
                .with_help(format!("name one, such as {}", ids.join(", ")))
        };
        return Err(Error::Invalid(problem));
    };
    pair.host = None;
    let names = pair.scenario.step_names();
    let found = names.iter().zip(1..).find(|(name, number)| **name == step || step.parse() == Ok(*number));
    found.map(|(_, number)| number).ok_or_else(|| {
        Error::Invalid(Problem::new(format!("--before: `{}` has no step `{step}`", pair.id)).with_help(format!(
            "give a number from 1 to {}, or a name: {}",
            names.len(),
            names.join(", ")
        )))
    })
}
