//! Filters, `--tag`, `--fixture`, `--live` and `--shard`.

use std::collections::BTreeSet;

use globset::Glob;
use proofrun_model::{LeftOut, Overrides, Pair, Problem};

use crate::document::suggest;
use crate::scenario::matching_fixtures;
use crate::{Error, Result};

/// A pair is selected if it matches any filter, any `--tag` and any `--fixture`. Each of those must match something.
pub(crate) fn select(pairs: &mut [Pair], overrides: &Overrides) -> Result<()> {
    if !overrides.filters.is_empty() {
        let mut chosen = BTreeSet::new();
        for filter in &overrides.filters {
            chosen.extend(matching(pairs, filter)?);
        }
        pairs
            .iter_mut()
            .enumerate()
            .for_each(|(index, pair)| pair.select_if(chosen.contains(&index), LeftOut::NotSelected));
    }
    for tag in &overrides.tags {
        let tags: BTreeSet<&str> = pairs
            .iter()
            .filter(|pair| pair.is_selected())
            .flat_map(|pair| &pair.scenario.tags)
            .map(String::as_str)
            .collect();
        if !tags.contains(&**tag) {
            return Err(Error::Invalid(
                Problem::new(format!("--tag: no selected pair has the tag `{tag}`"))
                    .with_help(suggest(tag, tags, "tags")),
            ));
        }
    }
    if !overrides.tags.is_empty() {
        pairs.iter_mut().for_each(|pair| {
            pair.select_if(pair.scenario.tags.iter().any(|tag| overrides.tags.contains(tag)), LeftOut::NotSelected)
        });
    }
    if !overrides.fixtures.is_empty() {
        let used = pairs.iter().filter(|pair| pair.is_selected()).filter_map(|pair| pair.fixture.clone()).collect();
        let chosen = matching_fixtures(&overrides.fixtures, &used);
        let chosen = chosen.map_err(|problem| {
            Error::Invalid(Problem::new(format!("--fixture: among the selected pairs, {problem}")))
        })?;
        pairs.iter_mut().for_each(|pair| {
            pair.select_if(pair.fixture.as_ref().is_some_and(|name| chosen.contains(name)), LeftOut::NotSelected)
        });
    }
    select_live(pairs, overrides.live.as_deref())?;
    if let Some(shard) = overrides.shard {
        pairs
            .iter_mut()
            .filter(|pair| pair.is_selected())
            .enumerate()
            .for_each(|(place, pair)| pair.select_if(shard.holds(place), LeftOut::OtherShard));
    }
    Ok(())
}

fn select_live(pairs: &mut [Pair], asked: Option<&[String]>) -> Result<()> {
    let labels: BTreeSet<String> = pairs.iter().filter_map(|pair| pair.scenario.live.clone()).collect();
    if let Some(label) = asked.unwrap_or_default().iter().find(|label| !labels.contains(*label)) {
        let hint = suggest(label, labels.iter().map(String::as_str), "labels");
        return Err(Error::Invalid(
            Problem::new(format!("--live: no scenario has the label `{label}`")).with_help(hint),
        ));
    }
    let is_asked = |label: &String| asked.is_some_and(|asked| asked.is_empty() || asked.contains(label));
    pairs
        .iter_mut()
        .filter(|pair| !pair.scenario.live.iter().all(is_asked))
        .for_each(|pair| pair.left_out = Some(LeftOut::NotLive));
    Ok(())
}

fn matching(pairs: &[Pair], filter: &str) -> Result<Vec<usize>> {
    let indices = |wanted: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..pairs.len())
            .filter(|index| {
                wanted(&pairs[*index].id)
                    || wanted(pairs[*index].id.trim_end_matches(&*pairs[*index].target))
                    || wanted(&pairs[*index].scenario.name)
            })
            .collect()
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

/// For `shell`: the number of a step of the one pair that is selected. That pair then runs here.
pub(crate) fn step_of_only_pair(pairs: &mut [Pair], overrides: &Overrides, step: &str) -> Result<usize> {
    let mut selected: Vec<&mut Pair> = pairs.iter_mut().filter(|pair| pair.is_selected()).collect();
    let [pair] = &mut selected[..] else {
        let (filter, ids) =
            (overrides.filters.join(" "), selected.iter().take(10).map(|pair| &*pair.id).collect::<Vec<_>>());
        return Err(Error::Invalid(Problem::new(match ids.is_empty() {
            true => format!("`{filter}` is live; add --live"),
            false => format!("`{filter}` is several pairs; name one, such as {}", ids.join(", ")),
        })));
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
